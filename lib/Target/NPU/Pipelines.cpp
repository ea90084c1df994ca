// The orders in which the NPU's passes run, and the passes into, within and out of the npu dialect.
#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/Layout/Passes.h"
#include "tinsmith/Dialect/Tin/Quantize/Passes.h"
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"
#include "tinsmith/Target/NPU/Formats.h"
#include "tinsmith/Target/NPU/IR/NpuOps.h"
#include "tinsmith/Target/NPU/Interface.h"
#include "tinsmith/Target/NPU/Layers.h"
#include "tinsmith/Target/NPU/Passes.h"

#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;

namespace tinsmith::npu {

#define GEN_PASS_DEF_SETPORTTYPESPASS
#define GEN_PASS_DEF_CONVERTTINTONPUPASS
#define GEN_PASS_DEF_LEGALIZEPASS
#define GEN_PASS_DEF_FINALIZEPASS
#define GEN_PASS_DEF_CONVERTNPUTOTOSAPASS
#define GEN_PASS_REGISTRATION
#include "tinsmith/Target/NPU/Passes.h.inc"

namespace {

/// Reports a `Refusal`, at the location that the action has last set.
LogicalResult reporting(MLIRContext &context, function_ref<void(LocationAttr &)> action) {
  LocationAttr location = UnknownLoc::get(&context);
  try {
    action(location);
    return success();
  } catch (const Refusal &refusal) {
    return emitError(location, refusal.what());
  }
}

Target targetNamed(StringRef name) {
  llvm::Expected<Target> target = Target::lookUp(name);
  if (!target)
    refuse(llvm::toString(target.takeError()));
  return *target;
}

/// The others are the bodies of its branches and loops.
func::FuncOp publicFunctionOf(ModuleOp module, const Target &target) {
  auto functions = llvm::filter_to_vector(module.getOps<func::FuncOp>(),
                                          [](func::FuncOp x) { return x.isPublic(); });
  expect(functions.size() == 1 && functions.front().getBody().hasOneBlock(),
         "the module must hold one function");
  expectStaticShapes(functions.front(), target.npu);
  return functions.front();
}

struct SetPortTypesPass : impl::SetPortTypesPassBase<SetPortTypesPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(reporting(getContext(), [&](LocationAttr &) {
          Target found = targetNamed(target);
          Interface interface{.inputType = inputType, .outputType = outputType};
          if (llvm::Error error = interface.check(found))
            refuse(llvm::toString(std::move(error)));
          setTypes(publicFunctionOf(getOperation(), found), interface, found);
        })))
      signalPassFailure();
  }
};

struct ConvertTinToNpuPass : impl::ConvertTinToNpuPassBase<ConvertTinToNpuPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(reporting(getContext(), [&](LocationAttr &) {
          Target found = targetNamed(target);
          found.narrowsInt64 = narrowsInt64;
          found.narrowsFloat64 = narrowsFloat64;
          expect(found.fallback != Target::Fallback::Cpu,
                 "a whole graph is for an NPU alone; leave out ',cpu'");
          func::FuncOp function = publicFunctionOf(getOperation(), found);
          OpBuilder builder(function);
          Layers(function, found).link(builder);
        })))
      return signalPassFailure();
    for (auto function : llvm::make_early_inc_range(getOperation().getOps<func::FuncOp>()))
      function.erase();
  }
};

struct LegalizePass : impl::LegalizePassBase<LegalizePass> {
  using Base::Base;

  void legalize(ops::GraphOp graph, LocationAttr &location) {
    location = graph.getLoc();
    if (!target.empty())
      graph.setTarget(target);
    Target found = targetOf(graph);
    Legalizer legalizer(&getContext(), found);
    llvm::scope_exit blame([&] { location = legalizer.culprit; });
    legalizer.legalize(*graph.getBody());
    eraseDeadOps(*graph.getBody());
  }

  void runOnOperation() override {
    for (auto graph : getOperation().getOps<ops::GraphOp>())
      if (failed(
              reporting(getContext(), [&](LocationAttr &location) { legalize(graph, location); })))
        signalPassFailure();
  }
};

struct FinalizePass : impl::FinalizePassBase<FinalizePass> {
  void runOnOperation() override {
    for (auto graph : getOperation().getOps<ops::GraphOp>())
      if (failed(reporting(getContext(), [&](LocationAttr &) { finalize(graph); })))
        signalPassFailure();
  }
};

struct ConvertNpuToTosaPass : impl::ConvertNpuToTosaPassBase<ConvertNpuToTosaPass> {
  void runOnOperation() override {
    OwningOpRef<ModuleOp> converted;
    if (failed(reporting(getContext(), [&](LocationAttr &) {
          converted = convertToTosa(loweredGraphOf(getOperation()));
        })))
      return signalPassFailure();
    getOperation().getBodyRegion().takeBody(converted->getBodyRegion());
    getOperation()->setAttrs(converted.get()->getAttrs());
  }
};

struct LowerOptions : PassPipelineOptions<LowerOptions> {
  Option<std::string> target{*this, "target", llvm::cl::desc("As for --target"),
                             llvm::cl::init("tflite")};
};

void addLowering(OpPassManager &passes, const std::string &target) {
  passes.addPass(createSetPortTypesPass({.target = target}));
  passes.addPass(createConvertTinToNpuPass({.target = target}));
  passes.addPass(createFinalizePass());
}

} // namespace

SmallVector<std::string> keptComposites(const Target &target, bool keepsNorms) {
  SmallVector<std::string> kept{"softmax", "tile", "space_to_depth", "depth_to_space", "resize"};
  if (keepsNorms || target.npu.isQnn())
    kept.emplace_back("layer_norm");
  if (keepsNorms)
    kept.emplace_back("rms_norm");
  if (target.fallback != Target::Fallback::Cpu)
    kept.emplace_back("suppress");
  return kept;
}

void buildSimplifyPipeline(OpPassManager &modulePasses, const Target &target, bool keepsNorms) {
  SmallVector<std::string> kept = keptComposites(target, keepsNorms);
  modulePasses.addNestedPass<func::FuncOp>(quantization::createLowerQuantTypesPass());
  modulePasses.addPass(tin::createExpandCompositesPass({.keep = kept, .simplify = false}));
  // Our own kernels have loops and branches.
  if (target.fallback != Target::Fallback::Cpu)
    modulePasses.addPass(createFlattenControlPass());
  modulePasses.addNestedPass<func::FuncOp>(createExpandResizesPass());
  modulePasses.addNestedPass<func::FuncOp>(createRaisePass());
  tin::buildSimplifyPipeline(modulePasses, tin::buildShapeCleanupPipeline);
  modulePasses.addPass(tin::createDecomposePass({kept}));
  OpPassManager &passes = modulePasses.nest<func::FuncOp>();
  passes.addPass(tin::createFoldConstantsPass());
  passes.addPass(createRaisePass());
  passes.addPass(createCSEPass());
}

void buildLayoutPipeline(OpPassManager &modulePasses, const Target &target) {
  if (target.fallback != Target::Fallback::Cpu) {
    modulePasses.addPass(createBoundSizesPass({target.name()}));
    OpPassManager &passes = modulePasses.nest<func::FuncOp>();
    passes.addPass(createExpandOpsPass({target.mostGeneral().hasFloats()}));
    passes.addPass(tin::createFoldConstantsPass());
    passes.addPass(createCSEPass());
  }
  tin::buildLayoutPipeline(modulePasses);
  modulePasses.addNestedPass<func::FuncOp>(createIsolateLayersPass());
  modulePasses.addNestedPass<func::FuncOp>(createCSEPass());
}

void buildLowerPipeline(OpPassManager &modulePasses, const Target &target) {
  modulePasses.addPass(
      createConvertTinToNpuPass({target.name(), target.narrowsInt64, target.narrowsFloat64}));
  modulePasses.addPass(createFinalizePass());
}

void registerDialects(DialectRegistry &registry) { registry.insert<ops::NpuDialect>(); }

void registerPasses() {
  registerNpuPasses();
  PassPipelineRegistration<>("npu-prepare", "Simplifies and lays out a graph for an NPU",
                             [](OpPassManager &passes) {
                               Target target = targetNamed("tflite");
                               buildSimplifyPipeline(passes, target, /*keepsNorms=*/false);
                               buildLayoutPipeline(passes, target);
                             });
  PassPipelineRegistration<LowerOptions>("npu-lower", "Lowers a prepared graph to the npu dialect",
                                         [](OpPassManager &passes, const LowerOptions &options) {
                                           addLowering(passes, options.target);
                                         });
  PassPipelineRegistration<>("convert-to-tosa",
                             "Lowers a prepared graph to upstream's TOSA dialect",
                             [](OpPassManager &passes) {
                               addLowering(passes, "tosa");
                               passes.addPass(createConvertNpuToTosaPass());
                             });
}

} // namespace tinsmith::npu
