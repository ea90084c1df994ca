// Conversions between float32 and the bits of float16.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tinsmith::runtime {

/// Rounds to the nearest, and on a tie to the even one.
void narrowToFloat16(const float *values, size_t count, uint16_t *bits);
void widenFloat16(const uint16_t *bits, size_t count, float *values);
bool hasInfinity(const uint16_t *bits, size_t count);
/// Whether one would round to an infinity.
bool exceedsFloat16(const float *values, size_t count);

} // namespace tinsmith::runtime
