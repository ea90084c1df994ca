// The pass that gives tensors whose sizes come from data their largest size.
#include "Counts.h"
#include "Patterns.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Target/NPU/Layers.h"
#include "tinsmith/Target/NPU/Passes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

#define GEN_PASS_DEF_BOUNDSIZESPASS
#include "tinsmith/Target/NPU/Passes.h.inc"

namespace {

/// Each round of a suppression is about thirty ops.
constexpr int64_t kMostRounds = 1024;
/// Areas then fit 16-bit floats.
constexpr double kLargestCoordinate = 64;

/// The importer counts the taken boxes right after the op.
int64_t neededBoxes(SuppressOp op) {
  for (Operation *next = op; next; next = next->getNextNode())
    if (auto measure = dyn_cast<MeasureOp>(next)) {
      Operation *counted = measure;
      while (counted && counted != op && counted->getNumOperands() > 0)
        counted = counted->getOperand(isa<LessEqualOp>(counted)).getDefiningOp();
      if (counted == op)
        return neededRows(measure);
    }
  return kAnyCount;
}

/// TFLite's op cannot let equal boxes stay.
bool hasOwnOp(SuppressOp op, const Capabilities &runner) {
  double overlap = uniformValue(op.getOverlap()).value_or(NAN);
  return runner.has(Kind::Suppress, elementTypeOf(op.getScores())) && overlap >= 0 && overlap < 1;
}

/// Takes the loops from an op that has at most so many boxes.
void fixWidth(SuppressOp op, int64_t boxes, const Capabilities &runner) {
  std::optional<StringRef> symbol = shapeOf(op)[1].asSymbol();
  if (!op.getLooped() || !symbol)
    return;
  std::string name = symbol->str();
  auto width = int64_t(std::min(
      {uniformValue(op.getMost()).value_or(HUGE_VAL), double(boxes), double(neededBoxes(op))}));
  if (width < 1 || (!hasOwnOp(op, runner) && width > kMostRounds))
    return;
  op.getLoopedMutable().clear();
  auto function = op->getParentOfType<func::FuncOp>();
  fixDimension(function, name, width);
  removeDeadOps(function.front(), /*keepsChecks=*/false);
}

void spellOut(SuppressOp op, const Capabilities &runner) {
  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  if (runner.isQnn()) {
    Expr boxes(graph, op.getBoxes());
    Expr largest = boxes.abs().reduce(ReduceKind::Max, {1, 2}).max(1 / kLargestCoordinate);
    op.getBoxesMutable().assign(boxes / (largest / kLargestCoordinate));
  }
  if (!hasOwnOp(op, runner)) {
    replaceByDecomposition(op);
    return;
  }
  op.getBoxesMutable().assign(cornersOf(graph, op));
  op.setCentred(false);
}

void boundSizes(func::FuncOp function, const Capabilities &runner) {
  removeDeadOps(function.front(), /*keepsChecks=*/false);
  // Each step may erase ops, and make the next count boundable.
  DenseSet<Operation *> tried;
  while (true) {
    for (SuppressOp op : llvm::to_vector(function.getOps<SuppressOp>()))
      if (std::optional<Ints> shape = constantShape(shapeOf(op.getScores())))
        fixWidth(op, shape->back(), runner);
    auto measures = function.getOps<MeasureOp>();
    auto next = llvm::find_if(measures, [&](MeasureOp op) { return !tried.contains(op); });
    if (next == measures.end())
      break;
    MeasureOp measure = *next;
    for (SuppressOp op : llvm::to_vector(function.getOps<SuppressOp>()))
      if (std::optional<int64_t> boxes = mostRows(measure, op.getScores()))
        fixWidth(op, *boxes, runner);
    if (!boundCount(measure))
      tried.insert(measure);
  }
  for (SuppressOp op : llvm::to_vector(function.getOps<SuppressOp>()))
    if (!op.getLooped() && constantShape(shapeOf(op.getScores())))
      spellOut(op, runner);
}

struct BoundSizesPass : impl::BoundSizesPassBase<BoundSizesPass> {
  using Base::Base;

  void runOnOperation() override {
    llvm::Expected<Target> found = Target::lookUp(target);
    if (!found) {
      getOperation().emitError(llvm::toString(found.takeError()));
      return signalPassFailure();
    }
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (function.isPublic())
        boundSizes(function, found->mostGeneral());
    removeDeadFunctions(getOperation());
  }
};

} // namespace
} // namespace tinsmith::npu
