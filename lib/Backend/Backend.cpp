// What back ends have in common.
#include "tinsmith/Backend/Backend.h"

#include "tinsmith/Dialect/Tin/Layout/Passes.h"
#include "tinsmith/Dialect/Tin/Quantize/Passes.h"
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"

using namespace mlir;

namespace tinsmith {

void Backend::addDecomposition(OpPassManager &passes) const {
  passes.addPass(tin::createExpandCompositesPass({.keep = keptComposites()}));
  passes.addPass(tin::createDecomposePass({keptComposites()}));
}

void buildSimplifyPhase(OpPassManager &passes) {
  passes.addNestedPass<func::FuncOp>(quantization::createLowerQuantTypesPass());
  tin::buildSimplifyPipeline(passes, tin::buildShapeCleanupPipeline);
}

llvm::Error diagnosed() { return llvm::createStringError(""); }

llvm::Error refuseModule(ModuleOp module, const Twine &message) {
  emitError(UnknownLoc::get(module.getContext()), message);
  return diagnosed();
}

} // namespace tinsmith
