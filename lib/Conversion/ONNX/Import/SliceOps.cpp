// Operators that cut a tensor, or extend it.
#include "Choices.h"
#include "GraphImporter.h"
#include "Operators.h"
#include "RunTimeSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Exporters write "to the end" as this number or a larger one.
constexpr int64_t kEndless = 1'000'000'000;

/// Whether only an empty input can make `count` 0.
bool isPositiveForFilledInputs(Node &n, const Dim &count) {
  auto atLeastOne = [](StringRef name) { return std::optional(Dim::symbol(name) + 1); };
  return !n.facts.comesFromData(count) && provablyBelow(0, count.substitute(atLeastOne));
}

/// Counts a negative bound from the end, and clamps it to `[low, high]`.
Dim resolveBound(Node &n, Dim bound, const Dim &extent, const Dim &low, const Dim &high) {
  if (std::optional<int64_t> value = bound.constant()) {
    int64_t limit = std::max(kEndless, extent.constant().value_or(0) + 1);
    if (*value >= limit || *value <= -limit)
      return *value > 0 ? high : n.facts.min(low, high);
  }
  // `x[-n:]` is all of `x` where `n` is 0. That would cost attention its plain shapes.
  if (n.importer.hints.areTaken && n.facts.atMost(bound, 0) && isPositiveForFilledInputs(n, -bound))
    n.requireAtMost(1, -bound,
                    "a slice from the end must not be empty (unless --shape says that it is)");
  bound += extent * n.facts.isBelow(bound, 0);
  return n.facts.min(n.facts.max(bound, low), high);
}

/// A view's steps are constants, so any other step takes a gather.
Value gatherByStep(Node &n, Value x, int64_t axis, const Dim &first, const Dim &end,
                   const Dim &step) {
  Dim extent = shapeOf(x)[axis], isBack = n.facts.isBelow(step, 0),
      length = n.facts.max(step, -step);
  n.requireAtMost(1, length, "a step must not be 0");
  Dim start = resolveBound(n, first, extent, 0, extent - isBack);
  Dim stop = resolveBound(n, end, extent, -isBack, extent - isBack);
  Dim size = ceilDiv(n.facts.max((stop - start) * (1 - 2 * isBack), 0), length);
  return n.gather(x, indicesAlong(n, shortened(n, size).front()) * step + start, axis);
}

struct SliceBounds {
  Shape firsts, ends, strides;
  Ints axes;
};

SliceBounds readSliceBounds(Node &n, int64_t rank) {
  if (!hasRunTimeAxes(n, 3))
    return {offsetsFrom(n, "starts", 1), offsetsFrom(n, "ends", 2), offsetsFrom(n, "steps", 4),
            n.intsFrom("axes", 3)};
  auto onEachAxis = [&](size_t i, int64_t elsewhere) {
    return offsetsIn(n, spreadOverAxes(n, 3, rank, n.input(i), elsewhere));
  };
  return {
      onEachAxis(1, 0), onEachAxis(2, INT32_MAX), n.hasInput(4) ? onEachAxis(4, 1) : Shape(), {}};
}

Results importSlice(Node &n) {
  Value x = n.input(0);
  auto [firsts, ends, strides, axes] = readSliceBounds(n, rankOf(x));
  axes = normalizeAxes(axes.empty() ? axisRange(0, firsts.size()) : axes, rankOf(x));
  if (strides.empty())
    strides.assign(firsts.size(), 1);
  expect(llvm::all_equal({firsts.size(), ends.size(), axes.size(), strides.size()}),
         "the starts, ends, axes and steps must have one length, but are ", firsts, ", ", ends,
         ", ", axes, " and ", strides);

  Shape sizes = shapeOf(x), starts(sizes.size(), 0);
  Ints steps(sizes.size(), 1);
  for (auto [first, end, axis, stride] : llvm::zip_equal(firsts, ends, axes, strides)) {
    expect(stride != 0, "a step must not be 0");
    if (!stride.isConstant()) {
      x = gatherByStep(n, x, axis, first, end, stride);
      sizes[axis] = shapeOf(x)[axis];
      continue;
    }
    Dim extent = sizes[axis];
    int64_t longest = std::max<int64_t>(extent.constant().value_or(INT32_MAX), 1);
    int64_t step = std::clamp(*stride.constant(), -longest, longest);
    Dim last = step > 0 ? extent : extent - 1;
    Dim start = resolveBound(n, first, extent, 0, last);
    Dim stop = resolveBound(n, end, extent, step > 0 ? 0 : -1, last);
    Dim distance = step > 0 ? stop - start : start - stop;
    sizes[axis] = ceilDiv(n.facts.max(distance, 0), std::abs(step));
    starts[axis] = sizes[axis] == 0 ? 0 : start;
    if (n.facts.comesFromData(first) || n.facts.comesFromData(end)) {
      Shape brief = shortened(n, {n.facts.max(starts[axis], 0), sizes[axis]});
      std::tie(starts[axis], sizes[axis]) = std::pair(brief[0], brief[1]);
    }
    steps[axis] = n.facts.atMost(sizes[axis], 1) ? 1 : step;
  }
  return n.slice(x, starts, sizes, steps);
}

Results importSplit(Node &n) {
  Value x = n.input(0);
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x)), count = n.outputCount();
  Dim extent = shapeOf(x)[axis];
  Shape sizes = n.hasInput(1) ? sizesFrom(n, 1) : toShape(n.getInts("split"));
  if (sizes.empty()) {
    expect(n.getInt("num_outputs", count) == count, "num_outputs is ", n.getInt("num_outputs"),
           ", but the node has ", count);
    sizes.assign(count, n.attribute("num_outputs") ? ceilDiv(extent, count)
                                                   : divideExactly(n, extent, count, "extent"));
    sizes.back() = extent - sizes.front() * (count - 1);
  }
  expect(sizes.size() == count, "the sizes ", sizes, " do not fit ", count, " outputs");
  SmallVector<Value> parts = splitAxis(n, x, axis, sizes);
  return Results(parts.begin(), parts.end());
}

/// The pads for every axis, where only a run knows which axes they are given for.
Shape padsOfAllAxes(Node &n, int64_t rank) {
  Dim count = product(shapeOf(n.input(3)));
  Expr pads(n, n.conform(n.input(1), count * 2, "the pads"));
  auto side = [&](const Dim &start) {
    return spreadOverAxes(n, 3, rank, pads.slice(0, start, count), 0);
  };
  return offsetsIn(n, n.concat({side(0), side(count)}, 0));
}

Results importPad(Node &n) {
  Value x = n.input(0);
  int64_t rank = rankOf(x);
  bool areAxesOpen = hasRunTimeAxes(n, 3);
  Shape pads = areAxesOpen ? padsOfAllAxes(n, rank) : offsetsFrom(n, "pads", 1);
  Ints axes =
      n.hasInput(3) && !areAxesOpen ? normalizeAxes(n.knownInts(3), rank) : axisRange(0, rank);
  expect(pads.size() == 2 * axes.size(), "the pads ", pads, " do not fit ", axes.size(), " axes");
  checkMagnitudes(pads, "pads");
  auto mode = n.getChoice<PadMode>("mode", {{"constant", PadMode::Constant},
                                            {"edge", PadMode::Edge},
                                            {"reflect", PadMode::Reflect},
                                            {"wrap", PadMode::Wrap}});

  // A negative amount crops.
  Shape kept = shapeOf(x), starts(rank, 0), low(rank, 0), high(rank, 0);
  for (auto [i, axis] : llvm::enumerate(axes)) {
    low[axis] = n.facts.max(pads[i], 0);
    high[axis] = n.facts.max(pads[i + axes.size()], 0);
    starts[axis] = low[axis] - pads[i];
    Dim cropped = starts[axis] + high[axis] - pads[i + axes.size()];
    n.requireAtMost(cropped, kept[axis], "negative pads must not remove more than there is");
    kept[axis] = kept[axis] - cropped;
    if (mode != PadMode::Constant && low[axis] + high[axis] != 0)
      n.requireAtMost(areAxesOpen ? min(low[axis] + high[axis], 1) : 1, kept[axis],
                      "an axis whose elements are repeated must not be empty");
  }
  for (Shape *amounts : {&starts, &kept, &low, &high})
    *amounts = shortened(n, *amounts);
  bool hasFill = n.hasInput(2) && product(shapeOf(n.input(2))) != 0;
  Value fill = hasFill ? n.scalarInput(2) : n.scalar(n.getFloat("value"), elementTypeOf(x));
  return n.pad(n.slice(x, starts, kept, Ints(rank, 1)), low, high, mode, fill);
}

} // namespace

Operators sliceOperators() {
  return {
      {"CenterCropPad", 18, importFunctionBody},
      {.name = "Pad", .firstOpset = 2, .import = importPad, .takes = Takes::NarrowBytes},
      {"Slice", 1, importSlice},
      {"Split", 2, importSplit},
  };
}

} // namespace tinsmith::importer
