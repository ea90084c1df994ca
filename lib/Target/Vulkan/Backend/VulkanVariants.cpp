// A module's shaders for each kind of GPU, and the host code around them.
#include "VulkanVariants.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

using namespace mlir;

namespace tinsmith::vulkan {

static bool isWhollyOnDevice(const DeviceCode &code) { return code.placement.reasons.empty(); }

LogicalResult VulkanVariants::generate(ModuleOp module, ArrayRef<Variant> wanted,
                                       ArrayRef<std::string> keepF32,
                                       const CodegenOptions &options) {
  if (wanted.front().halves) {
    inF16 = module.clone();
    PassManager passes(module.getContext());
    buildHalvesPipeline(passes, keepF32);
    if (failed(passes.run(*inF16)))
      return failure();
  }
  for (const Variant &variant : wanted) {
    FailureOr<DeviceCode> code = compile(variant.halves ? *inF16 : module, variant, options);
    if (failed(code))
      return failure();
    // No device would come to a variant that needs all that an earlier one does. And one without
    // any shader would hide that there is no suitable device.
    bool isShadowed = llvm::any_of(variants, [&](const DeviceCode &earlier) {
      return std::ranges::includes(code->features, earlier.features);
    });
    if (variants.empty() || (!isShadowed && !code->shaders.empty()))
      variants.push_back(std::move(*code));
  }
  return success();
}

FailureOr<std::vector<Program>>
VulkanVariants::withHostCode(cpu::Target target, const cpu::CodegenOptions &options) const {
  // Code that only makes dispatches runs on any processor.
  if (llvm::all_of(variants, isWhollyOnDevice))
    target.features.clear();
  auto offloaded = llvm::map_to_vector(
      variants, [](const DeviceCode &code) { return cpu::Offloaded{code.module, code.placement}; });
  FailureOr<std::vector<Program>> programs = cpu::compile(offloaded, target, options);
  if (failed(programs))
    return failure();
  for (auto [program, code] : llvm::zip_equal(*programs, variants)) {
    program.shaders = code.shaders;
    program.deviceFeatures = code.features;
  }
  return programs;
}

FailureOr<std::map<std::string, std::string>> VulkanVariants::describe() const {
  const DeviceCode &best = variants.front();
  if (isWhollyOnDevice(best))
    return describeForOtherEngines(llvm::filter_to_vector(variants, isWhollyOnDevice));
  ModuleOp(best.module).walk([&](tin::KernelOp kernel) {
    if (std::string reason = best.placement.reasons.lookup(kernel); !reason.empty())
      kernel.emitError("has no shader, as ")
          << reason << "; cut it off, or compile to a .tin file, which runs it on the CPU";
  });
  return failure();
}

} // namespace tinsmith::vulkan
