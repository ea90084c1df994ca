// Softmax and the norms. Sums and squares soon leave the range of 16 bits, so they are taken in 32.
#include "Checks.h"

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

LogicalResult verifyNorm(Operation *op, int64_t axis) {
  if (failed(expectAxis(op, axis, op->getOperand(0))))
    return failure();
  Shape input = shapeOf(op->getOperand(0));
  for (Value parameter : op->getOperands().drop_front())
    if (failed(expectShape(op, "parameter", parameter, ArrayRef(input).drop_front(axis))))
      return failure();
  return success();
}

Value divideByRootMeanSquare(GraphBuilder &graph, Value x, int64_t axis, const APFloat &epsilon) {
  Value square = graph.reduce(ReduceKind::Mean, graph.binary<MulOp>(x, x), axesFrom(axis, x));
  Value root = graph.unary<SqrtOp>(graph.binary<AddOp>(square, epsilon.convertToDouble()));
  return graph.binary<MulOp>(x, graph.unary<ReciprocalOp>(root));
}

} // namespace

LogicalResult SoftmaxOp::verify() { return expectAxis(*this, getAxis(), getInput()); }

SmallVector<Value> SoftmaxOp::decompose(GraphBuilder &graph) {
  int64_t axis = getAxis();
  Value x = graph.widen(getInput());
  Value shifted = graph.binary<SubOp>(x, graph.reduce(ReduceKind::Max, x, axis));
  Value powers = graph.unary<ExpOp>(shifted);
  Value sum = graph.reduce(ReduceKind::Sum, powers, axis);
  Value result = getLog() ? graph.binary<SubOp>(shifted, graph.unary<LogOp>(sum))
                          : graph.binary<DivOp>(powers, sum);
  return {graph.cast(result, elementTypeOf(*this))};
}

LogicalResult LayerNormOp::verify() { return verifyNorm(*this, getAxis()); }

SmallVector<Value> LayerNormOp::decompose(GraphBuilder &graph) {
  Value x = graph.widen(getInput());
  x = graph.binary<SubOp>(x, graph.reduce(ReduceKind::Mean, x, axesFrom(getAxis(), x)));
  x = divideByRootMeanSquare(graph, x, getAxis(), getEpsilon());
  x = graph.binary<MulOp>(x, graph.widen(getScale()));
  return {graph.cast(graph.binary<AddOp>(x, graph.widen(getBias())), elementTypeOf(*this))};
}

LogicalResult RmsNormOp::verify() { return verifyNorm(*this, getAxis()); }

SmallVector<Value> RmsNormOp::decompose(GraphBuilder &graph) {
  Value x = divideByRootMeanSquare(graph, graph.widen(getInput()), getAxis(), getEpsilon());
  return {graph.cast(graph.binary<MulOp>(x, graph.widen(getScale())), elementTypeOf(*this))};
}

LogicalResult BatchNormOp::verify() {
  if (failed(expectAxis(*this, getAxis(), getInput())))
    return failure();
  for (Value parameter : getOperands().drop_front())
    if (failed(expectShape(*this, "parameter", parameter, {shapeOf(getInput())[getAxis()]})))
      return failure();
  return success();
}

SmallVector<Value> BatchNormOp::decompose(GraphBuilder &graph) {
  auto along = [&](Value vector) {
    return graph.broadcastAlong(vector, getAxis(), shapeOf(*this));
  };
  Value x = graph.widen(getInput()), mean = graph.widen(getMean()), bias = graph.widen(getBias());
  Value deviation = graph.unary<SqrtOp>(
      graph.binary<AddOp>(graph.widen(getVariance()), getEpsilon().convertToDouble()));
  Value factor = graph.binary<DivOp>(graph.widen(getScale()), deviation);
  x = graph.binary<SubOp>(x, along(mean));
  x = graph.binary<MulOp>(x, along(factor));
  return {graph.cast(graph.binary<AddOp>(x, along(bias)), elementTypeOf(*this))};
}

LogicalResult GroupNormOp::verify() {
  if (failed(expectRankAtLeast(*this, getInput(), 2)))
    return failure();
  Shape input = shapeOf(getInput());
  Dim channels = getChannelsLast() ? input.back() : input[1], parameters = channels;
  if (getGroups()) {
    auto groups = int64_t(*getGroups());
    if (groups < 1 || provablyBelow(0, mod(channels, groups)))
      return emitOpError("cannot divide ")
             << channels.str() << " channels into " << groups << " groups";
    if (shapeOf(getScale()) == Shape{groups})
      parameters = groups;
  } else if (failed(expectRankAtLeast(*this, getInput(), 3))) {
    return failure();
  }
  return success(succeeded(expectShape(*this, "scale", getScale(), parameters)) &&
                 succeeded(expectShape(*this, "bias", getBias(), parameters)));
}

SmallVector<Value> GroupNormOp::decompose(GraphBuilder &graph) {
  int64_t channelAxis = getChannelsLast() ? rankOf(*this) - 1 : 1;
  Value x = graph.moveAxis(graph.widen(getInput()), channelAxis, 1);
  Shape shape = shapeOf(x), grouped = shape;
  if (std::optional<int64_t> groups = getGroups()) {
    grouped[1] = floorDiv(shape[1], *groups);
    grouped.insert(grouped.begin() + 1, *groups);
  }
  x = graph.reshape(x, grouped);
  auto filled = [&](double number) {
    return graph.broadcast(graph.scalar(number, elementTypeOf(x)), ArrayRef(grouped).drop_front(2));
  };
  Value ones = filled(1);
  x = graph.infer<LayerNormOp>(x, ones, filled(0), 2, getEpsilon());
  if (shapeOf(getScale()).front() == shape[1])
    x = graph.reshape(x, shape);
  auto along = [&](Value vector) {
    return graph.broadcastAlong(graph.widen(vector), 1, shapeOf(x));
  };
  x = graph.binary<MulOp>(x, along(getScale()));
  x = graph.reshape(graph.binary<AddOp>(x, along(getBias())), shape);
  return {graph.cast(graph.moveAxis(x, 1, channelAxis), elementTypeOf(*this))};
}

} // namespace tinsmith::tin
