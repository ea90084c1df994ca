// What the attention operators share.
#include "Heads.h"

#include "Idioms.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// The queries, and the part of the scale that is not in them.
std::pair<Term, float> scaledQuery(Term query, const Scoring &scoring) {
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

Term splitHeads(Node &n, Term x, const Dim &count) {
  Shape shape = x.shape();
  Dim size = floorDiv(shape[2], count);
  n.require(Relation::Equal, shape[2], size * count, "the heads must divide the hidden size");
  return x.reshape({shape[0], shape[1], count, size}).transpose({0, 2, 1, 3});
}

Value mergeHeads(Node &n, Term x) {
  Shape s = x.shape();
  return x.transpose({0, 2, 1, 3}).reshape({s[0], s[2], s[1] * s[3]}).as(elementTypeOf(n.input(0)));
}

Term alike(Node &n, Term x, Term other, int64_t freeAxis, StringRef what) {
  Shape shape = other.shape();
  shape[freeAxis] = x.shape()[freeAxis];
  return {n, n.conform(x.as(other.type()), shape, what)};
}

Term afterPast(Node &n, Term past, Term x) {
  return {n, n.concat({alike(n, past, x, 2, "the past"), x}, 2)};
}

Heads conformHeads(Node &n, const Heads &heads) {
  Term key = alike(n, heads.key, heads.query, 2, "the keys");
  return {heads.query, key, alike(n, heads.value, key, 3, "the values")};
}

SmallVector<Term, 4> scoreStages(Node &n, const Heads &heads, const Scoring &scoring) {
  auto [query, scale] = scaledQuery({n, widen(n, heads.query)}, scoring);
  Term products(n, n.matmul(query, swapLastAxes(n, widen(n, heads.key))));
  Term scaled = products * scale;
  Term capped =
      scoring.cap == 0 ? scaled : (products * (scale / scoring.cap)).apply<TanhOp>() * scoring.cap;
  Term biased = scoring.bias ? capped + scoring.bias->as(capped.type()) : capped;
  return {scaled, capped, biased, {n, n.unary<SoftmaxOp>(biased, 3, /*log=*/false)}};
}

Term attend(Node &n, const Heads &heads, const Scoring &scoring) {
  if (scoring.cap != 0) {
    Term weights = scoreStages(n, heads, scoring).back();
    return Term(n, n.matmul(weights, widen(n, heads.value))).as(heads.query.type());
  }
  auto [query, scale] = scaledQuery(heads.query, scoring);
  Shape result = query.shape();
  result.back() = heads.value.shape().back();
  Value mask =
      scoring.bias ? Value(scoring.bias->as(query.type()).broadcast(heads.scoreShape())) : Value();
  return {n, n.create<AttentionOp>(tensorType(result, query.type()), query, heads.key, heads.value,
                                   mask, APFloat(scale), /*zeroNans=*/false)};
}

} // namespace tinsmith::importer
