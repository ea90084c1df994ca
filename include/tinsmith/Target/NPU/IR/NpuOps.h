// The npu dialect: graphs as NPUs take them. TFLite and TOSA are both written from it.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Target/NPU/IR/Encoding.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace tinsmith::npu {

enum class Role { Activation, Weights, Numbers };
/// The type constraints of NpuBase.td.
bool canServeAs(mlir::Type type, Role role);

} // namespace tinsmith::npu

#include "tinsmith/Target/NPU/IR/NpuDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "tinsmith/Target/NPU/IR/NpuAttributes.h.inc"

#define GET_OP_CLASSES
#include "tinsmith/Target/NPU/IR/NpuOps.h.inc"

namespace tinsmith::npu {

/// A value of the dialect, with what its type says.
class Tensor : public mlir::Value {
public:
  Tensor() = default;
  Tensor(mlir::Value value) : Value(value) {} // NOLINT(google-explicit-constructor): it is a view.

  llvm::ArrayRef<int64_t> shape() const { return type().getShape(); }
  int64_t extent(int64_t axis) const { return shape()[axis]; }
  int64_t rank() const { return int64_t(shape().size()); }
  int64_t size() const { return llvm::product_of(shape()); }
  Encoding encoding() const { return Encoding::of(type().getElementType()); }
  /// None, one, or for weights one for each index of `scaledAxis`.
  std::vector<float> scales() const;
  std::optional<int64_t> scaledAxis() const;

  bool isConstant() const { return bool(getDefiningOp<ops::ConstantOp>()); }
  /// The stored elements of a constant. Many of them are borrowed from its blob.
  tin::Array data() const;

private:
  mlir::RankedTensorType type() const { return mlir::cast<mlir::RankedTensorType>(getType()); }
};

/// An array as an attribute. If it is the blob of the constant `origin`, of any dialect, the two
/// share it.
mlir::ElementsAttr attributeFor(const tin::Array &data, mlir::Value origin);

/// The dialect's unit attributes on an op.
struct Flags {
  static Flags of(mlir::Operation *op);
  void setOn(mlir::Operation *op) const;

  bool isRobust = false, keepsInfinity = false, isExact = false, isSmall = false, isOnCpu = false;
};

/// The row of the table of capabilities that an op with a result falls under.
Kind kindOf(mlir::Operation *op);
/// What the table is looked up by: the type of an op's data, or of a quantize's result.
Encoding dataEncodingOf(mlir::Operation *op);

inline bool isWeighted(mlir::Operation *op) {
  return mlir::isa<ops::ConvOp, ops::DepthwiseOp, ops::FullyConnectedOp>(op);
}
inline bool hasWindow(mlir::Operation *op) {
  return mlir::isa<ops::ConvOp, ops::DepthwiseOp, ops::MaxPoolOp, ops::AveragePoolOp>(op);
}
/// An op without a window has that of one pixel.
Geometry windowOf(mlir::Operation *op);
/// Whole pixels are repeated on the half-pixel grid. An op that is no resize has the asymmetric
/// one.
Grid gridOf(mlir::Operation *op);
/// The units in which a weighted op's bias of integers counts: one, or one for each output.
std::vector<float> biasScalesOf(mlir::Operation *op);

/// Counts a multiply-add as two, and what only moves data as nothing.
int64_t operationsOf(mlir::Operation *op);
/// Erases the ops that the block's terminator does not need.
void eraseDeadOps(mlir::Block &block);

} // namespace tinsmith::npu
