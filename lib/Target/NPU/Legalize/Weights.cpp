// The weights and the bias of a layer, at levels and scales that its readers get right.
#include "Rules.h"

using namespace mlir;
using namespace tinsmith::npu::ops;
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
/// So that a GPU's 16-bit floats hold it.
constexpr double kLargestFloatBias = 0x1p12;

/// For each output, the sum of its weights' magnitudes in levels.
Ints magnitudesOf(const Filter &filter) {
  Ints sums(filter.outputs());
  int64_t each = filter.values.size() / filter.outputs();
  for (auto [o, sum] : llvm::enumerate(sums))
    for (int8_t weight : filter.values.values<int8_t>().slice(o * each, each))
      sum += std::abs(weight - filter.zeroPoint);
  return sums;
}

double largestBias(const Capabilities &npu, Encoding in, int64_t magnitude) {
  if (in.is8Bit())
    return double(INT32_MAX - magnitude * in.reach());
  return npu.isQnn() ? INT32_MAX : 0x1p39 - 1;
}

/// Raises the scales that are too small for a kernel's multiplier or for the bias, and chooses
/// those of channels that are all zero.
void fitScales(const Capabilities &npu, Filter &filter, Encoding in, Encoding out) {
  Ints magnitudes = magnitudesOf(filter);
  int64_t each = filter.values.size() / filter.outputs();
  int64_t shared = filter.outputs() / int64_t(filter.scales.size());
  double toScale = double(out.scale) / in.scale;
  filter.values = filter.values.copy();
  for (auto [i, scale] : llvm::enumerate(filter.scales)) {
    auto outputs = llvm::seq<int64_t>(i * shared, (i + 1) * shared);
    double least = kLeastMultiplier * toScale;
    for (int64_t o : outputs) {
      expect(!in.is8Bit() || magnitudes[o] <= kLargestWeightSum, "its sum of ", each,
             " products could overflow 32 bits");
      least = std::max(least,
                       std::abs(filter.bias[o]) / largestBias(npu, in, magnitudes[o]) / in.scale);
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
      expect(std::isfinite(scale) && error * double(in.reach()) * wanted / toScale < kHarmlessError,
             "its bias is too large for its scales");
    }
  }
}

/// The filter as the operand of an op of this kind.
Tensor storedWeights(Builder &b, Kind kind, Filter filter) {
  ArrayRef<int64_t> shape = filter.values.shape();
  if (kind == Kind::FullyConnected)
    filter.values = filter.values.reshaped({shape[0], shape[3]});
  if (kind == Kind::Depthwise)
    filter.values = rearranged(
        filter, {1, shape[1], shape[2], shape[0]},
        [&](int64_t, int64_t y, int64_t x, int64_t o) { return positionIn(filter, o, y, x, 0); });
  return b.weights(filter, kind == Kind::Depthwise ? 3 : 0);
}

/// It may lower the filter's scales, where that changes no result.
Tensor storedBias(Builder &b, Filter &filter, Encoding in, Encoding out) {
  bool isWide = !in.is8Bit(), isInterpreted = b.npu.family == Family::Tflite;
  Array sums({filter.outputs()}, b.plain(isWide ? 64 : 32).element);
  for (auto [o, real, magnitude] : llvm::enumerate(filter.bias, magnitudesOf(filter))) {
    double unit = in.scale * filter.scales[o % filter.scales.size()];
    double level = std::nearbyint(real / unit), multiplier = unit / out.scale;
    expect(std::abs(level) <= largestBias(b.npu, in, magnitude),
           "its bias is too large for its scales");
    sums.setFloat(int64_t(o), level);
    double largest =
        (std::abs(level) + double(magnitude * in.reach())) * std::min(multiplier, kMostMultiplier);
    expect((!isWide || multiplier <= kMostWideMultiplier) &&
               (largest < kLargestResult || !b.npu.hasFloats()) &&
               (!isInterpreted || isWide || std::abs(real - level * unit) <= out.scale),
           "the scale of its result is too small for those of its inputs");
  }
  // From the largest multiplier on, every sum but zero saturates 8 bits.
  for (float &scale : filter.scales) {
    scale = std::min(scale, float(kMostMultiplier * out.scale / in.scale));
    expect(std::isnormal(scale) && std::isnormal(in.scale * scale), "its scales are too small");
  }
  return b.constant(sums, {sums.elementType()});
}

Kind storedKindOf(const Capabilities &npu, Operation *op) {
  return isa<FullyConnectedOp>(op)  ? Kind::FullyConnected
         : runsAsDepthwise(npu, op) ? Kind::Depthwise
                                    : Kind::Conv;
}

/// Whether an op is of the kind that its target runs it as, with a bias that has been rounded.
bool isStored(const Capabilities &npu, Operation *op) {
  return kindOf(op) == storedKindOf(npu, op) &&
         !Tensor(op->getOperand(2)).encoding().element.isF64();
}

Tensor storeFloatWeights(Builder &b, Operation *op) {
  Tensor x = op->getOperand(0);
  if (!x.encoding().isFloat() || !Filter::isConstantIn(op) ||
      (isStored(b.npu, op) && Tensor(op->getOperand(1)).encoding().isFloat()))
    return {};
  // TFLite Micro dequantizes every channel by the first one's scale. So int8 weights get one scale,
  // and the results are multiplied by the rest.
  Filter filter = Filter::of(op);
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
  Kind kind = storedKindOf(b.npu, op);
  Tensor weights = storedWeights(b, kind, filter), y = op->getResult(0);
  if (!filter.scales.empty())
    weights = b.create<ConvertOp>(weights.shape(), b.floats(), weights);
  Tensor bias = b.constant(b.floatArray(filter.outputs(), filter.bias), b.floats());
  y = b.weighted(kind, {x, weights, bias}, windowOf(op), y.shape(), b.floats());
  Ints channels = with(Ints(y.rank(), 1), y.rank() - 1, filter.outputs());
  for (auto [step, numbers] : {std::pair(Kind::Mul, &factors), std::pair(Kind::Add, &offsets)})
    if (!numbers->empty())
      y = b.binary(step, y, b.constant(b.floatArray(channels, *numbers), b.floats()), b.floats());
  return y;
}

Tensor storeQuantizedWeights(Builder &b, Operation *op) {
  const Capabilities &npu = b.npu;
  Tensor x = op->getOperand(0), weights = op->getOperand(1), y = op->getResult(0);
  if (!x.encoding().isQuantized() || !Filter::isConstantIn(op))
    return {};
  Kind kind = storedKindOf(npu, op);
  Encoding wanted = y.encoding(), out = wanted, own = weights.encoding();
  bool isWide = !x.encoding().is8Bit(), byChannel = weights.scales().size() > 1;
  bool isAsymmetric = own.zeroPoint != own.lowest() - INT8_MIN && !npu.isTosa();
  expect(isWide == !wanted.is8Bit(), "its input is ", nameOf(x.encoding().element),
         " and its result ", nameOf(wanted.element));
  expect(!byChannel || npu.hasChannelScales, "its weights have a scale for each channel, and ",
         npu.name, " takes only one; quantize the float model for this target");
  expect(!isAsymmetric || !byChannel,
         "its weights have both a zero point and a scale for each channel");
  // TFLite has zero points for weights in uint8 alone, and scales for channels in int8 alone.
  if (!isWide && (isAsymmetric || byChannel) && wanted.element.isUnsignedInteger() != isAsymmetric)
    out = wanted.flipped();
  expect(!isAsymmetric || (!isWide && npu.has(kind, out.element)),
         "its weights have a zero point, which ", npu.name, " cannot take beside ",
         nameOf(wanted.element), "; quantize the float model for this target");
  bool flipsInput = x.encoding().element != out.element;
  bool hasUnsignedWeightsAlone =
      own.element.isUnsignedInteger() && !out.element.isUnsignedInteger();
  if (isStored(npu, op) && out == wanted && !flipsInput && !hasUnsignedWeightsAlone)
    return {};

  if (flipsInput)
    x = b.convert(x, x.encoding().flipped());
  Filter filter = Filter::of(op);
  fitScales(npu, filter, x.encoding(), wanted);
  Tensor bias = storedBias(b, filter, x.encoding(), wanted);
  return b.convert(
      b.weighted(kind, {x, storedWeights(b, kind, filter), bias}, windowOf(op), y.shape(), out),
      wanted);
}

} // namespace

void addWeightRules(Rules &rules) {
  rules.addFor<ConvOp, DepthwiseOp, FullyConnectedOp>(storeFloatWeights);
  rules.addFor<ConvOp, DepthwiseOp, FullyConnectedOp>(storeQuantizedWeights);
}

} // namespace tinsmith::npu
