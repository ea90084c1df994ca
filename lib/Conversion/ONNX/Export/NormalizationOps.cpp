// Softmax and the norms: one node where the opset has it, and else the usual long form.
#include "Writer.h"

#include "tinsmith/Dialect/Tin/Simplify/Precision.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

/// Runtimes find a norm again where its axes count from the end.
Tensor meanFrom(Graph &g, const Tensor &x, int64_t axis) {
  int64_t base = g.opset >= 11 ? x.rank() : 0;
  return reduce(g, ReduceKind::Mean, x, llvm::to_vector(llvm::seq(axis - base, x.rank() - base)));
}

/// `x` with `operand` applied, unless that is `neutral` everywhere.
Tensor apply(Writer &w, StringRef opType, const Tensor &x, Value operand, double neutral) {
  return uniformValue(operand) == neutral ? x : w.add(opType, {x, w.compact(operand)}, x.shape);
}

/// Squares overflow in f16, and a usual epsilon is zero there.
Tensor forStatistics(Graph &g, const Tensor &x) {
  return x.element().isF16() ? g.cast(x, g.types.getF32Type()) : x;
}

template <typename Op>
Tensor longRmsNorm(Writer &w, Op op, const Tensor &x) {
  // ONNX Runtime's optimiser knows a norm by its Pow. It takes in a Cast before it, whatever the
  // type.
  const Node *cast = w.full(op.getInput()).from("Cast");
  bool mayFuse =
      !cast || (hasKnownShape(cast->inputs[0].edge->type) && cast->inputs[0].element().isF16());
  Tensor square = mayFuse ? w.withScalar("Pow", x, 2) : w.elementwise("Mul", {x, x});
  Tensor variance = meanFrom(w, square, op.getAxis());
  Tensor deviation =
      w.elementwise("Sqrt", w.withScalar("Add", variance, op.getEpsilon().convertToFloat()));
  return apply(w, "Mul", w.cast(w.elementwise("Div", {x, deviation}), elementTypeOf(op)),
               op.getScale(), 1);
}

template <typename Op>
NodeAttributes normAttributes(Op op) {
  return {{"axis", int64_t(op.getAxis()) - rankOf(op)}, {"epsilon", op.getEpsilon()}};
}

Tensor writeLayerNorm(Writer &w, LayerNormOp op) {
  Tensor x = w.full(op.getInput());
  // The operator takes its statistics in 32 bits, which would lose those of doubles.
  if (w.opset >= 17 && !x.element().isF64()) {
    Tensor bias = uniformValue(op.getBias()) == 0 ? Tensor() : w.full(op.getBias());
    return w.add("LayerNormalization", {x, w.full(op.getScale()), bias}, x.shape,
                 normAttributes(op));
  }
  x = forStatistics(w, x);
  Tensor centred = w.elementwise("Sub", {x, meanFrom(w, x, op.getAxis())});
  return apply(w, "Add", longRmsNorm(w, op, centred), op.getBias(), 0);
}

Tensor writeRmsNorm(Writer &w, RmsNormOp op) {
  Tensor x = w.full(op.getInput());
  if (w.opset >= 23 && !x.element().isF64())
    return w.add("RMSNormalization", {x, w.full(op.getScale())}, x.shape, normAttributes(op));
  return longRmsNorm(w, op, forStatistics(w, x));
}

/// `x * factor + offset`, where both are constants that keep the digits, and that takes fewer
/// nodes.
Tensor writeAffine(Writer &w, BatchNormOp op, ArrayRef<Tensor> inputs) {
  if (!llvm::all_of(inputs.drop_front(), [](const Tensor &x) { return bool(x.constant()); }))
    return {};
  Ints column(rankOf(op) - op.getAxis(), 1);
  column[0] = inputs[1].constant().size();
  Array factor(column, elementTypeOf(op)), offset(column, elementTypeOf(op));
  for (int64_t i = 0; i < factor.size(); ++i) {
    auto parameter = [&](size_t input) { return inputs[input].constant().getFloat(i); };
    double deviation = std::sqrt(parameter(4) + op.getEpsilon().convertToFloat());
    factor.setFloat(i, parameter(1) / deviation);
    offset.setFloat(i, parameter(2) - parameter(3) * factor.getFloat(i));
    bool underflows =
        parameter(1) != 0 && std::abs(factor.getFloat(i)) < smallestNormal(elementTypeOf(op));
    if (!std::isfinite(factor.getFloat(i)) || !std::isfinite(offset.getFloat(i)) || underflows ||
        !canCancel(parameter(3) / deviation, elementTypeOf(op)))
      return {};
  }
  if (op.getAxis() == 1)
    return fuseIntoConvTranspose(w, op.getInput(), w.constant(factor), w.constant(offset));
  Tensor scaled = w.elementwise("Mul", {inputs[0], w.constant(factor)});
  return w.elementwise("Add", {scaled, w.constant(offset)});
}

Tensor writeBatchNorm(Writer &w, BatchNormOp op) {
  Tensors inputs = llvm::map_to_vector<4>(op->getOperands(), [&](Value x) { return w.full(x); });
  if (Tensor affine = writeAffine(w, op, inputs))
    return affine;
  // The operator's channels are its second axis.
  Tensor &x = inputs[0];
  x = reshape(w, x, withRank(x.shape, std::max<int64_t>(x.rank(), 2)));
  Ints swap = swappingAxes(x.rank(), op.getAxis() + x.rank() - rankOf(op), 1);
  x = transpose(w, x, swap);
  Tensor result = w.add("BatchNormalization", inputs, x.shape, {{"epsilon", op.getEpsilon()}});
  return reshape(w, transpose(w, result, swap), shapeOf(op));
}

/// Both operators take their statistics in 32 bits, and a parameter for each channel.
Tensor writeGroupNorm(Writer &w, GroupNormOp op) {
  if (op.getChannelsLast() || !isa<Float32Type, Float16Type>(elementTypeOf(op)) ||
      shapeOf(op.getScale()).front() != shapeOf(op)[1] || (op.getGroups() && w.opset < 21))
    return {};
  Tensors inputs = llvm::map_to_vector<4>(op->getOperands(), [&](Value x) { return w.full(x); });
  if (!op.getGroups())
    return w.add("InstanceNormalization", inputs, shapeOf(op), {{"epsilon", op.getEpsilon()}});
  return w.add("GroupNormalization", inputs, shapeOf(op),
               {{"epsilon", op.getEpsilon()}, {"num_groups", int64_t(*op.getGroups())}});
}

} // namespace

Tensor softmax(Graph &graph, const Tensor &x, int64_t axis, bool log) {
  StringRef opType = log ? "LogSoftmax" : "Softmax";
  // Before opset 13, all the axes from `axis` on count as one.
  if (graph.opset >= 13 || product(ArrayRef(x.shape).drop_front(axis + 1)) == 1)
    return graph.add(opType, x, x.shape, {{"axis", axis}});
  Ints swap = swappingAxes(x.rank(), axis, x.rank() - 1);
  return transpose(graph, softmax(graph, transpose(graph, x, swap), x.rank() - 1, log), swap);
}

Tensor writeNormalization(Writer &w, Operation *op) {
  return TypeSwitch<Operation *, Tensor>(op)
      .Case([&](SoftmaxOp op) {
        return softmax(w, w.full(op.getInput()), op.getAxis(), op.getLog());
      })
      .Case([&](LayerNormOp op) { return writeLayerNorm(w, op); })
      .Case([&](RmsNormOp op) { return writeRmsNorm(w, op); })
      .Case([&](BatchNormOp op) { return writeBatchNorm(w, op); })
      .Case([&](GroupNormOp op) { return writeGroupNorm(w, op); })
      .Default(Tensor());
}

} // namespace tinsmith::exporter
