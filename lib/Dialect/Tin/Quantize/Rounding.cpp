// Rounds weights to four bits: searches each block's scale, and passes errors on to later weights.
#include "Lanes.h"

#include "tinsmith/Dialect/Tin/Quantize/Blocks.h"
#include "tinsmith/Dialect/Tin/Quantize/Types.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// The levels that are tried for a block's largest weight, whichever its sign. Those beyond -8 and
/// 7 clip it.
constexpr float kSignedReaches[] = {-8, -7,    -7.3F, -7.6F, -8.3F, -8.6F,
                                    -9, -9.5F, 6.6F,  7,     7.4F,  7.8F};
/// Likewise the steps from its least weight to its greatest.
constexpr float kUnsignedReaches[] = {15, 14, 14.5F, 15.5F, 16, 16.5F, 17, 18};
constexpr float kFourBitSteps = 15;
/// Any level times this is finite.
constexpr float kGreatestScale = 0x1p124F;
/// A thread takes so many strips at once, which makes the cache lines that it writes its own.
constexpr int64_t kStripsPerTask = 8;

/// The weights of `kLaneCount` output channels.
struct Strip {
  Strip(int64_t depth, int64_t block)
      : depth(depth), block(std::min(block, depth)), real(depth), levels(depth),
        errors(depth + kLaneCount), scales(llvm::divideCeilSigned(depth, block)),
        lowest(scales.size()), shares(this->block), costs(this->block) {}

  int64_t depth, block;
  /// `levels` count from the zero point, as does `lowest`.
  std::vector<Lanes> real, levels, errors;
  /// By block.
  std::vector<Lanes> scales, lowest;
  /// For the block at hand: each weight over the largest, and how much its error counts.
  std::vector<Lanes> shares, costs;
};

[[gnu::always_inline]] inline void roundToLevel(Lanes &steps, const Lanes &lowest) {
  // Adding and taking away 1.5 * 2^23 rounds half to even.
  constexpr float kRounder = 0x1.8p23F;
  Lanes highest = lowest + kFourBitSteps;
  steps = steps > lowest ? steps : lowest;
  steps = steps < highest ? steps : highest;
  steps = (steps + kRounder) - kRounder;
}

[[gnu::always_inline]] inline void roundToBf16(Lanes &scale) {
  using Bits = uint32_t __attribute__((ext_vector_type(kLaneCount)));
  Lanes size = __builtin_elementwise_abs(scale);
  size = size > kLeastScale ? size : kLeastScale;
  size = size < kGreatestScale ? size : kGreatestScale;
  Bits bits = __builtin_bit_cast(Bits, scale < 0 ? -size : size);
  scale = __builtin_bit_cast(Lanes, (bits + 0x8000U) & 0xFFFF0000U);
}

/// Each reach gives the block's levels, and least squares the scale for those.
TINSMITH_VECTORIZED void searchScale(Strip &strip, int64_t index, const float *importance,
                                     ArrayRef<float> reaches, bool isUnsigned) {
// Without fused multiply-adds, every processor finds the same scales.
#pragma clang fp contract(off)
  int64_t first = index * strip.block, count = std::min(strip.block, strip.depth - first);
  const Lanes *real = &strip.real[first];
  Lanes *shares = strip.shares.data(), *costs = strip.costs.data();
  Lanes low = 0, high = 0, power = 0;
  for (int64_t k = 0; k < count; ++k) {
    low = real[k] < low ? real[k] : low;
    high = real[k] > high ? real[k] : high;
  }
  Lanes largest = high > -low ? high : isUnsigned ? -low : low;
  largest = __builtin_elementwise_abs(largest) > kLeastScale ? largest : kLeastScale;
  Lanes reciprocal = 1 / largest, span = 1, lowest = -8;
  if (isUnsigned) {
    span = high * reciprocal - low * reciprocal;
    span = span > 1 ? span : 1;
    lowest = low * reciprocal / span * kFourBitSteps;
    Lanes least = -kFourBitSteps;
    roundToLevel(lowest, least);
  }
  for (int64_t k = 0; k < count; ++k) {
    shares[k] = real[k] * reciprocal;
    power += shares[k] * shares[k];
  }
  power /= float(count);
  // Large weights tend to meet large inputs, so plain least squares would clip them too readily.
  for (int64_t k = 0; k < count; ++k)
    costs[k] = importance[first + k] * __builtin_elementwise_sqrt(power + shares[k] * shares[k]);

  Lanes bestFit = 0, bestGain = 0;
  for (float reach : reaches) {
    Lanes steps = reach / span, products = 0, squares = std::numeric_limits<float>::min();
    for (int64_t k = 0; k < count; ++k) {
      Lanes level = shares[k] * steps;
      roundToLevel(level, lowest);
      products += costs[k] * level * shares[k];
      squares += costs[k] * level * level;
    }
    Lanes fit = products / squares, gain = fit * products;
    bestFit = gain > bestGain ? fit : bestFit;
    bestGain = gain > bestGain ? gain : bestGain;
  }
  strip.scales[index] = bestFit * largest;
  roundToBf16(strip.scales[index]);
  strip.lowest[index] = lowest;
}

[[gnu::always_inline]] inline void roundRow(Strip &strip, int64_t row, const Lanes &wanted) {
  strip.levels[row] = wanted / strip.scales[row / strip.block];
  roundToLevel(strip.levels[row], strip.lowest[row / strip.block]);
}

TINSMITH_VECTORIZED void roundToNearest(Strip &strip) {
  for (int64_t row = 0; row < strip.depth; ++row)
    roundRow(strip, row, strip.real[row]);
}

/// This is GPTQ in the form that needs no inverse, which is known as LDLQ.
TINSMITH_VECTORIZED void roundWithFeedback(Strip &strip, const Guidance::Section &section) {
  auto count = int64_t(section.order.size());
  Lanes *errors = strip.errors.data();
  for (int64_t end = count; end > 0; end -= kTileRows) {
    int64_t first = end - kTileRows;
    const Lanes *panel = &section.factors[first / kLaneCount * count];
    Tile owed;
    multiplyPanels(owed, panel + end, first % kLaneCount, errors + end, count - end);
    for (int64_t k = end - 1; k >= first; --k) {
      int64_t row = section.order[k];
      errors[k] = 0;
      if (row < 0)
        continue;
      Lanes wanted = strip.real[row] + owed[k - first];
      for (int64_t j = k + 1; j < end; ++j)
        wanted += laneOf(panel[j], k % kLaneCount) * errors[j];
      roundRow(strip, row, wanted);
      errors[k] = strip.real[row] - strip.levels[row] * strip.scales[row / strip.block];
    }
  }
}

/// Where the channels of a strip lie in an array whose axes are `[outer, depth, inner]`.
class StripPlace {
public:
  StripPlace(const Array &array, int64_t axis, int64_t firstChannel)
      : depth(array.shape()[axis]), inner(llvm::product_of(array.shape().drop_front(axis + 1))),
        count(std::min(kLaneCount, array.size() / depth - firstChannel)) {
    for (int64_t lane = 0, channel = firstChannel; lane < count; ++lane, ++channel)
      offsets[lane] = channel / inner * depth * inner + channel % inner;
    isContiguous = count == kLaneCount && offsets.back() - offsets.front() == kLaneCount - 1;
  }

  void read(const Array &array, Lanes *rows) const {
    const float *source = array.values<float>().data();
    for (int64_t row = 0; row < depth; ++row, source += inner)
      if (isContiguous)
        std::memcpy(&rows[row], source + offsets[0], sizeof(Lanes));
      else
        for (int64_t lane = 0; lane < count; ++lane)
          laneOf(rows[row], lane) = source[offsets[lane]];
  }

  template <typename T>
  void write(const Lanes *rows, Array &array) const {
    using Integers = int32_t __attribute__((ext_vector_type(kLaneCount)));
    using Stored = T __attribute__((ext_vector_type(kLaneCount)));
    T *target = array.mutableValues<T>().data();
    for (int64_t row = 0; row < depth; ++row, target += inner) {
      Stored values;
      if constexpr (std::is_integral_v<T>)
        values = __builtin_convertvector(__builtin_convertvector(rows[row], Integers), Stored);
      else
        values = rows[row];
      if (isContiguous)
        std::memcpy(target + offsets[0], &values, sizeof values);
      else
        for (int64_t lane = 0; lane < count; ++lane)
          target[offsets[lane]] = values[lane];
    }
  }

private:
  int64_t depth, inner, count;
  std::array<int64_t, kLaneCount> offsets{};
  bool isContiguous;
};

void storeStrip(Strip &strip, int64_t firstChannel, BlockWeight &weight) {
  StripPlace ofBlocks(weight.scales, weight.format.axis, firstChannel);
  ofBlocks.write<float>(strip.scales.data(), weight.scales);
  if (weight.format.isUnsigned) {
    for (Lanes &lowest : strip.lowest)
      lowest = -lowest;
    for (int64_t row = 0; row < strip.depth; ++row)
      strip.levels[row] += strip.lowest[row / strip.block];
    ofBlocks.write<int8_t>(strip.lowest.data(), weight.zeros);
  }
  StripPlace(weight.levels, weight.format.axis, firstChannel)
      .write<int8_t>(strip.levels.data(), weight.levels);
}

} // namespace

BlockWeight roundInBlocks(const Array &weight, const BlockFormat &format,
                          const Guidance &guidance) {
  int64_t depth = weight.shape()[format.axis], channels = weight.size() / depth;
  auto blocks = llvm::to_vector(weight.shape());
  blocks[format.axis] = llvm::divideCeilSigned(depth, format.block);
  Type byte = IntegerType::get(weight.type().getContext(), 8,
                               format.isUnsigned ? IntegerType::Unsigned : IntegerType::Signless);
  BlockWeight rounded{format, Array(weight.shape(), byte), Array(blocks, weight.elementType()),
                      Array(format.isUnsigned ? blocks : ArrayRef<int64_t>(), byte)};
  std::vector<float> importance = guidance.importance;
  importance.resize(depth, 1);
  ArrayRef<float> reaches = kSignedReaches;
  if (format.isUnsigned)
    reaches = kUnsignedReaches;

  constexpr int64_t kTaskChannels = kStripsPerTask * kLaneCount;
  forEachOnThreads(llvm::divideCeilSigned(channels, kTaskChannels), [&](int64_t task) {
    Strip strip(depth, format.block);
    int64_t end = std::min(channels, (task + 1) * kTaskChannels);
    for (int64_t first = task * kTaskChannels; first < end; first += kLaneCount) {
      StripPlace(weight, format.axis, first).read(weight, strip.real.data());
      for (int64_t block = 0; block < blocks[format.axis]; ++block)
        searchScale(strip, block, importance.data(), reaches, format.isUnsigned);
      if (guidance.sections.empty())
        roundToNearest(strip);
      for (const Guidance::Section &section : guidance.sections)
        roundWithFeedback(strip, section);
      storeStrip(strip, first, rounded);
    }
  });
  return rounded;
}

} // namespace tinsmith::quantization
