// Conversions between float32 and the bits of float16.
#include "Float16.h"

#include <cmath>
#include <cstring>

namespace tinsmith::runtime {
namespace {

constexpr uint32_t halfSign = 0x8000, halfInfinity = 0x7c00, halfNan = 0x7e00;
constexpr uint32_t halfSmallestNormal = 0x0400;
/// How many more bits of fraction a float32 has, and the difference of the exponents' biases.
constexpr uint32_t extraFractionBits = 13, extraBias = (127 - 15) << 23;
/// Halfway from the largest float16 to the next power of two.
constexpr float leastOverflow = 65520;

template <typename To, typename From>
To sameBits(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

uint32_t narrowMagnitude(float size) {
  if (!(size < leastOverflow))
    return std::isnan(size) ? halfNan : halfInfinity;
  // The last bit of a half is 2^-24 in float32, and so is that of a subnormal float16.
  if (size < 0x1p-14F)
    return sameBits<uint32_t>(size + 0.5F) - sameBits<uint32_t>(0.5F);
  uint32_t bits = sameBits<uint32_t>(size) - extraBias, isOdd = (bits >> extraFractionBits) & 1;
  return (bits + (1 << (extraFractionBits - 1)) - 1 + isOdd) >> extraFractionBits;
}

float widenMagnitude(uint32_t bits) {
  if (bits < halfSmallestNormal)
    return float(bits) * 0x1p-24F;
  return sameBits<float>((bits << extraFractionBits) + (bits < halfInfinity ? 1 : 2) * extraBias);
}

} // namespace

void narrowToFloat16(const float *values, size_t count, uint16_t *bits) {
  for (size_t i = 0; i < count; ++i)
    bits[i] = narrowMagnitude(std::fabs(values[i])) | (std::signbit(values[i]) ? halfSign : 0);
}

void widenFloat16(const uint16_t *bits, size_t count, float *values) {
  for (size_t i = 0; i < count; ++i)
    values[i] = std::copysign(widenMagnitude(bits[i] & ~halfSign), bits[i] & halfSign ? -1.F : 1.F);
}

bool hasInfinity(const uint16_t *bits, size_t count) {
  uint16_t found = 0;
  for (size_t i = 0; i < count; ++i)
    found |= (bits[i] & ~halfSign) == halfInfinity;
  return found != 0;
}

bool exceedsFloat16(const float *values, size_t count) {
  bool found = false;
  for (size_t i = 0; i < count; ++i)
    found |= std::fabs(values[i]) >= leastOverflow;
  return found;
}

} // namespace tinsmith::runtime
