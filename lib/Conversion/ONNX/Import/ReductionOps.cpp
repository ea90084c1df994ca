// Reductions and running sums.
#include "Choices.h"
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

using Reducer = Value (*)(Node &, Value, ArrayRef<int64_t>);

template <Reducer Apply>
Results importReduce(Node &n) {
  Value x = n.input(0);
  Ints axes = axisSetFrom(n, "axes", 1, rankOf(x), /*allowsRepeats=*/true);
  if (axes.empty() && !n.getInt("noop_with_empty_axes"))
    axes = axisRange(0, rankOf(x));
  Value result = n.cast(Apply(n, x, axes), elementTypeOf(x));
  return n.getInt("keepdims") ? result : n.dropAxes(result, axes);
}

template <ReduceKind Kind>
Value plain(Node &n, Value x, ArrayRef<int64_t> axes) {
  if (elementTypeOf(x).isInteger(1))
    x = n.cast(x, n.builder.getIntegerType(8, /*isSigned=*/false));
  return n.reduce(Kind, x, axes);
}

Value sum(Node &n, Value x, ArrayRef<int64_t> axes) { return n.reduce(ReduceKind::Sum, x, axes); }

Value asFloat(Node &n, Value x) {
  return elementTypeOf(x).isInteger() ? n.cast(x, n.builder.getF64Type()) : n.widen(x);
}

template <int64_t P>
Value norm(Node &n, Value x, ArrayRef<int64_t> axes) {
  return lpNorm(n, P == 1 ? x : asFloat(n, x), P, [&](Value y) { return sum(n, y, axes); });
}

Value sumOfSquares(Node &n, Value x, ArrayRef<int64_t> axes) {
  x = n.widen(x);
  return sum(n, n.binary<MulOp>(x, x), axes);
}

Value logSum(Node &n, Value x, ArrayRef<int64_t> axes) {
  return n.unary<LogOp>(sum(n, asFloat(n, x), axes));
}

Value logSumExp(Node &n, Value x, ArrayRef<int64_t> axes) {
  x = asFloat(n, x);
  // Shifting by the largest element avoids overflow, but an infinite shift would give NaN.
  Value largest = n.reduce(ReduceKind::Max, x, axes);
  Value isFinite = n.binary<LessOp>(n.unary<AbsOp>(largest), INFINITY);
  Value shift = n.select(isFinite, largest, n.splat(0, largest));
  return n.binary<AddOp>(logSum(n, n.unary<ExpOp>(n.binary<SubOp>(x, shift)), axes), shift);
}

template <ReduceKind Kind>
Results importArgReduce(Node &n) {
  Value x = n.input(0);
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x));
  n.requireAtMost(1, shapeOf(x)[axis], "the axis must not be empty");
  Value result = n.argReduce(Kind, x, axis, n.getInt("select_last_index"));
  return n.getInt("keepdims") ? result : n.dropAxes(result, axis);
}

template <ReduceKind Kind>
Results importCumulative(Node &n) {
  Value x = n.input(0);
  return n.unary<ScanOp>(x, Kind, axisFrom(n, 1, rankOf(x)), bool(n.getInt("exclusive")),
                         bool(n.getInt("reverse")));
}

/// Its function body would take an unknown reduction for a sum.
Results importLoss(Node &n) {
  StringRef reduction = n.getString("reduction");
  expect(llvm::is_contained<StringRef>({"none", "sum", "mean"}, reduction), "the reduction '",
         reduction, "' is not supported");
  return importFunctionBody(n);
}

} // namespace

Operators reductionOperators() {
  return {
      {"ArgMax", 1, importArgReduce<ReduceKind::Max>},
      {"ArgMin", 1, importArgReduce<ReduceKind::Min>},
      {"CumProd", 26, importCumulative<ReduceKind::Product>},
      {"CumSum", 11, importCumulative<ReduceKind::Sum>},
      {"NegativeLogLikelihoodLoss", 12, importLoss},
      {"ReduceL1", 1, importReduce<norm<1>>},
      {"ReduceL2", 1, importReduce<norm<2>>},
      {"ReduceLogSum", 1, importReduce<logSum>},
      {"ReduceLogSumExp", 1, importReduce<logSumExp>},
      {"ReduceMax", 1, importReduce<plain<ReduceKind::Max>>},
      {"ReduceMean", 1, importReduce<plain<ReduceKind::Mean>>},
      {"ReduceMin", 1, importReduce<plain<ReduceKind::Min>>},
      {"ReduceProd", 1, importReduce<plain<ReduceKind::Product>>},
      {"ReduceSum", 1, importReduce<sum>},
      {"ReduceSumSquare", 1, importReduce<sumOfSquares>},
      {"SoftmaxCrossEntropyLoss", 12, importLoss},
  };
}

} // namespace tinsmith::importer
