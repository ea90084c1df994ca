// The pass that moves reshapes and transposes until they merge, cancel or fold into weights.
#include "tinsmith/Dialect/Tin/Layout/Passes.h"

#include "Explain.h"
#include "Islands.h"
#include "Views.h"
#include "Weights.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_REMOVERESHAPESPASS
#include "tinsmith/Dialect/Tin/Layout/Passes.h.inc"

namespace {

/// A round is linear in the size of the graph. A later one finds what its neighbours' changes have
/// opened up for an island.
constexpr int kMaxRounds = 4;

/// Leaves each chain short and each view once, so that counting users tells what a move saves.
void tidy(Operation *root) {
  SmallVector<Operation *> views;
  root->walk([&](Operation *op) {
    if (isPermutingView(op))
      views.push_back(op);
  });
  llvm::for_each(views, mergeViews);
  eraseUnusedOps(root);
  IRRewriter rewriter(root->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

struct RemoveReshapes : impl::RemoveReshapesPassBase<RemoveReshapes> {
  using Base::Base;

  void runOnOperation() override {
    Operation *root = getOperation();
    tidy(root);
    bool changed = true;
    for (int round = 0; changed && round < kMaxRounds; ++round) {
      changed = false;
      for (auto step : {chooseAxisOrders, chooseElementwiseShapes, foldViewsIntoMatrices})
        if (step(root)) {
          changed = true;
          tidy(root);
        }
    }
    if (remarks)
      explainViews(root);
  }
};

} // namespace
} // namespace tinsmith::tin
