// Each composite op in terms of simpler ones.
#include "tinsmith/Dialect/Tin/Simplify/Decompositions.h"

#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Simplify/Precision.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// Sums and squares soon leave the range of a 16-bit float.
Value widen(GraphBuilder &graph, Value value) {
  return elementBytes(elementTypeOf(value)) < 4 ? graph.cast(value, graph.builder.getF32Type())
                                                : value;
}

Value divideByRootMeanSquare(GraphBuilder &graph, Value x, int64_t axis, const APFloat &epsilon) {
  Value square = graph.reduce(ReduceKind::Mean, graph.binary<MulOp>(x, x), axesFrom(axis, x));
  Value root = graph.unary<SqrtOp>(graph.binary<AddOp>(square, epsilon.convertToDouble()));
  return graph.binary<MulOp>(x, graph.unary<ReciprocalOp>(root));
}

/// Whether a constant mean, in deviations, is so small that it can be taken away after the scale.
bool isNearZero(Value mean) {
  Array means = *evaluateConstant(mean);
  return llvm::all_of(llvm::seq(means.size()),
                      [&](int64_t i) { return canCancel(means.getFloat(i), means.elementType()); });
}

/// An image as `[n, c, row, y, column, x]`, where `(y, x)` is a pixel of a block.
Shape inBlocks(Value wide, Value deep, int64_t block) {
  Shape w = shapeOf(wide), d = shapeOf(deep);
  return {w[0], w[1], d[2], block, d[3], block};
}

/// The order of those axes on the side that has more channels.
SmallVector<int64_t> deepOrder(ChannelOrder order) {
  if (order == ChannelOrder::BlockMajor)
    return {0, 3, 5, 1, 2, 4};
  return {0, 1, 3, 5, 2, 4};
}

} // namespace

Value decompose(GraphBuilder &graph, SoftmaxOp op) {
  int64_t axis = op.getAxis();
  Value x = widen(graph, op.getInput());
  Value shifted = graph.binary<SubOp>(x, graph.reduce(ReduceKind::Max, x, axis));
  Value powers = graph.unary<ExpOp>(shifted);
  Value sum = graph.reduce(ReduceKind::Sum, powers, axis);
  Value result = op.getLog() ? graph.binary<SubOp>(shifted, graph.unary<LogOp>(sum))
                             : graph.binary<DivOp>(powers, sum);
  return graph.cast(result, elementTypeOf(op));
}

Value decompose(GraphBuilder &graph, LayerNormOp op) {
  Value x = widen(graph, op.getInput());
  x = graph.binary<SubOp>(x, graph.reduce(ReduceKind::Mean, x, axesFrom(op.getAxis(), x)));
  x = divideByRootMeanSquare(graph, x, op.getAxis(), op.getEpsilon());
  x = graph.binary<MulOp>(x, widen(graph, op.getScale()));
  return graph.cast(graph.binary<AddOp>(x, widen(graph, op.getBias())), elementTypeOf(op));
}

Value decompose(GraphBuilder &graph, RmsNormOp op) {
  Value x = widen(graph, op.getInput());
  x = divideByRootMeanSquare(graph, x, op.getAxis(), op.getEpsilon());
  return graph.cast(graph.binary<MulOp>(x, widen(graph, op.getScale())), elementTypeOf(op));
}

Value decompose(GraphBuilder &graph, BatchNormOp op) {
  auto along = [&](Value vector) {
    return graph.broadcastAlong(vector, op.getAxis(), shapeOf(op));
  };
  Value x = widen(graph, op.getInput()), mean = widen(graph, op.getMean());
  Value bias = widen(graph, op.getBias());
  Value deviation = graph.unary<SqrtOp>(
      graph.binary<AddOp>(widen(graph, op.getVariance()), op.getEpsilon().convertToDouble()));
  Value factor = graph.binary<DivOp>(widen(graph, op.getScale()), deviation);
  Value shift = graph.binary<SubOp>(bias, graph.binary<MulOp>(mean, factor));
  if (std::optional<Array> constant = evaluateConstant(factor))
    factor = graph.constant(*constant);
  std::optional<Array> constant = evaluateConstant(shift);
  if (constant && isFinite(*constant) && isNearZero(graph.binary<DivOp>(mean, deviation))) {
    shift = graph.constant(*constant);
  } else {
    x = graph.binary<SubOp>(x, along(mean));
    shift = bias;
  }
  x = graph.binary<MulOp>(x, along(factor));
  return graph.cast(graph.binary<AddOp>(x, along(shift)), elementTypeOf(op));
}

Value decompose(GraphBuilder &graph, AttentionOp op) {
  Value query = widen(graph, op.getQuery());
  Value scores = graph.matmul(query, transposeMatrices(graph, widen(graph, op.getKey())));
  if (double scale = op.getScale().convertToDouble(); scale != 1)
    scores = graph.binary<MulOp>(scores, scale);
  if (op.getMask())
    scores = graph.binary<AddOp>(scores, widen(graph, op.getMask()));
  Value weights = graph.unary<SoftmaxOp>(scores, rankOf(scores) - 1, /*log=*/false);
  if (op.getZeroNans()) {
    Type flags = tensorType(shapeOf(weights), graph.builder.getI1Type());
    Value isNan = graph.create<IsNanOp>(flags, weights);
    weights = graph.select(isNan, graph.splat(0, weights), weights);
  }
  return graph.cast(graph.matmul(weights, widen(graph, op.getValue())), elementTypeOf(op));
}

Value decompose(GraphBuilder &graph, TileOp op) {
  Shape input = shapeOf(op.getInput()), repeats(op.getRepeats()), once, repeated;
  for (Shape *shape : {&input, &repeats})
    shape->insert(shape->begin(), rankOf(op) - shape->size(), 1);
  for (auto [extent, count] : llvm::zip_equal(input, repeats)) {
    if (count != 1) {
      once.push_back(1);
      repeated.push_back(count);
    }
    if (count == 1 || extent != 1) {
      once.push_back(extent);
      repeated.push_back(extent);
    }
  }
  if (repeated == shapeOf(op))
    return graph.broadcast(op.getInput(), repeated);
  return graph.reshape(graph.broadcast(graph.reshape(op.getInput(), once), repeated), shapeOf(op));
}

Value decompose(GraphBuilder &graph, SpaceToDepthOp op) {
  Value blocks = graph.reshape(op.getInput(), inBlocks(op.getInput(), op, op.getBlock()));
  return graph.reshape(graph.transpose(blocks, deepOrder(op.getOrder())), shapeOf(op));
}

Value decompose(GraphBuilder &graph, DepthToSpaceOp op) {
  SmallVector<int64_t> order = deepOrder(op.getOrder());
  Shape blocks = inBlocks(op, op.getInput(), op.getBlock());
  Value split = graph.reshape(op.getInput(), applyPermutation(ArrayRef<Dim>(blocks), order));
  return graph.reshape(graph.transpose(split, invertPermutationVector(order)), shapeOf(op));
}

} // namespace tinsmith::tin
