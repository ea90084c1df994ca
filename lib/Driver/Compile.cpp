// Takes modules through a back end's phases to its output.
#include "tinsmith/Driver/Compile.h"

#include "DimOption.h"
#include "Resume.h"

#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Dialect/Tin/IR/Codegen.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"
#include "tinsmith/Dialect/Tin/Layout/Passes.h"
#include "tinsmith/Driver/Interface.h"
#include "tinsmith/Driver/Runnable.h"
#include "tinsmith/Driver/Signature.h"

using namespace mlir;

namespace tinsmith {
namespace {

/// Up to this phase, a module holds no generated code.
constexpr Phase kLastGraphPhase = Phase::PlanMemory;

void nameInputsAndOutputs(func::FuncOp function) {
  Builder builder(function.getContext());
  for (auto [index, name] : llvm::enumerate(inputNames(function)))
    function.setArgAttr(index, tin::TinDialect::kNameAttr, builder.getStringAttr(name));
  for (auto [index, name] : llvm::enumerate(outputNames(function)))
    function.setResultAttr(index, tin::TinDialect::kNameAttr, builder.getStringAttr(name));
}

bool hasStates(const Module &module) {
  return llvm::any_of(module.op().getOps<func::FuncOp>(), [](func::FuncOp function) {
    return llvm::any_of(llvm::seq(function.getNumArguments()), [&](unsigned input) {
      return function.getArgAttr(input, tin::TinDialect::kStateAttr);
    });
  });
}

bool hasDevices(const Module &module) {
  return llvm::any_of(module.op().getOps<func::FuncOp>(),
                      [](func::FuncOp function) { return function->hasAttr(tin::kCpuAttr); });
}

/// Checks a module, and records its signature as the model has it, before passes rewrite that.
llvm::Error prepare(Module &module, const Backend &backend, const Schedule &schedule) {
  // The early phases also take ops that could not run, so that such a graph can be looked at.
  bool mustRun = schedule.stopAfter > Phase::Fuse || backend.traits().needsStaticShapes;
  if (llvm::Error error = mustRun ? checkRunnable(module) : module.runPasses("lower-quant-types"))
    return error;
  module.op().walk(nameInputsAndOutputs);
  if (schedule.resumeAfter != Phase::Import)
    return llvm::Error::success();
  noteQuantization(module);
  return checkInput(module, backend);
}

llvm::Error prepareStates(MutableArrayRef<Module> modules, const Options &options, Phase done) {
  std::vector<StatePattern> states = options.pairs(kStateOption);
  // Later phases may have changed the signature, in ways that a state would have prevented.
  if (done <= Phase::Simplify)
    return declareStates(modules, states);
  if (!states.empty() && llvm::none_of(modules, hasStates))
    return llvm::createStringError(modules.front().name() +
                                   ": it is too late for states; pass --state with --stop-after");
  return llvm::Error::success();
}

void buildPhases(OpPassManager &passes, const Backend &backend, Phase after, Phase last) {
  for (const auto &[phase, build] : backend.phases())
    if (after < phase && phase <= last)
      build(passes);
}

llvm::Error runPhasesOn(Module &module, const Backend &backend, const Schedule &schedule) {
  FailureOr<Phase> resumed = phaseToResumeAfter(module.op(), backend, schedule.resumeAfter);
  if (failed(resumed))
    return module.takeError();
  Phase done = *resumed, last = std::max(schedule.stopAfter, done);
  if (done < Phase::SelectLowering && Phase::SelectLowering <= last &&
      backend.phases().contains(Phase::SelectLowering))
    noteOptions(module.op(), backend);

  std::unique_ptr<PassManager> graphPasses = module.makePassManager(),
                               codePasses = module.makePassManager();
  if (schedule.instrument &&
      (failed(schedule.instrument(*graphPasses)) || failed(schedule.instrument(*codePasses))))
    return module.takeError();
  // Reshapes are explained while they still stand in the graph, outside any kernel.
  Phase explained = schedule.explainsReshapes ? std::clamp(Phase::Layout, done, last) : done;
  buildPhases(*graphPasses, backend, done, explained);
  if (schedule.explainsReshapes)
    graphPasses->addPass(tin::createExplainReshapesPass());
  // Only kernels are generated and lowered on several threads.
  Phase lastSerial = backend.phases().contains(Phase::GenerateKernels) ? kLastGraphPhase : last;
  buildPhases(*graphPasses, backend, explained, std::min(last, lastSerial));
  buildPhases(*codePasses, backend, std::max(done, lastSerial), last);
  if (llvm::Error error = module.run(*graphPasses))
    return error;
  return codePasses->empty() ? llvm::Error::success() : module.runOnThreads(*codePasses);
}

} // namespace

llvm::Error applyOptions(Module &module, const Options &options) {
  std::vector<std::string> disabled = options.list(kDisableOption);
  if (!options.flag(kTunedOption))
    llvm::append_values(disabled, "attention", "chains");
  return kernels::disable(module.op(), disabled);
}

llvm::Error runPhases(MutableArrayRef<Module> modules, const Backend &backend,
                      const Schedule &schedule) {
  if (schedule.stopAfter > Phase::Import && schedule.resumeAfter <= kLastGraphPhase) {
    for (Module &module : modules) {
      if (llvm::Error error = applyOptions(module, backend.options()))
        return error;
      if (llvm::Error error = prepare(module, backend, schedule))
        return error;
    }
    if (llvm::Error error = prepareStates(modules, backend.options(), schedule.resumeAfter))
      return error;
    if (llvm::Error error = declareDimSizes(modules, backend.options()))
      return error;
  }
  for (Module &module : modules)
    if (llvm::Error error = runPhasesOn(module, backend, schedule))
      return error;
  return llvm::Error::success();
}

llvm::Expected<Output> compile(MutableArrayRef<Module> modules, const Backend &backend,
                               const OutputRequest &request, const Schedule &schedule) {
  llvm::Expected<Format> format = findFormat(backend, request.format);
  if (!format)
    return format.takeError();
  // A module that is resumed may have its devices already.
  if (std::optional<Options> options = backend.optionsForLibrary();
      options && format->kind == Format::Kind::Library && llvm::none_of(modules, hasDevices)) {
    llvm::Expected<std::unique_ptr<Backend>> forLibrary = createBackend(backend.target(), *options);
    if (!forLibrary)
      return forLibrary.takeError();
    return compile(modules, **forLibrary, request, schedule);
  }
  if (modules.size() > 1 && !backend.traits().takesSeveralModels)
    return llvm::createStringError("the target " + backend.target() +
                                   " does not take several models; compile each alone");
  SmallVector<ModuleOp> ops = llvm::map_to_vector(modules, std::mem_fn(&Module::op));
  if (llvm::Error error = withDiagnostics(backend.checkRequest(ops, request), modules))
    return std::move(error);
  for (ModuleOp op : ops) {
    if (format->kind == Format::Kind::Library)
      op->setAttr(tin::kLinkedAttr, UnitAttr::get(op.getContext()));
    // An engine that reads the files gives each dimension its size by name.
    if (format->kind == Format::Kind::Folder)
      tin::tieAliases(op);
    if (ops.size() > 1)
      op->setAttr(tin::kSharesWeightsAttr, UnitAttr::get(op.getContext()));
  }
  if (llvm::Error error = runPhases(modules, backend, schedule))
    return std::move(error);
  llvm::Expected<Output> output = backend.serialize(ops, request);
  if (!output)
    return withDiagnostics(output.takeError(), modules);
  return output;
}

llvm::Expected<ArtifactBuffer> compileForHost(Module module, Phase resumeAfter) {
  llvm::Expected<std::unique_ptr<Backend>> backend = createBackend();
  if (!backend)
    return backend.takeError();
  llvm::Expected<Output> output = compile(module, **backend, {}, {.resumeAfter = resumeAfter});
  if (!output)
    return output.takeError();
  return std::move(*output->artifact);
}

llvm::Expected<Format> findFormat(const Backend &backend, StringRef name) {
  SmallVector<StringRef> names;
  for (const Format &format : backend.formats()) {
    if (format.name == name)
      return format;
    names.push_back(format.name);
  }
  std::string remedy;
  for (const BackendRegistration &other : registeredBackends()) {
    auto made = llvm::expectedToOptional(createBackend(other.targets.front()));
    if (made && remedy.empty() &&
        llvm::any_of((*made)->formats(), [&](const Format &x) { return x.name == name; }))
      remedy = "; that needs --target " + other.targets.front();
  }
  return llvm::createStringError("the target " + backend.target() + " cannot emit '" + name +
                                 "'; it has: " + llvm::join(names, ", ") + remedy);
}

llvm::Error checkInput(const Module &module, const Backend &backend) {
  return withDiagnostics(backend.checkInput(module.op()), module);
}

llvm::Expected<Unsupported> findUnsupported(Module module, const Backend &backend, bool quantizes) {
  llvm::Expected<func::FuncOp> function = mainFunction(module);
  if (!function)
    return function.takeError();
  cutOutUnknownOps(*function);
  Unsupported found;
  if (llvm::Error error = module.run(
          [&](OpPassManager &passes) { backend.buildSupportCheck(passes, quantizes, found); }))
    return std::move(error);
  return found;
}

} // namespace tinsmith
