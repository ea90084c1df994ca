// Recognises attention.
#include "CausalMasks.h"
#include "Formulas.h"
#include "Rules.h"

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

/// Whether a tensor is a constant, perhaps behind views or a dequantize.
bool isWeight(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return isa_and_present<ViewOp, DequantizeOp>(op) ? isWeight(op->getOperand(0))
                                                   : isa_and_present<ConstantOp>(op);
}

/// `mask` may be null.
Value attentionAround(GraphBuilder &graph, MatMulOp root, Value scores, Value mask, bool zeroNans) {
  Line scaled = multipleOf(scores);
  auto products = scaled.base.hasOneUse() ? scaled.base.getDefiningOp<MatMulOp>() : MatMulOp();
  if (!products || rankOf(products.getRhs()) != rankOf(root))
    return {};
  Line query = multipleOf(products.getLhs()), key = multipleOf(products.getRhs());
  // A codebook or a memory is a pair of layers, whose weights are packed and can be quantized.
  if (isWeight(key.base) || isWeight(root.getRhs()))
    return {};
  std::optional<APFloat> scale = asAttribute(scaled.slope * query.slope * key.slope, root);
  if (!scale)
    return {};
  return buildAttention(graph, query.base, graph.swapLastAxes(key.base), root.getRhs(), mask,
                        *scale, zeroNans);
}

/// The softmax whose weights a matmul applies, perhaps through a guard.
SoftmaxOp softmaxBefore(MatMulOp op, Value guarded) {
  auto softmax = (guarded ? guarded : op.getLhs()).getDefiningOp<SoftmaxOp>();
  if (!softmax || softmax.getLog() || int64_t(softmax.getAxis()) != rankOf(op) - 1 ||
      !op.getLhs().hasOneUse() || rankOf(op.getRhs()) != rankOf(op))
    return {};
  return softmax;
}

Value recognizeAttention(GraphBuilder &graph, MatMulOp op) {
  Value guarded = beforeNanGuard(op.getLhs());
  SoftmaxOp softmax = softmaxBefore(op, guarded);
  if (!softmax)
    return {};
  auto masked = privateOp<AddOp>(softmax.getInput());
  if (!masked)
    return attentionAround(graph, op, softmax.getInput(), {}, bool(guarded));
  for (auto [scores, mask] : bothOrders(masked))
    if (Value attention = attentionAround(graph, op, scores, mask, bool(guarded)))
      return attention;
  return {};
}

/// Scores, and what is added to them.
struct MaskedScores {
  Value scores, mask;
};

Value beforePrivateReshape(Value value) {
  auto reshape = privateOp<ReshapeOp>(value);
  return reshape ? reshape.getInput() : value;
}

/// Where a select hides just the keys outside causal limits, makes it a part of the mask.
MaskedScores withSelectAsMask(GraphBuilder &graph, const MaskedScores &given) {
  auto select = privateOp<SelectOp>(given.scores);
  if (!select)
    return given;
  bool keepsOnTrue = uniformValue(select.getOnFalse()).has_value();
  std::optional<double> fill = uniformValue(keepsOnTrue ? select.getOnFalse() : select.getOnTrue());
  if (!fill)
    return given;
  Value zero = graph.splat(0, select), hidden = graph.splat(*fill, select);
  Value mask = keepsOnTrue ? graph.select(select.getCondition(), zero, hidden)
                           : graph.select(select.getCondition(), hidden, zero);
  std::optional<CausalMask> split = splitCausalMask(graph, mask);
  // A smaller number would leave a trace of the scores, which shows in a row that has no other key.
  if (!split || split->rest ||
      (*fill > HiddenKeys::kAbsorbing && (given.mask || split->hidden.isFinite())))
    return given;
  return {keepsOnTrue ? select.getOnTrue() : select.getOnFalse(),
          given.mask ? graph.binary<AddOp>(mask, given.mask) : mask};
}

/// For scores of the form `cap * tanh(x)`. The op holds a cap only beside causal limits.
Value cappedAttentionAround(GraphBuilder &graph, MatMulOp root, Value scores, Value mask,
                            bool zeroNans) {
  Line capped = multipleOf(scores);
  auto tanh = privateOp<TanhOp>(capped.base);
  std::optional<APFloat> cap = tanh ? asAttribute(capped.slope, root) : std::nullopt;
  Value plain = cap && capped.slope > 0
                    ? attentionAround(graph, root, tanh.getInput(), mask, zeroNans)
                    : Value();
  AttentionOp limited =
      plain ? withLimitsOfMask(graph, plain.getDefiningOp<AttentionOp>()) : nullptr;
  if (!limited || !(limited.getScale() * *cap).isNormal())
    return {};
  limited.setScale(limited.getScale() * *cap);
  limited.setSoftcapAttr(graph.builder.getF32FloatAttr(cap->convertToFloat()));
  return limited;
}

/// Also looks through the reshapes around an addition whose operands spell an extent differently.
Value recognizeCausalAttention(GraphBuilder &graph, MatMulOp op) {
  Value guarded = beforeNanGuard(op.getLhs());
  SoftmaxOp softmax = softmaxBefore(op, guarded);
  if (!softmax)
    return {};
  SmallVector<MaskedScores, 3> readings{{softmax.getInput()}};
  if (auto sum = privateOp<AddOp>(beforePrivateReshape(softmax.getInput())))
    for (auto [operand, mask] : bothOrders(sum))
      if (Value scores = beforePrivateReshape(operand); scores.getType() == softmax.getType())
        readings.push_back({scores, graph.reshape(mask, shapeOf(softmax))});
  for (const MaskedScores &reading : readings) {
    auto [scores, mask] = withSelectAsMask(graph, reading);
    for (auto around : {attentionAround, cappedAttentionAround})
      if (Value attention = around(graph, op, scores, mask, bool(guarded)))
        return attention;
  }
  return {};
}

} // namespace

Rules attentionRules() { return {rule(recognizeAttention)}; }

Rules causalAttentionRules() { return {rule(recognizeCausalAttention)}; }

} // namespace tinsmith::tin
