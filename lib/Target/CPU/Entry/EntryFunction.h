// The native function that runs a whole graph: its checks, its buffers and its launches.
#pragma once

#include "Weights.h"

#include "tinsmith/Conversion/Kernels/LoopBuilder.h"
#include "tinsmith/Conversion/Kernels/Offload.h"

#include "mlir/IR/BuiltinOps.h"

namespace tinsmith::cpu {

using kernels::Values;
using tin::Dim;
using tin::Shape;

/// An entry function that needs no runtime. It takes its inputs, its outputs and a workspace, and
/// calls the kernels itself.
struct Standalone {
  /// The globals that it takes for the start of the stored weights, and of the packed ones.
  llvm::StringRef weightsSymbol, packedSymbol;
  /// It starts as the most scratch memory that a kernel needs, and the arenas follow that.
  int64_t workspaceBytes = 0;
  /// Set where the graph turns out to need the runtime after all.
  bool isImpossible = false;
};

/// What an entry function is made from, besides its graph.
struct EntryParts {
  /// Those of its variant, in the order of their numbers.
  llvm::ArrayRef<mlir::StringAttr> shaders;
  WeightLayout &weights;
  Standalone *standalone = nullptr;
};

/// Emits a `tin_abi_entry` named `symbol`, and adds its launches and the messages of its checks to
/// `description`. Null, after a diagnostic, if a dimension has no value where it is used.
mlir::OwningOpRef<mlir::ModuleOp> emitEntryFunction(mlir::func::FuncOp graph,
                                                    llvm::StringRef symbol, const EntryParts &parts,
                                                    EntryPoint &description);

} // namespace tinsmith::cpu
