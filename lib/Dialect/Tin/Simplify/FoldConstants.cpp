// The pass that computes the ops that depend only on constants.
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"

#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Interpreter/Cost.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "tinsmith/Dialect/Tin/Simplify/Passes.h.inc"

namespace {

bool onlyMoves(Operation *op) { return isView(op) || isa<TileOp>(op); }

/// A constant or an iota, behind any views and tiles.
struct Known {
  /// The share of the constant's elements that goes when one use does.
  double freed = 0;
  /// The size of the largest tensor on the way that is larger than its source.
  double expanded = 0;
};

std::optional<Known> traceKnown(Value value) {
  Known known;
  for (double sharers = 1; Operation *op = value.getDefiningOp(); value = op->getOperand(0)) {
    if (!isa<ConstantOp, IotaOp>(op) && !onlyMoves(op))
      break;
    sharers *= std::max(1U, value.getNumUses());
    double size = sizeOf(value);
    if (isa<ConstantOp>(op))
      return Known{size / sharers, known.expanded};
    if (size == HUGE_VAL || size > (isa<IotaOp>(op) ? 1 : sizeOf(op->getOperand(0))))
      known.expanded = std::max(known.expanded, size);
    if (isa<IotaOp>(op))
      return known;
  }
  return std::nullopt;
}

Value fold(GraphBuilder &graph, Operation *op) {
  Value result = op->getResult(0);
  if (isa<DequantizeOp, WidenOp>(op))
    return {};
  if (onlyMoves(op) || isa<IotaOp>(op))
    if (std::optional<Known> known = traceKnown(result); !known || known->expanded > 0)
      return {};

  double size = sizeOf(result), freed = 0;
  for (Value operand : op->getOperands()) {
    std::optional<Known> known = traceKnown(operand);
    if (!known || known->expanded > std::max(size, kMostExpandedElements))
      return {};
    freed += known->freed;
  }
  if (size > std::max<double>(kSmallConstant, freed) || operationsOf(op) > kMostOperations)
    return {};
  std::optional<Array> array = evaluateConstant(result);
  return array ? graph.constant(*array) : Value();
}

Value foldAny(GraphBuilder &graph, Operation *op) {
  if (!llvm::all_of(op->getOperands(), [](Value x) { return traceKnown(x).has_value(); }))
    return {};
  auto elementwise = dyn_cast<ElementwiseOp>(op);
  Value narrow = elementwise ? computeBeforeBroadcasts(graph, elementwise) : Value();
  if (!narrow)
    return fold(graph, op);
  Value constant = fold(graph, narrow.getDefiningOp());
  return constant ? graph.broadcast(constant, shapeOf(op->getResult(0))) : Value();
}

struct FoldConstants : impl::FoldConstantsPassBase<FoldConstants> {
  void runOnOperation() override { applyRules(getOperation(), {foldAny}); }
};

} // namespace
} // namespace tinsmith::tin
