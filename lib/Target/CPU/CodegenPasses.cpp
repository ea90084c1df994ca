// The passes from fused kernels to code in the LLVM dialect.
#include "Lowering/LlvmLowering.h"
#include "Passes.h"
#include "Select/Select.h"
#include "Select/SelectMatrixGemm.h"

#include "tinsmith/Conversion/Kernels/Generation.h"
#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Conversion/Kernels/Variants.h"
#include "tinsmith/Target/CPU/Ladder.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

#define GEN_PASS_DEF_ASSIGNDEVICESPASS
#define GEN_PASS_DEF_CHAINKERNELSPASS
#define GEN_PASS_DEF_SELECTLOWERINGPASS
#define GEN_PASS_DEF_GENERATEKERNELSPASS
#define GEN_PASS_DEF_LOWERTOLLVMPASS
#include "tinsmith/Target/CPU/Passes.h.inc"

namespace {

using Targets = DenseMap<CpuAttr, Target>;

/// Of each function, and of each module of the CPU's code.
FailureOr<Targets> targetsIn(ModuleOp module) {
  Targets targets;
  for (Operation &op : *module.getBody()) {
    auto cpu = op.getAttrOfType<CpuAttr>(kCpuAttr);
    if (!cpu && isa<func::FuncOp>(op))
      return op.emitError("has no processor; run the phase select-lowering first");
    if (!cpu || targets.contains(cpu))
      continue;
    if (llvm::Error error = Target::of(cpu).moveInto(targets[cpu]))
      return op.emitError(llvm::toString(std::move(error)));
  }
  return targets;
}

SmallVector<KernelOp> hostKernelsIn(ModuleOp module) {
  SmallVector<KernelOp> found;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    llvm::append_range(found,
                       llvm::make_filter_range(function.getOps<KernelOp>(), kernels::runsOnHost));
  return found;
}

struct AssignDevicesPass : impl::AssignDevicesPassBase<AssignDevicesPass> {
  using Base::Base;

  void runOnOperation() override {
    auto originals = llvm::filter_to_vector(getOperation().getOps<func::FuncOp>(),
                                            [](func::FuncOp x) { return !kernels::cpuOf(x); });
    if (originals.empty())
      return markAllAnalysesPreserved();
    llvm::Expected<std::vector<Target>> targets =
        Target::lookUpAll(triple, cpus, precision, tilesFor);
    if (!targets) {
      getOperation().emitError(llvm::toString(targets.takeError()));
      return signalPassFailure();
    }
    if (cpus == kAllProcessors && targets->front().convertsFloat16() &&
        llvm::any_of(hostKernelsIn(getOperation()), float16ConversionIn))
      llvm::erase_if(*targets, std::not_fn(std::mem_fn(&Target::convertsFloat16)));
    SmallVector<CpuAttr> done;
    for (const Target &target : variantsFor(*targets, hostKernelsIn(getOperation()),
                                            getOperation()->hasAttr(kSharesWeightsAttr))) {
      CpuAttr cpu = target.toAttribute(&getContext());
      if (llvm::is_contained(done, cpu))
        continue;
      kernels::assignDevice(done.empty() ? kernels::Functions(originals)
                                         : kernels::copyFunctions(originals),
                            kCpuAttr, cpu);
      done.push_back(cpu);
    }
  }
};

struct ChainKernelsPass : impl::ChainKernelsPassBase<ChainKernelsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.isExternal() && !kernels::isDisabled(function, kernels::Switch::Chains))
      chainKernels(function.front());
  }
};

struct SelectLoweringPass : impl::SelectLoweringPassBase<SelectLoweringPass> {
  using Base::Base;

  void runOnOperation() override {
    auto kernels = llvm::filter_to_vector(hostKernelsIn(getOperation()),
                                          [](KernelOp x) { return !x.getLoweringAttr(); });
    if (kernels.empty())
      markAllAnalysesPreserved();
    FailureOr<Targets> targets = targetsIn(getOperation());
    if (failed(targets))
      return signalPassFailure();
    bool isTuning = tuning.trial || !tuning.choices.empty();
    SelectOptions options{tuned, getOperation()->hasAttr(kSharesWeightsAttr),
                          isTuning ? &tuning : nullptr};
    for (KernelOp kernel : kernels)
      record(kernel, selectLowering(kernel, targets->at(kernels::cpuOf(kernel)), options));
  }

  void record(KernelOp kernel, const Selection &selection) {
    MLIRContext *context = &getContext();
    kernel.setLoweringAttr(selection.lowering.toAttribute(context));
    if (const auto &version = selection.version)
      kernel.setVersionsAttr(ArrayAttr::get(
          context, VersionAttr::get(context, dimAttribute(context, version->size), version->atMost,
                                    version->lowering.toAttribute(context))));
    if (tuning.trial)
      noteDecisions(kernel, selection.decisions);
  }

  Tuning tuning;
};

kernels::GeneratedCode generateLaunch(KernelOp kernel, LoweringAttr lowering, const Target &target,
                                      StringRef name) {
  SmallVector<KernelOp> chain = chainOf(kernel);
  KernelCode code = chain.size() > 1 ? generateChain(chain, target, name)
                                     : generateKernel(kernel, lowering, target, name);
  MLIRContext *context = kernel.getContext();
  code.stages.insert(code.stages.begin(), std::move(code.module));
  return {std::move(code.stages),
          LaunchAttr::get(context, FlatSymbolRefAttr::get(context, name),
                          dimAttribute(context, code.tasks),
                          dimAttribute(context, code.scratchBytes), code.arguments)};
}

struct GenerateKernelsPass : impl::GenerateKernelsPassBase<GenerateKernelsPass> {
  void runOnOperation() override {
    if (failed(generate()))
      signalPassFailure();
  }

  LogicalResult generate() {
    ModuleOp module = getOperation();
    FailureOr<Targets> targets = targetsIn(module);
    if (failed(targets))
      return failure();
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      if (failed(kernels::verifyPlanned(function)))
        return failure();
    auto waiting = llvm::filter_to_vector(hostKernelsIn(module),
                                          [](KernelOp x) { return !x.getLaunchesAttr(); });
    if (waiting.empty())
      markAllAnalysesPreserved();
    auto targetOf = [&](KernelOp kernel) -> const Target & {
      return targets->at(kernels::cpuOf(kernel));
    };
    for (KernelOp kernel : waiting)
      if (failed(verifyLowering(kernel, targetOf(kernel))))
        return failure();
    auto generate = [&](KernelOp kernel, LoweringAttr lowering, StringRef name) {
      return generateLaunch(kernel, lowering, targetOf(kernel), name);
    };
    return kernels::generateKernels(module,
                                    {"kernel", kCpuAttr, kernels::runsOnHost, nullptr, generate});
  }
};

struct LowerToLlvmPass : impl::LowerToLlvmPassBase<LowerToLlvmPass> {
  void runOnOperation() override {
    FailureOr<Targets> targets = targetsIn(getOperation());
    if (failed(targets))
      return signalPassFailure();
    auto modules = llvm::filter_to_vector(getOperation().getOps<ModuleOp>(), [](ModuleOp code) {
      return kernels::cpuOf(code) && !isLowered(code);
    });
    if (modules.empty())
      return markAllAnalysesPreserved();
    LlvmLowering lowering(&getContext(), getOperation()->hasAttr(kLinkedAttr));
    auto lower = [&](size_t i) {
      return lowering.run(modules[i], targets->at(kernels::cpuOf(modules[i])));
    };
    if (failed(kernels::forEachInParallel(getOperation().getLoc(), modules.size(), lower)))
      return signalPassFailure();
    // The code was verified before this full conversion. Again would add 2% to a compilation.
    markAllAnalysesPreserved();
  }
};

} // namespace

std::unique_ptr<Pass> createSelectLoweringPass(SelectLoweringPassOptions options, Tuning tuning) {
  auto pass = std::make_unique<SelectLoweringPass>(options);
  pass->tuning = std::move(tuning);
  return pass;
}

} // namespace tinsmith::cpu
