// What `generate-kernels` does on any device: each distinct kernel's code is made once.
#include "tinsmith/Conversion/Kernels/Generation.h"

#include "Fingerprint.h"

#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Dialect/Tin/IR/Interruption.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/ThreadPool.h"

#include <deque>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {
namespace {

/// The first of the kernels that share some code.
struct Job {
  KernelOp kernel;
  LoweringAttr lowering;
  std::vector<std::string> symbols;
  std::string name;
  GeneratedCode code;
};

/// One lowering of a kernel, and its own names for the job's dimensions.
struct Use {
  Job *job;
  std::vector<std::string> symbols;
};

class CodeLibrary {
public:
  CodeLibrary(ModuleOp module, const KernelGenerator &generator)
      : module(module), symbols(module), generator(generator) {}

  LogicalResult run() {
    SmallVector<KernelOp> kernels = waitingKernels(module);
    if (kernels.empty())
      return success();
    AnonymousModule anonymous(module);
    auto uses = llvm::map_to_vector(anonymous.copy ? waitingKernels(*anonymous.copy) : kernels,
                                    [&](KernelOp kernel) { return usesOf(kernel); });
    auto generate = [&](size_t number) {
      Job &job = jobs[number];
      job.code = generator.generate(job.kernel, job.lowering, job.name);
      return success();
    };
    if (failed(forEachInParallel(module.getLoc(), jobs.size(), generate)))
      return failure();
    for (auto [kernel, own] : llvm::zip_equal(kernels, uses))
      attach(kernel, own, anonymous.originalNames);
    return success();
  }

private:
  SmallVector<KernelOp> waitingKernels(ModuleOp root) const {
    SmallVector<KernelOp> kernels;
    for (func::FuncOp function : root.getOps<func::FuncOp>())
      for (KernelOp kernel : function.getOps<KernelOp>())
        if (!kernel.getChained() && !kernel.getLaunchesAttr() && generator.takes(kernel))
          kernels.push_back(kernel);
    return kernels;
  }

  Attribute deviceOf(KernelOp kernel) const {
    return kernel->getParentOp()->getAttr(generator.deviceAttribute);
  }

  SmallVector<Use> usesOf(KernelOp kernel) {
    std::vector<std::string> names;
    std::string key = generator.extraKey ? generator.extraKey(kernel) : "";
    auto addressOf = [](Attribute x) {
      return llvm::formatv("@{0}", x.getAsOpaquePointer()).str();
    };
    key += addressOf(deviceOf(kernel));
    for (KernelOp stage : chainOf(kernel))
      key +=
          fingerprint(stage, names) + (stage == kernel ? "" : addressOf(stage.getLoweringAttr()));
    return llvm::map_to_vector(kernel.getAllLowerings(), [&](LoweringAttr lowering) {
      Job *&job = byKey[key + addressOf(lowering)];
      if (!job)
        job = &jobs.emplace_back(kernel, lowering, names, newName());
      return Use{job, names};
    });
  }

  std::string newName() {
    std::string name;
    do
      name = generator.stem.str() + std::to_string(nextNumber++);
    while (symbols.lookup(name));
    return name;
  }

  void attach(KernelOp kernel, ArrayRef<Use> uses, const Renaming &originalNames) {
    for (const Use &use : uses)
      if (!use.job->code.refusal.empty())
        return moveToHost(kernel, use.job->code.refusal);
    SmallVector<Attribute> launches;
    for (const Use &use : uses) {
      for (OwningOpRef<ModuleOp> &code : std::exchange(use.job->code.modules, {})) {
        code.get()->setAttr(generator.deviceAttribute, deviceOf(kernel));
        module.push_back(code.release());
      }
      Renaming renaming = originalNames;
      for (auto [theirs, own] : llvm::zip_equal(use.job->symbols, use.symbols))
        renaming[theirs] = originalNames.contains(own) ? originalNames.at(own) : own;
      launches.push_back(renaming.empty() ? use.job->code.launch
                                          : replacerFor(renaming).replace(use.job->code.launch));
    }
    kernel.setLaunchesAttr(ArrayAttr::get(kernel.getContext(), launches));
  }

  ModuleOp module;
  SymbolTable symbols;
  const KernelGenerator &generator;
  std::deque<Job> jobs;
  llvm::StringMap<Job *> byKey;
  size_t nextNumber = 0;
};

} // namespace

LogicalResult generateKernels(ModuleOp module, const KernelGenerator &generator) {
  return CodeLibrary(module, generator).run();
}

ModuleOp findCode(const SymbolTable &symbols, StringAttr name, StringRef deviceAttribute,
                  Attribute device) {
  auto code = symbols.lookup<ModuleOp>(name);
  if (code && code->getAttr(deviceAttribute) == device)
    return code;
  symbols.getOp()->emitError("a kernel launches ")
      << name << ", which is no code for its device; resume from before generate-kernels";
  return nullptr;
}

LogicalResult forEachInParallel(Location location, size_t count,
                                function_ref<LogicalResult(size_t)> work) {
  MLIRContext *context = location.getContext();
  std::atomic<size_t> next = 0;
  std::atomic<bool> hasFailed = false;
  auto drain = [&](bool mayBeInterrupted) {
    for (size_t number = next++; number < count && !hasFailed; number = next++)
      if ((mayBeInterrupted && failed(checkInterruption(location))) || failed(work(number)))
        hasFailed = true;
  };
  std::vector<std::shared_future<void>> helpers;
  // Also after an exception, nothing may outlive this frame.
  llvm::scope_exit wait([&] {
    next = count;
    llvm::for_each(helpers, std::mem_fn(&std::shared_future<void>::wait));
  });
  for (size_t i = 1; i < std::min<size_t>(count, context->getNumThreads()); ++i)
    helpers.push_back(context->getThreadPool().async([&] { drain(/*mayBeInterrupted=*/false); }));
  drain(/*mayBeInterrupted=*/true);
  // Passes on what a handler of LLVM's fatal errors threw.
  llvm::for_each(helpers, std::mem_fn(&std::shared_future<void>::get));
  return failure(hasFailed);
}

} // namespace tinsmith::kernels
