// Ensembles of decision trees. Their verifier is what keeps every walk inside the tables.
#include "tinsmith/Dialect/Tin/IR/TreeOps.h"

#include "Checks.h"

#include <cmath>

#define GET_OP_CLASSES
#include "tinsmith/Dialect/Tin/IR/TreeOps.cpp.inc"

using namespace mlir;

namespace tinsmith::tin {
namespace {

LogicalResult verifyTreeTypes(TreesOp op) {
  Type element = elementTypeOf(op);
  if (!element.isF32() && !element.isF64())
    return op.emitOpError("expects f32 or f64, but has ") << element;
  for (Value matrix : {Value(op.getInput()), Value(op.getResult())})
    if (rankOf(matrix) != 2 || shapeOf(matrix)[1].constant() < 1)
      return op.emitOpError("expects matrices with a fixed number of columns, but has ")
             << matrix.getType();
  if (op.getKind() == ReduceKind::Mean || op.getKind() == ReduceKind::Product)
    return op.emitOpError("expects the kind sum, min or max");
  return expectResult(op, {shapeOf(op.getInput())[0], op.getTargetCount()});
}

LogicalResult verifyTreeCounts(TreesOp op) {
  auto splits = int64_t(op.getFeatures().size()), values = int64_t(op.getLeaves().size());
  auto trees = int64_t(op.getRoots().size()), width = int64_t(op.getWidth());
  if (width < 1 || width > op.getTargetCount() || values % width != 0)
    return op.emitOpError("expects a width from 1 to ")
           << op.getTargetCount() << " that divides the " << values << " values of its leaves";
  if (trees > TreesOp::kMostTrees ||
      std::max({splits, values, op.getFeatureCount(), op.getTargetCount()}) > TreesOp::kMostEntries)
    return op.emitOpError("expects at most ")
           << TreesOp::kMostTrees << " trees, and " << TreesOp::kMostEntries
           << " splits, values, features and targets";
  return success(succeeded(expectCount(op, "first targets", op.getFirstTargets().size(), trees)) &&
                 succeeded(expectCount(op, "thresholds", op.getThresholds().size(), splits)) &&
                 succeeded(expectCount(op, "flags for NaN", op.getNanLeft().size(), splits)) &&
                 succeeded(expectCount(op, "left children", op.getLeft().size(), splits)) &&
                 succeeded(expectCount(op, "right children", op.getRight().size(), splits)));
}

} // namespace

LogicalResult TreesOp::verify() {
  if (failed(verifyTreeTypes(*this)) || failed(verifyTreeCounts(*this)))
    return failure();
  auto splits = int64_t(getFeatures().size()), leaves = int64_t(getLeaves().size() / getWidth());
  int64_t features = getFeatureCount(), lastTarget = getTargetCount() - int64_t(getWidth());
  for (auto [split, feature, threshold, left, right] :
       llvm::enumerate(getFeatures(), getThresholds(), getLeft(), getRight())) {
    if (feature < 0 || feature >= features || std::isnan(threshold))
      return emitOpError("expects split ")
             << split << " to compare one of the " << features << " features with a number";
    if (std::min(left, right) < -leaves || std::max(left, right) >= int64_t(split))
      return emitOpError("expects the children of split ")
             << split << " to be leaves or earlier splits, but has " << left << " and " << right;
  }
  for (auto [tree, root, target] : llvm::enumerate(getRoots(), getFirstTargets()))
    if (root < -leaves || root >= splits || target < 0 || target > lastTarget)
      return emitOpError("expects tree ")
             << tree << " to have a root that exists, and a first target from 0 to " << lastTarget;
  return success();
}

Shape TreesOp::getOperationFactors() {
  // A comparison for each level of a balanced tree, and the leaf's values.
  auto trees = int64_t(getRoots().size());
  int64_t levels = llvm::Log2_64_Ceil(getFeatures().size() / std::max<int64_t>(trees, 1) + 1);
  return {shapeOf(getInput())[0], trees, levels + int64_t(getWidth())};
}

APFloat TreesOp::getRoundedThreshold(int32_t split) {
  APFloat threshold(getThresholds()[split]);
  bool isInexact = false;
  threshold.convert(cast<FloatType>(elementTypeOf(*this)).getFloatSemantics(),
                    APFloat::rmTowardNegative, &isInexact);
  return threshold;
}

double neutralLeaf(ReduceKind kind) {
  return kind == ReduceKind::Sum ? 0 : kind == ReduceKind::Min ? HUGE_VAL : -HUGE_VAL;
}

double combineLeaves(ReduceKind kind, double total, double leaf) {
  if (kind == ReduceKind::Sum || std::isnan(leaf))
    return total + leaf;
  return kind == ReduceKind::Min ? std::min(total, leaf) : std::max(total, leaf);
}

} // namespace tinsmith::tin
