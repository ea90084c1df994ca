// What append-in-place decides about the tensors that a loop carries, as a mark in the IR.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::kernels {

/// If the body returns only the rows to add to this carried tensor, the axis along which it grows.
/// The extents before that are 1, so the rows go to the end of its memory.
std::optional<int64_t> appendedAxis(tin::LoopOp loop, size_t number);

} // namespace tinsmith::kernels
