// The tin dialect: its attributes, its ops, and the shapes of its tensors.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Dim.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace tinsmith::tin {

/// Whether this is a ranked tensor type with an expression for every dynamic dimension, and in the
/// one spelling that `tensorType` gives it.
bool hasKnownShape(mlir::Type type);
Shape shapeOf(mlir::Type type);
inline Shape shapeOf(mlir::Value value) { return shapeOf(value.getType()); }
inline int64_t rankOf(mlir::Value value) {
  return mlir::cast<mlir::RankedTensorType>(value.getType()).getRank();
}
inline mlir::Type elementTypeOf(mlir::Value value) {
  return mlir::cast<mlir::ShapedType>(value.getType()).getElementType();
}
mlir::RankedTensorType tensorType(llvm::ArrayRef<Dim> shape, mlir::Type elementType);
/// The bytes that one element takes in memory. A boolean takes one.
int64_t elementBytes(mlir::Type elementType);

/// The names of the model's nodes that a location stands for, in order, each once.
llvm::SmallVector<llvm::StringRef> nodeNames(mlir::Location location);

/// The geometry of a convolution or a pool, one entry for each spatial axis.
struct Window {
  llvm::SmallVector<int64_t> kernel, strides, dilations;
  Shape padsLow, padsHigh;
  bool channelsLast = false;

  size_t size() const { return kernel.size(); }
  size_t channelAxis() const { return channelsLast ? size() + 1 : 1; }
  /// The tensor's axis for spatial axis `i`.
  size_t axis(size_t i) const { return i + (channelsLast ? 1 : 2); }
  /// The distance from a window's first element to just past its last.
  int64_t span(size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }
  /// How many whole windows fit in the padded input.
  Dim count(size_t i, const Dim &inputExtent) const {
    return floorDiv(inputExtent + padsLow[i] + padsHigh[i] - span(i), strides[i]) + 1;
  }
  /// Where a window's element `tap` lies in the input, which may be outside it.
  Dim position(size_t i, const Dim &output, const Dim &tap) const {
    return output * strides[i] + tap * dilations[i] - padsLow[i];
  }
  Shape resultShape(llvm::ArrayRef<Dim> input, const Dim &channels) const;
};

class GraphBuilder;

/// Interfaces.td describes these traits.
template <typename Op>
class Contracts : public mlir::OpTrait::TraitBase<Op, Contracts> {};
template <typename Op>
class Normalizes : public mlir::OpTrait::TraitBase<Op, Normalizes> {};

mlir::LogicalResult verifyElementwise(mlir::Operation *op);
/// Checks the shape of the op's first result.
mlir::LogicalResult expectResult(mlir::Operation *op, llvm::ArrayRef<Dim> expected);

} // namespace tinsmith::tin

#include "tinsmith/Dialect/Tin/IR/TinDialect.h.inc"
#include "tinsmith/Dialect/Tin/IR/TinEnums.h.inc"
#include "tinsmith/Dialect/Tin/IR/TinInterfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "tinsmith/Dialect/Tin/IR/TinAttributes.h.inc"
#define GET_OP_CLASSES
#include "tinsmith/Dialect/Tin/IR/TinOps.h.inc"
