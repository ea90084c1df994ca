// Conversions between floats and quantized integers.
#include "Writer.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

/// A parameter without the leading axes of extent 1.
ArrayRef<Dim> varyingShape(const Tensor &x) {
  return ArrayRef(x.shape).drop_while([](const Dim &extent) { return extent == 1; });
}

/// QuantizeLinear or DequantizeLinear, where the parameters are for the whole tensor or one axis.
Tensor writeLinear(Writer &w, StringRef opType, Operation *op) {
  Tensor scale = w.compact(op->getOperand(1)), zero = w.compact(op->getOperand(2));
  Shape shape =
      varyingShape(scale).empty() ? Shape(varyingShape(zero)) : Shape(varyingShape(scale));
  bool agree = varyingShape(zero).empty() || varyingShape(zero) == ArrayRef(shape);
  if (!agree || (!shape.empty() && (product(shape) != shape[0] || w.opset < 13)))
    return {};
  ArrayRef<Dim> length = ArrayRef(shape).take_front();
  auto parameter = [&](const Tensor &x) {
    return expand(w, reshape(w, x, varyingShape(x).take_front()), length);
  };
  NodeAttributes attributes;
  if (!shape.empty())
    attributes.emplace_back("axis", rankOf(op->getResult(0)) - int64_t(shape.size()));
  Tensors inputs{w.full(op->getOperand(0)), parameter(scale), parameter(zero)};
  return w.add(opType, inputs, inputs[0].shape, elementTypeOf(op->getResult(0)), attributes);
}

bool hasOperator(const Graph &g, Type real, Type quantized) {
  int64_t bits = quantized.getIntOrFloatBitWidth();
  return g.opset >= (real.isF32() ? 10 : 19) && !real.isF64() &&
         (bits == 8 || (bits == 16 && g.opset >= 21));
}

Tensor writeQuantize(Writer &w, QuantizeOp op) {
  Type real = elementTypeOf(op.getInput()), quantized = elementTypeOf(op);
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
  Type real = elementTypeOf(op), quantized = elementTypeOf(op.getInput());
  bool isBias = quantized.isSignlessInteger(32) && uniformValue(op.getZeroPoint()) == 0;
  if (hasOperator(w, real, isBias ? w.types.getI8Type() : quantized))
    if (Tensor result = writeLinear(w, "DequantizeLinear", op))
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
