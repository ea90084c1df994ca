// The orders in which the GPU's passes run.
#include "Passes.h"

#include "tinsmith/Conversion/Integer/Passes.h"
#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"
#include "tinsmith/Target/Vulkan/Compile.h"
#include "tinsmith/abi.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace tinsmith::vulkan {

void buildLegalizePipeline(OpPassManager &passes) {
  OpPassManager &functions = passes.nest<func::FuncOp>();
  functions.addPass(kernels::createWidenHalvesPass());
  functions.addPass(createSplitOpsPass());
  functions.addPass(tin::createFoldConstantsPass());
}

void buildPrepareKernelsPipeline(OpPassManager &passes) {
  OpPassManager &functions = passes.nest<func::FuncOp>();
  functions.addPass(integer::createLowerToIntegersPass());
  functions.addPass(kernels::createMoveSoftmaxLastPass());
  functions.addPass(tin::createFoldConstantsPass());
  functions.addPass(integer::createPackWeightsPass());
  functions.addPass(createLayOutWeightsPass());
  functions.addPass(createCSEPass());
}

void buildPlanMemoryPipeline(OpPassManager &passes) {
  passes.addNestedPass<func::FuncOp>(kernels::createPlanMemoryPass({TIN_ABI_DEVICE_ALIGNMENT}));
}

void buildHalvesPipeline(OpPassManager &passes, ArrayRef<std::string> keepF32) {
  passes.addNestedPass<func::FuncOp>(createStoreHalvesPass({llvm::to_vector(keepF32)}));
  buildPlanMemoryPipeline(passes);
}

void registerPasses() { registerVulkanPasses(); }

} // namespace tinsmith::vulkan
