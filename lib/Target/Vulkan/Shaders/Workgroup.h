// Shaders whose threads share nothing, and sums over the threads of those that do.
#pragma once

#include "Specializer.h"

namespace tinsmith::vulkan {

/// The whole of a shader with a thread for each item. The device chooses how many make a workgroup.
void emitItems(ShaderBuilder &builder, const Dim &items,
               llvm::function_ref<void(const Dim &)> body);

/// Combines the values of the threads that are equal modulo `stride`, and gives each the result.
/// The threads and the stride are powers of two.
mlir::Value combineThreads(Specializer &constants, mlir::Value value, const Dim &stride,
                           ShaderBuilder::Combine combine);
/// The sum of a scalar over a workgroup, or its maximum, which may pass over NaN.
mlir::Value reduceWorkgroup(Specializer &constants, tin::ReduceKind kind, mlir::Value value);

/// Adds what `count` of those cost a thread.
void addReductionCosts(Specialization::Step &step, int64_t threads, float count);

} // namespace tinsmith::vulkan
