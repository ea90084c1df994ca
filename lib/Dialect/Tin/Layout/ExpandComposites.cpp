// The pass that expands the composites which a target does not keep.
#include "tinsmith/Dialect/Tin/Layout/Passes.h"

#include "tinsmith/Dialect/Tin/IR/TinOps.h"
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_EXPANDCOMPOSITESPASS
#include "tinsmith/Dialect/Tin/Layout/Passes.h.inc"

namespace {

struct ExpandComposites : impl::ExpandCompositesPassBase<ExpandComposites> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(checkCompositeNames(getOperation(), keep)))
      return signalPassFailure();
    bool changed = expandComposites(getOperation(), [&](Operation *op) {
      return llvm::is_contained(keep, op->getName().stripDialect()) &&
             !(plainAttention && isa<AttentionOp>(op));
    });
    if (!changed || !simplify)
      return;
    OpPassManager passes(ModuleOp::getOperationName());
    buildSimplifyPipeline(passes, buildShapeCleanupPipeline);
    if (failed(runPipeline(passes, getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace tinsmith::tin
