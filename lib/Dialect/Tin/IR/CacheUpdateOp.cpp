// The update of a decoder's cache: a concat, or a scatter of rows.
#include "Checks.h"

#include "tinsmith/Dialect/Tin/IR/Expr.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// The offsets, shaped to broadcast over a tensor of this rank.
Expr offsetOfEachItem(GraphBuilder &graph, CacheUpdateOp op, int64_t rank) {
  Shape shape(rank, 1);
  shape.front() = shapeOf(op).front();
  return Expr(graph, op.getOffsets()).reshape(shape);
}

/// The result without the new rows.
Expr keptRows(GraphBuilder &graph, CacheUpdateOp op) {
  Shape shape = shapeOf(op), none(shape.size(), 0), growth = none;
  int64_t axis = op.getAxis(), rank = rankOf(op);
  Expr cache(graph, op.getCache());
  if (cache.shape()[axis] == 0)
    return cache.like(0).broadcast(shape);
  growth[axis] = shape[axis] - cache.shape()[axis];
  cache = {graph, graph.pad(cache, none, growth)};
  if (!op.getTruncate())
    return cache;
  Expr position = indicesAlong(graph, shape[axis], axis, rank);
  return cache.where(position < offsetOfEachItem(graph, op, rank), 0);
}

} // namespace

LogicalResult CacheUpdateOp::verify() {
  int64_t axis = getAxis();
  if (failed(expectAxis(*this, axis, getCache())) || failed(expectAxis(*this, axis, getRows())))
    return failure();
  Shape rows = shapeOf(getCache());
  Dim before = std::exchange(rows[axis], shapeOf(getRows())[axis]);
  if (failed(expectShape(*this, "rows", getRows(), rows)))
    return failure();
  if (!getOffsets()) {
    if (getLength() || getTruncate() || getCircular())
      return emitOpError("expects a length, truncate or circular only with offsets");
    return success();
  }
  if (axis == 0)
    return emitOpError("has an offset for each index of axis 0, so its rows need a later axis");
  if (getLength()) {
    if (failed(expectCount(*this, "length", getLength()->size(), 1)))
      return failure();
    if (provablyBelow(getLength()->front(), before))
      return emitOpError("cannot grow a cache of ")
             << before.str() << " rows to " << getLength()->front().str();
  }
  return expectShape(*this, "offsets", getOffsets(), rows.front());
}

Shape CacheUpdateOp::inferShape() {
  Shape shape = shapeOf(getCache());
  if (getLength())
    shape[getAxis()] = getLength()->front();
  else if (!getOffsets())
    shape[getAxis()] += shapeOf(getRows())[getAxis()];
  return shape;
}

SmallVector<Value> CacheUpdateOp::decompose(GraphBuilder &graph) {
  int64_t axis = getAxis();
  if (!getOffsets())
    return {graph.concat({getCache(), getRows()}, axis)};
  Shape shape = shapeOf(*this), outer(ArrayRef(shape).take_front(axis));
  const Dim &length = shape[axis];
  Dim lines = product(outer), count = shapeOf(getRows())[axis];
  Dim width = product(ArrayRef(shape).drop_front(axis + 1));
  Expr kept = keptRows(graph, *this);
  outer.push_back(1);
  Expr start = indicesAlong(graph, lines).reshape(outer) * length;
  Expr position = offsetOfEachItem(graph, *this, axis + 1) + indicesAlong(graph, count);
  Expr row = start + (getCircular() ? position % length : graph.checkedIndices(position, length));
  Value matrix = graph.scatter(kept.reshape({lines * length, width}), row.flat(),
                               graph.reshape(getRows(), {lines * count, width}));
  return {graph.reshape(matrix, shape)};
}

} // namespace tinsmith::tin
