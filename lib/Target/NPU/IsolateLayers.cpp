// The pass that leaves only arithmetic between a dequantize and its quantize.
#include "Patterns.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"
#include "tinsmith/Target/NPU/Calibration.h"
#include "tinsmith/Target/NPU/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

#define GEN_PASS_DEF_ISOLATELAYERSPASS
#include "tinsmith/Target/NPU/Passes.h.inc"

namespace {

/// A copy of an op whose selected operands are replaced.
Value moveOthers(GraphBuilder &graph, Operation *op, Type element, function_ref<Value(Value)> map) {
  OperandRange selected = selectedOperands(op);
  auto operands = llvm::map_to_vector(selected, map);
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(selected.getBeginOperandIndex(), selected.size(), operands);
  copy->getResult(0).setType(tensorType(shapeOf(op->getResult(0)), element));
  return copy->getResult(0);
}

std::optional<Encoding> encodingBefore(Value real) {
  return encodingOf(real.getDefiningOp<DequantizeOp>());
}

Value sinkDequantize(GraphBuilder &graph, Operation *op) {
  Value result = op->getResult(0);
  OperandRange selected = selectedOperands(op);
  if (selected.empty() || isa<ElementwiseOp>(op) || isConstant(result))
    return {};
  std::optional<Encoding> encoding = encodingBefore(selected.front());
  auto isExact = [&](Value x) { return encodingBefore(x) == encoding || uniformValue(x) == 0; };
  if (!encoding || !llvm::all_of(selected, isExact) || isInsideLayer(result))
    return {};
  Value moved = moveOthers(graph, op, encoding->element, [&](Value x) -> Value {
    if (encodingBefore(x) == encoding)
      return x.getDefiningOp()->getOperand(0);
    return graph.broadcast(graph.scalar(double(encoding->zeroPoint), encoding->element),
                           shapeOf(x));
  });
  return dequantizeFrom(graph, moved, *encoding, elementTypeOf(result));
}

/// Whether a float is computed from quantized tensors alone, so that it is no NaN.
bool isBounded(Value value) {
  Operation *op = value.getDefiningOp();
  bool keepsBounds = op && (isa<ConvOp, MatMulOp, ReluOp, ClampOp>(op) || isView(op));
  return encodingBefore(value) || (keepsBounds && isBounded(op->getOperand(0)));
}

Value hoistQuantize(GraphBuilder &graph, QuantizeOp op) {
  Operation *producer = op.getInput().getDefiningOp();
  std::optional<Encoding> encoding = encodingOf(op);
  if (!encoding || !producer)
    return {};
  if (encodingBefore(op.getInput()) == encoding)
    return producer->getOperand(0);
  if (selectedOperands(producer).empty() || !producer->hasOneUse() || isa<ElementwiseOp>(producer))
    return {};
  // Quantizing more elements only pays where that completes a layer.
  if (isa<SliceOp, GatherOp, GatherElementsOp, ResizeOp, PoolOp, ReduceOp>(producer) &&
      !(isBounded(producer->getOperand(0)) && producer->getOperand(0).hasOneUse()))
    return {};
  return moveOthers(graph, producer, encoding->element,
                    [&](Value x) { return quantizeTo(graph, x, *encoding); });
}

/// The one operand of an elementwise op that is no constant, or null.
Value onlyVariable(Operation *op) {
  auto variables = llvm::filter_to_vector(op->getOperands(), std::not_fn(isConstant));
  return isa<ElementwiseOp>(op) && variables.size() == 1 ? variables.front() : Value();
}

bool endsInQuantize(Operation *op) {
  while (op->hasOneUse() && onlyVariable(op) && isFloat(op->getResult(0)))
    if (op = *op->user_begin(); encodingOf(op))
      return true;
  return false;
}

/// Moves a view from the middle of a layer to its end.
Value sinkView(GraphBuilder &graph, ElementwiseOp op) {
  Value variable = onlyVariable(op);
  Operation *view = variable ? variable.getDefiningOp() : nullptr;
  if (!view || !isPermutingView(view) || !view->hasOneUse() || !isFloat(variable) ||
      !endsInQuantize(op))
    return {};
  Value source = view->getOperand(0);
  auto transpose = dyn_cast<TransposeOp>(view);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) {
    return x == variable ? source
           : transpose   ? graph.transpose(x, invertPermutationVector(transpose.getPermutation()))
                         : graph.reshape(x, shapeOf(source));
  });
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(operands);
  Type element = elementTypeOf(op->getResult(0));
  copy->getResult(0).setType(tensorType(shapeOf(source), element));
  return moveOthers(graph, view, element, [&](Value) { return copy->getResult(0); });
}

Value compareLevels(GraphBuilder &graph, ArgReduceOp op) {
  if (std::optional<Encoding> encoding = encodingBefore(op.getInput());
      !encoding || !encoding->is8Bit())
    return {};
  Operation *copy = graph.builder.clone(*op);
  copy->setOperand(0, op.getInput().getDefiningOp()->getOperand(0));
  return copy->getResult(0);
}

Value castAsDequantize(GraphBuilder &graph, CastOp op) {
  if (!holdsInt8(op.getInput()) || !elementTypeOf(op).isF32() || isConstant(op))
    return {};
  return dequantizeFrom(graph, op.getInput(), {elementTypeOf(op.getInput()), 1, 0},
                        elementTypeOf(op));
}

/// Exports of attention guard their softmax so.
Value dropTestForNan(GraphBuilder &, SelectOp op) {
  auto test = op.getCondition().getDefiningOp<IsNanOp>();
  return test && encodingBefore(test.getInput()) ? op.getOnFalse() : Value();
}

struct IsolateLayersPass : impl::IsolateLayersPassBase<IsolateLayersPass> {
  void runOnOperation() override {
    applyRules(getOperation(),
               {rule(castAsDequantize), rule(dropTestForNan), sinkDequantize, rule(compareLevels)});
    applyRules(getOperation(), {sinkDequantize, rule(hoistQuantize), rule(sinkView)});
  }
};

} // namespace
} // namespace tinsmith::npu
