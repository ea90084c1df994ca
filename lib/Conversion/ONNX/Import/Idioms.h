// Small constructions that several families of operators share.
#pragma once

#include "Node.h"

namespace tinsmith::importer {

/// These two require that the shapes fit.
mlir::Value concatChecked(Node &n, llvm::ArrayRef<mlir::Value> tensors, int64_t axis);
llvm::SmallVector<mlir::Value> splitAxis(Node &n, mlir::Value x, int64_t axis,
                                         llvm::ArrayRef<Dim> sizes);
/// `sum(abs(x) ^ p) ^ (1 / p)`.
mlir::Value lpNorm(Node &n, mlir::Value x, int64_t p,
                   llvm::function_ref<mlir::Value(mlir::Value)> sum);
/// Requires that `extent`, which messages call `what`, is a multiple of `divisor`.
Dim divideExactly(Node &n, const Dim &extent, int64_t divisor, llvm::StringRef what);

/// For operators without a schema: input `i`, which must hold floats, in at least 32 bits.
mlir::Value floatInput(Node &n, size_t i);
/// The same for integers, as i64.
mlir::Value indexInput(Node &n, size_t i);

/// In f32, with input `bias` added if the node has it.
mlir::Value matMulPlusBias(Node &n, mlir::Value x, mlir::Value weight, size_t bias);

/// Counts a negative index from the end. One outside the axis is an error.
int64_t resolveIndex(int64_t index, int64_t extent);
/// How many axes each index of GatherND or ScatterND has.
int64_t indexDepth(Node &n, int64_t most);
/// The indices at which a vector of booleans is true.
mlir::Value truePositions(Node &n, mlir::Value mask);

/// Quantized integers as i32, without their zero point, which may be null and else broadcasts.
mlir::Value centre(Node &n, mlir::Value x, mlir::Value zeroPoint);
/// Quantizes the i32 accumulators of a QLinear operator, whose inputs 6 and 7 are the result's
/// scale and zero point. The operands' scales broadcast.
mlir::Value requantize(Node &n, mlir::Value accumulators, mlir::Value leftScale,
                       mlir::Value rightScale);

/// Reads the strides, dilations, pads and auto_pad of a convolution or a pool.
tin::Window readWindow(Node &n, llvm::ArrayRef<int64_t> kernel,
                       std::optional<size_t> spatialAxes = std::nullopt);
/// Splits `total` into the pads of spatial axis `i`. An odd one goes to the high end or the low.
void splitPadding(tin::Window &window, size_t i, const Dim &total, bool extraAtEnd);
/// A window that slides over input 0, with its automatic padding worked out.
tin::Window slidingWindow(Node &n, llvm::ArrayRef<int64_t> kernel);

} // namespace tinsmith::importer
