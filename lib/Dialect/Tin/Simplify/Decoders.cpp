// Finds attention's head groups and limits where exporters spell them out.
#include "CausalMasks.h"
#include "Formulas.h"
#include "Rules.h"

#include "tinsmith/Dialect/Tin/IR/Expr.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// The keys or values of which each head is repeated in a run, or null.
Value beforeRepeatedHeads(GraphBuilder &graph, Value keys) {
  if (auto cast = keys.getDefiningOp<CastOp>()) {
    Value shared = beforeRepeatedHeads(graph, cast.getInput());
    return shared ? graph.cast(shared, elementTypeOf(keys)) : shared;
  }
  auto merge = keys.getDefiningOp<ReshapeOp>();
  auto repeat = (merge ? merge.getInput() : keys).getDefiningOp<BroadcastOp>();
  if (!repeat || rankOf(keys) < 3 || rankOf(repeat) != rankOf(keys) + int64_t(bool(merge)))
    return {};
  Shape once = shapeOf(repeat), shared = shapeOf(keys);
  once.end()[-3] = 1;
  shared.end()[-3] = merge ? once.end()[-4] : 1;
  Shape split = shared;
  if (merge)
    split.insert(split.end() - 2, 1);
  if (once != split || shapeOf(repeat.getInput()) != once || shared == shapeOf(keys) ||
      !provablyBelow(0, shapeOf(keys).end()[-3]))
    return {};
  return graph.reshape(repeat.getInput(), shared);
}

Value shareRepeatedHeads(GraphBuilder &graph, AttentionOp op) {
  Value key = beforeRepeatedHeads(graph, op.getKey());
  Value value = key ? beforeRepeatedHeads(graph, op.getValue()) : key;
  if (!value || shapeOf(key).end()[-3] != shapeOf(value).end()[-3])
    return {};
  auto copy = cast<AttentionOp>(graph.builder.clone(*op));
  copy->setOperands(1, 2, {key, value});
  return copy;
}

Value limitKeys(GraphBuilder &graph, AttentionOp op) {
  AttentionOp limited = withLimitsOfMask(graph, op);
  return limited ? limited.getResult() : Value();
}

/// `max(mask) == -inf` along the keys, by a running count of those that are not masked.
Value countUnmaskedKeys(GraphBuilder &graph, EqualOp op) {
  auto largest = op.getLhs().getDefiningOp<ReduceOp>();
  if (!largest || largest.getKind() != ReduceKind::Max || uniformValue(op.getRhs()) != -HUGE_VAL ||
      largest.getAxes() != ArrayRef<int64_t>(rankOf(op) - 1))
    return {};
  std::optional<CausalMask> mask = splitCausalMask(graph, largest.getInput());
  if (!mask || mask->hidden.isFinite() || (mask->rest && shapeOf(mask->rest).end()[-2] != 1))
    return {};
  mask->require(graph);
  int64_t last = rankOf(op) - 1;
  Dim queries = shapeOf(op).end()[-2], keys = shapeOf(largest.getInput()).back();
  Shape shape = mask->rest ? shapeOf(mask->rest) : Shape(last + 1, 1);
  shape.back() = keys;
  Expr rest(graph, mask->rest ? mask->rest : graph.scalar(0, elementTypeOf(largest)));
  Shape none(shape.size(), 0), oneMore = none;
  oneMore.back() = 1;
  Expr counts(graph,
              graph.pad((!rest.equals(-INFINITY)).asIndex().broadcast(shape), none, oneMore));
  counts = counts.sumBefore(last);
  auto countBefore = [&](const Dim &distance) {
    return counts.gather((indicesAlong(graph, queries) + distance).max(0).min(keys), last);
  };
  Dim end = mask->limits.offset + 1;
  Expr upToEnd = countBefore(end);
  Expr isEmpty = upToEnd.equals(mask->limits.window ? countBefore(end - *mask->limits.window)
                                                    : counts.like(0));
  shape.end()[-2] = queries;
  shape.back() = 1;
  return isEmpty.reshape(shape).broadcast(shapeOf(op));
}

} // namespace

Rules decoderRules() {
  return {rule(shareRepeatedHeads), rule(limitKeys), rule(countUnmaskedKeys)};
}

} // namespace tinsmith::tin
