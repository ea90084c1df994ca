// Whether the ops that follow a value could turn a tiny change in it into a large one.
#include "Sensitivity.h"

#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// A search that gets this far gives up, and takes the change to matter.
constexpr size_t kMostValues = 256;

/// These sum in an order of the target's choice, so nothing after them can rely on an exact result.
bool roundsAsItLikes(Operation *op) {
  return isa<ConvOp, MatMulOp, SoftmaxOp, LayerNormOp, RmsNormOp, AttentionOp>(op);
}

bool reaches(Value value, function_ref<bool(OpOperand &)> isSensitive) {
  SetVector<Value> changed;
  changed.insert(value);
  for (size_t next = 0; next < changed.size(); ++next)
    for (OpOperand &use : changed[next].getUses()) {
      Operation *user = use.getOwner();
      if (user->hasTrait<OpTrait::ReturnLike>() &&
          isa<ModuleOp>(user->getParentOp()->getParentOp()))
        continue;
      bool isUnderstood = isa_and_present<TinDialect>(user->getDialect()) && !isa<OpaqueOp>(user) &&
                          user->getNumRegions() == 0 && user->getNumResults() == 1;
      if (!isUnderstood || isSensitive(use) || changed.size() > kMostValues)
        return true;
      if (!roundsAsItLikes(user) && isFloat(user->getResult(0)))
        changed.insert(user->getResult(0));
    }
  return false;
}

} // namespace

bool signOfZeroMatters(Value value) {
  return reaches(value, [](OpOperand &use) {
    return use.getOperandNumber() == 0 ? isa<ReciprocalOp, PowOp>(use.getOwner())
                                       : isa<DivOp, QuantizeOp>(use.getOwner());
  });
}

bool lastBitMatters(Value value) {
  return reaches(value, [](OpOperand &use) {
    Operation *user = use.getOwner();
    return isa<FloorOp, CeilOp, RoundOp, SignOp, RemOp>(user) ||
           (!isFloat(user->getResult(0)) && !isa<IsNanOp>(user));
  });
}

} // namespace tinsmith::tin
