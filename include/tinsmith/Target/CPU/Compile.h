// From a simplified graph to native code.
#pragma once

#include "tinsmith/Conversion/Program.h"
#include "tinsmith/Target/CPU/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace tinsmith::cpu {

/// Rewrites a graph into the ops that the CPU's kernels take. It runs on a module, before layout.
void buildLegalizePipeline(mlir::OpPassManager &passes);
/// What the CPU adds between layout and fusion. It runs on a module.
void buildPrepareKernelsPipeline(mlir::OpPassManager &passes);
void registerPasses();
/// The dialects that generated code is written in.
void registerDialects(mlir::DialectRegistry &registry);

struct CodegenOptions {
  /// Without it, every kernel takes the generic path.
  bool tuned = true;
  /// Where set, these receive the generated code as text.
  llvm::raw_ostream *mlirListing = nullptr;
  llvm::raw_ostream *assemblyListing = nullptr;
};

/// Compiles each function of a fused module with a memory plan. Errors go to the context's
/// diagnostics. The module is not changed, and must outlive the program's weight chunks.
mlir::FailureOr<Program> compile(mlir::ModuleOp module, const Target &target,
                                 const CodegenOptions &options = {});

} // namespace tinsmith::cpu
