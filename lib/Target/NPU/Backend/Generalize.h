// Lowers a graph with dynamic dimensions, although the npu dialect has only static shapes.
#pragma once

#include "Step.h"

namespace tinsmith::npu {

/// Gives the inputs' dimensions sizes at which no rewrite takes a short cut.
void fixToSomeSizes(mlir::func::FuncOp function);

/// `lower` is run at several sizes. If it gives the same ops each time, with extents that are
/// products of the dimensions, the module is left with one such graph that has those extents.
/// Throws a `Refusal` otherwise.
void lowerForAllSizes(const Step &step, llvm::function_ref<void(const Step &)> lower);

} // namespace tinsmith::npu
