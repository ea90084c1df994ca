// From a simplified graph to SPIR-V.
#pragma once

#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Conversion/Program.h"
#include "tinsmith/Target/Vulkan/Variant.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

#include <map>

namespace tinsmith::vulkan {

/// These run on a module: before layout, between layout and fusion, and after fusion.
void buildLegalizePipeline(mlir::OpPassManager &passes);
void buildPrepareKernelsPipeline(mlir::OpPassManager &passes);
void buildPlanMemoryPipeline(mlir::OpPassManager &passes);
/// Turns a fused module into that of the variants with f16, and plans its memory.
void buildHalvesPipeline(mlir::OpPassManager &passes, llvm::ArrayRef<std::string> keepF32);
void registerPasses();
void registerDialects(mlir::DialectRegistry &registry);

struct CodegenOptions {
  /// Without it, every kernel that can takes the generic path.
  bool tuned = true;
  /// Where set, it receives the shaders as text.
  llvm::raw_ostream *listing = nullptr;
};

/// One variant of a module.
struct DeviceCode {
  mlir::ModuleOp module;
  std::vector<Shader> shaders;
  /// Those that the shaders really use, sorted.
  std::vector<std::string> features;
  kernels::Placement placement;
};

/// Makes a shader for each kernel of a module with a memory plan, or says why it cannot.
mlir::FailureOr<DeviceCode> compile(mlir::ModuleOp module, const Variant &variant,
                                    const CodegenOptions &options = {});

/// The shaders, the weights and a description in JSON, by file name.
std::map<std::string, std::string> describeForOtherEngines(llvm::ArrayRef<DeviceCode> variants);

} // namespace tinsmith::vulkan
