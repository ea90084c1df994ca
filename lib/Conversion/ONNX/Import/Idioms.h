// Small constructions that several families of operators share.
#pragma once

#include "Node.h"

namespace tinsmith::importer {

/// Drops axes whose extent is 1.
mlir::Value dropAxes(Node &n, mlir::Value x, llvm::ArrayRef<int64_t> axes);
mlir::Value swapLastAxes(Node &n, mlir::Value x);
/// Repeats each element `count` times in a row along an axis.
mlir::Value repeatEach(Node &n, mlir::Value x, int64_t axis, int64_t count);
/// Half-precision floats as f32, for statistics. Other types stay.
mlir::Value widen(Node &n, mlir::Value x);
mlir::Value argReduce(Node &n, tin::ReduceKind kind, mlir::Value x, int64_t axis, bool last);
/// `sum(abs(x) ^ p) ^ (1 / p)`.
mlir::Value lpNorm(Node &n, mlir::Value x, int64_t p,
                   llvm::function_ref<mlir::Value(mlir::Value)> sum);
/// Requires that `extent`, which messages call `what`, is a multiple of `divisor`.
Dim divideExactly(Node &n, const Dim &extent, int64_t divisor, llvm::StringRef what);

/// Quantized integers as i32, without their zero point, which may be null and else broadcasts.
mlir::Value centre(Node &n, mlir::Value x, mlir::Value zeroPoint);
/// Quantizes the i32 sums of products of a QLinear operator, whose inputs 6 and 7 are the result's
/// scale and zero point. The operands' scales broadcast.
mlir::Value requantize(Node &n, mlir::Value sums, mlir::Value leftScale, mlir::Value rightScale);

/// Reads the strides, dilations, pads and auto_pad of a convolution or a pool.
tin::Window readWindow(Node &n, llvm::ArrayRef<int64_t> kernel);
/// Splits `total` into the pads of spatial axis `i`. An odd one goes to the high end or the low.
void splitPadding(tin::Window &window, size_t i, const Dim &total, bool extraAtEnd);
/// A window that slides over input 0, with its automatic padding worked out.
tin::Window slidingWindow(Node &n, llvm::ArrayRef<int64_t> kernel);

} // namespace tinsmith::importer
