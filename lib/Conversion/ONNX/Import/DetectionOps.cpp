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
  Term low, high;
};

/// The columns of each row's true elements, and zeros after them.
Term leftAligned(Node &n, Term mask, Term counts) {
  Dim rows = mask.shape()[0], length = mask.shape()[1];
  Dim most = measure(n, counts.reduce(ReduceKind::Max, 0).max(0)).front();
  Term slot =
      mask.asIndex().sumBefore(1).where(mask, most) + indicesAlong(n, rows, 0, 2) * (most + 1);
  Value columns =
      n.scatter(slot.like(0).broadcast({rows * (most + 1), 1}), slot.flat(),
                indicesAlong(n, length).broadcast({rows, length}).reshape({rows * length, 1}));
  return Term(n, columns).reshape({rows, most + 1}).slice(1, 0, most);
}

/// Takes the best box that is left of every class at once, until none is. Gives the columns that
/// it took, a row for each step, with -1 where a class had run out.
Term suppress(Node &n, Term scores, ArrayRef<Span> spans, Term threshold, const Dim &most) {
  Dim length = scores.shape()[1];
  Term area = (spans[0].high - spans[0].low) * (spans[1].high - spans[1].low);
  auto step = [&](const Dim &, ArrayRef<Value> carried) {
    Term left(n, carried[0]), best(n, argReduce(n, ReduceKind::Max, left, 1, /*last=*/false));
    auto ofBest = [&](Term x) { return Term(n, gatherElements(n, x, best, 1)); };
    auto overlap = [&](const Span &s) {
      return (s.high.min(ofBest(s.high)) - s.low.max(ofBest(s.low))).max(0);
    };
    Term shared = overlap(spans[0]) * overlap(spans[1]), isFound = ofBest(left) > -INFINITY;
    Term isBest = indicesAlong(n, length).equals(best);
    Term goes = (shared / (area + ofBest(area) - shared) > threshold) | isBest;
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
  Term boxes = Term(n, n.conform(n.input(0), {shape[0], count, 4}, "the boxes"))
                   .reshape({shape[0] * count, 4});
  Term given = Term(n, n.input(1)).reshape({rows, count});
  // Minus infinity marks a box that is gone.
  Term scores = given.where(given > -FLT_MAX, -FLT_MAX);
  Term columns = indicesAlong(n, count).broadcast({rows, count});
  if (n.hasInput(4)) {
    Term passes = given > n.scalarInput(4), counts = passes.asIndex().sum(1);
    columns = leftAligned(n, passes, counts);
    scores = Term(n, gatherElements(n, scores, columns, 1))
                 .where(indicesAlong(n, columns.shape()[1]) < counts, -INFINITY);
  }
  Term box = columns + indicesAlong(n, rows, 0, 2) / classes * count;
  auto spanOf = [&](int axis) {
    Term a = boxes.slice(1, axis).flat().gather(box),
         b = boxes.slice(1, axis + 2).flat().gather(box);
    return n.getInt("center_point_box") ? Span{a - b / 2, a + b / 2} : Span{a.min(b), a.max(b)};
  };
  Term threshold = n.hasInput(3) ? Term(n, n.scalarInput(3)) : scores.like(0);
  Term taken = suppress(n, scores, {spanOf(0), spanOf(1)}, threshold, min(most, INT32_MAX))
                   .transpose({1, 0});

  Term places(n, truePositions(n, taken.flat() >= 0)), row = places / taken.shape()[1];
  Term chosen = columns.flat().gather(row * columns.shape()[1] + taken.flat().gather(places));
  Shape column{places.shape()[0], 1};
  return n.concat(
      {(row / classes).reshape(column), (row % classes).reshape(column), chosen.reshape(column)},
      1);
}

/// `regions` is `[R, 4]` and `items` `[R]`; the result has its channels last.
Term alignRegions(Node &n, Term images, Term regions, Term items, ArrayRef<int64_t> bins) {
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
    Term start = corner(1 - axis), length = corner(3 - axis) - start;
    Term bin = (isHalfPixel ? length : length.max(1)) / bins[axis];
    samples.push_back(n.getInt("sampling_ratio") > 0
                          ? Dim(n.getInt("sampling_ratio"))
                          : measure(n, bin.apply<CeilOp>().max(0)).front());
    Term position =
        start + indicesAlong(n, bins[axis], 1 + axis, 5).as(bin.type()) * bin +
        (indicesAlong(n, samples.back(), 3 + axis, 5).as(bin.type()) + 0.5) * bin / samples.back();
    Taps &taps = axes.emplace_back(linearTaps(position.max(0).min(extent - 1), extent));
    for (Tap &tap : taps)
      tap.weight = tap.weight.where((position >= -1) & (position <= extent), 0);
  }
  SmallVector<Term> pixels = weightedPixels(images, items.reshape({count, 1, 1, 1, 1}), axes);
  Shape result{count, bins[0], bins[1], images.shape().back()};
  if (n.getChoice<bool>("mode", {{"avg", true}, {"max", false}}))
    return (sumOf(pixels).sum({3, 4}) / max(product(samples), 1)).reshape(result);
  Term largest =
      pixels[0].max(pixels[1]).max(pixels[2]).max(pixels[3]).reduce(ReduceKind::Max, {3, 4});
  return largest.where(largest.like(product(samples)) > 0, 0).reshape(result);
}

Term channelsLast(Node &n) {
  Term images(n, moveAxis(n, widen(n, n.inputOfRank(0, 4, 4)), 1, 3));
  n.requireAtMost(1, product(images.shape()), "the images must not be empty");
  return images;
}

void checkBins(ArrayRef<int64_t> bins) {
  expect(bins.size() == 2 &&
             llvm::all_of(bins, [](int64_t x) { return x > 0 && llvm::isInt<16>(x); }),
         "the result's height and width are out of range");
}

/// Stacks what `pool` makes of each region alone.
Value eachRegion(Node &n, const Dim &count, function_ref<Term(const Dim &)> pool) {
  auto body = [&](const Dim &i, ArrayRef<Value>) {
    return Iteration{{}, {dropAxes(n, pool(i), 0)}};
  };
  return repeat(n, count, {}, body).stacked.front();
}

Results importRoiAlign(Node &n) {
  Term images = channelsLast(n);
  Dim count = shapeOf(n.inputOfRank(1, 2, 2))[0];
  Term regions(n, widen(n, n.conform(n.input(1), {count, 4}, "the regions")));
  Term items(
      n, checkedIndices(n, n.conform(n.input(2), count, "the batch indices"), images.shape()[0]));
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
  return n.cast(moveAxis(n, pooled, 3, 1), elementTypeOf(n.input(0)));
}

Results importMaxRoiPool(Node &n) {
  Term images = channelsLast(n);
  Dim count = shapeOf(n.inputOfRank(1, 2, 2))[0];
  Term regions(n, widen(n, n.conform(n.input(1), {count, 5}, "the regions")));
  Ints bins = n.getInts("pooled_shape");
  checkBins(bins);
  Value pooled = eachRegion(n, count, [&](const Dim &i) {
    Term region = regions.slice(0, i).flat(), x = images.gather(region.slice(0, 0).asIndex());
    Term scaled = region * n.getFloat("spatial_scale");
    Term corners = (scaled.abs() + 0.5).floor() * scaled.apply<SignOp>();
    Term isEmpty(n, n.scalar(0, n.builder.getI1Type()));
    for (int axis = 1; axis <= 2; ++axis) {
      Term start = corners.slice(0, 3 - axis),
           index = indicesAlong(n, bins[axis - 1], 0, 2).as(x.type());
      Term bin = (corners.slice(0, 5 - axis) - start + 1).max(1) / bins[axis - 1];
      Term first = ((index * bin).floor() + start).max(0);
      Term end = (((index + 1) * bin).apply<CeilOp>() + start).min(images.shape()[axis]);
      Dim longest = measure(n, (end - first).reduce(ReduceKind::Max, 0).max(1)).front();
      // A shorter bin reads its last pixel again.
      Term places = (first + indicesAlong(n, longest).as(x.type())).min(end - 1).max(0).asIndex();
      x = {n, dropAxes(n, x.gather(places, axis).reduce(ReduceKind::Max, axis + 1), axis + 1)};
      Shape along(4 - axis, 1);
      along[0] = bins[axis - 1];
      isEmpty = isEmpty | (end <= first).reshape(along);
    }
    return x.unless(isEmpty, 0);
  });
  return n.cast(moveAxis(n, pooled, 3, 1), elementTypeOf(n.input(0)));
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
