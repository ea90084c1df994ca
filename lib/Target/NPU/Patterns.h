// Finds constants, scales, and the groups of tin ops that are one op to an NPU.
#pragma once

#include "Legalize/Builder.h"

#include "tinsmith/Target/NPU/Rounding.h"

namespace tinsmith::npu {

inline Ints extentsOf(mlir::Value value) {
  return Ints(mlir::cast<mlir::ShapedType>(value.getType()).getShape());
}

bool isConstant(mlir::Value value);
/// The value of a constant, with an extent of 1 on every axis along which it repeats.
std::optional<tin::Array> compactConstant(mlir::Value value);
std::vector<double> numbersOf(const tin::Array &array);

/// Integers of 8 or 16 bits, which an NPU only knows as quantized.
bool isNarrow(mlir::Type element);
/// Of a quantize or dequantize with one fixed scale and zero point. `op` may be null.
std::optional<Encoding> encodingOf(mlir::Operation *op);
/// The operands of which each element of the result is a copy. Rounding commutes with such an op.
mlir::OperandRange selectedOperands(mlir::Operation *op);

/// `input * factors + offsets`. Each has one number, or one for each index of `axis`.
struct Affine {
  mlir::Value input;
  int64_t axis = -1;
  std::vector<double> factors{1}, offsets{0};
};
/// One op with a constant operand, or with `chained` a run of them.
std::optional<Affine> asAffine(mlir::Value value, bool chained);

/// Of a resampling's matrix.
constexpr int64_t kMostResamplingWeights = 1 << 24;

/// Null unless it is a resize that interpolates.
tin::ResizeOp asInterpolation(mlir::Operation *op);
/// A weighted sum of gathers. That is how a Resize arrives which `tin.resize` cannot hold, such as
/// a crop, and how an ONNX file that has been exported without the node spells it.
std::optional<std::pair<mlir::Value, Resampling>> asWeightedGathers(mlir::Value value);
/// How often a gather repeats each element, or 0 if it does something else.
int64_t repeatCount(tin::GatherOp gather);
/// The slopes of `x < 0 ? x * slopes : x`, or null.
mlir::Value slopesOf(tin::SelectOp select);

} // namespace tinsmith::npu
