// Space-to-depth and depth-to-space, and the ways in which exporters spell them.
#include "Reorg.h"

#include "Views.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;

namespace tinsmith::tin {
namespace {

constexpr int64_t kImageRank = 4;

/// The root of a perfect square above 1.
std::optional<int64_t> blockOfArea(int64_t area) {
  int64_t block = std::llround(std::sqrt(double(area)));
  return block > 1 && block * block == area ? std::optional(block) : std::nullopt;
}

/// The block size, where two shapes of one size are those of a reorg.
std::optional<int64_t> blockBetween(ArrayRef<Dim> wide, ArrayRef<Dim> deep) {
  std::optional<int64_t> few = wide[1].constant(), many = deep[1].constant();
  if (wide[0] != deep[0] || !few || !many || *few == 0 || *many % *few != 0)
    return std::nullopt;
  std::optional<int64_t> block = blockOfArea(*many / *few);
  // The sizes are equal, so neither division has a remainder.
  if (block && floorDiv(wide[2], *block) == deep[2] && floorDiv(wide[3], *block) == deep[3])
    return block;
  return std::nullopt;
}

/// `map` goes from the wide side to the deep one.
template <typename Op>
bool replaceIfReorg(Operation *view, const ViewChain &chain, const Rearrangement &map) {
  std::optional<int64_t> block = blockBetween(map.from(), map.to());
  for (ChannelOrder order : {ChannelOrder::BlockMajor, ChannelOrder::ChannelMajor})
    if (block && map == spaceToDepth(map.from(), map.to(), *block, order)) {
      OpBuilder builder(view);
      Type type = view->getResult(0).getType();
      view->replaceAllUsesWith(
          Op::create(builder, chain.location(), type, chain.source, *block, order));
      return true;
    }
  return false;
}

/// A slice, composed with the slices before it.
struct Strided {
  Value source;
  Shape starts = Shape(kImageRank, 0), steps = Shape(kImageRank, 1);
};

/// Goes back only as far as the first tensor that is `block` times as high and as wide.
Strided traceSlices(Value value, int64_t block) {
  Strided strided{value};
  while (strided.steps[2] != block || strided.steps[3] != block) {
    auto slice = strided.source.getDefiningOp<SliceOp>();
    if (!slice)
      break;
    for (auto [start, step, outerStart, outerStep] :
         llvm::zip_equal(strided.starts, strided.steps, slice.getStarts(), slice.getSteps())) {
      start = outerStart + start * outerStep;
      step *= outerStep;
    }
    strided.source = slice.getInput();
  }
  return strided;
}

} // namespace

Rearrangement spaceToDepth(ArrayRef<Dim> wide, ArrayRef<Dim> deep, int64_t block,
                           ChannelOrder order) {
  Shape factors{wide[0], wide[1], deep[2], block, deep[3], block};
  if (order == ChannelOrder::BlockMajor)
    return {wide, factors, {0, 3, 5, 1, 2, 4}, deep};
  return {wide, factors, {0, 1, 3, 5, 2, 4}, deep};
}

void recogniseReorg(Operation *view) {
  Value result = view->getResult(0);
  if (rankOf(result) != kImageRank)
    return;
  for (ViewChain chain(result); chain.extend();)
    if (rankOf(chain.source) == kImageRank && !chain.map.isReshape() &&
        (replaceIfReorg<SpaceToDepthOp>(view, chain, chain.map) ||
         replaceIfReorg<DepthToSpaceOp>(view, chain, chain.map.inverse())))
      return;
}

std::optional<Focus> matchFocus(ConcatOp concat) {
  std::optional<int64_t> block = blockOfArea(concat.getInputs().size());
  if (!block || concat.getAxis() != 1 || rankOf(concat) != kImageRank)
    return std::nullopt;
  Focus focus{traceSlices(concat.getInputs().front(), *block).source, *block};
  for (Value part : concat.getInputs()) {
    auto [source, starts, steps] = traceSlices(part, *block);
    Shape covered = shapeOf(part);
    covered[2] *= *block;
    covered[3] *= *block;
    std::optional<SmallVector<int64_t>> first = constantShape(starts);
    if (source != focus.input || covered != shapeOf(source) || !first ||
        steps != Shape{1, 1, *block, *block} || (*first)[2] >= *block || (*first)[3] >= *block)
      return std::nullopt;
    focus.phases.push_back((*first)[2] * *block + (*first)[3]);
  }
  return isPermutationVector(focus.phases) ? std::optional(focus) : std::nullopt;
}

} // namespace tinsmith::tin
