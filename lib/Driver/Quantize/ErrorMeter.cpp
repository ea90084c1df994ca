// Adds up, over samples, the error of each part of each output and the decisions that change.
#include "ErrorMeter.h"

#include "tinsmith/Driver/Signature.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

using Sums = ErrorMeter::Sums;

// Any rounding changes some near ties, and those were as often wrong before as right.
/// Two logits are near within this share of how far the largest usually leads the median.
constexpr double kNearLogits = 0.04;
/// Likewise two channels of a pixel. Those of a picture are nearly equal wherever it is grey.
constexpr double kNearChannels = 0.2;
/// A probability is near its threshold within this, and a logit within four times as much.
constexpr double kNearProbability = 0.05;
/// Most of a classifier's error is in the classes that are far from being chosen.
constexpr double kSlackOfLogits = 2, kEnoughDecisions = 32;
/// A token is near the likeliest if it has over 1/e of its probability.
constexpr float kNearTokens = 1;
/// A whole vocabulary this far below the largest logit has under a thousandth of its probability.
constexpr float kNegligibleLogit = -20;
/// Stands in for a probability of 0, which has no logarithm.
constexpr double kLeastProbability = 1e-30;

/// Reads any element type, and f32 quickly.
class Numbers {
public:
  explicit Numbers(const Array &array)
      : array(array), floats(array.elementType().isF32() ? array.values<float>().data() : nullptr) {
  }
  double operator[](int64_t i) const { return floats ? floats[i] : array.getFloat(i); }

private:
  const Array &array;
  const float *floats;
};

void addThreshold(Sums &sums, double ours, double theirs, double threshold, double near) {
  bool differs = (ours > threshold) != (theirs > threshold);
  // Most of a detector's scores are far below, and would hide the loss of all that are above.
  sums.decisions += differs || theirs > threshold;
  sums.changes += differs && std::abs(theirs - threshold) > near;
}

void addElement(Sums &sums, Decision decision, double ours, double theirs) {
  if (decision == Decision::Labels) {
    sums.distance += ours != theirs;
    sums.size += ours != 0 || theirs != 0;
  } else if (std::isfinite(ours) && std::isfinite(theirs)) {
    sums.distance += (ours - theirs) * (ours - theirs);
    sums.size += theirs * theirs;
  } else if (ours != theirs && !(std::isnan(ours) && std::isnan(theirs))) {
    sums.distance = HUGE_VAL;
  }
  if (decision == Decision::ThresholdOfProbability)
    addThreshold(sums, ours, theirs, 0.5, kNearProbability);
  else if (decision == Decision::SignOfLogit)
    addThreshold(sums, ours, theirs, 0, 4 * kNearProbability);
}

/// The relative L2 error of the probabilities' square roots, which is Hellinger's distance times
/// the root of 2. While it is small, its square is half of the Kullback-Leibler divergence.
double distanceOfSoftmaxes(ArrayRef<float> ours, ArrayRef<float> theirs) {
  float ourTop = *llvm::max_element(ours), theirTop = *llvm::max_element(theirs);
  if (!std::isfinite(theirTop))
    return 0;
  double ourTotal = 0, theirTotal = 0, overlap = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    float our = ours[i] - ourTop, their = theirs[i] - theirTop;
    if ((our < kNegligibleLogit && their < kNegligibleLogit) || std::isnan(their))
      continue;
    double ourRoot = std::exp(our / 2), theirRoot = std::exp(their / 2);
    ourTotal += ourRoot * ourRoot;
    theirTotal += theirRoot * theirRoot;
    overlap += ourRoot * theirRoot;
  }
  double distance = 2 - 2 * overlap / std::sqrt(ourTotal * theirTotal);
  return std::isnan(distance) ? HUGE_VAL : std::max(distance, 0.0);
}

void addTokens(Sums &sums, const Array &actual, const Array &expected) {
  int64_t width = expected.shape().back();
  auto rowOf = [&](const Array &array, int64_t first) {
    Numbers numbers(array);
    std::vector<float> row(width);
    for (int64_t i = 0; i < width; ++i)
      row[i] = float(numbers[first + i]);
    return row;
  };
  for (int64_t first = 0; first < expected.size(); first += width) {
    std::vector<float> ours = rowOf(actual, first), theirs = rowOf(expected, first);
    sums.distance += distanceOfSoftmaxes(ours, theirs);
    sums.size += 1;
    sums.decisions += 1;
    float ourChoice = theirs[llvm::max_element(ours) - ours.begin()];
    sums.changes += *llvm::max_element(theirs) - ourChoice > kNearTokens;
  }
}

/// `map` is empty for a tensor of one part.
void addArgMaxes(Sums &sums, const Part &part, const Array &actual, const Array &expected,
                 ArrayRef<int32_t> map) {
  Numbers ours(actual), theirs(expected);
  int64_t extent = expected.shape()[part.axis];
  int64_t stride = llvm::product_of(expected.shape().drop_front(part.axis + 1));
  auto logit = [&](double x) {
    return part.decision == Decision::ArgMaxOfProbabilities
               ? std::log(std::max(x, kLeastProbability))
               : x;
  };
  // How much lower our choice scores in the right outputs than their own.
  std::vector<double> regrets, row;
  for (int64_t start = 0; start < expected.size(); start += extent * stride)
    for (int64_t first = start; first < start + stride; ++first) {
      row.clear();
      int64_t chosen = -1;
      for (int64_t i = first; i < first + extent * stride; i += stride)
        if ((map.empty() || map[i] == part.number) && std::isfinite(theirs[i])) {
          row.push_back(theirs[i]);
          chosen = chosen < 0 || ours[i] > ours[chosen] ? i : chosen;
        }
      if (row.size() < 2)
        continue;
      auto median = row.begin() + std::ptrdiff_t(row.size() - 1) / 2;
      std::nth_element(row.begin(), median, row.end());
      double top = logit(*std::max_element(median, row.end()));
      sums.leads += top - logit(*median);
      regrets.push_back(top - logit(theirs[chosen]));
    }
  sums.decisions += double(regrets.size());
  double near = part.decision == Decision::ArgMaxOfChannels ? kNearChannels : kNearLogits;
  for (double regret : regrets)
    sums.changes += regret > near * sums.leads / sums.decisions;
}

} // namespace

ErrorMeter::ErrorMeter(const OutputParts &parts, int64_t samplesForSlack)
    : parts(&parts), samplesForSlack(samplesForSlack) {
  for (const OutputParts::Output &output : parts.outputs)
    sums.emplace_back(output.parts.size());
}

void ErrorMeter::add(ArrayRef<Array> actual, ArrayRef<Array> expected, ArrayRef<Array> maps) {
  ++samplesAdded;
  for (auto [output, all, ours, theirs] : llvm::zip(parts->outputs, sums, actual, expected)) {
    Array mapped = all.size() > 1 ? maps.consume_front() : Array();
    if (!theirs)
      continue;
    // Sizes that depend on data may differ, and then nothing can be compared.
    if (ours.shape() != theirs.shape()) {
      all[0].distance = all[0].size += double(std::max(ours.size(), theirs.size()));
      continue;
    }
    if (output.parts[0].decision == Decision::ArgMaxOfTokens) {
      addTokens(all[0], ours, theirs);
      continue;
    }
    ArrayRef<int32_t> map;
    if (mapped && mapped.shape() == theirs.shape())
      map = mapped.values<int32_t>();
    std::vector<size_t> positions;
    for (auto [position, part] : llvm::enumerate(output.parts)) {
      positions.resize(std::max<size_t>(positions.size(), part.number + 1));
      positions[part.number] = position;
    }
    Numbers x(ours), y(theirs);
    for (int64_t i = 0; i < theirs.size(); ++i) {
      size_t position = map.empty() ? 0 : positions[map[i]];
      addElement(all[position], output.parts[position].decision, x[i], y[i]);
    }
    for (auto [part, own] : llvm::zip_equal(output.parts, all))
      if (isArgMax(part.decision) && (all.size() == 1 || !map.empty()))
        addArgMaxes(own, part, ours, theirs, map);
  }
}

Verdict ErrorMeter::verdict() const {
  Verdict found;
  for (auto [output, all] : llvm::zip_equal(parts->outputs, sums))
    for (auto [part, own] : llvm::zip_equal(output.parts, all)) {
      double error = relativeError(own.distance, own.size);
      found.parts.push_back(
          {output.name, part.name, part.decision == Decision::Labels ? error * error : error,
           own.decisions > 0 ? std::optional(own.changes / own.decisions) : std::nullopt});
      if (part.decision == Decision::ArgMaxOfLogits &&
          own.decisions * double(samplesForSlack) >= kEnoughDecisions * double(samplesAdded))
        found.parts.back().slack = kSlackOfLogits;
    }
  return found;
}

double relativeError(double distance, double size) {
  return distance == 0 ? 0 : std::sqrt(distance / size);
}

double PartError::cost() const {
  return std::max(error / slack, changed.value_or(0) / kDecisionsPerError);
}

std::string PartError::title() const {
  return part.empty() ? "'" + output + "'" : "the part of '" + output + "' from '" + part + "'";
}

const PartError &Verdict::worst() const {
  return *std::ranges::max_element(parts, {}, &PartError::cost);
}

double Verdict::error() const { return std::ranges::max(parts, {}, &PartError::error).error; }

llvm::Expected<Verdict> judgeOutputs(const Module &module, const Sample &sample,
                                     ArrayRef<Array> actual, ArrayRef<Array> expected) {
  Module copy = module.clone();
  func::FuncOp function = functionOf(copy);
  SmallVector<JudgedTensor> outputs;
  for (auto [name, value] :
       llvm::zip_equal(outputNames(function), function.front().getTerminator()->getOperands()))
    outputs.push_back({name, value});
  llvm::Expected<OutputParts> parts = OutputParts::find(std::move(copy), outputs);
  if (!parts)
    return parts.takeError();
  llvm::Expected<SmallVector<Array>> maps = parts->mapsFor(sample);
  if (!maps)
    return maps.takeError();
  ErrorMeter meter(*parts);
  meter.add(actual, expected, *maps);
  return meter.verdict();
}

} // namespace tinsmith::quantization
