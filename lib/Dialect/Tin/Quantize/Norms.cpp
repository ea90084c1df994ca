// Finds the norms that are written out as means, squares and roots.
#include "tinsmith/Dialect/Tin/Quantize/Norms.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Quantize/Layers.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

Value squaredBy(Operation *op) {
  bool isSquare = op && ((isa<MulOp>(op) && op->getOperand(0) == op->getOperand(1)) ||
                         (isa<PowOp>(op) && uniformValue(op->getOperand(1)) == 2));
  return isSquare ? op->getOperand(0) : Value();
}

/// The result of its only user, if that reads nothing else but constants.
Value nextInChain(Value value) {
  Operation *user = value.hasOneUse() ? *value.user_begin() : nullptr;
  bool follows = user && (isa<ElementwiseOp>(user) || isView(user)) &&
                 llvm::all_of(user->getOperands(), [&](Value x) {
                   return x == value || Array::ofConstant(beforeViews(x));
                 });
  return follows ? user->getResult(0) : Value();
}

SmallVector<Value> insideNormOf(ReduceOp variance) {
  Value centred = squaredBy(variance.getInput().getDefiningOp());
  if (!centred)
    return {};
  SmallVector<Value> inside{variance.getInput(), variance};
  while (Value next = nextInChain(inside.back()))
    inside.push_back(next);
  Operation *scaled = inside.back().hasOneUse() ? *inside.back().user_begin() : nullptr;
  if (!isa_and_present<MulOp, DivOp>(scaled) || !llvm::is_contained(scaled->getOperands(), centred))
    return {};
  for (Value x = scaled->getResult(0), next;
       (next = nextInChain(x)) && isa<MulOp, AddOp>(next.getDefiningOp()); x = next)
    inside.push_back(x);
  if (auto difference = centred.getDefiningOp<SubOp>())
    if (Value mean = beforeViews(difference.getRhs()); mean.getDefiningOp<ReduceOp>())
      inside.append({centred, mean});
  return inside;
}

} // namespace

DenseSet<Value> tensorsInsideNorms(func::FuncOp function) {
  DenseSet<Value> inside;
  for (ReduceOp op : function.getOps<ReduceOp>())
    inside.insert_range(insideNormOf(op));
  return inside;
}

} // namespace tinsmith::quantization
