// The parts of a quantized tensor: its integers, its scale and its zero point.
#include "Operands.h"

#include "tinsmith/Conversion/Kernels/IndexMaps.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::integer {

Value cloneOn(GraphBuilder &graph, Operation *op, ValueRange operands) {
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(tensorType(shapeOf(result), elementTypeOf(operands.front())));
  return result;
}

Value withoutRepeats(GraphBuilder &graph, Value value) {
  Shape shape = shapeOf(value), kept(shape.size(), 1);
  if (std::optional<double> number = uniformValue(value))
    return graph.reshape(graph.scalar(*number, elementTypeOf(value)), kept);

  Shape index = kernels::indexVariables(shape), keptIndex(shape.size(), 0);
  kernels::Element source = kernels::throughViews(value, index);
  Shape sourceShape = shapeOf(source.tensor);
  Dim position = linearize(source.index, denseStrides(sourceShape));
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (kernels::dependsOn(position, index[axis]))
      std::tie(kept[axis], keptIndex[axis]) = std::pair(shape[axis], index[axis]);
  if (product(kept) == product(sourceShape) && position == linearize(keptIndex, denseStrides(kept)))
    return graph.reshape(source.tensor, kept);
  return graph.slice(value, Shape(shape.size(), 0), kept, SmallVector<int64_t>(shape.size(), 1));
}

Value folded(GraphBuilder &graph, Value value) {
  if (value.getDefiningOp<ConstantOp>())
    return value;
  std::optional<Array> array = evaluateConstant(value);
  return array ? graph.constant(*array) : Value();
}

Value constantWithoutRepeats(GraphBuilder &graph, Value value) {
  Value source = kernels::throughViews(value, kernels::indexVariables(shapeOf(value))).tensor;
  return source.getDefiningOp<ConstantOp>() ? folded(graph, withoutRepeats(graph, value)) : Value();
}

bool onlySelects(Operation *op) {
  auto pool = dyn_cast<PoolOp>(op);
  return isView(op) || isa<ConcatOp, PadOp>(op) || (pool && pool.getKind() == ReduceKind::Max);
}

Value Unsigner::operator()(Value integers) {
  if (elementTypeOf(integers).isUnsignedInteger())
    return integers;
  if (Value known = made.lookup(integers))
    return known;
  OpBuilder builder(integers.getContext());
  builder.setInsertionPointAfterValue(integers);
  GraphBuilder graph(builder, integers.getLoc());
  Value result = build(graph, integers);
  return made[integers] = result;
}

Value Unsigner::build(GraphBuilder &graph, Value integers) {
  Type uint8 = graph.builder.getIntegerType(8, /*isSigned=*/false);
  Operation *op = integers.getDefiningOp();
  if (auto quantize = dyn_cast_if_present<QuantizeOp>(op)) {
    Value zeroPoint = (*this)(quantize.getZeroPoint());
    return graph.create<QuantizeOp>(zeroPoint.getType(), quantize.getInput(), quantize.getScale(),
                                    zeroPoint);
  }
  if (op && onlySelects(op))
    return cloneOn(graph, op, llvm::map_to_vector(op->getOperands(), std::ref(*this)));
  Value flipped = graph.cast(graph.binary<XorOp>(integers, -128), uint8);
  return isa_and_present<ConstantOp>(op) ? folded(graph, flipped) : flipped;
}

} // namespace tinsmith::integer
