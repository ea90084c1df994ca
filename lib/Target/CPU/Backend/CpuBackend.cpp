// The target `cpu`: every kernel is native code.
#include "tinsmith/Backend/TuningFile.h"
#include "tinsmith/Target/CPU/Backend.h"

using namespace mlir;

namespace tinsmith::cpu {
namespace {

class CpuBackend : public NativeBackend {
public:
  using NativeBackend::NativeBackend;

  static llvm::Expected<std::unique_ptr<Backend>> create(StringRef target, const Options &options) {
    if (target.contains(','))
      return llvm::createStringError("in the target '" + target + "', nothing can follow 'cpu'");
    auto processors = Processors::lookUp(options, options.text(kPrecisionOption));
    if (!processors)
      return processors.takeError();
    auto backend = std::make_unique<CpuBackend>(target, options, std::move(*processors));
    if (llvm::Error error = tuningChoicesOf(options).moveInto(backend->tuning.choices))
      return std::move(error);
    if (size_t trial = 0; llvm::to_integer(options.text(kTuningTrialOption), trial))
      backend->tuning.trial = trial;
    return backend;
  }

  Traits traits() const override { return {.takesSeveralModels = true}; }

  PhaseBuilders phases() const override {
    PhaseBuilders phases = NativeBackend::phases();
    if (!options().flag(kKeepSignatureOption))
      phases[Phase::Legalize] = [legalize = phases[Phase::Legalize]](OpPassManager &passes) {
        legalize(passes);
        buildSplitBatchPipeline(passes);
      };
    return phases;
  }

  llvm::Expected<Output> serialize(ArrayRef<ModuleOp> modules,
                                   const OutputRequest &request) const override {
    llvm::Expected<Output> output = NativeBackend::serialize(modules, request);
    for (ModuleOp module : modules)
      if (output && tuning.trial)
        llvm::append_range(output->decisions, decisionsOf(module));
    return output;
  }
};

} // namespace

BackendRegistration backendRegistration() {
  std::vector<const Option *> options = processorOptions();
  llvm::append_values(options, &kTuningFileOption, &kTuningChoicesOption, &kTuningTrialOption);
  return {"the target cpu", {"cpu"}, options, CpuBackend::create, registerPasses, registerDialects};
}

} // namespace tinsmith::cpu
