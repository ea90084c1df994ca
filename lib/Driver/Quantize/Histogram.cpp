// The distribution of a tensor's values, and the methods that choose a range from it.
#include "Histogram.h"

#include <cmath>
#include <numeric>

using namespace mlir;

namespace tinsmith::quantization {
namespace {

constexpr int kLevels = 256;
/// The ends that are tried on each side lie this ratio apart, down to 1/32 of the extreme.
constexpr double kCandidateRatio = 0.97;
constexpr int kCandidates = 114;

} // namespace

llvm::Expected<Method> methodNamed(StringRef name) {
  if (auto method = llvm::StringSwitch<std::optional<Method>>(name)
                        .Case("minmax", Method::MinMax)
                        .Case("percentile", Method::Percentile)
                        .Case("entropy", Method::Entropy)
                        .Case("mse", Method::MeanSquaredError)
                        .Default(std::nullopt))
    return *method;
  return llvm::createStringError("unknown calibration method '" + name +
                                 "'; the methods are: minmax, percentile, entropy, mse");
}

void Histogram::doubleWidth() {
  std::vector<uint64_t> merged(kBins);
  for (int bin = 0; bin < kBins; ++bin)
    merged[kBins / 4 + bin / 2] += counts[bin];
  counts = std::move(merged);
  width *= 2;
}

void Histogram::add(ArrayRef<float> values, Range bounds) {
  while (std::max(-bounds.min, bounds.max) >= width * kBins / 2)
    doubleWidth();
  auto binsPerUnit = float(1 / width);
  // Zeros go by turns to a few spare counters, which costs no branch and no wait for the last one.
  constexpr size_t kSpares = 8;
  counts.resize(kBins + kSpares);
  uint64_t *bins = counts.data();
  for (size_t i = 0; i < values.size(); ++i) {
    float position = values[i] * binsPerUnit;
    int whole = int(position);
    size_t bin = kBins / 2 + whole - (position < float(whole));
    size_t isZero = -size_t(values[i] == 0);
    ++bins[(bin & ~isZero) | ((kBins + i % kSpares) & isZero)];
  }
  zeros = std::accumulate(counts.begin() + kBins, counts.end(), zeros);
  counts.resize(kBins);
}

Histogram::Span Histogram::leaveOutTails(double percentile) const {
  double tail =
      double(std::accumulate(counts.begin(), counts.end(), zeros)) * (1 - percentile / 100);
  Span span{0, kBins};
  for (uint64_t below = 0; span.first < kBins / 2 && double(below += counts[span.first]) <= tail;)
    ++span.first;
  for (uint64_t above = 0; span.end > kBins / 2 && double(above += counts[span.end - 1]) <= tail;)
    --span.end;
  return span;
}

double Histogram::squaredError(Span span, Span occupied) const {
  double step = double(span.end - span.first) / (kLevels - 1), sum = 0;
  for (int bin = occupied.first; bin < occupied.end; ++bin) {
    double centre = bin + 0.5, clipped = centre - std::clamp<double>(centre, span.first, span.end);
    double toZero = centre - 0.5 * kBins;
    sum += double(counts[bin]) * (clipped * clipped + std::min(step * step / 12, toZero * toZero));
  }
  return sum;
}

/// Kullback and Leibler's, from the clipped distribution to the one that the levels can express.
double Histogram::divergence(Span span, Span occupied) const {
  int length = span.end - span.first;
  if (length < 2 * kLevels)
    return HUGE_VAL;
  auto sum = [&](int first, int end) {
    return double(std::accumulate(counts.begin() + first, counts.begin() + end, uint64_t(0)));
  };
  double below = sum(occupied.first, span.first), above = sum(span.end, occupied.end);
  double inside = sum(span.first, span.end), total = below + inside + above, result = 0;
  for (int level = 0; level < kLevels; ++level) {
    int first = span.first + level * length / kLevels;
    int end = span.first + (level + 1) * length / kLevels;
    auto filled = std::count_if(&counts[first], counts.data() + end, [](uint64_t n) { return n; });
    // Half a count stands in for none, where clipping moves values to an empty level.
    double expressed = (filled ? sum(first, end) / double(filled) : 0.5) / std::max(inside, 1.0);
    for (int bin = first; bin < end; ++bin) {
      double count =
          double(counts[bin]) + (bin == span.first ? below : 0) + (bin == span.end - 1 ? above : 0);
      if (count > 0)
        result += count / total * std::log(count / total / expressed);
    }
  }
  return result;
}

Range Histogram::choose(Method method, double percentile, Range seen) const {
  if (method == Method::MinMax)
    return seen;
  Span occupied = leaveOutTails(100), best = occupied;
  if (method == Method::Percentile) {
    best = leaveOutTails(percentile);
  } else {
    auto cost = method == Method::Entropy ? &Histogram::divergence : &Histogram::squaredError;
    double least = (this->*cost)(best, occupied);
    for (int Span::*side : {&Span::end, &Span::first, &Span::end}) {
      double reach = occupied.*side - 0.5 * kBins;
      for (int i = 0; i < kCandidates && reach != 0; ++i) {
        Span span = best;
        span.*side = kBins / 2 + int(reach);
        reach *= kCandidateRatio;
        if (double value = (this->*cost)(span, occupied); value < least)
          std::tie(least, best) = std::pair(value, span);
      }
    }
  }
  auto valueAt = [&](int edge) {
    return float(std::clamp<double>((edge - 0.5 * kBins) * width, seen.min, seen.max));
  };
  Range chosen{valueAt(best.first), valueAt(best.end)};
  // A percentile of a tensor that is nearly all zeros would leave nothing.
  return chosen.min < 0 || chosen.max > 0 ? chosen : seen;
}

} // namespace tinsmith::quantization
