// A module's shaders for each kind of GPU, and the host code around them.
#pragma once

#include "tinsmith/Target/CPU/Compile.h"
#include "tinsmith/Target/Vulkan/Compile.h"

namespace tinsmith::vulkan {

class VulkanVariants {
public:
  /// The module has been through every phase. A variant that adds nothing is left out.
  mlir::LogicalResult generate(mlir::ModuleOp module, llvm::ArrayRef<Variant> wanted,
                               llvm::ArrayRef<std::string> keepF32, const CodegenOptions &options);
  mlir::FailureOr<std::vector<Program>> withHostCode(cpu::Target target,
                                                     const cpu::CodegenOptions &options) const;
  /// For another engine, which cannot run kernels on the CPU.
  mlir::FailureOr<std::map<std::string, std::string>> describe() const;

private:
  mlir::OwningOpRef<mlir::ModuleOp> inF16;
  std::vector<DeviceCode> variants;
};

} // namespace tinsmith::vulkan
