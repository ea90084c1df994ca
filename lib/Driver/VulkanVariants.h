// A module's shaders for each kind of GPU, and the host code around them.
#pragma once

#include "tinsmith/Driver/Module.h"
#include "tinsmith/Target/CPU/Compile.h"
#include "tinsmith/Target/Vulkan/Compile.h"

namespace tinsmith {

class VulkanVariants {
public:
  /// The module has been through every phase. A variant that adds nothing is left out.
  llvm::Error generate(Module &module, llvm::ArrayRef<vulkan::Variant> wanted,
                       llvm::ArrayRef<std::string> keepF32, const vulkan::CodegenOptions &options);
  mlir::FailureOr<std::vector<Program>> withHostCode(cpu::Target target,
                                                     const cpu::CodegenOptions &options) const;
  /// For another engine, which cannot run kernels on the CPU.
  llvm::Expected<std::map<std::string, std::string>> describe(const Module &module) const;

private:
  std::optional<Module> inHalves;
  std::vector<vulkan::DeviceCode> variants;
};

} // namespace tinsmith
