// Ensembles of decision trees.
#include "Step.h"

#include "tinsmith/Dialect/Tin/IR/TreeOps.h"

#include <cmath>

using namespace mlir;

namespace tinsmith::tin::interpreter {
namespace {

template <typename Real>
void walkTrees(Step &step, TreesOp op) {
  ArrayRef<int32_t> features = op.getFeatures(), left = op.getLeft(), right = op.getRight();
  ArrayRef<double> thresholds = op.getThresholds();
  ArrayRef<bool> nanLeft = op.getNanLeft();
  ReduceKind kind = op.getKind();
  MutableArrayRef<Real> totals = step.result.mutableValues<Real>();
  llvm::fill(totals, Real(neutralLeaf(kind)));
  for (int64_t row = 0; row < step.result.shape()[0]; ++row) {
    ArrayRef<Real> x = step.operands[0].values<Real>().drop_front(row * op.getFeatureCount());
    for (auto [root, firstTarget] : llvm::zip_equal(op.getRoots(), op.getFirstTargets())) {
      int32_t node = root;
      while (!TreesOp::isLeaf(node)) {
        Real feature = x[features[node]];
        bool goesLeft = std::isnan(feature) ? nanLeft[node] : feature <= thresholds[node];
        node = goesLeft ? left[node] : right[node];
      }
      for (auto [total, value] :
           llvm::zip(totals.drop_front(row * op.getTargetCount() + firstTarget), op.getLeaf(node)))
        total = Real(combineLeaves(kind, total, Real(value)));
    }
  }
}

} // namespace

bool evaluateTrees(Step &step) {
  auto op = dyn_cast<TreesOp>(step.op);
  if (op)
    elementTypeOf(op).isF32() ? walkTrees<float>(step, op) : walkTrees<double>(step, op);
  return bool(op);
}

} // namespace tinsmith::tin::interpreter
