// What the models of ai.onnx.ml share: rows of features in, and labels and scores out.
#include "Scores.h"

#include "GraphImporter.h"

#include <numbers>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Winitzki's approximation of the inverse error function, as ONNX's reference has it.
Expr probitOf(Expr p) {
  constexpr double kShape = 0.147, kPi = 3.14159;
  Expr x = p * 2 - 1;
  Expr logarithm = ((x.like(1) - x) * (x + 1)).apply<LogOp>();
  Expr middle = logarithm * 0.5 + 2 / (kPi * kShape);
  Expr square = (middle * middle - logarithm * (1 / kShape)).apply<SqrtOp>() - middle;
  Expr size = square.max(0).apply<SqrtOp>() * std::numbers::sqrt2;
  return (-size).where(x < 0, size);
}

/// A score that is as good as zero has no share in the sum.
Expr softmaxOfNonZeros(Expr x) {
  constexpr double kLargestZero = 1e-7;
  Expr peak = x.reduce(ReduceKind::Max, 1), counts = x.abs() > kLargestZero;
  Expr powers = (x - peak).apply<ExpOp>();
  return powers.where(counts, x * (-peak).apply<ExpOp>()) / powers.where(counts, 0).sum(1);
}

} // namespace

Expr featureRows(Node &n) {
  Expr x(n, n.inputOfRank(0, 1, 2));
  return rankOf(x) == 1 ? x.reshape({1, x.shape()[0]}) : x;
}

Expr realVector(Node &n, ArrayRef<double> values, Type element) {
  Array array({int64_t(values.size())}, element);
  for (auto [position, value] : llvm::enumerate(values))
    array.setFloat(int64_t(position), value);
  return {n, n.constant(array)};
}

SmallVector<double> realsOf(Node &n, StringRef name) {
  const onnx::AttributeProto *twin = n.attribute((name + "_as_tensor").str());
  const onnx::AttributeProto *given = twin ? twin : n.attribute(name);
  if (!given || !given->has_t())
    return n.getFloats(name);
  expect(n.getFloats(name).empty(), "it has both '", name, "' and '", name, "_as_tensor'");
  Array array = toArray(given->t(), n.importer.model.external, n.builder.getContext());
  return llvm::map_to_vector(llvm::seq(array.size()), [&](int64_t i) { return array.getFloat(i); });
}

void expectAttributeSize(StringRef attribute, size_t actual, size_t wanted) {
  expect(actual == wanted, "the attribute '", attribute, "' must have ", wanted,
         " values, but has ", actual);
}

PostTransform postTransformOf(Node &n) {
  using enum PostTransform;
  return n.getChoice<PostTransform>("post_transform", {{"NONE", None},
                                                       {"SOFTMAX", Softmax},
                                                       {"LOGISTIC", Logistic},
                                                       {"SOFTMAX_ZERO", SoftmaxZero},
                                                       {"PROBIT", Probit}});
}

Expr transformScores(Expr scores, PostTransform transform) {
  if (transform == PostTransform::Probit)
    return probitOf(scores);
  if (transform == PostTransform::None || scores.shape()[1] == 1)
    return scores;
  if (transform == PostTransform::Softmax)
    return {scores.graph(), scores.graph().unary<SoftmaxOp>(scores, int64_t(1), /*log=*/false)};
  return transform == PostTransform::Logistic ? scores.apply<SigmoidOp>()
                                              : softmaxOfNonZeros(scores);
}

Expr scoresOfTwoClasses(Expr score, OtherClass other, PostTransform transform) {
  GraphBuilder &graph = score.graph();
  Array flags({2}, graph.builder.getI1Type());
  flags.setInteger(0, 1);
  // A select, unlike a concat, leaves all of this to one kernel.
  Value isFirst = graph.constant(flags);
  if (other == OtherClass::Missing || transform == PostTransform::Probit)
    return transformScores(score, transform).where(isFirst, 0);
  Expr twice = score.broadcast({score.shape()[0], 2});
  if (other == OtherClass::Complement)
    return (twice.like(1) - twice).where(isFirst, twice);
  Expr signs = (-twice).where(isFirst, twice);
  return transform == PostTransform::Logistic ? signs.apply<SigmoidOp>() : signs;
}

Classes::Classes(Node &n, StringRef integersAttribute)
    : integers(n.getInts(integersAttribute)), strings(stringsOf(n, "classlabels_strings")) {
  expect(size() > 0, "it needs the attribute '", integersAttribute, "' or 'classlabels_strings'");
  if (!strings.empty())
    integers.clear();
}

Value Classes::labelsAt(Expr positions) const {
  GraphBuilder &graph = positions.graph();
  Expr indices = positions.asIndex().flat();
  if (!strings.empty())
    return withLabels(graph, indices, strings);
  if (llvm::equal(integers, llvm::seq(size())))
    return indices;
  Array table({size()}, graph.builder.getI64Type());
  llvm::copy(integers, table.mutableValues<int64_t>().begin());
  return graph.gather(graph.constant(table), indices, 0);
}

Expr bestColumn(Expr scores) {
  return {scores.graph(), scores.graph().argReduce(ReduceKind::Max, scores, 1, /*last=*/false)};
}

} // namespace tinsmith::importer
