// The target `vulkan`: shaders, and native code that dispatches them and runs the other kernels.
#include "../../CPU/Passes.h"
#include "../Passes.h"

#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/Layout/Passes.h"
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"
#include "tinsmith/Target/CPU/Backend.h"
#include "tinsmith/Target/Vulkan/Compile.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace tinsmith::vulkan {
namespace {

constexpr Option kKeepF32Option{
    .name = "keep-f32",
    .kind = Option::Kind::Repeated,
    .valueName = "NODE",
    .help = "Under f16, a node whose operands, weights and results stay f32."};

constexpr Option kMatricesOption{
    .name = "cooperative-matrices",
    .kind = Option::Kind::List,
    .valueName = "MxNxK/SIZE",
    .byDefault = "16x16x16/32",
    .help = "Under f16, shapes of cooperative matrices with a subgroup size. Each gets a variant.",
    .isIgnoredElsewhere = true};

constexpr Option kPortableOption{
    .name = "portable",
    .kind = Option::Kind::Flag,
    .byDefault = "true",
    .help = "Add variants for GPUs with fewer features, down to plain Vulkan 1.1 in f32.",
    .isIgnoredElsewhere = true};

constexpr StringLiteral kSpirv = "spirv";

class VulkanBackend : public cpu::NativeBackend {
public:
  using NativeBackend::NativeBackend;

  static llvm::Expected<std::unique_ptr<Backend>> create(StringRef target, const Options &options) {
    if (target.contains(',') && target.split(',').second.trim() != "cpu")
      return llvm::createStringError("in the target '" + target +
                                     "', only 'cpu' can follow 'vulkan'");
    auto processors = cpu::Processors::lookUp(options);
    if (!processors)
      return processors.takeError();
    auto backend = std::make_unique<VulkanBackend>(target, options, std::move(*processors));
    backend->gpus = {options.text(kPrecisionOption).str(), options.list(kKeepF32Option),
                     options.list(kMatricesOption), options.flag(kPortableOption)};
    if (llvm::Error error = variantsFor(backend->gpus).takeError())
      return std::move(error);
    return backend;
  }

  Traits traits() const override { return {.movesKernelsToHost = true}; }

  PhaseBuilders phases() const override {
    PhaseBuilders phases;
    phases[Phase::Simplify] = buildSimplifyPhase;
    phases[Phase::Legalize] = [this](OpPassManager &passes) {
      StringRef cacheType = options().text(kCacheTypeOption);
      passes.addPass(kernels::createPrepareStatesPass(
          {.cacheType = options().flag(kKeepSignatureOption) ? "f32" : cacheType.str(),
           .prefersF16 = gpus.precision == "f16"}));
      passes.addPass(
          tin::createExpandCompositesPass({.keep = keptComposites(), .plainAttention = false}));
      passes.addPass(tin::createDecomposePass({keptComposites()}));
      OpPassManager &functions = passes.nest<func::FuncOp>();
      functions.addPass(tin::createRecognizeDecodersPass());
      functions.addPass(createCSEPass());
      functions.addPass(cpu::createLowerRotationsPass());
      buildLegalizePipeline(passes);
    };
    phases[Phase::Layout] = [this](OpPassManager &passes) {
      tin::buildLayoutPipeline(passes);
      buildPrepareKernelsPipeline(passes, gpus);
      passes.addPass(cpu::createMarkDirectConvolutionsPass());
    };
    phases[Phase::Fuse] = [](OpPassManager &passes) {
      passes.addPass(kernels::createPlaceStatesPass());
      passes.addPass(kernels::createAppendInPlacePass());
      passes.addNestedPass<func::FuncOp>(kernels::createFusePass({"vulkan", kMostOperands}));
      passes.addPass(createKeepLengthsOnHostPass());
    };
    // Each of the GPU's passes may move kernels to the host, whose passes then catch up with those.
    bool tuned = options().flag(kTunedOption);
    auto generateForHost = [tuned](OpPassManager &passes) {
      cpu::buildSelectLoweringPipeline(passes, tuned);
      cpu::buildGenerateKernelsPipeline(passes);
    };
    phases[Phase::SelectLowering] = [this, tuned](OpPassManager &passes) {
      buildAssignDevicesPipeline(passes, gpus);
      buildSelectLoweringPipeline(passes, tuned);
      cpu::buildAssignDevicesPipeline(passes, processors.options);
      cpu::buildSelectLoweringPipeline(passes, tuned);
      cpu::buildMergeVariantsPipeline(passes, processors.options);
    };
    phases[Phase::PlanMemory] = buildPlanMemoryPipeline;
    phases[Phase::GenerateKernels] = [=](OpPassManager &passes) {
      buildGenerateKernelsPipeline(passes);
      generateForHost(passes);
    };
    phases[Phase::Lower] = [=](OpPassManager &passes) {
      buildLowerPipeline(passes);
      generateForHost(passes);
      cpu::buildLowerPipeline(passes);
    };
    return phases;
  }

  SmallVector<Format> formats() const override {
    SmallVector<Format> formats = NativeBackend::formats();
    formats.push_back(
        {kSpirv, Format::Kind::Folder, "-spirv", R"(model\.json|weights\.bin|shader\d+\.spv)"});
    return formats;
  }

  llvm::Error checkRequest(ArrayRef<ModuleOp> modules,
                           const OutputRequest &request) const override {
    if (request.format != kSpirv)
      return NativeBackend::checkRequest(modules, request);
    if (options().differsFromDefault(kStateOption))
      return llvm::createStringError("the runtime keeps the states, so shaders that stand alone "
                                     "have none; leave out --state");
    ModuleOp module = modules.front();
    auto findHostCode = [](Operation *op) {
      return WalkResult(failure(tin::isControl(op) || tin::expandsToLoop(op)));
    };
    if (module.walk(findHostCode).wasInterrupted())
      return refuseModule(module,
                          "a branch, a loop or a size that depends on data needs code on the host, "
                          "so the shaders cannot stand alone; compile to a .tin file");
    return llvm::Error::success();
  }

  llvm::Expected<Output> serialize(ArrayRef<ModuleOp> modules,
                                   const OutputRequest &request) const override {
    if (request.format != kSpirv)
      return NativeBackend::serialize(modules, request);
    FailureOr<std::map<std::string, std::string>> files = describeForOtherEngines(modules.front());
    if (failed(files))
      return diagnosed();
    return Output{.files = std::move(*files)};
  }

private:
  LogicalResult completePrograms(ModuleOp module, MutableArrayRef<Program> programs,
                                 raw_ostream *listing) const override {
    return addShaders(module, programs, listing);
  }

  DeviceOptions gpus;
};

} // namespace

BackendRegistration backendRegistration() {
  std::vector<const Option *> options = cpu::processorOptions();
  llvm::append_values(options, &kKeepF32Option, &kMatricesOption, &kPortableOption);
  return {"the target vulkan",   {"vulkan"},     options,
          VulkanBackend::create, registerPasses, registerDialects};
}

} // namespace tinsmith::vulkan
