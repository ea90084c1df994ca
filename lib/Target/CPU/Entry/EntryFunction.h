// The native function that runs a whole graph: its checks, its buffers and its launches.
#pragma once

#include "../Kernels/KernelBuilder.h"
#include "Weights.h"

#include "tinsmith/Conversion/Kernels/Offload.h"

namespace tinsmith::cpu {

/// An entry function that needs no runtime. It takes its inputs, its outputs and a workspace, and
/// calls the kernels itself.
struct Standalone {
  /// The global that it takes for the start of the weights.
  std::string weightsSymbol;
  /// It starts as the most scratch memory that a kernel needs, and the arenas follow that.
  int64_t workspaceBytes = 0;
  /// Set where the graph turns out to need the runtime after all.
  bool isImpossible = false;
};

/// What an entry function is made from, besides its graph.
struct EntryParts {
  llvm::function_ref<const KernelCode &(tin::KernelOp)> codeOf;
  llvm::function_ref<LaunchDescription(tin::KernelOp)> describe;
  const kernels::Placement &placement;
  WeightLayout &weights;
  Standalone *standalone = nullptr;
};

/// Emits a `tin_abi_entry` named `symbol`, and adds its launches and the messages of its checks to
/// `description`. Null, after a diagnostic, if a dimension has no value where it is used.
mlir::OwningOpRef<mlir::ModuleOp> emitEntryFunction(mlir::func::FuncOp graph,
                                                    llvm::StringRef symbol, const EntryParts &parts,
                                                    EntryPoint &description);

} // namespace tinsmith::cpu
