// A module's shaders for each kind of GPU, and the host code around them.
#include "VulkanVariants.h"

using namespace mlir;

namespace tinsmith {

static bool isWhollyOnDevice(const vulkan::DeviceCode &code) {
  return code.placement.reasons.empty();
}

llvm::Error VulkanVariants::generate(Module &module, ArrayRef<vulkan::Variant> wanted,
                                     ArrayRef<std::string> keepF32,
                                     const vulkan::CodegenOptions &options) {
  if (wanted.front().halves) {
    inHalves = module.clone();
    std::unique_ptr<PassManager> passes = inHalves->makePassManager();
    vulkan::buildHalvesPipeline(*passes, keepF32);
    if (llvm::Error error = inHalves->run(*passes))
      return error;
  }
  for (const vulkan::Variant &variant : wanted) {
    FailureOr<vulkan::DeviceCode> code =
        vulkan::compile((variant.halves ? *inHalves : module).op(), variant, options);
    if (failed(code))
      return module.takeError();
    // No device would come to a variant that needs all that an earlier one does. And one without
    // any shader would hide that there is no suitable device.
    bool isShadowed = llvm::any_of(variants, [&](const vulkan::DeviceCode &earlier) {
      return std::ranges::includes(code->features, earlier.features);
    });
    if (variants.empty() || (!isShadowed && !code->shaders.empty()))
      variants.push_back(std::move(*code));
  }
  return llvm::Error::success();
}

FailureOr<std::vector<Program>>
VulkanVariants::withHostCode(cpu::Target target, const cpu::CodegenOptions &options) const {
  // Code that only makes dispatches runs on any processor.
  if (llvm::all_of(variants, isWhollyOnDevice))
    target.features.clear();
  auto offloaded = llvm::map_to_vector(variants, [](const vulkan::DeviceCode &code) {
    return cpu::Offloaded{code.module, code.placement};
  });
  FailureOr<std::vector<Program>> programs = cpu::compile(offloaded, target, options);
  if (failed(programs))
    return failure();
  for (auto [program, code] : llvm::zip_equal(*programs, variants)) {
    program.shaders = code.shaders;
    program.deviceFeatures = code.features;
  }
  return programs;
}

llvm::Expected<std::map<std::string, std::string>>
VulkanVariants::describe(const Module &module) const {
  const vulkan::DeviceCode &best = variants.front();
  if (isWhollyOnDevice(best))
    return vulkan::describeForOtherEngines(llvm::filter_to_vector(variants, isWhollyOnDevice));
  ModuleOp(best.module).walk([&](tin::KernelOp kernel) {
    if (std::string reason = best.placement.reasons.lookup(kernel); !reason.empty())
      kernel.emitError("has no shader, as ")
          << reason << "; cut it off, or compile to a .tin file, which runs it on the CPU";
  });
  return module.takeError();
}

} // namespace tinsmith
