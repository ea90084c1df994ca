// Adds up, over samples, the error of each part of each output and the decisions that change.
#pragma once

#include "OutputParts.h"

namespace tinsmith::quantization {

class ErrorMeter {
public:
  /// `parts` must outlive this. Given the number of all samples, of which this may see only some,
  /// logits have slack if that many samples make enough decisions to judge them by.
  explicit ErrorMeter(const OutputParts &parts, int64_t samplesForSlack = 0);

  /// `maps` are those of `OutputParts`. An output that `expected` lacks is passed over.
  void add(llvm::ArrayRef<tin::Array> actual, llvm::ArrayRef<tin::Array> expected,
           llvm::ArrayRef<tin::Array> maps);
  Verdict verdict() const;

  struct Sums {
    /// Sums of squares, or for labels counts.
    double distance = 0, size = 0;
    double decisions = 0, changes = 0;
    /// Of how far the largest of a row is ahead of the median.
    double leads = 0;
  };

private:
  const OutputParts *parts;
  int64_t samplesForSlack, samplesAdded = 0;
  /// By output and part.
  std::vector<std::vector<Sums>> sums;
};

/// `sqrt(distance / size)` for two sums of squares, and 0 if there is no distance.
double relativeError(double distance, double size);

} // namespace tinsmith::quantization
