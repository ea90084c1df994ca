// Folds that need no new op: identities, and chains of one kind of view.
#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

OpFoldResult inputIfSameType(Operation *op) {
  Value input = op->getOperand(0);
  return input.getType() == op->getResult(0).getType() ? input : OpFoldResult();
}

/// For an op whose result depends only on its type and on the source of a chain of such ops.
template <typename Op>
OpFoldResult foldChain(Op op) {
  if (OpFoldResult input = inputIfSameType(op))
    return input;
  auto previous = op.getInput().template getDefiningOp<Op>();
  if (!previous)
    return {};
  if (previous.getInput().getType() == op.getType())
    return previous.getInput();
  op.getInputMutable().assign(previous.getInput());
  return op.getResult();
}

} // namespace

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult ExtentsOp::fold(FoldAdaptor) {
  std::optional<SmallVector<int64_t>> values = constantShape(getValues());
  if (!values)
    return {};
  Array array(getType().getShape(), getType().getElementType());
  for (auto [position, value] : llvm::enumerate(*values))
    array.setInteger(position, value);
  return array.toAttribute();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  // A builder folds an op before it is verified.
  RankedTensorType from = getInput().getType();
  if (getType().hasStaticShape() && from.hasStaticShape() && from != getType() &&
      from.getNumElements() == getType().getNumElements()) {
    if (auto dense = dyn_cast_if_present<DenseElementsAttr>(adaptor.getInput()))
      return dense.reshape(getType());
    if (auto weight = dyn_cast_if_present<DenseResourceElementsAttr>(adaptor.getInput()))
      return DenseResourceElementsAttr::get(getType(), weight.getRawHandle());
  }
  return foldChain(*this);
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) { return foldChain(*this); }

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (isIdentityPermutation(getPermutation()))
    return getInput();
  auto previous = getInput().getDefiningOp<TransposeOp>();
  if (!previous)
    return {};
  SmallVector<int64_t> both = applyPermutation(previous.getPermutation(), getPermutation());
  if (isIdentityPermutation(both))
    return previous.getInput();
  setPermutation(both);
  getInputMutable().assign(previous.getInput());
  return getResult();
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  bool takesAll = llvm::all_of(getStarts(), [](const Dim &start) { return start == 0; }) &&
                  llvm::all_of(getSteps(), [](int64_t step) { return step == 1; });
  if (takesAll && getInput().getType() == getType())
    return getInput();
  auto previous = getInput().getDefiningOp<SliceOp>();
  if (!previous)
    return {};
  Shape starts(previous.getStarts());
  SmallVector<int64_t> steps(previous.getSteps());
  for (auto [start, step, innerStart, innerStep] :
       llvm::zip_equal(starts, steps, getStarts(), getSteps())) {
    start += innerStart * step;
    if (llvm::MulOverflow(step, innerStep, step))
      return {};
  }
  setStartsAttr(DimsAttr::get(getContext(), starts));
  setSteps(steps);
  getInputMutable().assign(previous.getInput());
  return getResult();
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  // Where one operand has the whole extent, the others are empty.
  for (Value input : getInputs())
    if (input.getType() == getType())
      return input;
  return {};
}

OpFoldResult PadOp::fold(FoldAdaptor) { return inputIfSameType(*this); }

OpFoldResult TileOp::fold(FoldAdaptor) { return inputIfSameType(*this); }

OpFoldResult CastOp::fold(FoldAdaptor) { return inputIfSameType(*this); }

OpFoldResult ReduceOp::fold(FoldAdaptor) { return inputIfSameType(*this); }

OpFoldResult SelectOp::fold(FoldAdaptor) {
  if (getOnTrue() == getOnFalse())
    return getOnTrue();
  if (std::optional<double> condition = uniformValue(getCondition()))
    return *condition != 0 ? getOnTrue() : getOnFalse();
  return {};
}

} // namespace tinsmith::tin
