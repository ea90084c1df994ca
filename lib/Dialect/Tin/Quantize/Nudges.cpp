// Rounds int8 weights by the error in their layer's output, and not each by itself.
#include "tinsmith/Dialect/Tin/Quantize/Nudges.h"

#include "Lanes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// Of one sample. Neighbouring pixels say much the same.
constexpr int64_t kMostPatches = 128;

/// The levels that a weight may take, and their scale, for each output.
class Levels {
public:
  explicit Levels(const QuantizedArray &weight)
      : lowest(int(weight.type.getStorageTypeMin())),
        highest(int(weight.type.getStorageTypeMax())) {
    std::tie(scales, zeros) = parametersOf(weight.type, weight.values.shape().size());
    // NPUs need int8 weights without -128.
    lowest = std::max(lowest, -highest);
  }

  float scale(int64_t output) const { return scales.values<float>()[output % scales.size()]; }
  int zero(int64_t output) const { return int(zeros.getInteger(output % zeros.size())); }

  int lowest, highest;

private:
  Array scales, zeros;
};

/// For a lane of outputs each. `values` has their weights in levels, by term, and gets them
/// rounded.
TINSMITH_VECTORIZED void roundRowWithFeedback(const Guidance::Section &section, Lanes *values,
                                              Lanes *errors, const Lanes &lowest,
                                              const Lanes &highest) {
  auto width = int64_t(section.order.size());
  for (int64_t k = width - 1; k >= 0 && section.order[k] >= 0; --k) {
    const Lanes *factors = &section.factors[k / kLaneCount * width];
    Lanes exact = values[section.order[k]], wanted = exact;
    for (int64_t j = k + 1; j < width; ++j)
      wanted += laneOf(factors[j], k % kLaneCount) * errors[j];
    // A nudge is at most one level.
    Lanes nearest = __builtin_elementwise_roundeven(exact);
    Lanes level = __builtin_elementwise_min(
        __builtin_elementwise_max(__builtin_elementwise_roundeven(wanted),
                                  __builtin_elementwise_max(nearest - 1, lowest)),
        __builtin_elementwise_min(nearest + 1, highest));
    errors[k] = exact - level;
    values[section.order[k]] = level - nearest;
  }
}

} // namespace

PatchMoments::PatchMoments(const Layer &layer)
    : weight(layer.weight.copy()), outputs(layer.outputChannels()), depth(weight.size() / outputs),
      moments(layer.groups(), InputMoments(depth)) {
  if (auto conv = dyn_cast<ConvOp>(layer.op))
    window = conv.getWindow();
}

void PatchMoments::add(const Array &input) {
  ArrayRef<float> values = input.values<float>();
  if (!window)
    return moments.front().add(values);
  auto low = constantShape(window->padsLow), high = constantShape(window->padsHigh);
  if (!low || !high)
    return;
  ArrayRef<int64_t> extents = input.shape().drop_front().drop_back();
  int64_t channels = input.shape().back(), taps = llvm::product_of(window->kernel);
  SmallVector<int64_t> results{input.shape().front()};
  for (auto [i, extent] : llvm::enumerate(extents))
    results.push_back(*window->count(i, extent).constant());
  int64_t pixels = llvm::product_of(results), count = std::min(pixels, kMostPatches);
  // By group, patch, channel and tap, as the weights are.
  std::vector<float> patches(channels * count * taps);
  int64_t inGroup = channels / int64_t(moments.size());
  SmallVector<int64_t> pixelStrides = computeStrides(results),
                       tapStrides = computeStrides(window->kernel);
  for (int64_t patch = 0; patch < count; ++patch) {
    // A prime step visits every pixel in turn.
    constexpr int64_t kStep = 1'000'003;
    position = (position + kStep) % pixels;
    SmallVector<int64_t> pixel = mlir::delinearize(position, pixelStrides);
    for (int64_t tap = 0; tap < taps; ++tap) {
      int64_t source = pixel[0];
      bool isInside = true;
      for (auto [i, offset] : llvm::enumerate(mlir::delinearize(tap, tapStrides))) {
        int64_t at = pixel[1 + i] * window->strides[i] + offset * window->dilations[i] - (*low)[i];
        isInside &= at >= 0 && at < extents[i];
        source = source * extents[i] + at;
      }
      for (int64_t c = 0; isInside && c < channels; ++c)
        patches[((c / inGroup * count + patch) * inGroup + c % inGroup) * taps + tap] =
            values[source * channels + c];
    }
  }
  for (auto [group, sums] : llvm::enumerate(moments))
    sums.add(ArrayRef(patches).slice(group * count * depth, count * depth));
}

Nudges PatchMoments::round(bool perTensor, bool isUnsigned) {
  Array real = weight.copy();
  Levels levels(quantizeWeight(
      real, {isUnsigned, perTensor ? std::nullopt : std::optional<int64_t>(window ? 0 : 1)}));
  ArrayRef<float> weights = weight.values<float>();
  auto groups = int64_t(moments.size());
  int64_t inGroup = outputs / groups;
  auto positionOf = [&](int64_t output, int64_t term) {
    return window ? output * depth + term : term * outputs + output;
  };
  Nudges nudges(weights.size());
  for (int64_t group = 0; group < groups; ++group) {
    Guidance guidance = moments[group].finish();
    if (guidance.sections.empty())
      continue;
    forEachOnThreads(llvm::divideCeilSigned(inGroup, kLaneCount), [&](int64_t panel) {
      int64_t first = group * inGroup + panel * kLaneCount;
      int64_t count = std::min(kLaneCount, inGroup - panel * kLaneCount);
      std::vector<Lanes> values(depth), errors(guidance.sections.front().order.size());
      Lanes lowest{}, highest{};
      for (int64_t lane = 0; lane < count; ++lane) {
        laneOf(lowest, lane) = float(levels.lowest - levels.zero(first + lane));
        laneOf(highest, lane) = float(levels.highest - levels.zero(first + lane));
        for (int64_t term = 0; term < depth; ++term)
          laneOf(values[term], lane) =
              weights[positionOf(first + lane, term)] / levels.scale(first + lane);
      }
      for (const Guidance::Section &section : guidance.sections)
        roundRowWithFeedback(section, values.data(), errors.data(), lowest, highest);
      for (int64_t lane = 0; lane < count; ++lane)
        for (int64_t term = 0; term < depth; ++term)
          nudges[positionOf(first + lane, term)] = int8_t(laneOf(values[term], lane));
    });
  }
  return nudges;
}

void applyNudges(const Layer &layer, const Nudges &nudges, QuantizedArray &weight, Array &real) {
  Levels levels(weight);
  Array plain = layer.weight.copy();
  // A large bias may have raised a channel's scale since.
  WeightFormat format{!weight.type.isSigned(), std::nullopt};
  if (isa<quant::UniformQuantizedPerAxisType>(weight.type))
    format.axis = 1 - layer.summedAxis();
  Levels usual(quantizeWeight(plain, format));
  MutableArrayRef<float> values = real.mutableValues<float>();
  MutableArrayRef<uint8_t> stored = weight.values.mutableValues<uint8_t>();
  layer.forEachWeight([&](int64_t i, int64_t output, int64_t) {
    if (nudges[i] == 0 || levels.scale(output) != usual.scale(output))
      return;
    int own = format.isUnsigned ? int(stored[i]) : int(int8_t(stored[i]));
    int level = std::clamp(own + nudges[i], levels.lowest, levels.highest);
    stored[i] = uint8_t(level);
    values[i] = float(level - levels.zero(output)) * levels.scale(output);
  });
}

} // namespace tinsmith::quantization
