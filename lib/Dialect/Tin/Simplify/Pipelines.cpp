// The order in which the simplifying passes run.
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace tinsmith::tin {

static void addRound(OpPassManager &modulePasses) {
  OpPassManager &passes = modulePasses.nest<func::FuncOp>();
  passes.addPass(createCSEPass());
  passes.addPass(createFoldConstantsPass());
  passes.addPass(createCSEPass());
  // Recognition goes first, as the other two would take constants out of its patterns.
  passes.addPass(createRecognizeOpsPass());
  passes.addPass(createSimplifyAlgebraPass());
  passes.addPass(createFoldIntoWeightsPass());
  passes.addPass(createFoldConstantsPass());
  passes.addPass(createCSEPass());
}

void buildSimplifyPipeline(OpPassManager &modulePasses,
                           function_ref<void(OpPassManager &)> buildShapeCleanup) {
  addRound(modulePasses);
  if (buildShapeCleanup)
    buildShapeCleanup(modulePasses);
  addRound(modulePasses);
}

} // namespace tinsmith::tin
