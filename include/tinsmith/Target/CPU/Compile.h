// From a simplified graph to native code.
#pragma once

#include "tinsmith/Conversion/Program.h"
#include "tinsmith/Target/CPU/LinkedCode.h"
#include "tinsmith/Target/CPU/Target.h"
#include "tinsmith/Target/CPU/Tuning.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace tinsmith::cpu {

/// Rewrites a graph into the ops that the CPU's kernels take. It runs on a module, between
/// decomposition and layout.
void buildLegalizePipeline(mlir::OpPassManager &passes);
/// It runs on a module, before layout, and may change the types of its function.
void buildSplitBatchPipeline(mlir::OpPassManager &passes);
/// Splits convolutions and norms into parts that the processor computes faster. It runs on a
/// module, just before layout.
void buildSplitLayersPipeline(mlir::OpPassManager &passes, const Target &target);
/// What the CPU adds between layout and fusion. It runs on a module.
/// With `narrowsWeights`, GEMMs will pack their float weights in 16 bits.
void buildPrepareKernelsPipeline(mlir::OpPassManager &passes, bool narrowsWeights);
/// What follows that for a Cortex-M: integers alone, and little memory.
void buildMicrocontrollerPipeline(mlir::OpPassManager &passes);

struct DeviceOptions {
  /// Empty for this machine's.
  std::string triple;
  /// Separated by commas. Each gets a variant. "all" stands for a ladder of them.
  std::string cpus = "native";
  std::string precision = "f32";
  /// A processor whose tile sizes to use instead, to test them on a machine with narrower vectors.
  std::string tilesFor;
};

/// These run on a fused module, in this order. The memory plan comes before the last two. Each
/// leaves alone what it has done before, and the kernels of other devices.
void buildAssignDevicesPipeline(mlir::OpPassManager &passes, const DeviceOptions &options);
void buildChainPipeline(mlir::OpPassManager &passes);
/// Without `tuned`, every kernel that can takes the generic path.
void buildSelectLoweringPipeline(mlir::OpPassManager &passes, bool tuned, Tuning tuning = {});
/// Of the ladder of `--cpu all`, it keeps the variants that differ for the module.
void buildMergeVariantsPipeline(mlir::OpPassManager &passes, const DeviceOptions &options);
void buildGenerateKernelsPipeline(mlir::OpPassManager &passes);
void buildLowerPipeline(mlir::OpPassManager &passes);

void registerPasses();
/// The dialects that generated code is written in.
void registerDialects(mlir::DialectRegistry &registry);

struct SerializeOptions {
  /// Where set, these receive the generated code as text.
  llvm::raw_ostream *mlirListing = nullptr;
  llvm::raw_ostream *assemblyListing = nullptr;
  /// Where set, it receives the code, and the programs have none.
  LinkedCode *linked = nullptr;
};

/// A program for each variant, with the entry points of all the modules, which share the weights
/// that are equal. The modules must outlive the programs' weight chunks.
mlir::FailureOr<std::vector<Program>> serialize(llvm::ArrayRef<mlir::ModuleOp> modules,
                                                const SerializeOptions &options);

} // namespace tinsmith::cpu
