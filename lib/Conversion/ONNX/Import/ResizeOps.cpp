// Resize and Upsample.
#include "Operators.h"
#include "RunTimeSizes.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

constexpr StringLiteral kCrop = "tf_crop_and_resize";

Resampling readMethod(Node &n) {
  Resampling how{.mode = n.getChoice<Interpolation>("mode", {{"nearest", Interpolation::Nearest},
                                                             {"linear", Interpolation::Linear},
                                                             {"bilinear", Interpolation::Linear},
                                                             {"cubic", Interpolation::Cubic}}),
                 .grid = n.getChoice<ResizeGrid>("coordinate_transformation_mode",
                                                 {{"asymmetric", ResizeGrid::Asymmetric},
                                                  {"half_pixel", ResizeGrid::HalfPixel},
                                                  {"half_pixel_symmetric", ResizeGrid::Symmetric},
                                                  {"pytorch_half_pixel", ResizeGrid::PyTorch},
                                                  {"tf_half_pixel_for_nn", ResizeGrid::Centres},
                                                  {"align_corners", ResizeGrid::Corners},
                                                  {kCrop, ResizeGrid::Corners}}),
                 .extrapolation = n.getFloat("extrapolation_value")};
  if (how.mode == Interpolation::Cubic)
    how.cubicCoefficient = n.getFloat("cubic_coeff_a", how.cubicCoefficient);
  if (how.mode != Interpolation::Nearest) {
    expect(!elementTypeOf(n.input(0)).isInteger(1), "booleans cannot be interpolated");
    how.excludesOutside = n.getInt("exclude_outside");
    how.antialiases = n.getInt("antialias");
  } else if (n.attribute("nearest_mode")) {
    how.rounding = symbolizeNearestMode(n.getString("nearest_mode"));
    expect(how.rounding.has_value(), "the nearest_mode '", n.getString("nearest_mode"),
           "' is not supported");
  }
  return how;
}

void readRegion(Node &n, MutableArrayRef<Stretch> stretches) {
  Type real = n.builder.getF64Type();
  Value region = n.conform(n.input(1), Dim(2 * stretches.size()), "the region");
  std::optional<Array> known = n.findArray(region);
  auto bound = [&](int64_t i) {
    return known ? n.scalar(known->getFloat(i), real) : n.cast(n.sliceAxis(region, 0, i, 1), real);
  };
  for (auto [i, stretch] : llvm::enumerate(stretches)) {
    stretch.start = bound(i);
    stretch.end = bound(i + stretches.size());
  }
}

/// The op has no crop, no scale that is a fraction or comes from data, and no late filter.
bool fitsResizeOp(const Resampling &how) {
  return llvm::none_of(how.stretches, [&](const Stretch &stretch) {
    bool isFraction = stretch.numerator && (stretch.denominator != 1 || stretch.numerator == 0 ||
                                            stretch.numerator != float(*stretch.numerator));
    return stretch.start || stretch.lateNumerator || isFraction || how.hasLateFilter(stretch);
  });
}

Value buildResize(Node &n, const Resampling &how) {
  Shape sizes = shapeOf(n.input(0));
  SmallVector<float> scales(sizes.size(), 1);
  for (const Stretch &stretch : how.stretches) {
    sizes[stretch.axis] = stretch.to;
    scales[stretch.axis] = float(stretch.numerator.value_or(1));
  }
  OpBuilder &b = n.builder;
  bool isUsualCubic = how.cubicCoefficient == Resampling::kUsualCubicCoefficient;
  return n.infer<ResizeOp>(
      n.input(0), sizes, how.mode, how.grid,
      how.rounding ? NearestModeAttr::get(b.getContext(), *how.rounding) : nullptr,
      how.stretches.front().numerator ? b.getDenseF32ArrayAttr(scales) : nullptr,
      isUsualCubic ? nullptr : b.getF32FloatAttr(how.cubicCoefficient), how.excludesOutside,
      how.antialiases);
}

Value resample(Node &n, SmallVector<Stretch> stretches) {
  Resampling how = readMethod(n);
  if (n.getString("coordinate_transformation_mode") == kCrop)
    readRegion(n, stretches);
  llvm::erase_if(stretches, std::mem_fn(&Stretch::isIdentity));
  if (stretches.empty())
    return n.input(0);
  for (const Stretch &stretch : llvm::reverse(stretches)) {
    n.requireAtMost(1, stretch.from, "an axis that is resized must not be empty");
    expect(!how.hasEndlessFilter(stretch), "the scale is too small");
  }
  how.stretches = std::move(stretches);
  if (fitsResizeOp(how))
    return buildResize(n, how);
  return how.apply(n, n.input(0), [&](Value number) { return measure(n, number).front(); });
}

SmallVector<Stretch> readAxes(Node &n, size_t count) {
  Shape shape = shapeOf(n.input(0));
  Ints axes = n.getInts("axes");
  axes = axes.empty() ? axisRange(0, shape.size()) : normalizeAxes(axes, shape.size());
  expect(count == axes.size(), "it resizes ", axes.size(), " axes, but has ", count,
         " scales or sizes");
  return llvm::map_to_vector(axes, [&](int64_t axis) { return Stretch{axis, shape[axis]}; });
}

/// `floor(extent * scale)`, with the product in f32 as ONNX's shape inference takes it.
Dim measureScaled(Node &n, const Dim &extent, Expr scale) {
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
    auto number = [&](const Dim &dim) { return Expr(n, n.dimValue(dim, n.builder.getF64Type())); };
    Expr to = number(stretches.front().to), from = number(stretches.front().from);
    for (const Stretch &other : stretches.drop_front()) {
      Expr wins =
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
  Expr scales = Expr(n, n.input(i)).flat().as(n.builder.getF64Type());
  size_t count = n.getInts("axes").empty() ? rankOf(n.input(0)) : n.getInts("axes").size();
  scales = {n, n.conform(scales, Dim(int64_t(count)), "the scales")};
  checkAll(n, scales > 0, "the scales must be positive");
  SmallVector<Stretch> stretches = readAxes(n, count);
  for (auto [position, stretch] : llvm::enumerate(stretches)) {
    Expr scale = scales.slice(0, int64_t(position)).reshape({});
    stretch.to = measureScaled(n, stretch.from, scale);
    std::tie(stretch.lateNumerator, stretch.lateDenominator) = std::pair(scale, scale.like(1));
  }
  return stretches;
}

Results importUpsample(Node &n) {
  return resample(n, n.hasInput(1) ? byScalesIn(n, 1) : byScales(n, n.getFloats("scales")));
}

Results importResize(Node &n) {
  auto isGiven = [&](size_t i) { return n.hasInput(i) && product(shapeOf(n.input(i))) != 0; };
  expect(isGiven(2) != isGiven(3), "it needs either scales or sizes");
  return resample(n, isGiven(2) ? byScalesIn(n, 2) : bySizes(n, sizesFrom(n, 3)));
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
