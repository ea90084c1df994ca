// Which resizes stay whole, and which pixels they read. That is measured by resizing a small probe,
// so the grids and filters have one definition, which is the tin dialect's.
#include "Resizes.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Target/NPU/Passes.h"

#include <numeric>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

#define GEN_PASS_DEF_EXPANDRESIZESPASS
#include "tinsmith/Target/NPU/Passes.h.inc"

namespace {

/// A resize that stays whole reads at most so many consecutive pixels along an axis.
constexpr int64_t kMostResizeTaps = 4;

bool hasFewTaps(const tin::Resampling &how, const Stretch &stretch) {
  double taps = how.mode == Interpolation::Cubic ? 4 : 2;
  return !how.antialiases || taps / std::min(*stretch.scale(), 1.0) <= kMostResizeTaps;
}

/// Resizes the first axis of `probe` as `how` does `axis` of the op.
Array resizeProbe(ResizeOp op, tin::Resampling how, int64_t axis, const Array &probe) {
  Stretch stretch = how.stretches[axis];
  stretch.axis = 0;
  how.stretches = {stretch};
  Block scratch;
  OpBuilder builder(op.getContext());
  builder.setInsertionPointToEnd(&scratch);
  GraphBuilder graph(builder, op.getLoc());
  std::optional<Array> result = evaluateConstant(how.apply(graph, graph.constant(probe)));
  expect(result.has_value(), "the pixels that it reads cannot be computed");
  return result->copy();
}

Ints pickedIndices(ResizeOp op, const tin::Resampling &how, int64_t axis) {
  Array indices({extentsOf(op.getInput())[axis]}, IntegerType::get(op.getContext(), 64));
  std::iota(indices.mutableValues<int64_t>().begin(), indices.mutableValues<int64_t>().end(), 0);
  return Ints(resizeProbe(op, how, axis, indices).values<int64_t>());
}

/// Whether the results lie a whole number of pixels apart, as when an axis is halved. Then the
/// taps decompose into slices, which in integers are more exact than a resize or a matmul.
bool hasSlicedTaps(ResizeOp op, tin::Resampling how, int64_t axis) {
  how.mode = Interpolation::Nearest;
  how.rounding = NearestMode::Down;
  return evenStep(pickedIndices(op, how, axis)) > 0;
}

struct ExpandResizesPass : impl::ExpandResizesPassBase<ExpandResizesPass> {
  void runOnOperation() override {
    for (ResizeOp op : llvm::make_early_inc_range(getOperation().getOps<ResizeOp>()))
      if (!staysWhole(op))
        replaceByDecomposition(op);
  }
};

} // namespace

bool staysWhole(ResizeOp op) {
  if (!op.getInput().getType().hasStaticShape() || !op.getType().hasStaticShape() ||
      op.getType().getNumElements() == 0 || isConstant(op.getInput()) || resizedAxes(op).empty())
    return false;
  tin::Resampling how = tin::Resampling::of(op);
  return llvm::all_of(resizedAxes(op), [&](int64_t axis) {
    int64_t from = extentsOf(op.getInput())[axis], to = extentsOf(op)[axis];
    if (how.mode != Interpolation::Nearest)
      return elementTypeOf(op).isF32() && hasFewTaps(how, how.stretches[axis]) &&
             from <= kMostResamplingWeights / to && !hasSlicedTaps(op, how, axis);
    // One pixel is better broadcast, which the op that reads it can take in.
    return rankOf(op) <= kHighestRank && from > 1 && to <= kMostResamplingWeights &&
           repeatCount(sourcesAlong(op, axis), from) > 0;
  });
}

Ints resizedAxes(ResizeOp op) {
  Ints axes;
  for (const Stretch &stretch : tin::Resampling::of(op).stretches)
    if (!stretch.isIdentity())
      axes.insert(axes.begin(), stretch.axis);
  return axes;
}

Ints sourcesAlong(ResizeOp op, int64_t axis) {
  return pickedIndices(op, tin::Resampling::of(op), axis);
}

Resampling resamplingAlong(ResizeOp op, int64_t axis) {
  int64_t from = extentsOf(op.getInput())[axis], to = extentsOf(op)[axis];
  // A result reads at most one tooth of each comb. The teeth are 1 in one copy, which gives that
  // tooth's weight, and their own index in another, which gives the weight times the index.
  Array combs({from, kMostResizeTaps, 2}, Float64Type::get(op.getContext()));
  MutableArrayRef<double> teeth = combs.mutableValues<double>();
  llvm::fill(teeth, 0);
  for (int64_t i = 0; i < from; ++i) {
    int64_t position = 2 * (i * kMostResizeTaps + i % kMostResizeTaps);
    teeth[position] = 1;
    teeth[position + 1] = double(i);
  }
  Array resized = resizeProbe(op, tin::Resampling::of(op), axis, combs);
  Resampling resampling{axis, from, to, std::vector<double>(from * to)};
  for (int64_t tap = 0; tap < to * kMostResizeTaps; ++tap)
    if (double weight = resized.getFloat(2 * tap); weight != 0) {
      expect(std::isfinite(weight), "its filter has a weight that is not finite");
      int64_t index =
          std::clamp<int64_t>(std::llround(resized.getFloat(2 * tap + 1) / weight), 0, from - 1);
      resampling.matrix[tap / kMostResizeTaps * from + index] += weight;
    }
  return resampling;
}

} // namespace tinsmith::npu
