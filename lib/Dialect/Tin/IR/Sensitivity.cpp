// Whether the ops that follow a value could turn a tiny change in it into a large one.
#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/TreeOps.h"

#include "llvm/ADT/SetVector.h"

#include <cmath>

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// A search that gets this far gives up, and takes the change to matter. No residual stream of a
/// real network is nearly so long.
constexpr size_t kMostValues = 1 << 13;
/// A round number is a multiple of this.
constexpr double kFinestFraction = 0x1p-10;
/// A number this large that is added moves zeros well away from a pole.
constexpr double kLeastOffset = 0x1p-4;

/// What an op does with a change in one of its operands.
enum class Effect { Hides, Passes, Magnifies };

bool isFloat(Value value) {
  auto type = dyn_cast<ShapedType>(value.getType());
  return type && isa<FloatType>(type.getElementType());
}

/// The tensor of which a value is a view or a copy in another float type, also outside its kernel.
Value sourceOf(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto kernel = dyn_cast<KernelOp>(argument.getOwner()->getParentOp());
    return kernel ? sourceOf(kernel.getOperand(argument.getArgNumber())) : value;
  }
  Operation *op = value.getDefiningOp();
  return isView(op) || (isa<CastOp>(op) && isFloat(op->getOperand(0))) ? sourceOf(op->getOperand(0))
                                                                       : value;
}

std::optional<double> numberOf(Value value) { return uniformValue(sourceOf(value)); }

bool isConstant(Value value) {
  return isa_and_present<ConstantOp>(sourceOf(value).getDefiningOp());
}

/// Of an op whose first two operands are the two sides.
Value otherSide(OpOperand &use) { return use.getOwner()->getOperand(use.getOperandNumber() == 0); }

class Search {
public:
  explicit Search(Value start) { changed.insert(start); }

  bool findsMagnifier(function_ref<Effect(OpOperand &)> effectOf) {
    for (size_t next = 0; next < changed.size(); ++next)
      for (OpOperand &use : changed[next].getUses()) {
        if (crossBoundary(use))
          continue;
        Effect effect = effectOf(use);
        if (effect == Effect::Magnifies || changed.size() > kMostValues)
          return true;
        if (effect == Effect::Passes)
          changed.insert_range(llvm::make_filter_range(use.getOwner()->getResults(), isFloat));
      }
    return false;
  }

private:
  /// Follows a value into or out of a kernel or a function, if that is all that the use does.
  bool crossBoundary(OpOperand &use) {
    Operation *user = use.getOwner();
    unsigned position = use.getOperandNumber();
    if (auto kernel = dyn_cast<KernelOp>(user))
      changed.insert(kernel.getBody()->getArgument(position));
    else if (isa<YieldOp>(user))
      changed.insert(user->getParentOp()->getResult(0));
    else if (isa<IfOp, LoopOp>(user))
      enterCallees(user, position - isa<IfOp>(user));
    else if (isa<func::ReturnOp>(user))
      returnToCallers(cast<func::FuncOp>(user->getParentOp()), position);
    else
      return false;
    return true;
  }

  void enterCallees(Operation *call, unsigned input) {
    for (func::FuncOp callee : calleesOf(call))
      changed.insert(callee.getArgument(input));
    // A loop may not run at all.
    if (auto loop = dyn_cast<LoopOp>(call); loop && input < loop.getCarried())
      changed.insert(loop.getResult(input));
  }

  void returnToCallers(func::FuncOp callee, unsigned result) {
    if (!callee.isPrivate())
      return;
    StringRef name = callee.getName();
    for (func::FuncOp caller : callee->getBlock()->getOps<func::FuncOp>()) {
      for (IfOp choice : caller.getOps<IfOp>())
        if (choice.getOnTrue() == name || choice.getOnFalse() == name)
          changed.insert(choice.getResult(result));
      for (LoopOp loop : caller.getOps<LoopOp>()) {
        if (loop.getBody() != name)
          continue;
        changed.insert(loop.getResult(result));
        if (result < loop.getCarried())
          changed.insert(callee.getArgument(result));
      }
    }
  }

  SetVector<Value> changed;
};

bool isUnderstood(Operation *op) {
  return isa_and_present<TinDialect>(op->getDialect()) && !isa<OpaqueOp>(op) && !isBarrier(op) &&
         op->getNumResults() > 0;
}

bool isNormOrSoftmax(Operation *op) {
  return op->hasTrait<Normalizes>() || op->hasAttr(kPartOfNorm);
}

bool isContracted(OpOperand &use) {
  return use.getOwner()->hasTrait<Contracts>() && use.getOperandNumber() < 2;
}

/// The contraction with trained weights whose result an addition takes in, as a residual block's
/// does.
Operation *trainedBranchOf(OpOperand &use) {
  Operation *op = isa<AddOp>(use.getOwner()) ? sourceOf(otherSide(use)).getDefiningOp() : nullptr;
  if (auto kernel = dyn_cast_if_present<KernelOp>(op))
    op = sourceOf(kernel.getYielded()).getDefiningOp();
  bool isTrained = op && op->hasTrait<Contracts>() && isConstant(op->getOperand(1)) &&
                   !holdsRoundNumbers(op->getOperand(1));
  return isTrained ? op : nullptr;
}

bool hasBias(Operation *contraction) {
  return contraction && contraction->getNumOperands() > 2 &&
         numberOf(contraction->getOperand(2)) != 0;
}

/// These sum in an order of the target's choice, so nothing after them can rely on an exact result.
bool roundsAsItLikes(OpOperand &use) {
  return isNormOrSoftmax(use.getOwner()) || trainedBranchOf(use) ||
         (isContracted(use) && !holdsRoundNumbers(otherSide(use)));
}

/// The test in `x < 0 ? a * x : x`, whose two sides meet at 0.
bool onlyBends(OpOperand &use) {
  Operation *test = use.getOwner();
  if (!isa<LessOp, LessEqualOp>(test) || numberOf(otherSide(use)) != 0)
    return false;
  auto isMultiple = [x = use.get()](Value side) {
    auto product = side.getDefiningOp<MulOp>();
    return side == x || numberOf(side) == 0 ||
           (product && llvm::is_contained(product->getOperands(), x));
  };
  return llvm::all_of(test->getUsers(), [&](Operation *user) {
    return isa<SelectOp>(user) && llvm::all_of(user->getOperands().drop_front(), isMultiple);
  });
}

bool decides(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto node = dyn_cast<OpaqueOp>(user))
    return llvm::is_contained<StringRef>({"If", "Loop", "Scan"}, node.getOpType());
  if (!isUnderstood(user) || isa<IsNanOp, QuantizeOp, RequantizeOp>(user))
    return false;
  return isa<FloorOp, CeilOp, RoundOp, SignOp, RemOp, TreesOp>(user) ||
         (!isFloat(user->getResult(0)) && !onlyBends(use));
}

bool decidesAtZero(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isa<EqualOp, LessOp, LessEqualOp>(user))
    return numberOf(otherSide(use)) == 0 && !onlyBends(use);
  return isa<FloorOp, CeilOp, SignOp>(user) ||
         (isa<CastOp>(user) && elementTypeOf(user->getResult(0)).isInteger(1));
}

bool isPole(OpOperand &use) {
  Operation *user = use.getOwner();
  if (use.getOperandNumber() != 0)
    return isa<DivOp>(user);
  if (auto power = dyn_cast<PowOp>(user))
    return numberOf(power.getRhs()).value_or(0) < 1;
  return isa<LogOp, SqrtOp, ReciprocalOp>(user);
}

/// Whether an element near zero ends far from it, or counts for little in a variance.
bool drownsZeros(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isa<AddOp, SubOp>(user))
    return std::abs(numberOf(otherSide(use)).value_or(0)) >= kLeastOffset;
  if (isa<MulOp>(user) && llvm::all_equal(user->getOperands()))
    return llvm::all_of(user->getUsers(), llvm::IsaPred<ReduceOp, PoolOp>);
  return !isUnderstood(user) || isNormOrSoftmax(user) ||
         isa<ExpOp, SigmoidOp, HardSigmoidOp, SoftplusOp, BatchNormOp>(user);
}

/// Whether an op adds a bias, or multiplies by what may be anything.
bool fillsZeros(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isa<AddOp, SubOp>(user))
    return (isConstant(otherSide(use)) && !numberOf(otherSide(use))) ||
           hasBias(trainedBranchOf(use));
  if (!isContracted(use) || holdsRoundNumbers(otherSide(use)))
    return false;
  return !isConstant(otherSide(use)) || hasBias(user);
}

bool reaches(Value value, function_ref<bool(OpOperand &)> magnifies,
             function_ref<bool(OpOperand &)> hides) {
  return Search(value).findsMagnifier([&](OpOperand &use) {
    return magnifies(use) ? Effect::Magnifies : hides(use) ? Effect::Hides : Effect::Passes;
  });
}

} // namespace

bool signOfZeroMatters(Value value) {
  auto readsSign = [](OpOperand &use) {
    Operation *user = use.getOwner();
    return !isUnderstood(user) ||
           (use.getOperandNumber() == 0 ? isa<ReciprocalOp, PowOp, BitCastOp>(user)
                                        : isa<DivOp, QuantizeOp>(user));
  };
  return reaches(value, readsSign, [](OpOperand &use) {
    return isNormOrSoftmax(use.getOwner()) || isContracted(use);
  });
}

bool decisionReads(Value value) {
  return reaches(value, decides, [](OpOperand &use) {
    return !isUnderstood(use.getOwner()) || roundsAsItLikes(use);
  });
}

bool poleReads(Value value) {
  return reaches(value, isPole,
                 [](OpOperand &use) { return drownsZeros(use) || roundsAsItLikes(use); });
}

bool lastBitMatters(Value value) {
  auto magnifies = [](OpOperand &use) {
    Operation *user = use.getOwner();
    return !isUnderstood(user) || decides(use) || isPole(use) ||
           isa<QuantizeOp, RequantizeOp, SinOp, CosOp, TanOp, AsinOp, AcosOp, AcoshOp, AtanhOp>(
               user);
  };
  return reaches(value, magnifies, roundsAsItLikes);
}

bool exactResultMatters(Value value) {
  return decisionReads(value) ||
         reaches(
             value, [](OpOperand &use) { return decidesAtZero(use) || isPole(use); },
             [](OpOperand &use) { return drownsZeros(use) || fillsZeros(use); });
}

bool holdsRoundNumbers(Value value) {
  std::optional<Array> array = Array::ofConstant(sourceOf(value));
  return array && llvm::all_of(llvm::seq(array->size()), [&](int64_t i) {
           double steps = array->getFloat(i) / kFinestFraction;
           return steps == std::trunc(steps);
         });
}

} // namespace tinsmith::tin
