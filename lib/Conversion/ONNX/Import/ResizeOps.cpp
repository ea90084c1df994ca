// Resampling. It is separable, so each axis in turn gathers its neighbours and weighs them.
#include "Formula.h"
#include "Operators.h"
#include "RunTimeSizes.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

enum class Interpolation { Nearest, Linear, Cubic };
enum class Rounding { HalfDown, HalfUp, Down, Up };
enum class Grid { Asymmetric, HalfPixel, Symmetric, PyTorch, Centres, Corners, Crop };

/// How one axis changes.
struct Stretch {
  int64_t axis;
  Dim from, to;
  /// The scale is `numerator / denominator`, kept apart so that ties between pixels are exact. It
  /// differs from `to / from` where a size was rounded.
  std::optional<double> numerator, denominator;
  /// In their place, where only the run knows the scale.
  Value lateNumerator, lateDenominator;
  /// For a crop, its two ends as shares of the input.
  Value start, end;

  std::optional<double> scale() const {
    if (numerator)
      return *numerator / *denominator;
    if (!lateNumerator && from.isConstant() && to.isConstant())
      return double(*to.constant()) / *from.constant();
    return std::nullopt;
  }
};

class Resampler {
public:
  explicit Resampler(Node &n)
      : n(n), real(n.builder.getF64Type()),
        filter(n.getChoice<Interpolation>("mode", {{"nearest", Interpolation::Nearest},
                                                   {"linear", Interpolation::Linear},
                                                   {"bilinear", Interpolation::Linear},
                                                   {"cubic", Interpolation::Cubic}})),
        grid(n.getChoice<Grid>("coordinate_transformation_mode",
                               {{"asymmetric", Grid::Asymmetric},
                                {"half_pixel", Grid::HalfPixel},
                                {"half_pixel_symmetric", Grid::Symmetric},
                                {"pytorch_half_pixel", Grid::PyTorch},
                                {"tf_half_pixel_for_nn", Grid::Centres},
                                {"align_corners", Grid::Corners},
                                {"tf_crop_and_resize", Grid::Crop}})) {}

  Value resize(MutableArrayRef<Stretch> stretches) {
    Value x = n.input(0);
    Type type = elementTypeOf(x);
    bool rounds = filter != Interpolation::Nearest && type.isInteger();
    expect(filter == Interpolation::Nearest || !type.isInteger(1),
           "booleans cannot be interpolated");
    if (filter != Interpolation::Nearest)
      x = rounds ? n.cast(x, elementBytes(type) > 2 ? real : n.builder.getF32Type()) : widen(n, x);
    if (grid == Grid::Crop)
      readRegion(stretches);
    Value isOutside;
    // The last axes are the dearest to gather from, so they go first, before the tensor has grown.
    for (const Stretch &stretch : llvm::reverse(stretches)) {
      if (isIdentity(stretch))
        continue;
      n.requireAtMost(1, stretch.from, "an axis that is resized must not be empty");
      Value source = sourceCoordinates(stretch);
      x = filter == Interpolation::Nearest ? nearest(x, stretch, source)
                                           : interpolate(x, stretch, source);
      if (grid == Grid::Crop) {
        Value outside = along(beyondEdges(source, stretch), stretch);
        isOutside = isOutside ? n.binary<OrOp>(isOutside, outside) : outside;
      }
    }
    if (isOutside)
      x = Term(n, x).unless(
          isOutside, n.cast(n.scalar(n.getFloat("extrapolation_value"), real), elementTypeOf(x)));
    return n.cast(rounds ? n.unary<RoundOp>(x) : x, type);
  }

private:
  void readRegion(MutableArrayRef<Stretch> stretches) {
    Value region = n.conform(n.input(1), Dim(2 * stretches.size()), "the region");
    std::optional<Array> known = n.findArray(region);
    auto bound = [&](int64_t i) {
      return known ? n.scalar(known->getFloat(i), real)
                   : n.cast(n.sliceAxis(region, 0, i, 1), real);
    };
    for (auto [i, stretch] : llvm::enumerate(stretches)) {
      stretch.start = bound(i);
      stretch.end = bound(i + stretches.size());
    }
  }

  bool isIdentity(const Stretch &s) const {
    bool isWhole = !s.start || (uniformValue(s.start) == 0 && uniformValue(s.end) == 1);
    return !s.lateNumerator && s.from == s.to && s.scale().value_or(1) == 1 && isWhole;
  }

  Value number(const Dim &dim) { return n.dimValue(dim, real); }

  /// A vector over the result's axis, shaped to broadcast over the others.
  Value along(Value vector, const Stretch &s) {
    Shape column(shapeOf(vector));
    column.append(rankOf(n.input(0)) - s.axis - 1, 1);
    return n.reshape(vector, column);
  }

  std::pair<Value, Value> fractionOf(const Stretch &s) {
    if (s.lateNumerator)
      return {s.lateNumerator, s.lateDenominator};
    if (s.numerator)
      return {n.scalar(*s.numerator, real), n.scalar(*s.denominator, real)};
    return {number(s.to), number(s.from)};
  }

  Term scaleOf(const Stretch &s) {
    auto [numerator, denominator] = fractionOf(s);
    return Term(n, numerator) / denominator;
  }

  /// Where each position of the result lies in the input.
  Value sourceCoordinates(const Stretch &s) {
    Value x = n.cast(n.iota(s.to, 0), real);
    auto [numerator, denominator] = fractionOf(s);
    auto unscaled = [&](Value y) {
      return n.binary<DivOp>(n.binary<MulOp>(y, denominator), numerator);
    };
    auto centres = [&] { return unscaled(n.binary<AddOp>(x, 0.5)); };
    auto unlessAlone = [&](Value usual, Value alone) {
      return n.select(n.binary<LessOp>(number(s.to), 2.0), alone, usual);
    };
    // ONNX aligns the corner with the length that the scale gives, before it is rounded.
    auto corners = [&] {
      Value length = n.binary<DivOp>(n.binary<MulOp>(number(s.from), numerator), denominator);
      return n.binary<DivOp>(n.binary<MulOp>(x, number(s.from - 1)), n.binary<SubOp>(length, 1.0));
    };
    switch (grid) {
    case Grid::Asymmetric:
      return unscaled(x);
    case Grid::Centres:
      return centres();
    case Grid::HalfPixel:
      return n.binary<SubOp>(centres(), 0.5);
    case Grid::PyTorch:
      return unlessAlone(n.binary<SubOp>(centres(), 0.5), number(0));
    case Grid::Symmetric: {
      Value margin = n.binary<SubOp>(number(s.from - 1), unscaled(number(s.to)));
      return n.binary<AddOp>(centres(), n.binary<MulOp>(margin, 0.5));
    }
    case Grid::Corners:
      return unlessAlone(corners(), number(0));
    case Grid::Crop: {
      Value last = number(s.from - 1);
      Value offset = unlessAlone(corners(), n.binary<MulOp>(last, 0.5));
      Value inside = n.binary<MulOp>(offset, n.binary<SubOp>(s.end, s.start));
      return n.binary<AddOp>(inside, n.binary<MulOp>(s.start, last));
    }
    }
    return {};
  }

  Value beyondEdges(Value source, const Stretch &s) {
    Value isBefore = n.binary<LessOp>(source, 0.0);
    return n.binary<OrOp>(isBefore, n.binary<LessOp>(number(s.from - 1), source));
  }

  /// Positions beyond an edge read the edge.
  Value toIndices(Value positions, const Stretch &s) {
    Value inside = n.binary<MaxOp>(positions, 0.0);
    return n.cast(n.binary<MinOp>(inside, number(s.from - 1)), n.builder.getI64Type());
  }

  Rounding rounding(const Stretch &s) const {
    if (!n.attribute("nearest_mode"))
      return s.scale().value_or(1) < 1 ? Rounding::Up : Rounding::Down;
    return n.getChoice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::HalfDown},
                                                  {"round_prefer_ceil", Rounding::HalfUp},
                                                  {"floor", Rounding::Down},
                                                  {"ceil", Rounding::Up}});
  }

  /// How often each element repeats, where that is all that happens.
  std::optional<int64_t> repeatCount(const Stretch &s) const {
    bool isCentred = llvm::is_contained({Grid::HalfPixel, Grid::Symmetric, Grid::PyTorch}, grid);
    bool repeats = rounding(s) == Rounding::Down ? grid == Grid::Asymmetric || grid == Grid::Centres
                                                 : rounding(s) != Rounding::Up && isCentred;
    std::optional<int64_t> count = floorDiv(s.to, s.from).constant();
    bool isWhole = count && s.from * *count == s.to && s.scale().value_or(*count) == *count;
    return repeats && isWhole && !s.lateNumerator ? count : std::nullopt;
  }

  Value nearest(Value x, const Stretch &s, Value source) {
    if (std::optional<int64_t> count = repeatCount(s))
      return repeatEach(n, x, s.axis, *count);
    Rounding mode = rounding(s);
    if (mode == Rounding::HalfDown || mode == Rounding::HalfUp)
      source = n.binary<AddOp>(source, mode == Rounding::HalfUp ? 0.5 : -0.5);
    bool floors = mode == Rounding::Down || mode == Rounding::HalfUp;
    Value position = floors ? n.unary<FloorOp>(source) : n.unary<CeilOp>(source);
    if (!n.attribute("nearest_mode") && s.lateNumerator)
      position = n.select(scaleOf(s) < 1, n.unary<CeilOp>(source), position);
    return n.gather(x, toIndices(position, s), s.axis);
  }

  /// The filter's value at a distance from its centre.
  Value filterAt(Value distance) {
    if (filter == Interpolation::Linear)
      return n.binary<MaxOp>(n.binary<AddOp>(n.unary<NegOp>(distance), 1.0), 0.0);
    auto cubic = [&](std::array<double, 4> coefficients) {
      Value sum = n.splat(coefficients.front(), distance);
      for (double coefficient : llvm::drop_begin(coefficients))
        sum = n.binary<AddOp>(n.binary<MulOp>(sum, distance), coefficient);
      return sum;
    };
    double a = n.getFloat("cubic_coeff_a");
    Value near = cubic({a + 2, -a - 3, 0, 1}), far = cubic({a, -5 * a, 8 * a, -4 * a});
    far = n.select(n.binary<LessOp>(distance, 2.0), far, n.splat(0, far));
    return n.select(n.binary<LessOp>(distance, 1.0), near, far);
  }

  /// The factor by which antialiasing shortens distances, and the taps on each side of a position.
  std::pair<Term, Dim> filterExtent(const Stretch &s) {
    double reach = filter == Interpolation::Cubic ? 2 : 1;
    if (n.getInt("antialias") && !s.scale()) {
      Term narrowing = scaleOf(s).min(1).where(scaleOf(s) > 0, 1);
      return {narrowing, measure(n, (narrowing.like(reach) / narrowing).apply<CeilOp>()).front()};
    }
    double narrowing = n.getInt("antialias") && *s.scale() > 0 ? std::min(*s.scale(), 1.0) : 1;
    expect(reach / narrowing < INT32_MAX, "the scale is too small");
    return {{n, n.scalar(narrowing, real)}, int64_t(std::ceil(reach / narrowing))};
  }

  Value interpolate(Value x, const Stretch &s, Value source) {
    auto [narrowing, reach] = filterExtent(s);
    Value offsets = indicesAlong(n, 2 * reach, 0, 2).as(real) - (reach - 1);
    Value positions = n.binary<AddOp>(offsets, n.unary<FloorOp>(source));
    Value distances = n.unary<AbsOp>(n.binary<SubOp>(positions, source));
    Value weights = filterAt(Term(n, distances) * narrowing);
    if (n.getInt("exclude_outside"))
      weights = n.select(beyondEdges(positions, s), n.splat(0, weights), weights);
    if (n.getInt("exclude_outside") || uniformValue(narrowing) != 1)
      weights = n.binary<DivOp>(weights, n.reduce(ReduceKind::Sum, weights, 0));
    auto [indices, shares] =
        withoutZeros({n, toIndices(positions, s)}, Term(n, weights).as(elementTypeOf(x)));
    return weightedSum(x, indices, shares, s);
  }

  /// Zero times a NaN or an infinity is NaN. So the taps that weigh nothing read the pixel of the
  /// heaviest instead, and share its weight, which adds no work for a pixel.
  std::pair<Term, Term> withoutZeros(Term indices, Term weights) {
    Term heaviest(n, argReduce(n, ReduceKind::Max, weights, 0, /*last=*/false));
    auto ofHeaviest = [&](Term table) { return Term(n, gatherElements(n, table, heaviest, 0)); };
    Term shares = weights.equals(0) | indicesAlong(n, weights.shape()[0], 0, 2).equals(heaviest);
    return {indices.unless(shares, ofHeaviest(indices)),
            weights.unless(shares, ofHeaviest(weights) / shares.as(weights.type()).sum(0))};
  }

  /// `indices` and `weights` have a row for each tap.
  Value weightedSum(Value x, Value indices, Value weights, const Stretch &s) {
    constexpr int64_t kMostUnrolledTaps = 4;
    auto weighed = [&](Value where, Value weight) {
      Value neighbours = n.gather(x, where, s.axis);
      return n.binary<MulOp>(neighbours, along(weight, s));
    };
    int64_t taps = shapeOf(indices).front().constant().value_or(INT64_MAX);
    if (taps > kMostUnrolledTaps)
      return dropAxes(n, n.reduce(ReduceKind::Sum, weighed(indices, weights), s.axis), s.axis);
    Value sum;
    for (int64_t tap = 0; tap < taps; ++tap) {
      auto row = [&](Value table) { return n.reshape(n.sliceAxis(table, 0, tap, 1), s.to); };
      Value where = row(indices);
      Value term = weighed(where, row(weights));
      sum = sum ? n.binary<AddOp>(sum, term) : term;
    }
    return sum;
  }

  Node &n;
  Type real;
  Interpolation filter;
  Grid grid;
};

SmallVector<Stretch> readAxes(Node &n, size_t count) {
  Shape shape = shapeOf(n.input(0));
  Ints axes = n.getInts("axes");
  axes = axes.empty() ? axisRange(0, shape.size()) : normalizeAxes(axes, shape.size());
  expect(count == axes.size(), "it resizes ", axes.size(), " axes, but has ", count,
         " scales or sizes");
  return llvm::map_to_vector(axes, [&](int64_t axis) { return Stretch{axis, shape[axis]}; });
}

/// `floor(extent * scale)`, with the product in f32 as ONNX's shape inference takes it.
Dim measureScaled(Node &n, const Dim &extent, Term scale) {
  return measure(n, scale.as(n.builder.getF32Type()) * extent).front();
}

Dim scaledExtent(Node &n, const Dim &extent, double scale) {
  constexpr int64_t kFinestStep = 256;
  expect(scale > 0 && scale < 1e6, "the scale ", scale, " is out of range");
  if (scale == std::floor(scale))
    return extent * int64_t(scale);
  if (extent.isConstant())
    return int64_t(float(*extent.constant()) * float(scale));
  double steps = scale * kFinestStep;
  if (steps != std::floor(steps))
    return measureScaled(n, extent, {n, n.scalar(scale, n.builder.getF32Type())});
  return floorDiv(extent * int64_t(steps), kFinestStep);
}

SmallVector<Stretch> byScales(Node &n, ArrayRef<double> scales) {
  SmallVector<Stretch> stretches = readAxes(n, scales.size());
  for (auto [stretch, scale] : llvm::zip_equal(stretches, scales)) {
    stretch.to = scaledExtent(n, stretch.from, scale);
    stretch.numerator = scale;
    stretch.denominator = 1;
  }
  return stretches;
}

/// Gives every axis the smallest or the largest of their scales.
void keepAspectRatio(Node &n, MutableArrayRef<Stretch> stretches, bool takesSmallest) {
  for (const Stretch &stretch : stretches)
    n.requireAtMost(1, stretch.from, "an axis that is resized must not be empty");
  if (!llvm::all_of(stretches,
                    [](const Stretch &stretch) { return stretch.scale().has_value(); })) {
    auto number = [&](const Dim &dim) { return Term(n, n.dimValue(dim, n.builder.getF64Type())); };
    Term to = number(stretches.front().to), from = number(stretches.front().from);
    for (const Stretch &other : stretches.drop_front()) {
      Term wins =
          takesSmallest ? from * other.to < to * other.from : from * other.to > to * other.from;
      std::tie(to, from) = std::pair(to.unless(wins, other.to), from.unless(wins, other.from));
    }
    for (Stretch &stretch : stretches) {
      stretch.to = measure(n, to * stretch.from / from + 0.5).front();
      std::tie(stretch.lateNumerator, stretch.lateDenominator) = std::pair(to, from);
    }
    return;
  }
  Stretch chosen = *llvm::min_element(stretches, [&](const Stretch &a, const Stretch &b) {
    return takesSmallest ? a.scale() < b.scale() : a.scale() > b.scale();
  });
  for (Stretch &stretch : stretches) {
    stretch.to = floorDiv(stretch.from * chosen.to * 2 + chosen.from, chosen.from * 2);
    stretch.numerator = *chosen.to.constant();
    stretch.denominator = *chosen.from.constant();
  }
}

SmallVector<Stretch> bySizes(Node &n, ArrayRef<Dim> sizes) {
  checkMagnitudes(sizes, "sizes");
  SmallVector<Stretch> stretches = readAxes(n, sizes.size());
  for (auto [stretch, size] : llvm::zip_equal(stretches, sizes)) {
    n.requireAtMost(0, size, "a size must not be negative");
    stretch.to = size;
  }
  int order = n.getChoice<int>("keep_aspect_ratio_policy",
                               {{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  if (order != 0)
    keepAspectRatio(n, stretches, order < 0);
  return stretches;
}

SmallVector<Stretch> byScalesIn(Node &n, size_t i) {
  if (std::optional<Array> array = n.findArray(n.input(i)))
    return byScales(n, llvm::map_to_vector(axisRange(0, array->size()), [&](int64_t position) {
                      return array->getFloat(position);
                    }));
  Term scales = Term(n, n.input(i)).flat().as(n.builder.getF64Type());
  size_t count = n.getInts("axes").empty() ? rankOf(n.input(0)) : n.getInts("axes").size();
  scales = {n, n.conform(scales, Dim(int64_t(count)), "the scales")};
  checkAll(n, scales > 0, "the scales must be positive");
  SmallVector<Stretch> stretches = readAxes(n, count);
  for (auto [position, stretch] : llvm::enumerate(stretches)) {
    Term scale = scales.slice(0, int64_t(position)).reshape({});
    stretch.to = measureScaled(n, stretch.from, scale);
    std::tie(stretch.lateNumerator, stretch.lateDenominator) = std::pair(scale, scale.like(1));
  }
  return stretches;
}

Results importUpsample(Node &n) {
  SmallVector<Stretch> stretches =
      n.hasInput(1) ? byScalesIn(n, 1) : byScales(n, n.getFloats("scales"));
  return Resampler(n).resize(stretches);
}

Results importResize(Node &n) {
  auto isGiven = [&](size_t i) { return n.hasInput(i) && product(shapeOf(n.input(i))) != 0; };
  expect(isGiven(2) != isGiven(3), "it needs either scales or sizes");
  SmallVector<Stretch> stretches = isGiven(2) ? byScalesIn(n, 2) : bySizes(n, sizesFrom(n, 3));
  return Resampler(n).resize(stretches);
}

} // namespace

Operators resizeOperators() {
  return {
      {"Resize", 10, importUpsample},
      {"Resize", 11, importResize},
      {"Upsample", 7, importUpsample},
  };
}

} // namespace tinsmith::importer
