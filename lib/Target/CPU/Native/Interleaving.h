// Interleaves the long chains of arithmetic that a kernel computes one after another.
#pragma once

#include "llvm/IR/Function.h"

namespace tinsmith::cpu {

/// An activation is a chain of dependent instructions, and is longer than a processor looks ahead.
/// LLVM keeps the source's order, so a tile's vectors would each wait for their own latencies, and
/// each load the same constants again.
void interleaveChains(llvm::Function &kernel, int64_t vectorBytes);

} // namespace tinsmith::cpu
