// Passes and phases by name, and the registration of all dialects and passes.
#include "tinsmith/Driver/Pipelines.h"

#include "tinsmith/Conversion/Integer/Passes.h"
#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Dialect/Tin/Layout/Passes.h"
#include "tinsmith/Dialect/Tin/Quantize/Passes.h"
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

#include <mutex>

using namespace mlir;

namespace tinsmith {

std::optional<Phase> phaseNamed(StringRef name) {
  for (const PhaseDescription &description : kPhases)
    if (description.name == name && description.phase != Phase::Import)
      return description.phase;
  return std::nullopt;
}

llvm::Error addPhase(OpPassManager &modulePasses, Phase phase, StringRef target, Options options) {
  options.setFlag(kKeepSignatureOption, true);
  llvm::Expected<std::unique_ptr<Backend>> backend = createBackend(target, options);
  if (!backend)
    return backend.takeError();
  if (PhaseBuilders phases = (*backend)->phases(); phases.contains(phase))
    phases[phase](modulePasses);
  return llvm::Error::success();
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
  if (std::optional<Phase> phase = phaseNamed(step))
    return addPhase(modulePasses, *phase);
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
  for (const BackendRegistration &backend : registeredBackends())
    backend.registerDialects(registry);
}

static void registerPhase(const PhaseDescription &description) {
  auto build = [&description](OpPassManager &passes, StringRef options,
                              function_ref<LogicalResult(const Twine &)> complain) {
    if (!options.empty())
      return complain("the phase " + description.name + " has no options");
    llvm::Error error = addPhase(passes, description.phase);
    return error ? complain(llvm::toString(std::move(error))) : success();
  };
  registerPassPipeline(description.name, description.summary, build,
                       [](function_ref<void(const mlir::detail::PassOptions &)> show) {
                         show(mlir::detail::PassOptions());
                       });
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
    for (const BackendRegistration &backend : registeredBackends())
      backend.registerPasses();
    // A pass may have a phase's name. With options, or inside a nested pipeline, that is the pass.
    for (const PhaseDescription &description : kPhases)
      if (phaseNamed(description.name) && !PassInfo::lookup(description.name))
        registerPhase(description);
  });
}

} // namespace tinsmith
