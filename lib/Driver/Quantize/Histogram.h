// The distribution of a tensor's values, and the methods that choose a range from it.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Types.h"

#include "llvm/Support/Error.h"

namespace tinsmith::quantization {

enum class Method { MinMax, Percentile, Entropy, MeanSquaredError };

llvm::Expected<Method> methodNamed(llvm::StringRef name);

/// Its size is fixed. The width of a bin is a power of two, and doubles when a value lies outside,
/// so the counts do not depend on the order of the samples.
class Histogram {
public:
  /// `bounds` holds the values, which are finite.
  void add(llvm::ArrayRef<float> values, Range bounds);
  /// A part of `seen`, the extremes of all that was added.
  Range choose(Method method, double percentile, Range seen) const;

private:
  static constexpr int kBins = 8192;

  /// Ranges in bins: from the lower edge of `first` to that of `end`.
  struct Span {
    int first, end;
  };
  void doubleWidth();
  Span leaveOutTails(double percentile) const;
  double squaredError(Span span, Span occupied) const;
  double divergence(Span span, Span occupied) const;

  /// Exact zeros are kept apart: every range holds them without error.
  std::vector<uint64_t> counts = std::vector<uint64_t>(kBins);
  uint64_t zeros = 0;
  double width = 0x1p-100;
};

} // namespace tinsmith::quantization
