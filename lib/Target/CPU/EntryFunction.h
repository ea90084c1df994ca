// The native function that runs a whole graph: its checks, its buffers and its launches.
#pragma once

#include "Kernels/KernelBuilder.h"
#include "Weights.h"

#include "tinsmith/Conversion/Kernels/Offload.h"

namespace tinsmith::cpu {

/// Emits a `tin_abi_entry` named `symbol`, and adds the messages of its checks to `description`.
/// Null, after a diagnostic, if a dimension is not one of an input's.
mlir::OwningOpRef<mlir::ModuleOp>
emitEntryFunction(mlir::func::FuncOp graph, llvm::StringRef symbol,
                  llvm::function_ref<const KernelCode &(tin::KernelOp)> codeOf,
                  const kernels::Placement &placement, WeightLayout &weights,
                  EntryPoint &description);

} // namespace tinsmith::cpu
