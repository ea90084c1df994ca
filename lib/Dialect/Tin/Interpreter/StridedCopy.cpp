// Copies elements between two arrays along any strides.
#include "StridedCopy.h"

#include <cstring>

using namespace mlir;

namespace tinsmith::tin::interpreter {
namespace {

struct Axis {
  int64_t extent, from, to;
};

/// Rows and columns are copied in squares of this side, so that a transpose stays in the cache.
constexpr int64_t kTile = 32;

/// Drops unit axes, and joins neighbours that both arrays walk as one. Leaves at least two.
SmallVector<Axis> mergedAxes(ArrayRef<int64_t> shape, const Placement &from, const Placement &to) {
  SmallVector<Axis> axes(2, {1, 0, 0});
  for (auto [extent, fromStride, toStride] : llvm::zip_equal(shape, from.strides, to.strides)) {
    if (extent == 1)
      continue;
    if (axes.back().from == extent * fromStride && axes.back().to == extent * toStride)
      axes.back() = {axes.back().extent * extent, fromStride, toStride};
    else
      axes.push_back({extent, fromStride, toStride});
  }
  return axes;
}

template <size_t Width>
void copyPlane(const std::byte *source, std::byte *target, Axis rows, Axis columns) {
  constexpr auto width = int64_t(Width);
  if (columns.from == 1 && columns.to == 1) {
    for (int64_t row = 0; row < rows.extent; ++row)
      std::memcpy(target + row * rows.to * width, source + row * rows.from * width,
                  columns.extent * width);
    return;
  }
  for (int64_t top = 0; top < rows.extent; top += kTile)
    for (int64_t left = 0; left < columns.extent; left += kTile)
      for (int64_t row = top, bottom = std::min(top + kTile, rows.extent); row < bottom; ++row)
        for (int64_t column = left, right = std::min(left + kTile, columns.extent); column < right;
             ++column)
          std::memcpy(target + (row * rows.to + column * columns.to) * width,
                      source + (row * rows.from + column * columns.from) * width, Width);
}

} // namespace

Sizes stridesOf(ArrayRef<int64_t> shape) {
  Sizes strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

void copyStrided(ArrayRef<int64_t> shape, const Array &source, const Placement &from, Array &target,
                 const Placement &to) {
  if (countOf(shape) == 0)
    return;
  SmallVector<Axis> axes = mergedAxes(shape, from, to);
  Axis columns = axes.pop_back_val();
  // The rows are the axis along which the source is contiguous, if there is one.
  auto *contiguous = llvm::find_if(axes, [](const Axis &axis) { return axis.from == 1; });
  if (contiguous != axes.end())
    std::swap(*contiguous, axes.back());
  Axis rows = axes.pop_back_val();

  int64_t width = elementBytes(source.elementType());
  auto copy =
      std::array{copyPlane<1>, copyPlane<2>, copyPlane<4>, copyPlane<8>}[llvm::Log2_64(width)];
  auto extents = llvm::map_to_vector(axes, [](const Axis &axis) { return axis.extent; });
  forEachIndex(extents, [&](ArrayRef<int64_t> index) {
    int64_t read = from.offset, write = to.offset;
    for (auto [i, axis] : llvm::zip(index, axes)) {
      read += i * axis.from;
      write += i * axis.to;
    }
    copy(source.bytes() + read * width, target.mutableBytes() + write * width, rows, columns);
  });
}

} // namespace tinsmith::tin::interpreter
