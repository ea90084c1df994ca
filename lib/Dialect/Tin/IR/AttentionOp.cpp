// Attention. Head groups and limits decompose into the plain form, and that into two matmuls.
#include "Checks.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/IR/HiddenKeys.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// The shape of `like`, with other matrices.
Shape withMatrices(Value like, const Dim &rows, const Dim &columns) {
  Shape shape = shapeOf(like);
  shape.end()[-2] = rows;
  shape.back() = columns;
  return shape;
}

Dim rowCount(Value matrices) { return shapeOf(matrices).end()[-2]; }

Dim headsOf(Value matrices) { return rankOf(matrices) > 2 ? shapeOf(matrices).end()[-3] : 1; }

Shape scoreShapeOf(Value query, Value key) {
  return withMatrices(query, rowCount(query), rowCount(key));
}

LogicalResult verifyHeads(AttentionOp op) {
  Value query = op.getQuery(), key = op.getKey(), value = op.getValue();
  Shape expected = withMatrices(query, rowCount(value), shapeOf(query).back());
  if (rankOf(query) > 2 && op.hasHeadGroups()) {
    Dim shared = expected.end()[-3] = headsOf(key);
    if (shared == 0 || provablyBelow(0, mod(headsOf(query), shared)))
      return op.emitOpError("cannot share ")
             << shared.str() << " heads of keys among " << headsOf(query).str() << " of queries";
  }
  if (failed(expectShape(op, "key", key, expected)))
    return failure();
  expected.back() = shapeOf(value).back();
  return expectShape(op, "value", value, expected);
}

LogicalResult verifyKeyLimits(AttentionOp op) {
  if (!op.getCausal() && (op.getOffset() || op.getOffsets() || op.getWindow()))
    return op.emitOpError("expects an offset or a window only with causal");
  if (op.getOffset() && failed(expectCount(op, "offset", op.getOffset()->size(), 1)))
    return failure();
  if (auto window = int64_t(op.getWindow().value_or(1)); window < 1 || !llvm::isInt<32>(window))
    return op.emitOpError("expects a window from 1 to 2^31 - 1, but has ") << window;
  for (auto [what, vector] : {std::pair("lengths", op.getLengths()), {"offsets", op.getOffsets()}})
    if (vector && (failed(expectRankAtLeast(op, op.getQuery(), 3)) ||
                   failed(expectShape(op, what, vector, shapeOf(op.getQuery()).front()))))
      return failure();
  return success();
}

LogicalResult verifyScoring(AttentionOp op) {
  if (op.getSoftcap() && !(op.getCausal() && softcapOf(op) > 0))
    return op.emitOpError("expects softcap only with causal, and above zero");
  if (op.getHiddenMask() && op.getHiddenBias())
    return op.emitOpError("expects only one of hidden_mask and hidden_bias");
  // f16 is computed in f32, with the number that it had.
  Type narrowest = Float16Type::get(op.getContext());
  if ((op.getHiddenMask() || op.getHiddenBias()) &&
      !(op.getCausal() && HiddenKeys::hides(HiddenKeys::of(op).number, narrowest)))
    return op.emitOpError("expects ") << (op.getHiddenMask() ? "hidden_mask" : "hidden_bias")
                                      << " only with causal, and far below zero";
  return success();
}

/// The op's mask, with its limits. It broadcasts to `scores`.
Value maskWithLimits(GraphBuilder &graph, AttentionOp op, Value mask, Type scores) {
  HiddenKeys hidden = HiddenKeys::of(op);
  if (!hidden.isFinite())
    return applyKeyLimits(graph, mask, KeyLimits::of(op), scores);
  Expr limits(graph, applyKeyLimits(graph, {}, KeyLimits::of(op), scores));
  Expr seen = mask ? Expr(graph, mask).broadcast(shapeOf(scores)) : limits.like(0);
  return seen.where(limits.equals(0),
                    hidden.addsToMask ? seen + hidden.number : seen.like(hidden.number));
}

Value toMatMuls(GraphBuilder &graph, AttentionOp op, Value key, Value value, Value mask) {
  Value query = graph.widen(op.getQuery());
  Value scores = graph.matmul(query, graph.swapLastAxes(graph.widen(key)));
  if (double scale = op.getScale().convertToDouble(); scale != 1)
    scores = graph.binary<MulOp>(scores, scale);
  if (std::optional<double> cap = softcapOf(op))
    scores = (Expr(graph, scores) / *cap).apply<TanhOp>() * *cap;
  if (mask)
    scores = graph.binary<AddOp>(scores, graph.widen(mask));
  Value weights = graph.unary<SoftmaxOp>(scores, rankOf(scores) - 1, /*log=*/false);
  if (op.getZeroNans()) {
    Value isNan = graph.infer<IsNanOp>(weights);
    weights = graph.select(isNan, graph.splat(0, weights), weights);
  }
  return graph.cast(graph.matmul(weights, graph.widen(value)), elementTypeOf(op));
}

Value toPlainAttention(GraphBuilder &graph, AttentionOp op) {
  Value query = op.getQuery(), mask = op.getMask();
  Value key = repeatHeads(graph, op.getKey(), headsOf(query));
  Value value = repeatHeads(graph, op.getValue(), headsOf(query));
  // The limits are applied before the mask is repeated for each head.
  if (auto broadcast = mask ? mask.getDefiningOp<BroadcastOp>() : nullptr)
    mask = broadcast.getInput();
  mask =
      maskWithLimits(graph, op, mask, tensorType(scoreShapeOf(query, key), elementTypeOf(query)));
  if (softcapOf(op))
    return toMatMuls(graph, op, key, value, mask);
  return buildAttention(graph, query, key, value, mask, op.getScale(), op.getZeroNans());
}

} // namespace

HiddenKeys HiddenKeys::of(AttentionOp op) {
  FloatAttr number = op.getHiddenMask() ? op.getHiddenMaskAttr() : op.getHiddenBiasAttr();
  return number ? HiddenKeys{number.getValueAsDouble(), !op.getHiddenMask()} : HiddenKeys{};
}

bool HiddenKeys::hides(double number, Type element) {
  constexpr double kUsualStandIn = -1e9, kLowestF16 = -65504;
  return number <= (element.isF16() ? kLowestF16 : kUsualStandIn);
}

void HiddenKeys::setOn(AttentionOp op) const {
  FloatAttr value = isFinite() ? Builder(op).getF32FloatAttr(float(number)) : nullptr;
  addsToMask ? op.setHiddenBiasAttr(value) : op.setHiddenMaskAttr(value);
}

KeyLimits KeyLimits::of(AttentionOp op) {
  return {op.getCausal(), op.getOffset() ? op.getOffset()->front() : 0, op.getWindow(),
          op.getLengths(), op.getOffsets()};
}

Value buildAttention(GraphBuilder &graph, Value query, Value key, Value value, Value mask,
                     const APFloat &scale, bool zeroNans, const KeyLimits &limits) {
  OpBuilder &builder = graph.builder;
  return graph.infer<AttentionOp>(
      query, key, value, mask ? graph.broadcast(mask, scoreShapeOf(query, key)) : mask,
      limits.lengths, limits.offsets, scale, zeroNans, limits.isCausal,
      limits.offset == 0 ? nullptr : DimsAttr::get(builder.getContext(), Shape{limits.offset}),
      limits.window ? builder.getI64IntegerAttr(*limits.window) : nullptr,
      /*softcap=*/FloatAttr(), /*hidden_mask=*/FloatAttr(), /*hidden_bias=*/FloatAttr());
}

Value applyKeyLimits(GraphBuilder &graph, Value mask, const KeyLimits &limits, Type scores) {
  if (!limits.isCausal && !limits.lengths)
    return mask;
  Shape shape = shapeOf(scores), perItem(shape.size(), 1);
  auto rank = int64_t(shape.size());
  perItem.front() = shape.front();
  Expr key = indicesAlong(graph, shape.back(), rank - 1, rank);
  std::optional<Expr> length, isSeen;
  if (limits.lengths) {
    length = Expr(graph, limits.lengths).reshape(perItem);
    isSeen = key < *length;
  }
  if (limits.isCausal) {
    Expr last = indicesAlong(graph, shape.end()[-2], rank - 2, rank);
    if (limits.offset != 0)
      last = last + limits.offset;
    if (limits.offsets)
      last = last + Expr(graph, limits.offsets).reshape(perItem);
    isSeen = isSeen ? (key <= last) & *isSeen : key <= last;
    if (limits.window)
      isSeen = *isSeen & (key > (length ? last.min(*length - 1) : last) - Dim(*limits.window));
  }
  if (!mask)
    return Expr(graph, graph.scalar(0, getElementTypeOrSelf(scores))).where(*isSeen, -INFINITY);
  // Extents that may be 1 in the run are spelt as those of the scores.
  Shape compact = GraphBuilder::commonShape({mask, *isSeen});
  for (auto [extent, whole] : llvm::zip_equal(compact, shape))
    extent = extent == 1 ? 1 : whole;
  return Expr(graph, mask).broadcast(compact).where(*isSeen, -INFINITY);
}

Value repeatHeads(GraphBuilder &graph, Value keys, const Dim &queryHeads) {
  if (headsOf(keys) == queryHeads)
    return keys;
  Shape merged = shapeOf(keys), split = merged;
  merged.end()[-3] = queryHeads;
  split.insert(split.end() - 2, 1);
  Expr runs = Expr(graph, keys).reshape(split);
  split.end()[-3] = floorDiv(queryHeads, headsOf(keys));
  return runs.broadcast(split).reshape(merged);
}

bool AttentionOp::hasHeadGroups() { return headsOf(getKey()) != headsOf(getQuery()); }

LogicalResult AttentionOp::verify() {
  for (Value operand : getOperands().take_front(3))
    if (failed(expectRankAtLeast(*this, operand, 2)))
      return failure();
  if (failed(verifyHeads(*this)) || failed(verifyKeyLimits(*this)) || failed(verifyScoring(*this)))
    return failure();
  if (!getMask())
    return success();
  if (elementTypeOf(getMask()) != elementTypeOf(getQuery()))
    return emitOpError("expects the mask to have the element type of the query");
  return expectShape(*this, "mask", getMask(), scoreShapeOf(getQuery(), getKey()));
}

Shape AttentionOp::inferShape() {
  return withMatrices(getQuery(), rowCount(getQuery()), shapeOf(getValue()).back());
}

Shape AttentionOp::getOperationFactors() {
  return {2, product(shapeOf(getResult())) + product(shapeOf(getQuery())), rowCount(getKey())};
}

SmallVector<Value> AttentionOp::decompose(GraphBuilder &graph) {
  return {isPlain() ? toMatMuls(graph, *this, getKey(), getValue(), getMask())
                    : toPlainAttention(graph, *this)};
}

} // namespace tinsmith::tin
