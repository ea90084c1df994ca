// The named phases of a compilation, and the registration of all dialects and passes.
#include "tinsmith/Driver/Pipelines.h"

#include "tinsmith/Conversion/Integer/Passes.h"
#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Dialect/Tin/Layout/Passes.h"
#include "tinsmith/Dialect/Tin/Quantize/Passes.h"
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"
#include "tinsmith/Target/CPU/Compile.h"
#include "tinsmith/Target/NPU/Capabilities.h"
#include "tinsmith/Target/NPU/Passes.h"
#include "tinsmith/Target/Vulkan/Compile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

#include <mutex>

using namespace mlir;

namespace tinsmith {
namespace {

void buildSimplify(OpPassManager &passes, Backend backend) {
  passes.addNestedPass<func::FuncOp>(quantization::createLowerQuantTypesPass());
  tin::buildSimplifyPipeline(passes, tin::buildShapeCleanupPipeline);
}

void buildLegalize(OpPassManager &passes, Backend backend) {
  (backend == Backend::Vulkan ? vulkan::buildLegalizePipeline : cpu::buildLegalizePipeline)(passes);
}

void buildLayout(OpPassManager &passes, Backend backend) {
  tin::buildLayoutPipeline(passes);
  (backend == Backend::Vulkan ? vulkan::buildPrepareKernelsPipeline
                              : cpu::buildPrepareKernelsPipeline)(passes);
}

void buildFuse(OpPassManager &passes, Backend backend) {
  passes.addNestedPass<func::FuncOp>(
      kernels::createFusePass({backend == Backend::Vulkan ? "vulkan" : "cpu"}));
}

void buildPlanMemory(OpPassManager &passes, Backend backend) {
  if (backend == Backend::Vulkan)
    return vulkan::buildPlanMemoryPipeline(passes);
  cpu::buildChainPipeline(passes);
  passes.addNestedPass<func::FuncOp>(kernels::createPlanMemoryPass());
}

constexpr PhaseDescription kPhases[] = {
    {Phase::Import, "import", "Reads the model", nullptr},
    {Phase::Simplify, "simplify", "Makes the graph smaller, for any target", buildSimplify},
    {Phase::Legalize, "legalize", "Rewrites the ops that the target has no kernel for",
     buildLegalize},
    {Phase::Layout, "layout", "Chooses layouts, and turns data movement into indexing",
     buildLayout},
    {Phase::Fuse, "fuse", "Groups ops into kernels", buildFuse},
    {Phase::PlanMemory, "plan-memory", "Places each kernel's result", buildPlanMemory},
};

} // namespace

llvm::Expected<Backend> backendNamed(StringRef target) {
  if (target == "cpu")
    return Backend::Cpu;
  if (target == "vulkan" || target == "vulkan,cpu")
    return Backend::Vulkan;
  if (!npu::Target::isNamedBy(target))
    return llvm::createStringError("unknown target '" + target +
                                   "'; the targets are: cpu, vulkan, " + npu::Target::names());
  llvm::Expected<npu::Target> npu = npu::Target::lookUp(target);
  if (!npu)
    return npu.takeError();
  if (npu->fallback != npu::Target::Fallback::Cpu)
    return llvm::createStringError("the target '" + target + "' writes no .tin file; add ',cpu'");
  return Backend::Cpu;
}

ArrayRef<PhaseDescription> phases() { return kPhases; }

void buildPhases(OpPassManager &modulePasses, Phase after, Phase last, Backend backend) {
  for (const PhaseDescription &description : kPhases)
    if (after < description.phase && description.phase <= last)
      description.build(modulePasses, backend);
}

std::vector<StringRef> splitPipeline(StringRef text) {
  std::vector<StringRef> steps;
  size_t start = 0;
  int depth = 0;
  for (auto [position, character] : llvm::enumerate(text)) {
    depth += StringRef("({").contains(character) - StringRef(")}").contains(character);
    if (character == ',' && depth == 0)
      steps.push_back(text.slice(std::exchange(start, position + 1), position).trim());
  }
  steps.push_back(text.substr(start).trim());
  llvm::erase(steps, "");
  return steps;
}

llvm::Error addStep(OpPassManager &modulePasses, StringRef step) {
  registerPasses();
  std::string complaint;
  llvm::raw_string_ostream stream(complaint);
  auto complain = [&](const Twine &message) {
    stream << message;
    return failure();
  };
  // MLIR's parser would have the user spell out which passes run on functions.
  auto [name, options] = step.split('{');
  const PassRegistryEntry *entry = PassPipelineInfo::lookup(name.trim());
  entry = entry ? entry : PassInfo::lookup(name.trim());
  bool plain = entry && (!step.contains('{') || options.consume_back("}"));
  if (succeeded(plain ? entry->addToPipeline(modulePasses, options, complain)
                      : parsePassPipeline(step, modulePasses, stream)))
    return llvm::Error::success();
  if (complaint.empty())
    complaint = "an option is unknown or has a wrong value";
  return llvm::createStringError("cannot read the pipeline '" + step +
                                 "': " + StringRef(complaint).trim());
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<tin::TinDialect, func::FuncDialect>();
  quantization::registerDialects(registry);
  cpu::registerDialects(registry);
}

void registerPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerCanonicalizerPass();
    registerCSEPass();
    tin::registerSimplifyPasses();
    tin::registerLayoutPasses();
    integer::registerIntegerPasses();
    quantization::registerQuantizePasses();
    kernels::registerKernelsPasses();
    cpu::registerPasses();
    vulkan::registerPasses();
    npu::registerPasses();
    // A phase that is a single pass goes by that pass's name.
    for (const PhaseDescription &description : kPhases)
      if (description.build && !PassInfo::lookup(description.name))
        PassPipelineRegistration<>(
            description.name, description.summary,
            [build = description.build](OpPassManager &passes) { build(passes, Backend::Cpu); });
  });
}

} // namespace tinsmith
