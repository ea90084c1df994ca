// Conversions between floats and quantized integers.
#include "Blocks.h"

#include "tinsmith/Dialect/Tin/Quantize/Dynamic.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

/// A parameter without the leading axes of extent 1.
ArrayRef<Dim> varyingShape(const Tensor &x) {
  return ArrayRef(x.shape).drop_while([](const Dim &extent) { return extent == 1; });
}

/// `inputs` are the tensor, its scale and its zero point.
Tensor linearNode(Graph &g, StringRef opType, Tensors inputs, Type element,
                  const NodeAttributes &attributes) {
  Shape shape = inputs[0].shape, own = shape;
  // ONNX Runtime's optimiser fuses a MatMul with the DequantizeLinears right before it, into a
  // kernel that fails on a scale for each row. An axis that comes and goes keeps them apart.
  if (isa<FloatType>(element) && inputs[1].rank() > 0 && !inputs[1].constant())
    own.push_back(1);
  inputs[0] = reshape(g, inputs[0], own);
  return reshape(g, g.add(opType, inputs, own, element, attributes), shape);
}

/// With a scale for each row, the leading axes count as one.
Tensor writeByRows(Writer &w, StringRef opType, Operation *op) {
  Shape shape = shapeOf(op->getResult(0)), column = shape;
  column.back() = 1;
  Tensor scale = w.compact(op->getOperand(1)), zero = w.compact(op->getOperand(2));
  if (w.opset < 13 || withRank(scale.shape, column.size()) != column ||
      (zero.rank() > 0 && zero.shape.back() != 1))
    return {};
  Dim rows = product(column);
  Tensors inputs{reshape(w, w.full(op->getOperand(0)), {rows, shape.back()}),
                 reshape(w, scale, rows), reshape(w, expand(w, zero, column), rows)};
  Type element = elementTypeOf(op->getResult(0));
  return reshape(w, linearNode(w, opType, inputs, element, {{"axis", int64_t(0)}}), shape);
}

/// QuantizeLinear or DequantizeLinear, where the parameters are for the whole tensor or one axis.
Tensor writeLinear(Writer &w, StringRef opType, Operation *op) {
  Tensor scale = w.compact(op->getOperand(1)), zero = w.compact(op->getOperand(2));
  Shape shape =
      varyingShape(scale).empty() ? Shape(varyingShape(zero)) : Shape(varyingShape(scale));
  bool agree = varyingShape(zero).empty() || varyingShape(zero) == ArrayRef(shape);
  if (!agree || (!shape.empty() && (product(shape) != shape[0] || w.opset < 13)))
    return writeByRows(w, opType, op);
  ArrayRef<Dim> length = ArrayRef(shape).take_front();
  auto parameter = [&](const Tensor &x) {
    return expand(w, reshape(w, x, varyingShape(x).take_front()), length);
  };
  NodeAttributes attributes;
  if (!shape.empty())
    attributes.emplace_back("axis", rankOf(op->getResult(0)) - int64_t(shape.size()));
  Tensors inputs{w.full(op->getOperand(0)), parameter(scale), parameter(zero)};
  return linearNode(w, opType, inputs, elementTypeOf(op->getResult(0)), attributes);
}

/// The node also gives the scale and the zero point, which replace those that were spelt out.
Tensor writeDynamic(Writer &w, QuantizeOp op) {
  auto match = w.opset >= 11 ? quantization::matchDynamicQuantizeLinear(op) : std::nullopt;
  if (!match)
    return {};
  Type types[] = {op.getType(), tensorType({}, elementTypeOf(match->scale)),
                  tensorType({}, elementTypeOf(op))};
  Tensors results = w.addWithResults("DynamicQuantizeLinear", w.full(op.getInput()), types, {});
  for (const auto &[parameter, result] :
       {std::pair(match->scale, results[1]), {match->zero, results[2]}}) {
    w.define(parameter, result);
    for (Operation *user : parameter.getUsers())
      if (isa<BroadcastOp>(user))
        w.define(user->getResult(0), result);
  }
  return results[0];
}

bool hasOperator(const Graph &g, Type real, Type quantized) {
  int64_t bits = quantized.getIntOrFloatBitWidth();
  return g.opset >= (real.isF32() ? 10 : 19) && !real.isF64() &&
         (bits == 8 || (bits == 16 && g.opset >= 21));
}

Tensor writeQuantize(Writer &w, QuantizeOp op) {
  Type real = elementTypeOf(op.getInput()), quantized = elementTypeOf(op);
  if (Tensor result = writeDynamic(w, op))
    return result;
  if (hasOperator(w, real, quantized))
    if (Tensor result = writeLinear(w, "QuantizeLinear", op))
      return result;
  unsigned bits = quantized.getIntOrFloatBitWidth();
  Type exact = bits <= 16 && !real.isF64() ? w.types.getF32Type() : w.types.getF64Type();
  Tensor steps = w.elementwise("Div", {w.compact(op.getInput()), w.compact(op.getScale())});
  steps = w.elementwise("Round", w.cast(steps, exact));
  steps = w.elementwise("Add", {steps, w.cast(w.compact(op.getZeroPoint()), exact)});
  double lowest = quantized.isUnsignedInteger() ? 0 : -std::ldexp(1.0, bits - 1);
  double limit = lowest + std::ldexp(1.0, bits);
  double highest = std::min(limit - 1, std::nextafter(limit, 0));
  return w.cast(w.withScalar("Min", w.withScalar("Max", steps, lowest), highest), quantized);
}

Tensor writeDequantize(Writer &w, DequantizeOp op) {
  // No node reads this edge, as the matmuls hold the weights.
  if (prepareMatMulNBits(w, op))
    return w.newEdge(op.getType());
  Type real = elementTypeOf(op), quantized = elementTypeOf(op.getInput());
  bool isBias = quantized.isSignlessInteger(32) && uniformValue(op.getZeroPoint()) == 0;
  if (hasOperator(w, real, isBias ? w.types.getI8Type() : quantized))
    if (Tensor result = writeLinear(w, "DequantizeLinear", op))
      return result;
  if (Tensor result = hasOperator(w, real, quantized) ? writeBlocks(w, op) : Tensor())
    return result;
  Type wide = quantized.getIntOrFloatBitWidth() < 32 ? w.types.getI32Type() : quantized;
  Tensor steps = w.elementwise(
      "Sub", {w.cast(w.compact(op.getInput()), wide), w.cast(w.compact(op.getZeroPoint()), wide)});
  return w.elementwise("Mul", {w.cast(steps, real), w.compact(op.getScale())});
}

} // namespace

Tensor writeQuantization(Writer &w, Operation *op) {
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return writeQuantize(w, quantize);
  auto dequantize = dyn_cast<DequantizeOp>(op);
  return dequantize ? writeDequantize(w, dequantize) : Tensor();
}

} // namespace tinsmith::exporter
