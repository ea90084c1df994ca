// From a simplified graph to native code.
#pragma once

#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Conversion/Program.h"
#include "tinsmith/Target/CPU/LinkedCode.h"
#include "tinsmith/Target/CPU/Tuning.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace tinsmith::cpu {

/// Rewrites a graph into the ops that the CPU's kernels take. It runs on a module, between
/// decomposition and layout.
void buildLegalizePipeline(mlir::OpPassManager &passes);
/// It runs on a module, before layout, and may change the types of its function.
void buildSplitBatchPipeline(mlir::OpPassManager &passes);
/// What the CPU adds between layout and fusion. It runs on a module.
void buildPrepareKernelsPipeline(mlir::OpPassManager &passes);
/// What the CPU adds after fusion. It runs on a module.
void buildChainPipeline(mlir::OpPassManager &passes);
void registerPasses();
/// The dialects that generated code is written in.
void registerDialects(mlir::DialectRegistry &registry);

struct CodegenOptions {
  /// Without it, every kernel takes the generic path.
  bool tuned = true;
  /// Where set, these receive the generated code as text.
  llvm::raw_ostream *mlirListing = nullptr;
  llvm::raw_ostream *assemblyListing = nullptr;
  Tuning *tuning = nullptr;
  /// Where set, it receives the code, and the programs have none.
  LinkedCode *linked = nullptr;
};

/// A fused module with a memory plan. Some of its kernels may run on a GPU.
struct Offloaded {
  mlir::ModuleOp module;
  kernels::Placement placement;
};

/// A program for each variant. They share their code and their weights. Errors go to the context's
/// diagnostics. The modules are not changed, and must outlive the programs' weight chunks.
mlir::FailureOr<std::vector<Program>> compile(llvm::ArrayRef<Offloaded> variants,
                                              const Target &target,
                                              const CodegenOptions &options = {});
/// One program with the entry points of all the modules, which share the weights that are equal.
/// On failure, `culprit` is the position of the module whose context has the diagnostics.
mlir::FailureOr<Program> compileTogether(llvm::ArrayRef<mlir::ModuleOp> modules,
                                         const Target &target, const CodegenOptions &options,
                                         size_t &culprit);

} // namespace tinsmith::cpu
