// Reads images between their pixels.
#include "Taps.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {

Tap tapOrZero(Expr position, Expr weight, const Dim &extent) {
  Expr isInside = (position >= 0) & (position < extent);
  return {position.where(isInside, 0).asIndex(), weight.where(isInside, 0)};
}

Taps linearTaps(Expr position, const Dim &extent) {
  Expr below = position.floor(), share = position - below;
  return {tapOrZero(below, -share + 1, extent), tapOrZero(below + 1, share, extent)};
}

SmallVector<Expr> weightedPixels(Expr images, Expr item, ArrayRef<Taps> axes) {
  Shape shape = images.shape();
  SmallVector<Tap> corners{{item, images.like(1)}};
  for (auto [extent, taps] : llvm::zip(llvm::drop_begin(shape), axes)) {
    SmallVector<Tap> more;
    for (const Tap &corner : corners)
      for (const Tap &tap : taps)
        more.push_back(
            {corner.index * extent + tap.index, corner.weight * tap.weight.as(images.type())});
    corners = more;
  }
  Expr pixels = images.reshape({product(ArrayRef(shape).drop_back()), shape.back()});
  return llvm::map_to_vector(corners, [&](const Tap &corner) {
    Shape column = corner.weight.shape();
    column.push_back(1);
    Expr weight = corner.weight.reshape(column);
    // An infinity that is not read must not give NaN.
    return (pixels.gather(corner.index) * weight).unless(weight.equals(0), 0);
  });
}

Expr sumOf(ArrayRef<Expr> terms) {
  Expr sum = terms.front();
  for (const Expr &term : terms.drop_front())
    sum = sum + term;
  return sum;
}

} // namespace tinsmith::importer
