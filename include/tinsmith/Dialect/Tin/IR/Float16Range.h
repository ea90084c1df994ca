// The magnitudes that f16 holds.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"

namespace tinsmith::tin {

constexpr double kLargestFloat16 = 65504, kSmallestNormalFloat16 = 0x1p-14;

/// Whether weights of f32 keep their digits in f16: no finite one overflows, and the largest is
/// zero or a normal number.
bool fitsFloat16(const Array &weights);

} // namespace tinsmith::tin
