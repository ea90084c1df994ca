// Operators that pick elements by index.
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

int64_t resolveIndex(int64_t index, int64_t extent) {
  expect(index >= -extent && index < extent, "index ", index, " is outside an axis of ", extent);
  return index < 0 ? index + extent : index;
}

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

Value gatherElements(Node &n, Value x, Value indices, int64_t axis) {
  return n.create<GatherElementsOp>(tensorType(shapeOf(indices), elementTypeOf(x)), x, indices,
                                    axis);
}

Results importGatherElements(Node &n) {
  Value x = n.input(0), indices = n.inputOfRank(1, rankOf(x), rankOf(x));
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x));
  for (auto [i, extent, count] : llvm::enumerate(shapeOf(x), shapeOf(indices)))
    if (i != axis)
      n.requireAtMost(count, extent, "the indices must not be larger than the data");
  checkConstantIndices(indices, shapeOf(x)[axis]);
  return gatherElements(n, x, indices, axis);
}

/// How many axes each index of GatherND or ScatterND has.
int64_t indexDepth(Node &n, int64_t most) {
  Dim depth = shapeOf(n.inputOfRank(1, 1)).back();
  expect(depth.constant() >= 1 && depth.constant() <= most,
         "the indices' last extent must be fixed, from 1 to ", most, ", but is ", depth);
  return *depth.constant();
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
      // Gathering from 0, 1, 2... resolves a negative index, and checks each against its own axis.
      Value part = n.reshape(n.sliceAxis(indices, outer.size(), axis - batch, 1), outer);
      index = batch + depth == 1 ? part : n.gather(n.iota(shape[axis], 0), part, 0);
    }
    position = position
                   ? n.binary<AddOp>(n.binary<MulOp>(position, n.extents(shape[axis], {})), index)
                   : index;
  }
  Shape rows(ArrayRef(shape).drop_front(batch + depth - 1));
  rows.front() = product(ArrayRef(shape).take_front(batch + depth));
  return n.gather(n.reshape(n.input(0), rows), position, 0);
}

/// With known indices, each row of the result is a known row of the data or of the updates.
Results importScatterNd(Node &n) {
  n.getChoice<bool>("reduction", {{"none", true}});
  Shape shape = shapeOf(n.input(0));
  int64_t depth = indexDepth(n, shape.size());
  std::optional<Ints> extents = constantShape(ArrayRef(shape).take_front(depth));
  expect(extents.has_value(), "the indexed axes of ", shape, " must have fixed extents");
  Array indices = n.knownArray(1);
  int64_t rowCount = ShapedType::getNumElements(*extents), updateCount = indices.size() / depth;
  expect(llvm::isInt<28>(rowCount), "the data is too large: ", shape);

  Ints sources = axisRange(0, rowCount);
  for (int64_t update = 0; update < updateCount; ++update) {
    int64_t row = 0;
    for (auto [axis, size] : llvm::enumerate(*extents))
      row = row * size + resolveIndex(indices.getInteger(update * depth + axis), size);
    sources[row] = rowCount + update;
  }
  auto withRows = [&](Shape leading) {
    llvm::append_range(leading, ArrayRef(shape).drop_front(depth));
    return leading;
  };
  Value updates =
      n.conform(n.input(2), withRows(toShape(indices.shape().drop_back())), "the updates");
  Value rows = n.concat(
      {n.reshape(n.input(0), withRows({rowCount})), n.reshape(updates, withRows({updateCount}))},
      0);
  return n.reshape(n.gather(rows, n.integers(sources), 0), shape);
}

Results importReverseSequence(Node &n) {
  Value x = n.inputOfRank(0, 2);
  Ints axes = normalizeAxes({n.getInt("batch_axis"), n.getInt("time_axis")}, 2);
  Shape shape = shapeOf(x);
  Value lengths = n.conform(n.input(1), shape[axes[0]], "the sequence lengths");
  Value time = n.iota(shape, axes[1]);
  Value mirrored =
      n.binary<SubOp>(n.broadcastAlong(n.binary<SubOp>(lengths, 1.0), axes[0], shape), time);
  return gatherElements(n, x, n.select(n.binary<LessOp>(mirrored, 0.0), time, mirrored), axes[1]);
}

} // namespace

Operators gatherOperators() {
  return {
      {"Gather", 1, importGather},
      {"GatherElements", 11, importGatherElements},
      {"GatherND", 11, importGatherNd},
      {"ReverseSequence", 10, importReverseSequence},
      {"ScatterND", 11, importScatterNd, "constant indices; no reduction"},
  };
}

} // namespace tinsmith::importer
