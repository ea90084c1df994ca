// Resampling. It is separable, so each axis in turn gathers its neighbours and weighs them.
#include "Checks.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"

#include <cmath>

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// How far a filter reaches to each side, before antialiasing widens it.
double reachOf(Interpolation mode) { return mode == Interpolation::Cubic ? 2 : 1; }

/// The factor by which antialiasing shortens distances, for a scale that is known.
double narrowingOf(const Resampling &how, const Stretch &s) {
  return how.antialiases && s.scale() > 0 ? std::min(*s.scale(), 1.0) : 1;
}

class Resampler {
public:
  Resampler(GraphBuilder &graph, const Resampling &how, int64_t rank,
            function_ref<Dim(Value)> measure)
      : graph(graph), how(how), rank(rank), measure(measure), real(graph.builder.getF64Type()) {}

  Value resize(Value x) {
    Type type = elementTypeOf(x);
    bool interpolates = how.mode != Interpolation::Nearest,
         rounds = interpolates && type.isInteger();
    if (rounds)
      x = graph.cast(x, elementBytes(type) > 2 ? real : graph.builder.getF32Type());
    else if (interpolates)
      x = graph.widen(x);
    Value isOutside;
    // The last axes are the dearest to gather from, so they go first, before the tensor has grown.
    for (const Stretch &stretch : llvm::reverse(how.stretches)) {
      if (stretch.isIdentity())
        continue;
      Value source = sourceCoordinates(stretch);
      x = interpolates ? interpolate(x, stretch, source) : nearest(x, stretch, source);
      if (stretch.start) {
        Value outside = along(beyondEdges(source, stretch), stretch);
        isOutside = isOutside ? graph.binary<OrOp>(isOutside, outside) : outside;
      }
    }
    if (isOutside)
      x = Expr(graph, x).unless(
          isOutside, graph.cast(graph.scalar(how.extrapolation, real), elementTypeOf(x)));
    return graph.cast(rounds ? graph.unary<RoundOp>(x) : x, type);
  }

private:
  Value number(const Dim &dim) { return graph.dimValue(dim, real); }

  /// A vector over the result's axis, shaped to broadcast over the others.
  Value along(Value vector, const Stretch &s) {
    Shape column(shapeOf(vector));
    column.append(rank - s.axis - 1, 1);
    return graph.reshape(vector, column);
  }

  std::pair<Value, Value> fractionOf(const Stretch &s) {
    if (s.lateNumerator)
      return {s.lateNumerator, s.lateDenominator};
    if (s.numerator)
      return {graph.scalar(*s.numerator, real), graph.scalar(*s.denominator, real)};
    return {number(s.to), number(s.from)};
  }

  Expr scaleOf(const Stretch &s) {
    auto [numerator, denominator] = fractionOf(s);
    return Expr(graph, numerator) / denominator;
  }

  /// Where each position of the result lies in the input.
  Value sourceCoordinates(const Stretch &s) {
    Value x = graph.cast(graph.iota(s.to, 0), real);
    auto [numerator, denominator] = fractionOf(s);
    auto unscaled = [&](Value y) {
      return graph.binary<DivOp>(graph.binary<MulOp>(y, denominator), numerator);
    };
    auto centres = [&] { return unscaled(graph.binary<AddOp>(x, 0.5)); };
    auto unlessAlone = [&](Value usual, Value alone) {
      return graph.select(graph.binary<LessOp>(number(s.to), 2.0), alone, usual);
    };
    // ONNX's text aligns the corner with the result's extent. But its tests of interpolation take
    // the length that the scale gives, before it is rounded.
    auto corners = [&] {
      Value length =
          how.mode == Interpolation::Nearest
              ? number(s.to)
              : graph.binary<DivOp>(graph.binary<MulOp>(number(s.from), numerator), denominator);
      return graph.binary<DivOp>(graph.binary<MulOp>(x, number(s.from - 1)),
                                 graph.binary<SubOp>(length, 1.0));
    };
    switch (how.grid) {
    case ResizeGrid::Asymmetric:
      return unscaled(x);
    case ResizeGrid::Centres:
      return centres();
    case ResizeGrid::HalfPixel:
      return graph.binary<SubOp>(centres(), 0.5);
    case ResizeGrid::PyTorch:
      return unlessAlone(graph.binary<SubOp>(centres(), 0.5), number(0));
    case ResizeGrid::Symmetric: {
      Value margin = graph.binary<SubOp>(number(s.from - 1), unscaled(number(s.to)));
      return graph.binary<AddOp>(centres(), graph.binary<MulOp>(margin, 0.5));
    }
    case ResizeGrid::Corners: {
      if (!s.start)
        return unlessAlone(corners(), number(0));
      Value last = number(s.from - 1);
      Value offset = unlessAlone(corners(), graph.binary<MulOp>(last, 0.5));
      Value inside = graph.binary<MulOp>(offset, graph.binary<SubOp>(s.end, s.start));
      return graph.binary<AddOp>(inside, graph.binary<MulOp>(s.start, last));
    }
    }
    return {};
  }

  Value beyondEdges(Value source, const Stretch &s) {
    Value isBefore = graph.binary<LessOp>(source, 0.0);
    return graph.binary<OrOp>(isBefore, graph.binary<LessOp>(number(s.from - 1), source));
  }

  /// Positions beyond an edge read the edge.
  Value toIndices(Value positions, const Stretch &s) {
    Value inside = graph.binary<MaxOp>(positions, 0.0);
    return graph.cast(graph.binary<MinOp>(inside, number(s.from - 1)), graph.builder.getI64Type());
  }

  NearestMode rounding(const Stretch &s) const {
    return how.rounding.value_or(s.scale().value_or(1) < 1 ? NearestMode::Up : NearestMode::Down);
  }

  /// How often each element repeats, where that is all that happens.
  std::optional<int64_t> repeatCount(const Stretch &s) const {
    bool isCentred = llvm::is_contained(
        {ResizeGrid::HalfPixel, ResizeGrid::Symmetric, ResizeGrid::PyTorch}, how.grid);
    bool repeats = rounding(s) == NearestMode::Down
                       ? how.grid == ResizeGrid::Asymmetric || how.grid == ResizeGrid::Centres
                       : rounding(s) != NearestMode::Up && isCentred;
    std::optional<int64_t> count = floorDiv(s.to, s.from).constant();
    bool isWhole = count && s.from * *count == s.to && s.scale().value_or(*count) == *count;
    return repeats && isWhole && !s.lateNumerator ? count : std::nullopt;
  }

  Value nearest(Value x, const Stretch &s, Value source) {
    if (std::optional<int64_t> count = repeatCount(s))
      return graph.repeatEach(x, s.axis, *count);
    NearestMode mode = rounding(s);
    if (mode == NearestMode::HalfDown || mode == NearestMode::HalfUp)
      source = graph.binary<AddOp>(source, mode == NearestMode::HalfUp ? 0.5 : -0.5);
    bool floors = mode == NearestMode::Down || mode == NearestMode::HalfUp;
    Value position = floors ? graph.unary<FloorOp>(source) : graph.unary<CeilOp>(source);
    if (!how.rounding && s.lateNumerator)
      position = graph.select(scaleOf(s) < 1, graph.unary<CeilOp>(source), position);
    return graph.gather(x, toIndices(position, s), s.axis);
  }

  /// The filter's value at a distance from its centre.
  Value filterAt(Value distance) {
    if (how.mode == Interpolation::Linear)
      return graph.binary<MaxOp>(graph.binary<AddOp>(graph.unary<NegOp>(distance), 1.0), 0.0);
    auto cubic = [&](std::array<double, 4> coefficients) {
      Value sum = graph.splat(coefficients.front(), distance);
      for (double coefficient : llvm::drop_begin(coefficients))
        sum = graph.binary<AddOp>(graph.binary<MulOp>(sum, distance), coefficient);
      return sum;
    };
    double a = how.cubicCoefficient;
    Value near = cubic({a + 2, -a - 3, 0, 1}), far = cubic({a, -5 * a, 8 * a, -4 * a});
    far = graph.select(graph.binary<LessOp>(distance, 2.0), far, graph.splat(0, far));
    return graph.select(graph.binary<LessOp>(distance, 1.0), near, far);
  }

  /// The factor by which antialiasing shortens distances, and the taps on each side of a position.
  std::pair<Expr, Dim> filterExtent(const Stretch &s) {
    double reach = reachOf(how.mode);
    if (how.hasLateFilter(s)) {
      Expr narrowing = scaleOf(s).min(1).where(scaleOf(s) > 0, 1);
      return {narrowing, measure((narrowing.like(reach) / narrowing).apply<CeilOp>())};
    }
    double narrowing = narrowingOf(how, s);
    return {{graph, graph.scalar(narrowing, real)}, int64_t(std::ceil(reach / narrowing))};
  }

  Value interpolate(Value x, const Stretch &s, Value source) {
    auto [narrowing, reach] = filterExtent(s);
    Value offsets = indicesAlong(graph, 2 * reach, 0, 2).as(real) - (reach - 1);
    Value positions = graph.binary<AddOp>(offsets, graph.unary<FloorOp>(source));
    Value distances = graph.unary<AbsOp>(graph.binary<SubOp>(positions, source));
    Value weights = filterAt(Expr(graph, distances) * narrowing);
    if (how.excludesOutside)
      weights = graph.select(beyondEdges(positions, s), graph.splat(0, weights), weights);
    if (how.excludesOutside || uniformValue(narrowing) != 1)
      weights = graph.binary<DivOp>(weights, graph.reduce(ReduceKind::Sum, weights, 0));
    auto [indices, shares] =
        withoutZeros({graph, toIndices(positions, s)}, Expr(graph, weights).as(elementTypeOf(x)));
    return weightedSum(x, indices, shares, s);
  }

  /// Zero times a NaN or an infinity is NaN. So the taps that weigh nothing read the pixel of the
  /// heaviest instead, and share its weight, which adds no work for a pixel.
  std::pair<Expr, Expr> withoutZeros(Expr indices, Expr weights) {
    Expr heaviest(graph, graph.argReduce(ReduceKind::Max, weights, 0, /*last=*/false));
    auto ofHeaviest = [&](Expr table) {
      return Expr(graph, graph.gatherElements(table, heaviest, 0));
    };
    Expr shares =
        weights.equals(0) | indicesAlong(graph, weights.shape()[0], 0, 2).equals(heaviest);
    return {indices.unless(shares, ofHeaviest(indices)),
            weights.unless(shares, ofHeaviest(weights) / shares.as(weights.type()).sum(0))};
  }

  /// `indices` and `weights` have a row for each tap.
  Value weightedSum(Value x, Value indices, Value weights, const Stretch &s) {
    constexpr int64_t kMostUnrolledTaps = 4;
    auto weighed = [&](Value where, Value weight) {
      Value neighbours = graph.gather(x, where, s.axis);
      return graph.binary<MulOp>(neighbours, along(weight, s));
    };
    int64_t taps = shapeOf(indices).front().constant().value_or(INT64_MAX);
    if (taps > kMostUnrolledTaps)
      return graph.dropAxes(graph.reduce(ReduceKind::Sum, weighed(indices, weights), s.axis),
                            s.axis);
    Value sum;
    for (int64_t tap = 0; tap < taps; ++tap) {
      auto row = [&](Value table) {
        return graph.reshape(graph.sliceAxis(table, 0, tap, 1), s.to);
      };
      Value where = row(indices);
      Value term = weighed(where, row(weights));
      sum = sum ? graph.binary<AddOp>(sum, term) : term;
    }
    return sum;
  }

  GraphBuilder &graph;
  const Resampling &how;
  int64_t rank;
  function_ref<Dim(Value)> measure;
  Type real;
};

} // namespace

std::optional<double> Stretch::scale() const {
  if (numerator)
    return *numerator / *denominator;
  if (!lateNumerator && from.isConstant() && to.isConstant())
    return double(*to.constant()) / double(*from.constant());
  return std::nullopt;
}

bool Stretch::isIdentity() const {
  bool isWhole = !start || (uniformValue(start) == 0 && uniformValue(end) == 1);
  return !lateNumerator && from == to && (from == 0 || scale().value_or(1) == 1) && isWhole;
}

Resampling Resampling::of(ResizeOp op) {
  Resampling how{.mode = op.getMode(),
                 .grid = op.getGrid(),
                 .rounding = op.getRounding(),
                 .excludesOutside = op.getExcludeOutside(),
                 .antialiases = op.getAntialias()};
  if (std::optional<APFloat> coefficient = op.getCubicCoefficient())
    how.cubicCoefficient = coefficient->convertToFloat();
  for (auto [axis, from, to] : llvm::enumerate(shapeOf(op.getInput()), op.getSizes())) {
    how.stretches.push_back({int64_t(axis), from, to});
    if (std::optional<ArrayRef<float>> scales = op.getScales()) {
      how.stretches.back().numerator = (*scales)[axis];
      how.stretches.back().denominator = 1;
    }
  }
  return how;
}

bool Resampling::hasLateFilter(const Stretch &stretch) const {
  return antialiases && mode != Interpolation::Nearest && !stretch.isIdentity() && !stretch.scale();
}

bool Resampling::hasEndlessFilter(const Stretch &stretch) const {
  return mode != Interpolation::Nearest && reachOf(mode) / narrowingOf(*this, stretch) >= INT32_MAX;
}

Value Resampling::apply(GraphBuilder &graph, Value input, function_ref<Dim(Value)> measure) const {
  return Resampler(graph, *this, rankOf(input), measure).resize(input);
}

LogicalResult ResizeOp::verify() {
  int64_t rank = rankOf(getInput());
  if (failed(expectCount(*this, "sizes", getSizes().size(), rank)) ||
      (getScales() && failed(expectCount(*this, "scales", getScales()->size(), rank))))
    return failure();
  if (anyNegative(getSizes()))
    return emitOpError("expects sizes that are not negative, but has ") << str(getSizes());
  if (getMode() != Interpolation::Nearest && elementTypeOf(getInput()).isInteger(1))
    return emitOpError("cannot interpolate booleans");
  Resampling how = Resampling::of(*this);
  for (const Stretch &stretch : how.stretches) {
    if (stretch.numerator && !(std::isfinite(*stretch.numerator) && stretch.numerator > 0))
      return emitOpError("expects scales that are positive and finite");
    if (stretch.from == 0 && stretch.to != 0)
      return emitOpError("cannot resize the empty axis ") << stretch.axis;
    if (how.hasLateFilter(stretch) || how.hasEndlessFilter(stretch))
      return emitOpError("cannot antialias axis ")
             << stretch.axis << ", whose scale is not known or too small";
  }
  return success();
}

Shape ResizeOp::inferShape() { return Shape(getSizes()); }

SmallVector<Value> ResizeOp::decompose(GraphBuilder &graph) {
  return {Resampling::of(*this).apply(graph, getInput())};
}

} // namespace tinsmith::tin
