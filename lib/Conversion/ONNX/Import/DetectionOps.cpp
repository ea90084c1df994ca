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

/// Greedy suppression, for a row of scores of each image and class. It goes through the boxes from
/// the best one on, a block at a time, so that a box meets only its block and those that were
/// taken.
class Suppression {
public:
  /// `boxes` is `[image * box, 4]`. Only the first `counts` of a row's sorted scores are
  /// candidates.
  Suppression(Node &n, Expr boxes, Expr scores, Expr counts, Dim most)
      : n(n), boxes(boxes), scores(scores), counts(counts), rows(scores.shape()[0]),
        most(std::move(most)) {}

  /// The columns that each row takes, and -1 after them. The first try sorts only twice as many
  /// boxes as are wanted, and the second, if it is needed, all.
  Expr run(const Dim &candidates) const {
    Dim few = min(2 * most, candidates);
    auto attempt = [&](const Dim &turn, ArrayRef<Value>) {
      Dim count = min(few + turn * candidates, candidates);
      Expr order(n, n.infer<ArgSortOp>(scores, /*descending=*/true,
                                       DimsAttr::get(n.builder.getContext(), Shape{count})));
      auto step = [&](const Dim &block, ArrayRef<Value> carried) {
        return takeBlock(order, block * kBlock, {n, carried[0]}, {n, carried[1]});
      };
      Iteration end = repeat(n, ceilDiv(count, kBlock), {noneTaken(), column(0)}, step);
      return Iteration{{end.carried[0]}, {}, wantsMore({n, end.carried[1]}, count)};
    };
    return {n, repeat(n, few == candidates ? 1 : 2, Value(noneTaken()), attempt).carried[0]};
  }

private:
  static constexpr int64_t kBlock = 32;

  Expr column(int64_t value) const { return counts.like(value).broadcast({rows, 1}); }
  Expr noneTaken() const { return counts.like(0).broadcast({rows, 0}); }

  Value wantsMore(Expr held, const Dim &visited) const {
    return (((held < most) & (counts > visited)).asIndex().flat().sum(0) > 0).reshape({});
  }

  std::array<Span, 2> spansOf(Expr columns) const {
    Shape shape = shapeOf(n.input(1));
    Expr box = columns + indicesAlong(n, rows, 0, 2) / shape[1] * shape[2];
    Expr corners = boxes.gather(box).transpose({2, 0, 1});
    auto along = [&](int axis) {
      Expr a = corners.slice(0, axis).reshape(box.shape()),
           b = corners.slice(0, axis + 2).reshape(box.shape());
      return n.getInt("center_point_box") ? Span{a - b / 2, a + b / 2} : Span{a.min(b), a.max(b)};
    };
    return {along(0), along(1)};
  }

  /// Whether two boxes overlap too much, as `[row, one of these, one of those]`.
  Expr clashes(ArrayRef<Span> these, ArrayRef<Span> those) const {
    auto down = [&](Expr x) { return x.reshape({rows, x.shape()[1], 1}); };
    auto across = [&](Expr x) { return x.reshape({rows, 1, x.shape()[1]}); };
    auto area = [](ArrayRef<Span> s) { return (s[0].high - s[0].low) * (s[1].high - s[1].low); };
    // These are one instruction each, and a NaN reaches the ratio through the areas.
    auto smaller = [](Expr x, Expr y) { return x.where(x < y, y); };
    auto larger = [](Expr x, Expr y) { return x.where(y < x, y); };
    auto overlap = [&](const Span &a, const Span &b) {
      Expr high = smaller(down(a.high), across(b.high)), low = larger(down(a.low), across(b.low));
      return larger(high - low, high.like(0));
    };
    Expr shared = overlap(these[0], those[0]) * overlap(these[1], those[1]);
    Expr ratio = shared / (down(area(these)) + across(area(those)) - shared);
    return ratio > (n.hasInput(3) ? n.scalarInput(3) : ratio.like(0));
  }

  /// Of `[row, taken box, box]`: the boxes that no taken one clashes with.
  Expr spared(Expr clashing) const {
    return (clashing.as(scores.type()).reduce(ReduceKind::Max, 1) <= 0).reshape({rows, kBlock});
  }

  /// A box is taken unless a better one is taken that clashes with it. Each round applies that rule
  /// to the last one's answer, and settles one more box at least; a few rounds are usual.
  Expr settle(Expr isFree, ArrayRef<Span> block) const {
    Expr beats = clashes(block, block) & (indicesAlong(n, kBlock, 0, 2) < indicesAlong(n, kBlock));
    auto round = [&](const Dim &, ArrayRef<Value> carried) {
      Expr before(n, carried[0]),
          after = isFree & spared(beats & before.reshape({rows, kBlock, 1}));
      return Iteration{{after}, {}, ((after ^ before).asIndex().flat().sum(0) > 0).reshape({})};
    };
    return {n, repeat(n, kBlock, Value(isFree), round).carried[0]};
  }

  Iteration takeBlock(Expr order, const Dim &first, Expr taken, Expr held) const {
    Dim sorted = order.shape()[1], width = taken.shape()[1];
    Expr ranks = indicesAlong(n, kBlock) + first;
    Expr columns = order.gather(ranks.min(sorted - 1), 1);
    std::array<Span, 2> block = spansOf(columns);
    Expr isFree = (ranks < counts.min(sorted)) & spared(clashes(spansOf(taken.max(0)), block) &
                                                        (taken >= 0).reshape({rows, width, 1}));
    Expr isTaken = settle(isFree, block), slots = held + isTaken.asIndex().sumBefore(1);
    held = (held + isTaken.asIndex().sum(1)).min(most);
    Dim wider = measure(n, held.reduce(ReduceKind::Max, 0)).front(), room = width + kBlock + 1;
    // What is not taken goes to a last column.
    slots = slots.where(isTaken & (slots < most), room - 1) + indicesAlong(n, rows, 0, 2) * room;
    Expr grown(n, n.pad(taken, {0, 0}, {0, kBlock + 1}, PadMode::Constant, taken.like(-1)));
    grown = {n, n.scatter(grown.reshape({rows * room, 1}), slots.flat(),
                          columns.reshape({rows * kBlock, 1}))};
    return {{grown.reshape({rows, room}).slice(1, 0, wider), held},
            {},
            wantsMore(held, first + kBlock)};
  }

  Node &n;
  Expr boxes, scores, counts;
  Dim rows, most;
};

Results importNonMaxSuppression(Node &n) {
  Shape shape = shapeOf(n.inputOfRank(1, 3, 3));
  Dim classes = shape[1], count = shape[2], rows = shape[0] * classes;
  Dim most = n.hasInput(2) ? n.facts.max(offsetFrom(n, 2), 0) : 0;
  if (most == 0 || rows * count == 0)
    return n.constant(Array({0, 3}, n.builder.getI64Type()));
  Expr boxes = Expr(n, n.conform(n.input(0), {shape[0], count, 4}, "the boxes"))
                   .reshape({shape[0] * count, 4});
  Expr given = Expr(n, n.input(1)).reshape({rows, count});
  // Minus infinity marks a box that is no candidate.
  Expr scores = given.where(given > -FLT_MAX, -FLT_MAX);
  Expr counts(n, n.broadcast(n.extents(count, {}), {rows, 1}));
  Dim candidates = count;
  if (n.hasInput(4)) {
    Expr passes = given > n.scalarInput(4);
    counts = passes.as(n.builder.getI32Type()).sum(1).asIndex();
    candidates = min(measure(n, counts.reduce(ReduceKind::Max, 0).max(0)).front(), count);
    scores = scores.where(passes, -INFINITY);
  }
  Expr taken = Suppression(n, boxes, scores, counts, min(most, INT32_MAX)).run(candidates);
  // A target without loops needs to know what they compute.
  taken = {n, n.create<SuppressOp>(Value(taken).getType(), boxes.reshape({shape[0], count, 4}),
                                   n.input(1), n.hasInput(3) ? n.scalarInput(3) : given.like(0),
                                   n.hasInput(4) ? n.scalarInput(4) : given.like(-INFINITY),
                                   n.scalarInput(2), taken, n.getInt("center_point_box") != 0)};

  Expr places(n, truePositions(n, taken.flat() >= 0)), row = places / taken.shape()[1];
  Shape column{places.shape()[0], 1};
  return n.concat({(row / classes).reshape(column), (row % classes).reshape(column),
                   taken.flat().gather(places).reshape(column)},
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

Expr imagesWithChannelsLast(Node &n) {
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
  Expr images = imagesWithChannelsLast(n);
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
  Expr images = imagesWithChannelsLast(n);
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
