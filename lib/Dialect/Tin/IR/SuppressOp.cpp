// Non-maximum suppression, in a fixed number of rounds.
#include "Checks.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"

using namespace mlir;

namespace tinsmith::tin {

LogicalResult SuppressOp::verify() {
  if (failed(expectCount(*this, "axes in the scores", rankOf(getScores()), 3)) ||
      failed(expectCount(*this, "axes in the result", rankOf(*this), 2)))
    return failure();
  if (!elementTypeOf(*this).isSignlessInteger(64) ||
      !llvm::all_equal(llvm::map_range(getOperands().take_front(4), elementTypeOf)))
    return emitOpError("expects floats of one type, and a result of i64");
  Shape scores = shapeOf(getScores());
  if (getLooped() ? getLooped().getType() != getType()
                  : shapeOf(*this)[1].constant().value_or(0) < 1)
    return emitOpError("expects the type of `looped`, or else a static width");
  return success(succeeded(expectShape(*this, "boxes", getBoxes(), {scores[0], scores[2], 4})) &&
                 succeeded(expectShape(*this, "overlap", getOverlap(), {})) &&
                 succeeded(expectShape(*this, "least score", getLeast(), {})) &&
                 succeeded(expectShape(*this, "most boxes", getMost(), {})) &&
                 succeeded(expectResult(*this, {scores[0] * scores[1], shapeOf(*this)[1]})));
}

Value cornersOf(GraphBuilder &graph, SuppressOp op) {
  Expr first = Expr(graph, op.getBoxes()).slice(2, 0, 2);
  Expr second = Expr(graph, op.getBoxes()).slice(2, 2, 2);
  if (op.getCentred())
    return graph.concat({first - second / 2, first + second / 2}, 2);
  return graph.concat({first.where(first < second, second), second.where(first < second, first)},
                      2);
}

SmallVector<Value> SuppressOp::decompose(GraphBuilder &graph) {
  if (getLooped())
    return {getLooped()};
  // Some kernels have no infinity. Lower scores than the second count as equal.
  constexpr double kGone = -1e30, kLowest = -1e29, kTiny = 1e-37;
  Shape shape = shapeOf(getScores());
  Dim images = shape[0], count = shape[2], width = shapeOf(*this)[1];
  Expr corners = Expr(graph, cornersOf(graph, *this)).transpose({0, 2, 1});
  Expr sides = corners.slice(1, 2, 2) - corners.slice(1, 0, 2);
  Expr areas = sides.slice(1, 0) * sides.slice(1, 1);
  Expr rows = corners.transpose({0, 2, 1}).reshape({images * count, 4});
  Expr all = corners.reshape({images, 1, 4, count});

  Expr given(graph, getScores());
  Expr scores = given.where(given > kLowest, kLowest).where(given > getLeast(), kGone);
  SmallVector<Value> columns;
  for (int64_t round = 0; round < *width.constant(); ++round) {
    Expr best(graph, graph.argReduce(ReduceKind::Max, scores, 2, /*last=*/false));
    columns.push_back(best.where(scores.reduce(ReduceKind::Max, 2) > kGone, -1));
    Expr row = best + indicesAlong(graph, images, 0, 3) * count;
    Expr one = rows.gather(row).reshape({images, shape[1], 4, 1});
    auto lows = [](Expr x) { return x.slice(2, 0, 2); };
    auto highs = [](Expr x) { return x.slice(2, 2, 2); };
    Expr common = (highs(all).where(highs(all) < highs(one), highs(one)) -
                   lows(all).where(lows(one) < lows(all), lows(one)))
                      .apply<ReluOp>();
    Expr shared = (common.slice(2, 0) * common.slice(2, 1)).reshape(shape);
    // Not every device compares the NaN of two empty boxes as false.
    Expr ratio = shared / (areas + areas.flat().gather(row) - shared + kTiny);
    scores = scores.unless((ratio > getOverlap()) | best.equals(indicesAlong(graph, count)), kGone);
  }
  Expr taken = Expr(graph, graph.concat(columns, 2)).reshape(shapeOf(*this));
  return {taken.where(indicesAlong(graph, width) < getMost(), -1)};
}

} // namespace tinsmith::tin
