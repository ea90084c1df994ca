// The weights and the bias of a layer, at levels and scales that its readers get right.
#include "Builder.h"

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

// A multiplier takes a sum to the result's levels. Kernels flush a smaller one to zero, XNNPACK
// refuses one of 256, and the kernels for int16 overflow from 128 on.
constexpr double kLeastMultiplier = 0x1p-30, kMostMultiplier = 255, kMostWideMultiplier = 127;
/// That of a channel whose weights are all zero: it keeps the bias to a fraction of a level.
constexpr double kMultiplierOfZeros = 0x1p-8;
/// Of a result before it saturates, in levels. TOSA requires it, and TFLite little less.
constexpr double kLargestResult = 0x1p29;
/// By how many levels a result may move, at worst, when weights are rounded again.
constexpr double kHarmlessError = 0.9;
/// So that a GPU's 16-bit floats hold it.
constexpr double kLargestFloatBias = 0x1p12;

Array copyOf(const Array &bytes) {
  Array copy(bytes.shape(), bytes.elementType());
  llvm::copy(bytes.values<int8_t>(), copy.mutableValues<int8_t>().begin());
  return copy;
}

/// For each output, the sum of its weights' magnitudes in levels.
Ints magnitudesOf(const Filter &filter) {
  Ints sums(filter.outputs());
  int64_t each = filter.values.size() / filter.outputs();
  for (auto [o, sum] : llvm::enumerate(sums))
    for (int8_t weight : filter.values.values<int8_t>().slice(o * each, each))
      sum += std::abs(weight - filter.zeroPoint);
  return sums;
}

double largestBias(Encoding in, int64_t magnitude) {
  return in.isByte() ? double(INT32_MAX - magnitude * reach(in)) : 0x1p39 - 1;
}

/// Raises the scales that are too small for a kernel's multiplier or for the bias, and chooses
/// those of channels that are all zero.
void fitScales(Filter &filter, Encoding in, Encoding out) {
  Ints magnitudes = magnitudesOf(filter);
  int64_t each = filter.values.size() / filter.outputs();
  int64_t shared = filter.outputs() / int64_t(filter.scales.size());
  double toScale = double(out.scale) / in.scale;
  filter.values = copyOf(filter.values);
  for (auto [i, scale] : llvm::enumerate(filter.scales)) {
    auto outputs = llvm::seq<int64_t>(i * shared, (i + 1) * shared);
    double least = kLeastMultiplier * toScale;
    for (int64_t o : outputs) {
      expect(!in.isByte() || magnitudes[o] <= kLargestWeightSum, "its sum of ", each,
             " products could overflow 32 bits");
      least = std::max(least, std::abs(filter.bias[o]) / largestBias(in, magnitudes[o]) / in.scale);
    }
    // The margin is for the rounding of the scales' product.
    least *= 1 + 0x1p-20;
    bool isZero = llvm::all_of(outputs, [&](int64_t o) { return magnitudes[o] == 0; });
    double wanted = std::max(least, isZero ? std::min<double>(scale, kMultiplierOfZeros * toScale)
                                           : double(scale));
    double factor = std::exchange(scale, float(wanted)) / wanted;
    for (int64_t o : outputs) {
      double error = 0;
      for (int8_t &weight :
           filter.values.mutableValues<int8_t>().slice(o * each, factor < 1 ? each : 0)) {
        double exact = double(weight - filter.zeroPoint) * factor, level = std::nearbyint(exact);
        error += std::abs(level - exact);
        weight = int8_t(int64_t(level) + filter.zeroPoint);
      }
      expect(std::isfinite(scale) && error * double(reach(in)) * wanted / toScale < kHarmlessError,
             "its bias is too large for its scales");
    }
  }
}

} // namespace

Array Builder::takeExcess(Filter &filter, Encoding in, Encoding out) const {
  // An NPU's own compiler takes every byte, and so do the delegates that want unsigned ones.
  bool isReadByLiteRt = npu.family == Family::Tflite ||
                        (npu.family == Family::VeriSilicon && npu.types.contains('b'));
  if (!isReadByLiteRt || !in.isQuantized())
    return {};
  auto holds = [&](int8_t level) {
    return llvm::is_contained(filter.values.values<int8_t>(), level);
  };
  if (filter.zeroPoint != INT8_MIN && !holds(INT8_MIN))
    return {};
  // With a zero point, all can move up by one. Then it is the highest that may be in excess.
  bool shifts = filter.zeroPoint < 0 ||
                (filter.zeroPoint > 0 && filter.zeroPoint < INT8_MAX && !holds(INT8_MAX));
  filter.zeroPoint += shifts;
  filter.values = copyOf(filter.values);
  Array excess(filter.values.shape(), filter.values.elementType());
  Ints counts(filter.outputs());
  int64_t each = excess.size() / filter.outputs();
  for (auto [i, weight, rest] :
       llvm::enumerate(filter.values.mutableValues<int8_t>(), excess.mutableValues<int8_t>())) {
    int level = weight + shifts;
    weight = int8_t(std::clamp(level, -INT8_MAX, INT8_MAX));
    rest = int8_t(level - weight + filter.zeroPoint);
    counts[i / each] += level != weight;
  }
  for (auto [o, count] : llvm::enumerate(counts))
    if (double(count * reach(in)) * in.scale * filter.scales[o % filter.scales.size()] >
        kHarmlessError * out.scale)
      return excess;
  return {};
}

Node *Builder::weightOf(Kind kind, const Filter &filter) {
  ArrayRef<int64_t> shape = filter.values.shape();
  Array values = filter.values;
  if (kind == Kind::FullyConnected)
    values = values.reshaped({shape[0], shape[3]});
  if (kind == Kind::Depthwise)
    values = rearranged(
        filter, {1, shape[1], shape[2], shape[0]},
        [&](int64_t, int64_t y, int64_t x, int64_t o) { return positionIn(filter, o, y, x, 0); });
  Node *weight = constant(values, {values.elementType(),
                                   filter.scales.empty() ? 0 : filter.scales[0], filter.zeroPoint});
  if (filter.scales.size() > 1) {
    weight->channelScales = filter.scales;
    weight->ints = {kind == Kind::Depthwise ? 3 : 0};
  }
  return weight;
}

Node *Builder::weightedInFloats(Node layer, Node *x, Filter filter) {
  // TFLite Micro dequantizes every channel by the first one's scale. So the bytes get one scale,
  // and the results are multiplied by the rest.
  std::vector<double> factors, offsets;
  if (filter.scales.size() > 1) {
    float largest = *llvm::max_element(filter.scales);
    offsets = filter.bias;
    for (auto [scale, bias] : llvm::zip_equal(filter.scales, filter.bias))
      bias /= factors.emplace_back(scale / largest);
    filter.scales = {largest};
    if (llvm::all_of(filter.bias, [](double bias) { return std::abs(bias) < kLargestFloatBias; }))
      offsets.clear();
    else
      llvm::fill(filter.bias, 0);
  }
  MLIRContext *context = location.getContext();
  Node *weight = weightOf(layer.kind, filter);
  if (!filter.scales.empty())
    weight = make({Kind::Dequantize, {weight}, weight->shape, floats()});
  layer.inputs = {x, weight,
                  constant(floatArray(context, filter.outputs(), filter.bias), floats())};
  Node *y = make(std::move(layer));
  Ints channels = with(Ints(y->rank(), 1), y->rank() - 1, filter.outputs());
  for (auto [kind, numbers] : {std::pair(Kind::Mul, &factors), std::pair(Kind::Add, &offsets)})
    if (!numbers->empty())
      y = binary(kind, y, constant(floatArray(context, channels, *numbers), floats()), floats());
  return y;
}

Node *Builder::biasOf(Filter &filter, Encoding in, Encoding out) {
  bool isWide = !in.isByte(), isInterpreted = npu.family == Family::Tflite;
  Array sums({filter.outputs()}, plain(isWide ? 64 : 32).element);
  for (auto [o, real, magnitude] : llvm::enumerate(filter.bias, magnitudesOf(filter))) {
    double unit = in.scale * filter.scales[o % filter.scales.size()];
    double level = std::nearbyint(real / unit), multiplier = unit / out.scale;
    expect(std::abs(level) <= largestBias(in, magnitude), "its bias is too large for its scales");
    sums.setFloat(int64_t(o), level);
    double largest =
        (std::abs(level) + double(magnitude * reach(in))) * std::min(multiplier, kMostMultiplier);
    expect((!isWide || multiplier <= kMostWideMultiplier) &&
               (largest < kLargestResult || !npu.hasFloats()) &&
               (!isInterpreted || isWide || std::abs(real - level * unit) <= out.scale),
           "the scale of its result is too small for those of its inputs");
  }
  // From the largest multiplier on, every sum but zero saturates a byte.
  std::vector<float> units;
  for (float &scale : filter.scales) {
    scale = std::min(scale, float(kMostMultiplier * out.scale / in.scale));
    units.push_back(in.scale * scale);
    expect(std::isnormal(scale) && std::isnormal(units.back()), "its scales are too small");
  }
  Node *bias = constant(sums, {sums.elementType(), units[0], 0});
  if (units.size() > 1) {
    bias->channelScales = units;
    bias->ints = {0};
  }
  return bias;
}

Node *Builder::weighted(Node layer, Node *x, Filter filter) {
  if (x->encoding.isFloat())
    return weightedInFloats(std::move(layer), x, std::move(filter));
  Encoding wanted = layer.encoding;
  bool isWide = !x->encoding.isByte(), isAsymmetric = filter.zeroPoint != 0 && !npu.isTosa();
  bool byChannel = filter.scales.size() > 1;
  expect(isWide == !wanted.isByte(), "its input is ", nameOf(x->encoding.element),
         " and its result ", nameOf(wanted.element));
  expect(!byChannel || npu.hasChannelScales, "its weights have a scale for each channel, and ",
         npu.name, " takes only one; quantize the float model for this target");
  if (!isWide) {
    // TFLite has zero points for weights in uint8 alone, and scales for channels in int8 alone.
    if ((isAsymmetric || byChannel) && wanted.element.isUnsignedInteger() != isAsymmetric)
      layer.encoding = wanted.flipped();
    if (x->encoding.element != layer.encoding.element)
      x = convert(x, x->encoding.flipped());
  }
  expect(!isAsymmetric || (!isWide && npu.has(layer.kind, layer.encoding.element)),
         "its weights have a zero point, which ", npu.name, " cannot take beside ",
         nameOf(wanted.element), "; quantize the float model for this target");

  fitScales(filter, x->encoding, wanted);
  Node *bias = biasOf(filter, x->encoding, wanted);
  layer.inputs = {x, weightOf(layer.kind, filter), bias};
  return convert(make(std::move(layer)), wanted);
}

} // namespace tinsmith::npu
