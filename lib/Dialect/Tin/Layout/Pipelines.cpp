// The orders in which the layout passes run.
#include "tinsmith/Dialect/Tin/Layout/Passes.h"

#include "tinsmith/Dialect/Tin/Simplify/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace tinsmith::tin {

static void addViewRemoval(OpPassManager &functionPasses) {
  functionPasses.addPass(createRemoveReshapesPass());
  functionPasses.addPass(createFoldConstantsPass());
  functionPasses.addPass(createCSEPass());
}

void buildShapeCleanupPipeline(OpPassManager &modulePasses) {
  OpPassManager &passes = modulePasses.nest<func::FuncOp>();
  passes.addPass(createLowerReorgPass({.foldOnly = true}));
  passes.addPass(createLowerTilePass({.foldOnly = true}));
  addViewRemoval(passes);
}

void buildLayoutPipeline(OpPassManager &modulePasses) {
  OpPassManager &passes = modulePasses.nest<func::FuncOp>();
  passes.addPass(createLowerReorgPass());
  passes.addPass(createLowerTilePass());
  passes.addPass(createChannelsLastPass());
  addViewRemoval(passes);
}

} // namespace tinsmith::tin
