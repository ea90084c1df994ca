// Slices: as Split where several share a tensor, as Gather before a reshape, and else as Slice.
#include "Writer.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

/// More indices than this are slower to gather than to slice.
constexpr int64_t kMostGatheredIndices = 16;

Ints slicedAxes(SliceOp op) {
  Ints axes;
  for (auto [axis, extent, size, start, step] :
       llvm::enumerate(shapeOf(op.getInput()), shapeOf(op), op.getStarts(), op.getSteps()))
    if (size != extent || start != 0 || step != 1)
      axes.push_back(axis);
  return axes;
}

/// Counts from the end where that makes the position a constant. It lies inside the axis.
Dim position(const Dim &index, const Dim &extent) {
  Dim fromEnd = index - extent;
  return !index.isConstant() && fromEnd.constant().value_or(0) < 0 ? fromEnd : index;
}

/// The axis and the indices of the Gather that is this slice and then a reshape to `shape`.
std::optional<std::pair<int64_t, Array>> asGather(SliceOp op, ArrayRef<Dim> shape) {
  Ints axes = slicedAxes(op);
  Shape sliced = shapeOf(op);
  if (axes.size() != 1 || shape.size() + 1 < sliced.size())
    return std::nullopt;
  int64_t axis = axes.front(), after = sliced.size() - axis - 1;
  std::optional<Ints> sizes = constantShape(shape.drop_front(axis).drop_back(after));
  std::optional<int64_t> first =
      position(op.getStarts()[axis], shapeOf(op.getInput())[axis]).constant();
  if (!sizes || !first || sliced[axis] != product(toShape(*sizes)) ||
      *sliced[axis].constant() > kMostGatheredIndices ||
      shape.take_front(axis) != ArrayRef(sliced).take_front(axis) ||
      shape.take_back(after) != ArrayRef(sliced).take_back(after))
    return std::nullopt;
  Array indices(*sizes, IntegerType::get(op.getContext(), 64));
  for (int64_t i = 0; i < indices.size(); ++i)
    indices.setInteger(i, *first + i * op.getSteps()[axis]);
  return std::pair(axis, indices);
}

bool becomesGather(SliceOp op) {
  auto user = op->hasOneUse() ? dyn_cast<ReshapeOp>(*op->user_begin()) : ReshapeOp();
  return user && asGather(op, shapeOf(user));
}

/// The slices of one tensor, `op` among them, that follow one another along `axis` without overlap.
SmallVector<SliceOp> disjointSiblings(SliceOp op, int64_t axis) {
  SmallVector<SliceOp> parts;
  auto start = [&](SliceOp part) { return part.getStarts()[axis]; };
  auto precedes = [&](SliceOp a, SliceOp b) {
    return provablyAtMost(start(a) + shapeOf(a)[axis], start(b));
  };
  auto add = [&](SliceOp part) {
    auto *next = llvm::find_if_not(parts, [&](SliceOp other) { return precedes(other, part); });
    if (part && !part->use_empty() && slicedAxes(part) == Ints{axis} &&
        part.getSteps()[axis] == 1 && shapeOf(part)[axis] != 0 && !becomesGather(part) &&
        (next == parts.end() || precedes(part, *next)))
      parts.insert(next, part);
  };
  add(op);
  if (parts.empty())
    return parts;
  for (Operation *user : op.getInput().getUsers())
    if (auto sibling = dyn_cast<SliceOp>(user); sibling && op->isBeforeInBlock(sibling))
      add(sibling);
  return parts;
}

/// Defines the other slices too. A gap between two becomes an output that nothing reads.
Tensor writeSplit(Writer &w, SliceOp op, int64_t axis) {
  SmallVector<SliceOp> parts = disjointSiblings(op, axis), outputs;
  if (parts.size() < 2)
    return {};
  Shape shape = shapeOf(op.getInput()), sizes;
  Dim end = 0, gaps = 0;
  auto skipTo = [&](const Dim &start) {
    if (start == end)
      return;
    sizes.push_back(start - end);
    gaps += sizes.back();
    outputs.emplace_back();
  };
  for (SliceOp part : parts) {
    skipTo(part.getStarts()[axis]);
    sizes.push_back(shapeOf(part)[axis]);
    outputs.push_back(part);
    end = part.getStarts()[axis] + sizes.back();
  }
  skipTo(shape[axis]);
  std::optional<Ints> fixed = constantShape(sizes);
  // Split copies the gaps as well.
  if (!(fixed || llvm::all_equal(sizes)) || !provablyAtMost(gaps * 2, shape[axis]))
    return {};

  Tensors inputs{w.full(op.getInput())};
  NodeAttributes attributes{{"axis", axis}};
  if (fixed && w.opset >= 13)
    inputs.push_back(w.integers(*fixed));
  else if (fixed)
    attributes.emplace_back("split", *fixed);
  else if (w.opset >= 18)
    attributes.emplace_back("num_outputs", int64_t(sizes.size()));
  auto types = llvm::map_to_vector(sizes, [&](const Dim &size) -> Type {
    shape[axis] = size;
    return tensorType(shape, elementTypeOf(op));
  });
  Tensors results = w.addWithResults("Split", inputs, types, attributes);
  for (auto [part, result] : llvm::zip_equal(outputs, results))
    if (part)
      w.define(part, result);
  return w.compact(op);
}

/// Where Slice stops. It clamps, so that the end of an axis is a constant.
Dim sliceEnd(const Dim &start, const Dim &size, int64_t step, const Dim &extent) {
  Dim end = start + size * step;
  if (step > 0)
    return size == ceilDiv(extent - start, step) ? Dim(INT64_MAX) : position(end, extent);
  if (size == ceilDiv(start + 1, -step))
    return INT64_MIN;
  // A computed end of -1 would mean the last element.
  return end.constant() >= 0 ? end : end - extent;
}

Tensor writePlainSlice(Writer &w, SliceOp op, ArrayRef<int64_t> axes) {
  Tensor x = w.full(op.getInput());
  Shape shape = shapeOf(op), starts, ends;
  Ints steps;
  for (int64_t axis : axes) {
    const Dim &start = op.getStarts()[axis];
    steps.push_back(op.getSteps()[axis]);
    starts.push_back(position(start, x.shape[axis]));
    ends.push_back(sliceEnd(start, shape[axis], steps.back(), x.shape[axis]));
  }
  bool isStrided = llvm::any_of(steps, [](int64_t step) { return step != 1; });
  if (isStrided || !constantShape(starts) || !constantShape(ends))
    w.needOpset(10, "Slice with steps or computed bounds");
  if (w.opset < 10)
    return w.add(
        "Slice", x, shape,
        {{"starts", *constantShape(starts)}, {"ends", *constantShape(ends)}, {"axes", axes}});
  w.offerDimensions(x);
  return w.add("Slice",
               {x, extents(w, starts), extents(w, ends), w.integers(axes),
                isStrided ? w.integers(steps) : Tensor()},
               shape);
}

} // namespace

Tensor fuseIntoGather(Writer &w, ReshapeOp op) {
  auto slice = soleProducer<SliceOp>(op.getInput());
  auto gather = slice ? asGather(slice, shapeOf(op)) : std::nullopt;
  if (!gather || w.compact(slice).constant())
    return {};
  if (gather->second.getInteger(0) < 0 && w.opset < 11)
    return {};
  return w.add("Gather", {w.full(slice.getInput()), w.constant(gather->second)}, shapeOf(op),
               {{"axis", gather->first}});
}

Tensor writeSlice(Writer &w, Operation *op) {
  auto slice = dyn_cast<SliceOp>(op);
  if (!slice)
    return {};
  Ints axes = slicedAxes(slice);
  if (axes.empty())
    return w.compact(slice.getInput());
  Tensor part = axes.size() == 1 ? writeSplit(w, slice, axes.front()) : Tensor();
  return part ? part : writePlainSlice(w, slice, axes);
}

} // namespace tinsmith::exporter
