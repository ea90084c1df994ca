// From a packing to the recipe that makes it, now or when the model is loaded.
#include "Recipes.h"

#include "Winograd.h"

#include "llvm/ADT/STLExtras.h"

namespace tinsmith::cpu {
namespace {

/// As few axes as walk the same elements, and at least one.
std::vector<Packing::Axis> mergedTapsOf(const Packing &packing) {
  std::vector<Packing::Axis> merged;
  for (const Packing::Axis &axis : llvm::drop_end(packing.steps)) {
    if (axis.extent == 1)
      continue;
    if (!merged.empty() && merged.back().stride == axis.extent * axis.stride)
      merged.back() = {merged.back().extent * axis.extent, axis.stride};
    else
      merged.push_back(axis);
  }
  return merged.empty() ? std::vector<Packing::Axis>{{1, 0}} : merged;
}

template <typename Element>
void copyDenselyAs(const Packing &view, const Element *source, Element *copy) {
  // Where the columns are far apart, so many of them stay in the cache from step to step.
  constexpr int64_t kBlock = 64;
  std::vector<int64_t> offsets = view.stepOffsets();
  int64_t columns = view.columns.extent, stride = view.columns.stride;
  int64_t depth = view.steps.back().extent, taps = int64_t(offsets.size()) / depth;
  int64_t block = stride == 1 ? columns : kBlock;
  for (int64_t batch = 0; batch < view.batch.extent; ++batch)
    for (int64_t first = 0; first < columns; first += block)
      for (int64_t k = 0; k < depth; ++k)
        for (int64_t tap = 0; tap < taps; ++tap) {
          const Element *from = source + batch * view.batch.stride + offsets[tap * depth + k];
          Element *to = copy + ((batch * depth + k) * taps + tap) * columns;
          for (int64_t column = first, end = std::min(columns, first + block); column < end;
               ++column)
            to[column] = from[column * stride];
        }
}

format::Recipe::Layout recipeLayoutOf(const Packing &packing) {
  using Layout = format::Recipe::Layout;
  switch (packing.format) {
  case PackFormat::F32:
    return packing.winogradTile == 0 ? Layout::F32 : Layout::WinogradPoints;
  case PackFormat::F16:
    return Layout::F16;
  case PackFormat::BF16:
    return Layout::BF16;
  case PackFormat::TapCorrections:
    return Layout::TapCorrections;
  case PackFormat::Int16:
    return Layout::Int16;
  case PackFormat::Int8:
    return Layout::Int8;
  case PackFormat::Int8Bounded:
    return Layout::Int8Bounded;
  case PackFormat::Int8Excess:
    return Layout::Int8Excess;
  case PackFormat::RunTime:
  case PackFormat::ChannelEnergies:
    break;
  }
  llvm_unreachable("no recipe makes this format");
}

} // namespace

Packing viewOf(const Packing &packing) {
  auto plain = [](Packing::Axis axis) { return axis.extent == 1 ? Packing::Axis{1, 0} : axis; };
  Packing view{.start = packing.start,
               .batch = plain(packing.batch),
               .steps = mergedTapsOf(packing),
               .columns = plain(packing.columns),
               .format = packing.isOfIntegers() ? PackFormat::Int8 : PackFormat::F32};
  view.steps.push_back(plain(packing.steps.back()));
  return view;
}

int64_t elementCountOf(const Packing &view) {
  int64_t count = view.batch.extent * view.columns.extent;
  for (const Packing::Axis &axis : view.steps)
    count *= axis.extent;
  return count;
}

void copyDensely(const Packing &view, const std::byte *source, std::byte *copy) {
  if (view.isOfIntegers())
    copyDenselyAs(view, source, copy);
  else
    copyDenselyAs(view, reinterpret_cast<const uint32_t *>(source),
                  reinterpret_cast<uint32_t *>(copy));
}

Packing ofDenseCopy(Packing packing) {
  int64_t stride = 1;
  auto place = [&](Packing::Axis &axis) {
    axis.stride = std::exchange(stride, stride * axis.extent);
  };
  packing.start = 0;
  place(packing.columns);
  for (size_t tap = packing.steps.size() - 1; tap-- > 0;)
    place(packing.steps[tap]);
  place(packing.steps.back());
  place(packing.batch);
  return packing;
}

bool hasEvenTaps(const Packing &packing) { return mergedTapsOf(packing).size() == 1; }

format::Recipe recipeOf(const Packing &packing, uint64_t sourceOffset,
                        format::Recipe::Element floats) {
  using Element = format::Recipe::Element;
  auto axisOf = [](Packing::Axis axis) { return format::Recipe::Axis{axis.extent, axis.stride}; };
  bool isInteger = packing.isOfIntegers();
  int64_t elementBytes = isInteger ? 1 : floats == Element::F32 ? 4 : 2;
  format::Recipe recipe{.source = sourceOffset + packing.start * elementBytes,
                        .batch = axisOf(packing.batch),
                        .taps = axisOf(mergedTapsOf(packing).front()),
                        .depth = axisOf(packing.steps.back()),
                        .columns = axisOf(packing.columns),
                        .panel = uint32_t(packing.panelWidth),
                        .lanes = uint32_t(packing.lanes),
                        .group = uint32_t(packing.group),
                        .element = !isInteger           ? floats
                                   : packing.isUnsigned ? Element::UInt8
                                                        : Element::Int8,
                        .layout = recipeLayoutOf(packing)};
  if (packing.winogradTile != 0)
    llvm::copy(winograd::pointsFor(packing.winogradTile), recipe.points);
  return recipe;
}

} // namespace tinsmith::cpu
