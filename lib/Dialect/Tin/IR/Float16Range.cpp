// The magnitudes that f16 holds.
#include "tinsmith/Dialect/Tin/IR/Float16Range.h"

#include <cmath>

namespace tinsmith::tin {

bool fitsFloat16(const Array &weights) {
  float largest = 0;
  for (float weight : weights.values<float>())
    if (std::isfinite(weight))
      largest = std::max(largest, std::abs(weight));
  return largest == 0 || (largest >= kSmallestNormalFloat16 && largest <= kLargestFloat16);
}

} // namespace tinsmith::tin
