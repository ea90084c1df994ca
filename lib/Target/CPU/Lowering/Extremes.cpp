// Minima and maxima of floats, for processors whose instructions pass NaN on.
#include "Extremes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace tinsmith::cpu {

static bool isComparison(Value condition, arith::CmpFPredicate predicate, Value x, Value y) {
  auto op = condition.getDefiningOp<arith::CmpFOp>();
  return op && op.getPredicate() == predicate && op.getLhs() == x && op.getRhs() == y;
}

void formExtremes(ModuleOp module) {
  using arith::CmpFPredicate;
  // isNan(y) ? y : (x < y ? y : x), or the same with y < x.
  module.walk([](arith::SelectOp outer) {
    Value y = outer.getTrueValue();
    auto inner = outer.getFalseValue().getDefiningOp<arith::SelectOp>();
    if (!inner || inner.getTrueValue() != y ||
        !isComparison(outer.getCondition(), CmpFPredicate::UNO, y, y))
      return;
    Value x = inner.getFalseValue();
    ImplicitLocOpBuilder b(outer.getLoc(), outer);
    if (isComparison(inner.getCondition(), CmpFPredicate::OLT, x, y))
      outer.replaceAllUsesWith(arith::MaximumFOp::create(b, x, y).getResult());
    else if (isComparison(inner.getCondition(), CmpFPredicate::OLT, y, x))
      outer.replaceAllUsesWith(arith::MinimumFOp::create(b, x, y).getResult());
  });
}

} // namespace tinsmith::cpu
