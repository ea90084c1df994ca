// The linear models and the support vector machines of ai.onnx.ml. All compute in f32.
#include "ControlFlow.h"
#include "Scores.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Expr floatRows(Node &n) { return featureRows(n).as(n.builder.getF32Type()); }

/// The first `count` values of an attribute, which must have so many.
Expr leadingFloats(Node &n, StringRef name, int64_t count) {
  SmallVector<double> values = n.getFloats(name);
  if (int64_t(values.size()) < count)
    expectAttributeSize(name, values.size(), count);
  return realVector(n, ArrayRef(values).take_front(count), n.builder.getF32Type());
}

/// An attribute that holds `count` vectors in a row, as the columns of a matrix. Requires that the
/// rows are as long as those.
Expr columnsFor(Node &n, Expr &rows, StringRef name, int64_t count) {
  auto size = int64_t(n.getFloats(name).size());
  expect(count > 0 && size > 0 && size % count == 0, "the attribute '", name, "' must hold ", count,
         " vectors of one length, but has ", size, " values");
  rows = Expr(n, n.conform(rows, {rows.shape()[0], size / count}, "the input"));
  return leadingFloats(n, name, size).reshape({count, size / count}).transpose({1, 0});
}

Expr dotProducts(Node &n, Expr rows, StringRef name, int64_t count) {
  Expr columns = columnsFor(n, rows, name, count);
  return {n, n.matmul(rows, columns)};
}

Expr linearScores(Node &n, int64_t count) {
  Expr scores = dotProducts(n, floatRows(n), "coefficients", count);
  size_t given = n.getFloats("intercepts").size();
  if (given == 0)
    return scores;
  expectAttributeSize("intercepts", given, count);
  return scores + leadingFloats(n, "intercepts", count);
}

Results importLinearRegressor(Node &n) {
  return {transformScores(linearScores(n, n.getInt("targets")), postTransformOf(n))};
}

Results importLinearClassifier(Node &n) {
  Classes classes(n, "classlabels_ints");
  PostTransform transform = postTransformOf(n);
  if (n.getFloats("intercepts").size() != 1) {
    Expr scores = linearScores(n, classes.size());
    return {classes.labelsAt(bestColumn(scores)), transformScores(scores, transform)};
  }
  Expr score = linearScores(n, 1);
  if (classes.size() == 2)
    return {classes.labelsAt(score > 0),
            scoresOfTwoClasses(score, OtherClass::Complement, transform)};
  if (classes.strings.empty())
    classes.integers = {0, 1};
  else
    classes.strings = {"0", "1"};
  return {classes.labelsAt(score > 0), transformScores(score, transform)};
}

/// `[rows, count]`: the kernel function of each row and each support vector.
Expr supportKernels(Node &n, int64_t count) {
  enum Kind { kLinear, kPolynomial, kRadial, kSigmoid };
  auto kind = n.getChoice<Kind>(
      "kernel_type",
      {{"LINEAR", kLinear}, {"POLY", kPolynomial}, {"RBF", kRadial}, {"SIGMOID", kSigmoid}});
  SmallVector<double> parameters = n.getFloats("kernel_params");
  if (!parameters.empty())
    expectAttributeSize("kernel_params", parameters.size(), 3);
  parameters.resize(3, 0);
  double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  Expr rows = floatRows(n);
  if (kind == kRadial) {
    // As a matmul, the distances of points that are near each other and far from 0 would cancel.
    Expr vectors = columnsFor(n, rows, "support_vectors", count);
    Shape shape = rows.shape();
    Expr gaps = rows.reshape({shape[0], shape[1], 1}) - vectors;
    return ((gaps * gaps).sum(1).reshape({shape[0], count}) * -gamma).apply<ExpOp>();
  }
  Expr dots = dotProducts(n, rows, "support_vectors", count);
  if (kind == kLinear)
    return dots;
  Expr x = dots * gamma + offset;
  return kind == kSigmoid ? x.apply<TanhOp>() : x.apply<PowOp>(degree);
}

Results importSvmRegressor(Node &n) {
  int64_t count = n.getInt("n_supports");
  Expr y = count > 0 ? dotProducts(n, supportKernels(n, count), "coefficients", 1)
                     : dotProducts(n, floatRows(n), "coefficients", 1);
  y = y + leadingFloats(n, "rho", 1);
  return {n.getInt("one_class") ? y.like(1).where(y > 0, -1) : y};
}

/// A classifier for each pair of classes, as LIBSVM trains them. The pair `i < j` has a score that
/// is positive for `i`.
class PairwiseClassifier {
public:
  PairwiseClassifier(Node &n, int64_t classes) : n(n), classes(classes) {}

  int64_t pairCount() const { return classes * (classes - 1) / 2; }

  /// A class's support vectors have a coefficient against each other class.
  Expr scores(ArrayRef<int64_t> vectorCounts) {
    int64_t total = llvm::sum_of(vectorCounts), start = 0;
    Expr kernels = supportKernels(n, total);
    Expr coefficients = leadingFloats(n, "coefficients", (classes - 1) * total)
                            .reshape({classes - 1, total})
                            .transpose({1, 0});
    Expr offsets = leadingFloats(n, "rho", pairCount());
    if (classes == 2)
      return Expr(n, n.matmul(kernels, coefficients)) + offsets;
    SmallVector<Value> parts;
    for (int64_t count : vectorCounts) {
      parts.push_back(
          n.matmul(kernels.slice(1, start, count), coefficients.slice(0, start, count)));
      start += count;
    }
    Ints ofFirst, ofSecond;
    for (int64_t i = 0; i < classes; ++i)
      for (int64_t j = i + 1; j < classes; ++j) {
        ofFirst.push_back(i * (classes - 1) + j - 1);
        ofSecond.push_back(j * (classes - 1) + i);
      }
    Expr sums(n, n.concat(parts, 1));
    return sums.gather(n.integers(ofFirst), 1) + sums.gather(n.integers(ofSecond), 1) + offsets;
  }

  Expr winner(Expr scores) {
    if (classes == 2)
      return !(scores > 0);
    Expr votes = asSquare((scores > 0).as(scores.type())).sum(2);
    return bestColumn(votes.reshape({scores.shape()[0], classes}));
  }

  /// Platt's sigmoid for each pair, and then the second method of Wu, Lin and Weng (2004). Its
  /// tolerance is loose, so each row must stop at the same step as in LIBSVM.
  Expr probabilities(Expr scores) {
    constexpr double kLeastProbability = 1e-7, kTolerance = 0.005;
    constexpr int64_t kMostSteps = 100;
    Expr logits =
        scores * leadingFloats(n, "prob_a", pairCount()) + leadingFloats(n, "prob_b", pairCount());
    Expr wins =
        asSquare((-logits).apply<SigmoidOp>().max(kLeastProbability).min(1 - kLeastProbability));
    Expr losses = wins.transpose({0, 2, 1});
    Expr q = (losses * losses).sum(2).where(rowIndices().equals(columnIndices()), -(wins * losses));
    Dim rows = scores.shape()[0];
    Value even = scores.like(1.0 / double(classes)).broadcast({rows, classes});
    auto step = [&](const Dim &, ArrayRef<Value> carried) -> Iteration {
      Expr p(n, carried[0]);
      Expr qp = (q * p.reshape({rows, 1, classes})).sum(2).reshape({rows, classes});
      Expr pqp = (p * qp).sum(1);
      Expr goesOn = (qp - pqp).abs().reduce(ReduceKind::Max, 1) >= kTolerance / double(classes);
      Expr anyGoesOn = goesOn.asIndex().sum({0, 1}).reshape({}) > 0;
      return {{sweep(q, p, qp, pqp).where(goesOn, p)}, {}, anyGoesOn};
    };
    return {n, repeat(n, kMostSteps, even, step).carried[0]};
  }

private:
  Expr rowIndices() { return indicesAlong(n, classes, 0, 2); }
  Expr columnIndices() { return indicesAlong(n, classes, 1, 2); }

  /// `[rows, classes, classes]`, from each pair's share for its first class. The diagonal is 0.
  Expr asSquare(Expr shares) {
    Ints pairs(classes * classes, 0);
    for (int64_t i = 0, pair = 0; i < classes; ++i)
      for (int64_t j = i + 1; j < classes; ++j)
        pairs[i * classes + j] = pairs[j * classes + i] = pair++;
    Expr both = shares.gather(n.reshape(n.integers(pairs), {classes, classes}), 1);
    Expr i = rowIndices(), j = columnIndices();
    return both.where(i < j, (both.like(1) - both).where(j < i, 0));
  }

  /// Improves each class's probability in turn, and keeps their sum at 1.
  Expr sweep(Expr q, Expr first, Expr firstQp, Expr firstPqp) {
    auto improve = [&](const Dim &i, ArrayRef<Value> carried) -> Iteration {
      Expr p(n, carried[0]), qp(n, carried[1]), pqp(n, carried[2]);
      Expr row = q.slice(1, i).reshape(p.shape()), diagonal = row.slice(1, i), own = qp.slice(1, i);
      Expr change = (pqp - own) / diagonal, scale = change + 1;
      return {{(p + change.where(indicesAlong(n, classes).equals(i), 0)) / scale,
               (qp + change * row) / scale,
               (pqp + change * (change * diagonal + own * 2)) / scale / scale}};
    };
    return {n, repeat(n, classes, {first, firstQp, firstPqp}, improve).carried[0]};
  }

  Node &n;
  int64_t classes;
};

/// Without support vectors, the coefficients are those of a linear model.
Results classifyByPlanes(Node &n, const Classes &classes) {
  Expr scores =
      dotProducts(n, floatRows(n), "coefficients", classes.size()) + leadingFloats(n, "rho", 1);
  Expr best = bestColumn(scores);
  if (classes.size() == 2 && n.getFloats("prob_a").empty()) {
    Expr peak = scores.reduce(ReduceKind::Max, 1);
    bool isProbability = llvm::all_of(n.getFloats("coefficients"), [](double x) { return x >= 0; });
    best = best.unless(isProbability ? peak >= 0.5 : peak > 0, 1);
  }
  return {classes.labelsAt(best), transformScores(scores, postTransformOf(n))};
}

Results importSvmClassifier(Node &n) {
  Classes classes(n, "classlabels_ints");
  Ints vectorCounts = n.getInts("vectors_per_class");
  expect(llvm::all_of(vectorCounts, [](int64_t x) { return llvm::isUInt<31>(x); }),
         "the attribute 'vectors_per_class' must hold counts, but has ", vectorCounts);
  if (llvm::sum_of(vectorCounts) == 0)
    return classifyByPlanes(n, classes);
  expect(classes.size() >= 2, "with support vectors, it needs two classes or more");
  expectAttributeSize("vectors_per_class", vectorCounts.size(), classes.size());

  PostTransform transform = postTransformOf(n);
  PairwiseClassifier pairs(n, classes.size());
  Expr scores = pairs.scores(vectorCounts);
  Value labels = classes.labelsAt(pairs.winner(scores));
  if (!n.getFloats("prob_a").empty())
    return {labels, transformScores(pairs.probabilities(scores), transform)};
  if (classes.size() > 2)
    return {labels, transformScores(scores, transform)};
  OtherClass other =
      transform == PostTransform::None ? OtherClass::Negation : OtherClass::Complement;
  return {labels, scoresOfTwoClasses(scores, other, transform)};
}

} // namespace

Operators linearModelOperators() {
  return {
      {"LinearClassifier", 1, importLinearClassifier},
      {"LinearRegressor", 1, importLinearRegressor},
      {"SVMClassifier", 1, importSvmClassifier},
      {"SVMRegressor", 1, importSvmRegressor},
  };
}

} // namespace tinsmith::importer
