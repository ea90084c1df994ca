// Reshapes, transposes, broadcasts and pads, each with as little shape arithmetic as it can have.
#include "Views.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cstring>

using namespace mlir;

namespace tinsmith::exporter {
namespace {

constexpr int64_t kAxesAreInputSince = 13, kAllowsZeroSince = 14;

/// Where only one extent is spelt differently, the number of elements says that it is the same,
/// unless there are none.
bool isSameShape(const Graph &graph, ArrayRef<Dim> a, ArrayRef<Dim> b) {
  if (a.size() != b.size())
    return false;
  int64_t differing = 0;
  for (auto [left, right] : llvm::zip_equal(a, b)) {
    if (tin::provablyDifferent(left, right))
      return false;
    differing += !graph.equal(left, right);
  }
  return differing <= (llvm::is_contained(a, 0) ? 0 : 1);
}

/// The transpose that is this reshape, because it only moves axes of extent 1.
std::optional<Ints> asPermutation(const Graph &graph, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  Ints units, others, permutation;
  for (int64_t axis = from.size() - 1; axis >= 0; --axis)
    (from[axis] == 1 ? units : others).push_back(axis);
  for (const Dim &extent : to) {
    Ints &axes = extent == 1 ? units : others;
    if (axes.empty() || !graph.equal(from[axes.back()], extent))
      return std::nullopt;
    permutation.push_back(axes.pop_back_val());
  }
  return from.size() == to.size() ? std::optional(permutation) : std::nullopt;
}

/// Reshape's second input: 0 copies an extent, and -1 stands for the one that is hardest to get.
/// Beside an extent of 0 it could be any number, so it needs all the others to be more.
Shape reshapeTarget(const Graph &graph, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  Shape target(to);
  Dim *hardest = nullptr;
  auto difficulty = [&](const Dim &dim) {
    return std::pair(!canBeRead(graph, dim), dim.str().size());
  };
  auto isInferable = [&](size_t axis) {
    return llvm::all_of(llvm::seq(to.size()), [&](size_t other) {
      return other == axis || graph.isNeverZero(to[other]);
    });
  };
  for (auto [axis, extent] : llvm::enumerate(target)) {
    if (extent.isConstant())
      continue;
    if (axis < from.size() && graph.equal(from[axis], extent))
      extent = 0;
    else if (isInferable(axis) && (!hardest || difficulty(extent) >= difficulty(*hardest)))
      hardest = &extent;
  }
  if (hardest)
    *hardest = -1;
  return target;
}

/// One node that needs no shape as its input, or nothing.
Tensor plainReshape(Graph &graph, const Tensor &x, ArrayRef<Dim> shape) {
  if (isSameShape(graph, x.shape, shape))
    return {x.edge, Shape(shape)};
  if (std::optional<Ints> axes = droppedAxes(graph, x.shape, shape))
    return graph.withAxes("Squeeze", x, *axes, kAxesAreInputSince, shape);
  if (std::optional<Ints> axes = droppedAxes(graph, shape, x.shape))
    return graph.withAxes("Unsqueeze", x, *axes, kAxesAreInputSince, shape);
  std::optional<Ints> target = tin::constantShape(reshapeTarget(graph, x.shape, shape));
  if (shape.size() == 2 && graph.opset >= 9 && !llvm::is_contained(shape, 0))
    for (int64_t axis = 1; axis < x.rank(); ++axis)
      if (graph.equal(tin::product(ArrayRef(x.shape).take_front(axis)), shape[0]))
        return graph.add("Flatten", x, shape, {{"axis", axis}});
  if (target && !llvm::is_contained(shape, 0))
    return graph.add("Reshape", {x, graph.integers(*target)}, shape);
  if (std::optional<Ints> permutation = asPermutation(graph, x.shape, shape))
    return graph.add("Transpose", x, shape, {{"perm", *permutation}});
  return {};
}

/// The input of the reshape that computes `x`, or nothing.
Tensor findUnreshaped(const Tensor &x) {
  for (StringRef opType : {"Reshape", "Flatten", "Squeeze", "Unsqueeze"})
    if (const Node *node = x.from(opType); node && tin::hasKnownShape(node->inputs[0].edge->type))
      return node->inputs[0];
  return {};
}

Array repeated(const Array &array, ArrayRef<int64_t> shape) {
  Array result(shape, array.elementType());
  int64_t width = tin::elementBytes(array.elementType());
  for (int64_t position = 0; position < result.size(); ++position) {
    int64_t rest = position, source = 0, stride = 1;
    for (auto [extent, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(array.shape()))) {
      source += rest % extent % own * stride;
      stride *= own;
      rest /= extent;
    }
    std::memcpy(result.mutableBytes() + position * width, array.bytes() + source * width, width);
  }
  return result;
}

} // namespace

Shape withRank(ArrayRef<Dim> shape, int64_t rank) {
  Shape result(rank - shape.size(), 1);
  llvm::append_range(result, shape);
  return result;
}

std::optional<Ints> droppedAxes(const Graph &graph, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  Ints axes;
  for (auto [axis, extent] : llvm::enumerate(from)) {
    if (!to.empty() && graph.equal(extent, to.front()))
      to = to.drop_front();
    else if (extent == 1)
      axes.push_back(axis);
    else
      return std::nullopt;
  }
  return to.empty() ? std::optional(axes) : std::nullopt;
}

Tensor reshape(Graph &graph, Tensor x, ArrayRef<Dim> shape) {
  if (isSameShape(graph, x.shape, shape))
    return {x.edge, Shape(shape)};
  if (std::optional<Ints> sizes = tin::constantShape(shape); sizes && x.constant()) {
    Tensor result = graph.constant(x.constant().reshaped(*sizes));
    if (result.edge->preferredName.empty())
      result.edge->preferredName = x.edge->preferredName;
    return result;
  }
  Tensor source = findUnreshaped(x);
  if (Tensor merged = source ? plainReshape(graph, source, shape) : Tensor())
    return merged;
  if (Tensor result = plainReshape(graph, x, shape))
    return result;

  x = source ? source : x;
  graph.offerDimensions(x);
  Shape target = reshapeTarget(graph, x.shape, shape);
  // Without `allowzero`, a computed extent of 0 would copy the input's.
  bool mayBeZero = llvm::any_of(target, [&](const Dim &extent) {
    return !extent.isConstant() && !graph.isNeverZero(extent);
  });
  Tensor whole = findExtents(graph, shape);
  if (llvm::is_contained(shape, 0) || ((whole || mayBeZero) && graph.opset >= kAllowsZeroSince))
    return graph.add("Reshape", {x, extents(graph, shape)}, shape, {{"allowzero", 1}});
  return graph.add("Reshape", {x, whole ? whole : extents(graph, target)}, shape);
}

Tensor transpose(Graph &graph, Tensor x, ArrayRef<int64_t> permutation) {
  Shape shape(applyPermutation(ArrayRef(x.shape), permutation));
  Ints order(permutation);
  if (const Node *previous = x.from("Transpose"); previous && previous->attribute("perm")) {
    order = applyPermutation(llvm::to_vector(previous->attribute("perm")->ints()), permutation);
    x = previous->inputs[0];
  }
  if (isIdentityPermutation(order))
    return {x.edge, shape};
  return graph.add("Transpose", x, shape, {{"perm", order}});
}

Ints swappingAxes(int64_t rank, int64_t a, int64_t b) {
  Ints permutation = llvm::to_vector(llvm::seq(rank));
  std::swap(permutation[a], permutation[b]);
  return permutation;
}

Ints swappingLastAxes(int64_t rank) { return swappingAxes(rank, rank - 2, rank - 1); }

Tensor findUntransposed(const Tensor &x) {
  const Node *node = x.from("Transpose");
  bool swaps = node && node->attribute("perm") &&
               llvm::equal(node->attribute("perm")->ints(), swappingLastAxes(x.rank()));
  return swaps ? node->inputs[0] : Tensor();
}

Tensor expand(Graph &graph, const Tensor &x, ArrayRef<Dim> shape) {
  Shape target(shape);
  for (auto [extent, own] : llvm::zip(llvm::reverse(target), llvm::reverse(x.shape)))
    if (graph.equal(extent, own))
      extent = 1;
  if (llvm::all_of(target, [](const Dim &extent) { return extent == 1; }))
    return reshape(graph, x, shape);
  if (x.constant() && isWorthStoring(shape))
    return graph.constant(repeated(x.constant(), *tin::constantShape(shape)));
  Tensor sizes = findExtents(graph, tin::constantShape(target) ? target : shape);
  ArrayRef<Dim> needed = target;
  while (x.shape.size() == shape.size() && needed.front() == 1)
    needed = needed.drop_front();
  return graph.add("Expand", {x, sizes ? sizes : extents(graph, needed)}, shape);
}

Tensor pad(Graph &graph, const Tensor &x, ArrayRef<Dim> low, ArrayRef<Dim> high, tin::PadMode mode,
           const Tensor &fill) {
  Shape shape = x.shape, amounts(low);
  llvm::append_range(amounts, high);
  for (auto [extent, before, after] : llvm::zip_equal(shape, low, high))
    extent += before + after;
  if (llvm::all_of(amounts, [](const Dim &amount) { return amount == 0; }))
    return x;
  if (mode == tin::PadMode::Wrap)
    graph.needOpset(19, "Pad in the wrap mode");
  NodeAttributes attributes{{"mode", tin::stringifyPadMode(mode)}};
  bool hasFill =
      mode == tin::PadMode::Constant && !(fill.constant() && fill.constant().getFloat(0) == 0);
  std::optional<Ints> fixed = tin::constantShape(amounts);
  if (!fixed || (hasFill && !fill.constant()))
    graph.needOpset(11, "Pad with computed inputs");
  graph.offerDimensions(x);
  if (graph.opset >= 11)
    return graph.add("Pad", {x, extents(graph, amounts), hasFill ? fill : Tensor()}, shape,
                     attributes);
  attributes.emplace_back("pads", *fixed);
  if (hasFill)
    attributes.emplace_back("value", APFloat(float(fill.constant().getFloat(0))));
  return graph.add("Pad", x, shape, attributes);
}

} // namespace tinsmith::exporter
