// The orders in which the NPU's passes run, and the passes that show their result.
#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/Layout/Passes.h"
#include "tinsmith/Dialect/Tin/Quantize/Passes.h"
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"
#include "tinsmith/Target/NPU/Formats.h"
#include "tinsmith/Target/NPU/Interface.h"
#include "tinsmith/Target/NPU/Layers.h"
#include "tinsmith/Target/NPU/Passes.h"

#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace tinsmith::npu {

#define GEN_PASS_DEF_PRINTGRAPHPASS
#define GEN_PASS_DEF_CONVERTTOTOSAPASS
#define GEN_PASS_REGISTRATION
#include "tinsmith/Target/NPU/Passes.h.inc"

namespace {

LogicalResult withGraph(ModuleOp module, StringRef name, function_ref<void(const Graph &)> use) {
  llvm::Expected<Target> target = Target::lookUp(name);
  if (!target)
    return module.emitError(llvm::toString(target.takeError()));
  if (!llvm::hasSingleElement(module.getOps<func::FuncOp>()))
    return module.emitError("the module must hold one function");
  func::FuncOp function = *module.getOps<func::FuncOp>().begin();
  try {
    expectFixedShapes(function, target->npu);
    setTypes(function, {}, *target);
    use(Layers(function, *target).link());
    return success();
  } catch (const Refusal &refusal) {
    return module.emitError(refusal.what());
  }
}

struct PrintGraphPass : impl::PrintGraphPassBase<PrintGraphPass> {
  using Base::Base;

  void runOnOperation() override {
    OwningOpRef<ModuleOp> copy = getOperation().clone();
    if (failed(withGraph(*copy, target, [](const Graph &graph) { graph.print(llvm::outs()); })))
      signalPassFailure();
  }
};

struct ConvertToTosaPass : impl::ConvertToTosaPassBase<ConvertToTosaPass> {
  void runOnOperation() override {
    OwningOpRef<ModuleOp> converted;
    if (failed(withGraph(getOperation(), "tosa", [&](const Graph &graph) {
          converted = convertToTosa(graph, getContext());
        })))
      return signalPassFailure();
    getOperation().getBodyRegion().takeBody(converted->getBodyRegion());
    getOperation()->setAttrs(converted.get()->getAttrs());
  }
};

} // namespace

SmallVector<std::string> keptComposites(bool keepsNorms) {
  SmallVector<std::string> kept{"softmax", "tile", "space_to_depth", "depth_to_space"};
  if (keepsNorms)
    kept.append({"layer_norm", "rms_norm"});
  return kept;
}

void buildSimplifyPipeline(OpPassManager &modulePasses, bool keepsNorms) {
  modulePasses.addNestedPass<func::FuncOp>(quantization::createLowerQuantTypesPass());
  modulePasses.addNestedPass<func::FuncOp>(createRaisePass());
  tin::buildSimplifyPipeline(modulePasses, tin::buildShapeCleanupPipeline);
  OpPassManager &passes = modulePasses.nest<func::FuncOp>();
  passes.addPass(tin::createDecomposePass({keptComposites(keepsNorms)}));
  passes.addPass(tin::createFoldConstantsPass());
  passes.addPass(createRaisePass());
  passes.addPass(createCSEPass());
}

void buildLayoutPipeline(OpPassManager &modulePasses) {
  tin::buildLayoutPipeline(modulePasses);
  modulePasses.addNestedPass<func::FuncOp>(createIsolateLayersPass());
  modulePasses.addNestedPass<func::FuncOp>(createCSEPass());
}

void registerPasses() {
  registerNpuPasses();
  PassPipelineRegistration<>("npu-prepare", "Simplifies and lays out a graph for an NPU",
                             [](OpPassManager &passes) {
                               buildSimplifyPipeline(passes, /*keepsNorms=*/false);
                               buildLayoutPipeline(passes);
                             });
}

} // namespace tinsmith::npu
