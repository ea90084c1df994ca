// Splits a graph between an NPU and our own kernels.
#pragma once

#include "tinsmith/Target/NPU/Layers.h"

namespace tinsmith::npu {

/// Connected layers that one program can compute without waiting for any other.
struct Island {
  llvm::SmallVector<Layer *> layers;
  llvm::SmallVector<mlir::Value> inputs, outputs;
};

/// The islands that are worth their borders. All other layers get a reason.
std::vector<Island> findIslands(Layers &layers);

/// Replaces each island by a `tin.subgraph`, whose program `write` makes. The layers are then
/// spent.
void outline(Layers &layers, llvm::ArrayRef<Island> islands,
             llvm::function_ref<std::string(ops::GraphOp)> write);

} // namespace tinsmith::npu
