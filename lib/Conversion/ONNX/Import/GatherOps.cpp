// Operators that pick elements by index.
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Indices that are data are checked when the model runs.
void checkConstantIndices(Value indices, const Dim &extent) {
  std::optional<Array> array = Array::ofConstant(indices);
  for (int64_t i = 0; array && extent.isConstant() && i < array->size(); ++i)
    resolveIndex(array->getInteger(i), *extent.constant());
}

Results importGather(Node &n) {
  Value x = n.input(0), indices = n.input(1);
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x));
  Shape shape = shapeOf(x), inner = shapeOf(indices);
  Dim extent = shape[axis];
  checkConstantIndices(indices, extent);
  std::optional<Shape> known = product(inner) == 1 ? n.findDims(indices) : std::nullopt;
  if (!known || !llvm::isInt<32>(known->front().constantTerm()))
    return n.gather(x, indices, axis);

  // One index that is known now is a slice, which costs nothing.
  Dim index = known->front();
  if (n.facts.below(index, 0))
    index += extent;
  else if (index == extent - 1 || n.facts.nonNegative(index))
    n.requireAtMost(index + 1, extent, "the index must lie inside its axis");
  else
    return n.gather(x, indices, axis);
  n.requireAtMost(0, index, "the index must lie inside its axis");
  shape.insert(shape.erase(shape.begin() + axis), inner.begin(), inner.end());
  return n.reshape(n.sliceAxis(x, axis, index, 1), shape);
}

Results importGatherElements(Node &n) {
  Value x = n.input(0), indices = n.inputOfRank(1, rankOf(x), rankOf(x));
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x));
  for (auto [i, extent, count] : llvm::enumerate(shapeOf(x), shapeOf(indices)))
    if (i != axis)
      n.requireAtMost(count, extent, "the indices must not be larger than the data");
  checkConstantIndices(indices, shapeOf(x)[axis]);
  return n.gatherElements(x, indices, axis);
}

Results importGatherNd(Node &n) {
  Shape shape = shapeOf(n.input(0)), outer = shapeOf(n.inputOfRank(1, 1));
  int64_t batch = n.getInt("batch_dims");
  expect(batch >= 0 && batch < int64_t(std::min(shape.size(), outer.size())), "batch_dims is ",
         batch, ", which the shapes ", shape, " and ", outer, " do not allow");
  int64_t depth = indexDepth(n, shape.size() - batch);
  std::copy_n(shape.begin(), batch, outer.begin());
  Value indices = n.conform(n.input(1), outer, "the indices");
  outer.pop_back();

  Value position;
  for (int64_t axis = 0; axis < batch + depth; ++axis) {
    Value index;
    if (axis < batch) {
      index = n.iota(outer, axis);
    } else {
      Value part = n.reshape(n.sliceAxis(indices, outer.size(), axis - batch, 1), outer);
      index = batch + depth == 1 ? part : n.checkedIndices(part, shape[axis]);
    }
    position = position
                   ? n.binary<AddOp>(n.binary<MulOp>(position, n.extents(shape[axis], {})), index)
                   : index;
  }
  Shape rows(ArrayRef(shape).drop_front(batch + depth - 1));
  rows.front() = product(ArrayRef(shape).take_front(batch + depth));
  return n.gather(n.reshape(n.input(0), rows), position, 0);
}

Results importReverseSequence(Node &n) {
  Value x = n.inputOfRank(0, 2);
  Ints axes = normalizeAxes({n.getInt("batch_axis"), n.getInt("time_axis")}, 2);
  Shape shape = shapeOf(x);
  Value lengths = n.conform(n.input(1), shape[axes[0]], "the sequence lengths");
  Shape outer{shape[0], shape[1]};
  Expr time(n, n.iota(outer, axes[1])), item(n, n.iota(outer, axes[0]));
  Expr mirrored = Expr(n, n.broadcastAlong(lengths, axes[0], outer)) - 1 - time;
  Expr source(n, n.checkedIndices(time.where(mirrored < 0, mirrored), shape[axes[1]]));
  // Whole rows move, not single elements.
  Expr row = axes[1] == 0 ? source * shape[1] + item : item * shape[1] + source;
  Expr rows = Expr(n, x).reshape({product(outer), product(ArrayRef(shape).drop_front(2))});
  return n.reshape(rows.gather(row.flat()), shape);
}

} // namespace

Operators gatherOperators() {
  return {
      {"Gather", 1, importGather},
      {"GatherElements", 11, importGatherElements},
      {"GatherND", 11, importGatherNd},
      {"ReverseSequence", 10, importReverseSequence},
  };
}

} // namespace tinsmith::importer
