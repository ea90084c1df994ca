// Simplifies concats, and turns gathers into slices.
#include "Rules.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

Value flattenConcat(GraphBuilder &graph, ConcatOp op) {
  SmallVector<Value> inputs;
  for (Value input : op.getInputs()) {
    auto inner = input.getDefiningOp<ConcatOp>();
    if (inner && inner.getAxis() == op.getAxis() && input.hasOneUse())
      llvm::append_range(inputs, inner.getInputs());
    else if (shapeOf(input)[op.getAxis()] != 0)
      inputs.push_back(input);
  }
  if (inputs.empty() || llvm::equal(inputs, op.getInputs()))
    return {};
  return graph.concat(inputs, op.getAxis());
}

Value sliceOneInput(GraphBuilder &graph, SliceOp op) {
  auto concat = op.getInput().getDefiningOp<ConcatOp>();
  if (!concat)
    return {};
  int64_t axis = concat.getAxis();
  Shape starts(op.getStarts()), sizes = shapeOf(op);
  Dim reach = (sizes[axis] - 1) * op.getSteps()[axis];
  for (Value input : concat.getInputs()) {
    Dim extent = shapeOf(input)[axis], lowest = starts[axis], highest = lowest + reach;
    if (op.getSteps()[axis] < 0)
      std::swap(lowest, highest);
    if (provablyNonNegative(lowest) && provablyBelow(highest, extent))
      return graph.slice(input, starts, sizes, op.getSteps());
    starts[axis] += -extent;
  }
  return {};
}

/// Indices whose element `i`, in row-major order, is `first + i * step`. They have one sign.
struct Progression {
  Dim first;
  int64_t step;
  bool isNegative;
};

std::optional<Progression> progressionOf(const Array &indices) {
  if (indices.size() == 0 || !llvm::isInt<32>(indices.getInteger(0)))
    return std::nullopt;
  int64_t first = indices.getInteger(0), step = 1;
  for (int64_t i = 1; i < indices.size(); ++i) {
    int64_t index = indices.getInteger(i);
    if (!llvm::isInt<32>(index) || (index < 0) != (first < 0))
      return std::nullopt;
    if (i == 1)
      step = index - first;
    if (step == 0 || index != first + i * step)
      return std::nullopt;
  }
  return Progression{first, step, first < 0};
}

std::optional<Progression> progressionOf(Value indices) {
  if (std::optional<Array> constant = Array::ofConstant(indices))
    return progressionOf(*constant);
  Operation *op = indices.getDefiningOp();
  Shape shape = shapeOf(indices);
  if (auto iota = dyn_cast_if_present<IotaOp>(op); iota && product(shape) == shape[iota.getAxis()])
    return Progression{0, 1, false};
  if (!isa_and_present<ReshapeOp, BroadcastOp, SliceOp>(op))
    return std::nullopt;
  Shape input = shapeOf(op->getOperand(0));
  std::optional<Progression> whole = progressionOf(op->getOperand(0));
  auto slice = dyn_cast<SliceOp>(op);
  if (!slice || !whole)
    return isa<ReshapeOp>(op) || product(input) == product(shape) ? whole : std::nullopt;
  for (auto [extent, count, start, step] :
       llvm::zip_equal(input, shape, slice.getStarts(), slice.getSteps()))
    if (extent == product(input) && count == product(shape) && llvm::isInt<32>(step) &&
        llvm::isInt<32>(whole->step))
      return Progression{whole->first + start * whole->step, whole->step * step, whole->isNegative};
  return std::nullopt;
}

Value gatherAsSlice(GraphBuilder &graph, GatherOp op) {
  std::optional<Progression> indices = progressionOf(op.getIndices());
  if (!indices)
    return {};
  auto [first, step, isNegative] = *indices;
  Dim count = product(shapeOf(op.getIndices())), extent = shapeOf(op.getInput())[op.getAxis()];
  Dim farthest = (step < 0) == isNegative ? first + (count - 1) * step : first;
  Shape sides{isNegative ? -farthest : farthest + 1, extent};
  std::optional<bool> fits = RequireOp::decide(Relation::AtMost, sides[0], sides[1]);
  // A gather of no indices cannot fail, so the check has to hold for it too.
  bool checksOnlyIndices = provablyBelow(0, count) || (first == 0 && step == 1);
  if (!fits.value_or(checksOnlyIndices))
    return {};
  if (!fits)
    RequireOp::create(graph.builder, graph.location, Relation::AtMost, sides,
                      "the indices need an axis of at least {0} elements, but it has {1}");
  Value slice = graph.sliceAxis(op.getInput(), op.getAxis(), isNegative ? extent + first : first,
                                count, step);
  return graph.reshape(slice, shapeOf(op));
}

} // namespace

Rules movementRules() { return {rule(flattenConcat), rule(sliceOneInput), rule(gatherAsSlice)}; }

} // namespace tinsmith::tin
