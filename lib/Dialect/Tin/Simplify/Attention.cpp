// Recognises attention.
#include "Formulas.h"
#include "Rules.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// The `p` of `select(is_nan(p), 0, p)`, where nothing else uses it.
Value beforeNanGuard(Value value) {
  auto select = privateOp<SelectOp>(value);
  auto isNan = select ? privateOp<IsNanOp>(select.getCondition()) : IsNanOp();
  bool isGuard = isNan && isNan.getInput() == select.getOnFalse() &&
                 uniformValue(select.getOnTrue()) == 0 && select.getOnFalse().hasNUses(2);
  return isGuard ? select.getOnFalse() : Value();
}

/// `mask` may be null.
Value attentionAround(GraphBuilder &graph, MatMulOp root, Value scores, Value mask, bool zeroNans) {
  Line scaled = multipleOf(scores);
  auto products = scaled.base.hasOneUse() ? scaled.base.getDefiningOp<MatMulOp>() : MatMulOp();
  if (!products || rankOf(products.getRhs()) != rankOf(root))
    return {};
  Line query = multipleOf(products.getLhs()), key = multipleOf(products.getRhs());
  std::optional<APFloat> scale = asAttribute(scaled.slope * query.slope * key.slope, root);
  if (!scale)
    return {};
  return buildAttention(graph, query.base, graph.swapLastAxes(key.base), root.getRhs(), mask,
                        *scale, zeroNans);
}

Value recognizeAttention(GraphBuilder &graph, MatMulOp op) {
  Value guarded = beforeNanGuard(op.getLhs());
  auto softmax = (guarded ? guarded : op.getLhs()).getDefiningOp<SoftmaxOp>();
  if (!softmax || softmax.getLog() || int64_t(softmax.getAxis()) != rankOf(op) - 1 ||
      !op.getLhs().hasOneUse() || rankOf(op.getRhs()) != rankOf(op))
    return {};
  auto masked = privateOp<AddOp>(softmax.getInput());
  if (!masked)
    return attentionAround(graph, op, softmax.getInput(), {}, bool(guarded));
  for (auto [scores, mask] : bothOrders(masked))
    if (Value attention = attentionAround(graph, op, scores, mask, bool(guarded)))
      return attention;
  return {};
}

} // namespace

Rules attentionRules() { return {rule(recognizeAttention)}; }

} // namespace tinsmith::tin
