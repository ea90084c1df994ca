// Quantization by a range that is found at run time.
#include "tinsmith/Dialect/Tin/Quantize/Dynamic.h"

#include "tinsmith/Dialect/Tin/Quantize/Types.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

constexpr double kSteps = 255;

/// The `x` of `Op(x, number)`, or null.
template <typename Op>
Value besides(Value value, double number) {
  auto op = value ? value.getDefiningOp<Op>() : Op();
  return op && uniformValue(op.getRhs()) == number ? op.getLhs() : Value();
}

bool isExtremeOf(Value value, ReduceKind kind, Value real) {
  auto reduce = value ? value.getDefiningOp<ReduceOp>() : ReduceOp();
  return reduce && reduce.getKind() == kind && reduce.getInput() == real &&
         product(shapeOf(value)) == 1;
}

} // namespace

Value DynamicallyQuantized::dequantize(GraphBuilder &graph) const {
  Shape shape = shapeOf(stored);
  Value scales = graph.broadcast(scale, shape), zeros = graph.broadcast(zero, shape);
  return graph.create<DequantizeOp>(scales.getType(), stored, scales, zeros);
}

DynamicallyQuantized quantizeDynamically(GraphBuilder &graph, Value real, ArrayRef<int64_t> axes,
                                         bool isSigned) {
  Value low = graph.binary<MinOp>(graph.reduce(ReduceKind::Min, real, axes), 0.0);
  Value high = graph.binary<MaxOp>(graph.reduce(ReduceKind::Max, real, axes), 0.0);
  Value scale = graph.binary<DivOp>(graph.binary<SubOp>(high, low), kSteps);
  scale = graph.binary<MaxOp>(scale, kLeastScale);

  Type storage = isSigned ? graph.builder.getI8Type() : graph.builder.getIntegerType(8, false);
  Value lowest = graph.broadcast(graph.scalar(isSigned ? -128 : 0, storage), shapeOf(scale));
  Value zero = graph.create<QuantizeOp>(lowest.getType(), graph.unary<NegOp>(low), scale, lowest);
  Shape shape = shapeOf(real);
  Value scales = graph.broadcast(scale, shape), zeros = graph.broadcast(zero, shape);
  return {graph.create<QuantizeOp>(zeros.getType(), real, scales, zeros), scale, zero};
}

std::optional<DynamicallyQuantized> matchDynamicQuantizeLinear(QuantizeOp op) {
  Value scale = beforeBroadcast(op.getScale()), real = op.getInput();
  Value width = besides<DivOp>(besides<MaxOp>(scale, kLeastScale), kSteps);
  auto difference = width ? width.getDefiningOp<SubOp>() : SubOp();
  auto zero = beforeBroadcast(op.getZeroPoint()).getDefiningOp<QuantizeOp>();
  auto negated = zero ? zero.getInput().getDefiningOp<NegOp>() : NegOp();
  if (!difference || !negated || negated.getInput() != difference.getRhs() ||
      zero.getScale() != scale || uniformValue(zero.getZeroPoint()) != 0 ||
      !elementTypeOf(real).isF32() || !elementTypeOf(op).isUnsignedInteger(8) ||
      !isExtremeOf(besides<MaxOp>(difference.getLhs(), 0), ReduceKind::Max, real) ||
      !isExtremeOf(besides<MinOp>(difference.getRhs(), 0), ReduceKind::Min, real))
    return std::nullopt;
  return DynamicallyQuantized{op, scale, zero};
}

} // namespace tinsmith::quantization
