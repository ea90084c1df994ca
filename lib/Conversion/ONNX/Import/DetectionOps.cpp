// Operators on boxes.
#include "ControlFlow.h"
#include "Operators.h"
#include "RunTimeSizes.h"
#include "Taps.h"

#include <cfloat>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Two corners of each box, along one axis.
struct Span {
  Expr low, high;
};

/// The columns of each row's true elements, and zeros after them.
Expr leftAligned(Node &n, Expr mask, Expr counts) {
  Dim rows = mask.shape()[0], length = mask.shape()[1];
  Dim most = measure(n, counts.reduce(ReduceKind::Max, 0).max(0)).front();
  Expr slot =
      mask.asIndex().sumBefore(1).where(mask, most) + indicesAlong(n, rows, 0, 2) * (most + 1);
  Value columns =
      n.scatter(slot.like(0).broadcast({rows * (most + 1), 1}), slot.flat(),
                indicesAlong(n, length).broadcast({rows, length}).reshape({rows * length, 1}));
  return Expr(n, columns).reshape({rows, most + 1}).slice(1, 0, most);
}

/// Takes the best box that is left of every class at once, until none is. Gives the columns that
/// it took, a row for each step, with -1 where a class had run out.
Expr suppress(Node &n, Expr scores, ArrayRef<Span> spans, Expr threshold, const Dim &most) {
  Dim length = scores.shape()[1];
  Expr area = (spans[0].high - spans[0].low) * (spans[1].high - spans[1].low);
  auto step = [&](const Dim &, ArrayRef<Value> carried) {
    // Two reductions are vectorised, and an argmax is not.
    Expr left(n, carried[0]), isTop = left.equals(left.reduce(ReduceKind::Max, 1));
    Expr best = indicesAlong(n, length).where(isTop, length).reduce(ReduceKind::Min, 1);
    auto ofBest = [&](Expr x) { return Expr(n, n.gatherElements(x, best, 1)); };
    auto overlap = [&](const Span &s) {
      return (s.high.min(ofBest(s.high)) - s.low.max(ofBest(s.low))).max(0);
    };
    Expr shared = overlap(spans[0]) * overlap(spans[1]), isFound = ofBest(left) > -INFINITY;
    Expr isBest = indicesAlong(n, length).equals(best);
    Expr goes = (shared / (area + ofBest(area) - shared) > threshold) | isBest;
    return Iteration{{left.unless(goes, -INFINITY)},
                     {best.where(isFound, -1).flat()},
                     (isFound.asIndex().flat().sum(0) > 0).reshape({})};
  };
  return {n, repeat(n, n.facts.min(most, length), Value(scores), step).stacked.front()};
}

Results importNonMaxSuppression(Node &n) {
  Shape shape = shapeOf(n.inputOfRank(1, 3, 3));
  Dim classes = shape[1], count = shape[2], rows = shape[0] * classes;
  Dim most = n.hasInput(2) ? n.facts.max(offsetFrom(n, 2), 0) : 0;
  if (most == 0 || rows * count == 0)
    return n.constant(Array({0, 3}, n.builder.getI64Type()));
  Expr boxes = Expr(n, n.conform(n.input(0), {shape[0], count, 4}, "the boxes"))
                   .reshape({shape[0] * count, 4});
  Expr given = Expr(n, n.input(1)).reshape({rows, count});
  // Minus infinity marks a box that is gone.
  Expr scores = given.where(given > -FLT_MAX, -FLT_MAX);
  Expr columns = indicesAlong(n, count).broadcast({rows, count});
  if (n.hasInput(4)) {
    Expr passes = given > n.scalarInput(4), counts = passes.asIndex().sum(1);
    columns = leftAligned(n, passes, counts);
    scores = Expr(n, n.gatherElements(scores, columns, 1))
                 .where(indicesAlong(n, columns.shape()[1]) < counts, -INFINITY);
  }
  Expr box = columns + indicesAlong(n, rows, 0, 2) / classes * count;
  auto spanOf = [&](int axis) {
    Expr a = boxes.slice(1, axis).flat().gather(box),
         b = boxes.slice(1, axis + 2).flat().gather(box);
    return n.getInt("center_point_box") ? Span{a - b / 2, a + b / 2} : Span{a.min(b), a.max(b)};
  };
  Expr threshold = n.hasInput(3) ? Expr(n, n.scalarInput(3)) : scores.like(0);
  Expr taken = suppress(n, scores, {spanOf(0), spanOf(1)}, threshold, min(most, INT32_MAX))
                   .transpose({1, 0});

  Expr places(n, truePositions(n, taken.flat() >= 0)), row = places / taken.shape()[1];
  Expr chosen = columns.flat().gather(row * columns.shape()[1] + taken.flat().gather(places));
  Shape column{places.shape()[0], 1};
  return n.concat(
      {(row / classes).reshape(column), (row % classes).reshape(column), chosen.reshape(column)},
      1);
}

/// `regions` is `[R, 4]` and `items` `[R]`; the result has its channels last.
Expr alignRegions(Node &n, Expr images, Expr regions, Expr items, ArrayRef<int64_t> bins) {
  bool isHalfPixel = n.attribute("coordinate_transformation_mode") &&
                     n.getChoice<bool>("coordinate_transformation_mode",
                                       {{"half_pixel", true}, {"output_half_pixel", false}});
  Dim count = regions.shape()[0];
  auto corner = [&](int i) {
    return (regions.slice(1, i) * n.getFloat("spatial_scale") - (isHalfPixel ? 0.5 : 0))
        .reshape({count, 1, 1, 1, 1});
  };
  SmallVector<Taps> axes;
  Shape samples;
  // Positions are `[R, bin y, bin x, sample y, sample x]`.
  for (int axis = 0; axis < 2; ++axis) {
    Dim extent = images.shape()[1 + axis];
    Expr start = corner(1 - axis), length = corner(3 - axis) - start;
    Expr bin = (isHalfPixel ? length : length.max(1)) / bins[axis];
    samples.push_back(n.getInt("sampling_ratio") > 0
                          ? Dim(n.getInt("sampling_ratio"))
                          : measure(n, bin.apply<CeilOp>().max(0)).front());
    Expr position =
        start + indicesAlong(n, bins[axis], 1 + axis, 5).as(bin.type()) * bin +
        (indicesAlong(n, samples.back(), 3 + axis, 5).as(bin.type()) + 0.5) * bin / samples.back();
    Taps &taps = axes.emplace_back(linearTaps(position.max(0).min(extent - 1), extent));
    for (Tap &tap : taps)
      tap.weight = tap.weight.where((position >= -1) & (position <= extent), 0);
  }
  SmallVector<Expr> pixels = weightedPixels(images, items.reshape({count, 1, 1, 1, 1}), axes);
  Shape result{count, bins[0], bins[1], images.shape().back()};
  if (n.getChoice<bool>("mode", {{"avg", true}, {"max", false}}))
    return (sumOf(pixels).sum({3, 4}) / max(product(samples), 1)).reshape(result);
  Expr largest =
      pixels[0].max(pixels[1]).max(pixels[2]).max(pixels[3]).reduce(ReduceKind::Max, {3, 4});
  return largest.where(largest.like(product(samples)) > 0, 0).reshape(result);
}

Expr channelsLast(Node &n) {
  Expr images(n, n.moveAxis(n.widen(n.inputOfRank(0, 4, 4)), 1, 3));
  n.requireAtMost(1, product(images.shape()), "the images must not be empty");
  return images;
}

void checkBins(ArrayRef<int64_t> bins) {
  expect(bins.size() == 2 &&
             llvm::all_of(bins, [](int64_t x) { return x > 0 && llvm::isInt<16>(x); }),
         "the result's height and width are out of range");
}

/// Stacks what `pool` makes of each region alone.
Value eachRegion(Node &n, const Dim &count, function_ref<Expr(const Dim &)> pool) {
  auto body = [&](const Dim &i, ArrayRef<Value>) {
    return Iteration{{}, {n.dropAxes(pool(i), 0)}};
  };
  return repeat(n, count, {}, body).stacked.front();
}

Results importRoiAlign(Node &n) {
  Expr images = channelsLast(n);
  Dim count = shapeOf(n.inputOfRank(1, 2, 2))[0];
  Expr regions(n, n.widen(n.conform(n.input(1), {count, 4}, "the regions")));
  Expr items(
      n, n.checkedIndices(n.conform(n.input(2), count, "the batch indices"), images.shape()[0]));
  Ints bins{n.getInt("output_height"), n.getInt("output_width")};
  checkBins(bins);
  expect(llvm::isUInt<16>(n.getInt("sampling_ratio")), "the sampling ratio is out of range");
  // Without a ratio, each region has its own number of samples.
  Value pooled =
      n.getInt("sampling_ratio") > 0
          ? Value(alignRegions(n, images, regions, items, bins))
          : eachRegion(n, count, [&](const Dim &i) {
              return alignRegions(n, images, regions.slice(0, i), items.slice(0, i), bins);
            });
  return n.cast(n.moveAxis(pooled, 3, 1), elementTypeOf(n.input(0)));
}

Results importMaxRoiPool(Node &n) {
  Expr images = channelsLast(n);
  Dim count = shapeOf(n.inputOfRank(1, 2, 2))[0];
  Expr regions(n, n.widen(n.conform(n.input(1), {count, 5}, "the regions")));
  Ints bins = n.getInts("pooled_shape");
  checkBins(bins);
  Value pooled = eachRegion(n, count, [&](const Dim &i) {
    Expr region = regions.slice(0, i).flat(), x = images.gather(region.slice(0, 0).asIndex());
    Expr scaled = region * n.getFloat("spatial_scale");
    Expr corners = (scaled.abs() + 0.5).floor() * scaled.apply<SignOp>();
    Expr isEmpty(n, n.scalar(0, n.builder.getI1Type()));
    for (int axis = 1; axis <= 2; ++axis) {
      Expr start = corners.slice(0, 3 - axis),
           index = indicesAlong(n, bins[axis - 1], 0, 2).as(x.type());
      Expr bin = (corners.slice(0, 5 - axis) - start + 1).max(1) / bins[axis - 1];
      Expr first = ((index * bin).floor() + start).max(0);
      Expr end = (((index + 1) * bin).apply<CeilOp>() + start).min(images.shape()[axis]);
      Dim longest = measure(n, (end - first).reduce(ReduceKind::Max, 0).max(1)).front();
      // A shorter bin reads its last pixel again.
      Expr places = (first + indicesAlong(n, longest).as(x.type())).min(end - 1).max(0).asIndex();
      x = {n, n.dropAxes(x.gather(places, axis).reduce(ReduceKind::Max, axis + 1), axis + 1)};
      Shape along(4 - axis, 1);
      along[0] = bins[axis - 1];
      isEmpty = isEmpty | (end <= first).reshape(along);
    }
    return x.unless(isEmpty, 0);
  });
  return n.cast(n.moveAxis(pooled, 3, 1), elementTypeOf(n.input(0)));
}

} // namespace

Operators detectionOperators() {
  return {
      {"MaxRoiPool", 1, importMaxRoiPool},
      {"NonMaxSuppression", 10, importNonMaxSuppression},
      {"RoiAlign", 10, importRoiAlign},
  };
}

} // namespace tinsmith::importer
