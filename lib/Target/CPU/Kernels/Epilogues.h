// What a generator needs to know of the ops that follow a kernel's anchor.
#pragma once

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::cpu {

/// So many vectors go through a long epilogue side by side.
constexpr int64_t kEpilogueVectors = 4;

/// Whether it is an activation that needs a dozen constants.
inline bool isLongFunction(mlir::Operation &op) {
  return llvm::isa<tin::SiluOp, tin::SigmoidOp, tin::GeluOp, tin::TanhOp, tin::ErfOp, tin::ExpOp,
                   tin::EluOp, tin::SoftplusOp>(op);
}

/// Beside a tile's accumulators there are no registers for such a function, so the sums go through
/// scratch memory to a loop of their own.
inline bool hasLongEpilogue(tin::KernelOp kernel) {
  return llvm::any_of(*kernel.getBody(), isLongFunction);
}

} // namespace tinsmith::cpu
