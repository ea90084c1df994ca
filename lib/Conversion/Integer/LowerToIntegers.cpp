// The pass that makes the ops between dequantize and quantize compute on integers.
#include "Rules.h"

#include "tinsmith/Conversion/Integer/Passes.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::integer {

#define GEN_PASS_DEF_LOWERTOINTEGERSPASS
#include "tinsmith/Conversion/Integer/Passes.h.inc"

namespace {

/// Whether a conv, a matmul or a gather reads a value, perhaps through views.
bool isWeight(Value value) {
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    return isView(user) ? isWeight(user->getResult(0))
                        : isa<ConvOp, MatMulOp, GatherOp>(user) && use.getOperandNumber() < 2;
  });
}

/// Biases and other small constants are floats to the kernels.
Value foldParameter(GraphBuilder &graph, DequantizeOp op) {
  return isWidening(op) && isWeight(op) ? Value() : folded(graph, op);
}

/// Processors multiply unsigned activations with signed weights.
void makeActivationsUnsigned(func::FuncOp function) {
  Unsigner unsign;
  for (DequantizeOp op : llvm::to_vector(function.getOps<DequantizeOp>())) {
    if (!isWidening(op) || isConstantView(op.getInput().getDefiningOp()))
      continue;
    op.getInputMutable().assign(unsign(op.getInput()));
    op.getZeroPointMutable().assign(unsign(op.getZeroPoint()));
  }
}

Value sinkDequantize(GraphBuilder &graph, Operation *view) {
  auto op = isView(view) ? view->getOperand(0).getDefiningOp<DequantizeOp>() : nullptr;
  if (!isWidening(op))
    return {};
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value x) { return cloneOn(graph, view, x); });
  return graph.create<DequantizeOp>(view->getResultTypes(), operands, op->getAttrs());
}

/// A maximum passes NaN on, and no byte stands for it.
bool cannotBeNan(Value value) {
  Operation *op = value.getDefiningOp();
  if (std::optional<double> number = uniformValue(value))
    return !std::isnan(*number);
  if (auto dequantize = dyn_cast_if_present<DequantizeOp>(op))
    return std::isfinite(uniformValue(dequantize.getScale()).value_or(NAN));
  return op && (onlySelects(op) || isa<ReluOp, ClampOp>(op)) &&
         llvm::all_of(op->getOperands(), cannotBeNan);
}

Value hoistQuantize(GraphBuilder &graph, QuantizeOp op) {
  Operation *producer = op.getInput().getDefiningOp();
  std::optional<double> scale = uniformValue(op.getScale());
  std::optional<double> zeroPoint = uniformValue(op.getZeroPoint());
  if (!producer || !onlySelects(producer) || isa<BroadcastOp, SliceOp>(producer) ||
      !producer->hasOneUse() || !holdsInt8(op) || !scale || !zeroPoint)
    return {};
  if (isa<PoolOp>(producer) && !(*scale > 0 && cannotBeNan(producer->getOperand(0))))
    return {};
  auto quantize = [&](Value x) {
    Value zero = graph.broadcast(graph.scalar(*zeroPoint, elementTypeOf(op)), shapeOf(x));
    Value result = graph.create<QuantizeOp>(zero.getType(), x, graph.splat(*scale, x), zero);
    return x.getDefiningOp<ConstantOp>() ? folded(graph, result) : result;
  };
  return cloneOn(graph, producer, llvm::map_to_vector(producer->getOperands(), quantize));
}

struct LowerToIntegersPass : impl::LowerToIntegersPassBase<LowerToIntegersPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    bool hasInt8 = llvm::any_of(function.getOps(), [](Operation &op) {
      return isa<QuantizeOp, DequantizeOp>(op) || (isa<CastOp>(op) && holdsInt8(op.getOperand(0)));
    });
    if (!hasInt8)
      return;
    applyRules(function, {rule(foldParameter)});
    makeActivationsUnsigned(function);
    applyRules(function, {sinkDequantize, rule(hoistQuantize)});
    applyRules(function, {multiplyIntegers});
    applyRules(function, {rule(tabulate)});
    applyRules(function, {rule(requantize)});
  }
};

} // namespace
} // namespace tinsmith::integer
