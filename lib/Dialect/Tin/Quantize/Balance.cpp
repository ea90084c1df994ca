// Chooses the factors of equalisation.
#include "tinsmith/Dialect/Tin/Quantize/Equalization.h"

#include <cmath>

using namespace mlir;

namespace tinsmith::quantization {
namespace {

using Floats = std::vector<float>;

/// A channel counts as at least this share of the widest. One that is quiet in the samples keeps
/// room for other data, and one without weights does not blow its bias up.
constexpr float kLeastShare = 1.0F / 64;
/// Each round of balancing weights halves what a chain of layers is still out by.
constexpr int kRounds = 8;
/// Factors must leave at most this share of the noise, as they may cost a multiplication.
constexpr double kWorthwhileNoise = 0.9;

/// A channel's factor is `weight ^ ofWeights / range ^ ofRanges`.
struct Exponents {
  float ofRanges, ofWeights;
};
constexpr Exponents kCandidates[] = {{0.5F, 0}, {1, 0}, {0.5F, 0.5F}, {0.75F, 0.25F}};

/// Takes into `shares` each of the magnitudes, as a share of the largest.
void raiseShares(Floats &shares, ArrayRef<float> magnitudes) {
  float largest = *llvm::max_element(magnitudes);
  shares.resize(magnitudes.size(), kLeastShare);
  for (auto [share, magnitude] : llvm::zip_equal(shares, magnitudes))
    share = std::max(share, largest > 0 ? magnitude / largest : 1);
}

/// The largest magnitude in each input or output channel, once the layer is rescaled.
Floats largestWeights(const Layer &layer, ArrayRef<float> inputFactors,
                      ArrayRef<float> outputFactors, bool byOutput) {
  Floats largest(byOutput ? layer.outputChannels() : layer.inputChannels());
  ArrayRef<float> weights = layer.weight.values<float>();
  layer.forEachWeight([&](int64_t i, int64_t output, int64_t input) {
    float &entry = largest[byOutput ? output : input];
    entry = std::max(entry, std::abs(weights[i]) * outputFactors[output] / inputFactors[input]);
  });
  return largest;
}

/// The distance between the 256 levels of a tensor.
double stepOf(const ChannelStatistics &tensor, ArrayRef<float> factors) {
  double low = 0, high = 0;
  for (auto [min, max, factor] : llvm::zip_equal(tensor.min, tensor.max, factors)) {
    low = std::min(low, double(min) * factor);
    high = std::max(high, double(max) * factor);
  }
  return (high - low) / 255;
}

/// What rounding a layer's input and weights adds to its outputs, as a sum of variances times 12.
double noiseOf(const Layer &layer, const ChannelStatistics &input, ArrayRef<float> factors) {
  Floats largest(layer.outputChannels());
  std::vector<double> gains(largest.size()), powers(largest.size()), inputPowers;
  Floats reciprocals;
  for (auto [meanSquare, factor] : llvm::zip_equal(input.meanSquare, factors)) {
    inputPowers.push_back(meanSquare * factor * factor);
    reciprocals.push_back(1 / factor);
  }
  ArrayRef<float> weights = layer.weight.values<float>();
  layer.forEachWeight([&](int64_t i, int64_t output, int64_t channel) {
    float weight = std::abs(weights[i]) * reciprocals[channel];
    largest[output] = std::max(largest[output], weight);
    gains[output] += double(weight) * weight;
    powers[output] += inputPowers[channel];
  });
  double step = stepOf(input, factors), noise = 0;
  for (auto [weight, gain, power] : llvm::zip_equal(largest, gains, powers))
    noise += step * step * gain + std::pow(weight / 127.0, 2) * power;
  return noise;
}

/// The same for a tensor that no layer reads, in its own unit.
double noiseOf(const ChannelStatistics &tensor, ArrayRef<float> factors) {
  double step = stepOf(tensor, factors), noise = 0;
  for (float factor : factors)
    noise += std::pow(step / factor, 2);
  return noise;
}

} // namespace

ChannelValues Equalizer::balanceWeights() const {
  std::vector<Floats> ofInputs, ofOutputs;
  for (const Layer &layer : layers) {
    ofInputs.emplace_back(layer.isTable() ? 0 : layer.inputChannels(), 1);
    ofOutputs.emplace_back(layer.isTable() ? 0 : layer.outputChannels(), 1);
  }
  ChannelValues all;
  for (int round = 0; round < kRounds; ++round)
    for (const Stream &stream : streams) {
      if (!stream.products.empty())
        continue;
      Floats written, read;
      for (size_t i : stream.writers)
        raiseShares(written, largestWeights(layers[i], ofInputs[i], ofOutputs[i], true));
      for (size_t i : stream.readers)
        raiseShares(read, largestWeights(layers[i], ofInputs[i], ofOutputs[i], false));
      Floats &factors = all[stream.name];
      factors.resize(read.size(), 1);
      for (auto [factor, before, after] : llvm::zip_equal(factors, written, read))
        factor = std::clamp(factor * std::sqrt(after / before), kLeastShare, 1 / kLeastShare);
      for (size_t i : stream.writers)
        ofOutputs[i] = factors;
      for (size_t i : stream.readers)
        ofInputs[i] = factors;
    }
  return all;
}

Floats Equalizer::balanceActivations(const Stream &stream,
                                     ArrayRef<ChannelStatistics> statistics) const {
  Floats ranges, weights, ones(statistics.front().min.size(), 1);
  for (const ChannelStatistics &tensor : statistics)
    raiseShares(ranges, tensor.fitted);
  for (size_t i : stream.readers)
    raiseShares(weights,
                largestWeights(layers[i], ones, Floats(layers[i].outputChannels(), 1), false));

  auto noises = [&](ArrayRef<float> factors) {
    std::vector<double> all;
    for (auto [i, tensor] : llvm::enumerate(statistics))
      all.push_back(i < stream.readers.size() ? noiseOf(layers[stream.readers[i]], tensor, factors)
                                              : noiseOf(tensor, factors));
    return all;
  };
  std::vector<double> plain = noises(ones);
  double least = kWorthwhileNoise * double(plain.size());
  Floats best;
  for (Exponents exponents : kCandidates) {
    Floats factors;
    float widest = 0;
    for (auto [range, weight] : llvm::zip_equal(ranges, weights)) {
      factors.push_back(std::pow(weight, exponents.ofWeights) /
                        std::pow(range, exponents.ofRanges));
      widest = std::max(widest, range * factors.back());
    }
    // The tensor keeps its range, so a table still reads in the model's units.
    for (float &factor : factors)
      factor /= widest;
    double noise = 0;
    for (auto [after, before] : llvm::zip_equal(noises(factors), plain))
      noise += before > 0 ? after / before : 1;
    if (noise < least)
      std::tie(least, best) = std::pair(noise, factors);
  }
  return best;
}

} // namespace tinsmith::quantization
