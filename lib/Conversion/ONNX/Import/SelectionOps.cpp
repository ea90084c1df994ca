// Operators that pick elements by their values.
#include "ControlFlow.h"
#include "Operators.h"
#include "RunTimeSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Results importTopK(Node &n) {
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(n.input(0))), last = rankOf(n.input(0)) - 1;
  Dim k = n.opset < 10 ? Dim(n.getInt("k")) : sizeFrom(n, 1);
  Value x = n.moveAxis(n.input(0), axis, last);
  n.requireAtMost(0, k, "k must not be negative");
  n.requireAtMost(k, shapeOf(x).back(), "k must not exceed the axis");
  Value order = n.infer<ArgSortOp>(x, n.getInt("largest", 1) != 0,
                                   DimsAttr::get(n.builder.getContext(), Shape{k}));
  return {n.moveAxis(n.gatherElements(x, order, last), last, axis), n.moveAxis(order, last, axis)};
}

Results importNonZero(Node &n) {
  Expr x(n, n.input(0)), places(n, truePositions(n, x.flat().as(n.builder.getI1Type())));
  Shape shape = x.shape(), row{1, places.shape().front()};
  if (shape.empty())
    return Value(places.like(0).broadcast({0, row[1]}));
  Values coordinates;
  for (auto [extent, stride] : llvm::zip_equal(shape, denseStrides(shape))) {
    Expr whole = places / stride;
    coordinates.push_back((coordinates.empty() ? whole : whole % extent).reshape(row));
  }
  return n.concat(coordinates, 0);
}

Results importCompress(Node &n) {
  Expr x(n, n.input(0));
  Value places = truePositions(n, n.inputOfRank(1, 1, 1));
  return Value(n.attribute("axis") ? x.gather(places, normalizeAxis(n.getInt("axis"), rankOf(x)))
                                   : x.flat().gather(places));
}

/// Stable sorts by each column, from the last, sort by all.
Expr orderOfRows(Node &n, Expr rows) {
  Dim width = rows.shape()[1];
  Value unsorted = indicesAlong(n, rows.shape()[0]);
  Iteration end = repeat(n, width, unsorted, [&](const Dim &i, ArrayRef<Value> order) {
    Expr keys = rows.slice(1, width - 1 - i).flat().gather(order[0]);
    return Iteration{{n.gather(order[0], n.argSort(keys, /*descending=*/false), 0)}};
  });
  return {n, end.carried.front()};
}

Results importUnique(Node &n) {
  Expr x(n, n.input(0));
  x = n.attribute("axis") ? x : x.flat();
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x));
  Shape shape = shapeOf(n.moveAxis(x, axis, 0));
  Dim count = shape[0];
  Expr rows =
      Expr(n, n.moveAxis(x, axis, 0)).reshape({count, product(ArrayRef(shape).drop_front())});
  rows = x.type().isInteger(1) ? rows.as(n.builder.getI8Type()) : rows;

  Expr order = orderOfRows(n, rows), place = indicesAlong(n, count), sorted = rows.gather(order);
  Expr differences = (!sorted.equals(sorted.gather((place - 1).max(0)))).asIndex().sum(1).flat();
  Expr isFirst = (differences > 0) | place.equals(0), starts(n, truePositions(n, isFirst));
  Expr ends = Expr(n, n.concat({starts, n.extents(count, 1)}, 0)).slice(0, 1, starts.shape()[0]);
  auto ascending = [&](Expr keys) { return Expr(n, n.argSort(keys, /*descending=*/false)); };
  Expr group = isFirst.asIndex().sumBefore(0) + isFirst.asIndex() - 1;
  Expr firsts = order.gather(starts), counts = ends - starts,
       inverse = group.gather(ascending(order));
  if (!n.getInt("sorted")) {
    Expr byAppearance = ascending(firsts);
    inverse = ascending(byAppearance).gather(inverse);
    firsts = firsts.gather(byAppearance);
    counts = counts.gather(byAppearance);
  }
  return {x.gather(firsts, axis), firsts, inverse, counts};
}

} // namespace

Operators selectionOperators() {
  return {
      {"Compress", 9, importCompress},
      {"NonZero", 9, importNonZero},
      {"TopK", 1, importTopK},
      {"Unique", 11, importUnique},
  };
}

} // namespace tinsmith::importer
