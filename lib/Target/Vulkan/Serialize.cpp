// From lowered shaders to SPIR-V's binary form.
#include "Serialize.h"

#include "Lowering.h"
#include "Shaders/Specializer.h"
#include "SpecializedSizes.h"

#include "tinsmith/Conversion/Kernels/Generation.h"
#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Target/Vulkan/Compile.h"

#include "mlir/Target/SPIRV/Serialization.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {

static FailureOr<DeviceCode> serializeVariant(const DeviceVariant &variant,
                                              const SymbolTable &symbols, raw_ostream *listing) {
  DeviceCode code{variant.functions};
  Features features;
  for (func::FuncOp function : variant.functions) {
    if (failed(verifyPlanned(function)))
      return failure();
    for (KernelOp kernel : llvm::make_filter_range(function.getOps<KernelOp>(), isOffloaded)) {
      if (!kernel.getLaunchesAttr())
        return kernel.emitOpError("has no shader; run generate-kernels first");
      for (LaunchAttr launch : kernel.getAllLaunches()) {
        if (!code.names.insert(launch.getCodeName()))
          continue;
        ModuleOp shader = findCode(symbols, launch.getCodeName(), kGpuAttr, variant.gpu);
        if (!shader)
          return failure();
        if (!spirvOf(shader))
          return kernel.emitOpError("has no SPIR-V yet; run the phase lower first");
        if (listing) {
          spirvOf(shader)->print(*listing, OpPrintingFlags().useLocalScope());
          *listing << '\n';
        }
        SmallVector<uint32_t, 0> words;
        if (failed(spirv::serialize(spirvOf(shader), words, {.emitSymbolName = false})))
          return failure();
        code.shaders.push_back({{words.begin(), words.end()},
                                int32_t(kernel.getNumOperands() + 1),
                                int32_t(launch.getArguments().size()),
                                subgroupSizeOf(shader)});
        if (auto choices = shader->getAttrOfType<DenseI32ArrayAttr>(kSpecializationsAttr)) {
          code.shaders.back().words = withSpecializedSizes(words);
          llvm::append_range(code.shaders.back().specializations, choices.asArrayRef());
        }
        features.merge(featuresOf(shader));
      }
    }
  }
  code.features.assign(features.begin(), features.end());
  return code;
}

FailureOr<std::vector<DeviceCode>> serializeShaders(ModuleOp module, raw_ostream *listing) {
  SymbolTable symbols(module);
  std::vector<DeviceCode> all;
  for (const DeviceVariant &variant : variantsOf(module)) {
    FailureOr<DeviceCode> code = serializeVariant(variant, symbols, listing);
    if (failed(code))
      return failure();
    all.push_back(std::move(*code));
  }
  return all;
}

LogicalResult addShaders(ModuleOp module, MutableArrayRef<Program> programs, raw_ostream *listing) {
  FailureOr<std::vector<DeviceCode>> variants = serializeShaders(module, listing);
  if (failed(variants))
    return failure();
  for (auto [program, code] : llvm::zip_equal(programs, *variants)) {
    program.shaders = std::move(code.shaders);
    program.deviceFeatures = std::move(code.features);
  }
  return success();
}

} // namespace tinsmith::vulkan
