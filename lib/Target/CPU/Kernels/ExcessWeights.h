// int8 weights for an instruction that saturates the sum of two products at int16.
//
// With uint8 activations, a pair of weights cannot saturate unless its sum is beyond 128. Few are.
// Those are stored bounded, and what they lack is multiplied in further steps.
#pragma once

#include "Packing.h"

namespace tinsmith::cpu {

/// `PackFormat::Int8Excess` has a list for each batch, vector of columns and tap.
int64_t excessListCount(const Packing &packing);
/// The entries for each step, estimated from the first few vectors of columns.
double shareOfExcessSteps(Packing packing, const std::byte *source);

} // namespace tinsmith::cpu
