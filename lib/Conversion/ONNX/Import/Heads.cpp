// What the attention operators share.
#include "Heads.h"

#include "Idioms.h"

#include "tinsmith/Dialect/Tin/IR/HiddenKeys.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// The queries, and the part of the scale that is not in them.
std::pair<Expr, float> scaledQuery(Expr query, const Scoring &scoring) {
  Dim size = query.shape().back();
  if (scoring.scale)
    return {query, *scoring.scale};
  if (size.isConstant())
    return {query, 1 / std::sqrt(float(*size.constant()))};
  return {query / query.like(size).apply<SqrtOp>(), 1};
}

} // namespace

int64_t headCount(Node &n, StringRef attribute) {
  int64_t count = n.getInt(attribute);
  expect(count > 0 && llvm::isInt<32>(count), attribute, " is ", count, ", but must be positive");
  return count;
}

Expr splitHeads(Node &n, Expr x, const Dim &count) {
  Shape shape = x.shape();
  Dim size = floorDiv(shape[2], count);
  n.require(Relation::Equal, shape[2], size * count, "the heads must divide the hidden size");
  return x.reshape({shape[0], shape[1], count, size}).transpose({0, 2, 1, 3});
}

Value mergeHeads(Node &n, Expr x) {
  Shape s = x.shape();
  return x.transpose({0, 2, 1, 3}).reshape({s[0], s[2], s[1] * s[3]}).as(elementTypeOf(n.input(0)));
}

Expr alike(Node &n, Expr x, Expr other, int64_t ownAxis, StringRef what) {
  Shape shape = other.shape();
  shape[ownAxis] = x.shape()[ownAxis];
  return {n, n.conform(x.as(other.type()), shape, what)};
}

Expr afterPast(Node &n, Expr past, Expr x) {
  return {n, n.infer<CacheUpdateOp>(alike(n, past, x, 2, "the past"), x, /*offsets=*/Value(), 2,
                                    /*length=*/nullptr, /*truncate=*/false, /*circular=*/false)};
}

Heads conformHeads(Node &n, const Heads &heads) {
  Shape shape = heads.query.shape(), own = heads.key.shape();
  if (n.facts.simplify(own[1]) != n.facts.simplify(shape[1]))
    shape[1] = own[1];
  shape[2] = own[2];
  Expr key(n, n.conform(heads.key.as(heads.query.type()), shape, "the keys"));
  return {heads.query, key, alike(n, heads.value, key, 3, "the values")};
}

Value maskOf(Node &n, const Heads &heads, const Scoring &scoring) {
  return applyKeyLimits(n, scoring.bias ? *scoring.bias : Value(), scoring.limits,
                        tensorType(heads.scoreShape(), heads.query.type()));
}

SmallVector<Expr, 4> scoreStages(Node &n, const Heads &heads, const Scoring &scoring) {
  auto [query, scale] = scaledQuery({n, n.widen(heads.query)}, scoring);
  Value key = repeatHeads(n, heads.key, query.shape()[1]), mask = maskOf(n, heads, scoring);
  Expr products(n, n.matmul(query, n.swapLastAxes(n.widen(key))));
  Expr scaled = products * scale;
  Expr capped =
      scoring.cap == 0 ? scaled : (products * (scale / scoring.cap)).apply<TanhOp>() * scoring.cap;
  Expr biased = mask ? capped + n.cast(mask, capped.type()) : capped;
  return {scaled, capped, biased, {n, n.unary<SoftmaxOp>(biased, 3, /*log=*/false)}};
}

Expr attend(Node &n, const Heads &heads, const Scoring &scoring) {
  // The op holds a cap only beside causal limits.
  if (scoring.cap != 0 && !scoring.limits.isCausal) {
    Expr weights = scoreStages(n, heads, scoring).back();
    Value value = repeatHeads(n, heads.value, weights.shape()[1]);
    return Expr(n, n.matmul(weights, n.widen(value))).as(heads.query.type());
  }
  auto [query, scale] = scaledQuery(heads.query, scoring);
  Value mask = scoring.bias ? scoring.bias->as(query.type()) : Value();
  Value result = buildAttention(n, query, heads.key, heads.value, mask, APFloat(scale),
                                /*zeroNans=*/false, scoring.limits);
  if (scoring.cap != 0)
    result.getDefiningOp<AttentionOp>().setSoftcapAttr(n.builder.getF32FloatAttr(scoring.cap));
  return {n, result};
}

Expr rotatePairs(Node &n, Expr x, Expr cosine, Expr sine, bool isInterleaved) {
  Shape angles = x.shape();
  angles.back() = cosine.shape().back();
  n.requireAtMost(2 * angles.back(), x.shape().back(), "the rotated part must fit a head");
  cosine = cosine.broadcast(angles);
  return {n, n.infer<RotaryEmbeddingOp>(x, cosine, sine.broadcast(angles), isInterleaved)};
}

} // namespace tinsmith::importer
