// int8 weights for an instruction that saturates the sum of two products at int16.
//
// With uint8 activations, a pair of weights cannot saturate unless its sum is beyond 128. Few are.
// Those are stored bounded, and what they lack is multiplied in further steps.
#pragma once

#include "Packing.h"

#include <algorithm>

namespace tinsmith::cpu {

/// What the second weight of a pair becomes in `PackFormat::Int8Bounded`.
inline int8_t boundedBeside(int8_t first, int8_t second) {
  constexpr int kLargestSum = 128;
  return int8_t(std::clamp(first + second, -kLargestSum, kLargestSum) - first);
}

/// `PackFormat::Int8Excess` has a list for each batch, vector of columns and tap, in that order. It
/// starts with the number of each list's first entry, and that of all entries. An entry is then the
/// number of a step in the tap, and a vector of words.
int64_t excessListCount(const Packing &packing);
std::vector<uint32_t> packExcess(const Packing &packing, const std::byte *source);
/// The entries for each step, estimated from the first few vectors of columns.
double shareOfExcessSteps(Packing packing, const std::byte *source);

} // namespace tinsmith::cpu
