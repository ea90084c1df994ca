// Quantizes, dequantizes and casts.
#include "Lowering.h"

#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

Encoding expectEncoding(Operation *op) {
  std::optional<Encoding> encoding = encodingOf(op);
  expect(isNarrow(elementTypeOf(op->getOperand(2))), "it is quantized to ",
         nameOf(elementTypeOf(op->getOperand(2))), ", and NPUs take int8, uint8 or int16");
  expect(isConstant(op->getOperand(1)) && isConstant(op->getOperand(2)),
         "its scale is computed at run time; quantize the float model with --calibration");
  expect(encoding.has_value(), "an activation must have one positive scale and one zero point");
  expect(encoding->is8Bit() || encoding->zeroPoint == 0, "int16 has the zero point ",
         encoding->zeroPoint, ", which must be 0");
  return *encoding;
}

Tensor Lowering::roundTo(Tensor x, FloatType type) {
  auto op = [&](Kind kind, Tensor lhs, Tensor rhs) { return b.binary(kind, lhs, rhs, b.floats()); };
  auto by = [&](Kind kind, Tensor lhs, double rhs) { return op(kind, lhs, b.number(rhs, lhs)); };
  auto isBelow = [&](Tensor lhs, double rhs) {
    return b.binary(Kind::Less, lhs, b.number(rhs, lhs), b.plain(1));
  };
  // Veltkamp's split keeps a float's leading digits. The largest are scaled down for it.
  const llvm::fltSemantics &format = type.getFloatSemantics();
  int digits = int(APFloat::semanticsPrecision(format));
  Tensor size = b.unary(Kind::Abs, x, b.floats());
  Tensor unit = b.select(isBelow(size, 0x1p64), b.number(1, x), b.number(0x1p32, x));
  Tensor scaled = op(Kind::Div, size, unit);
  Tensor spread = by(Kind::Mul, scaled, std::ldexp(1, 24 - digits) + 1);
  Tensor rounded = op(Kind::Mul, op(Kind::Sub, spread, op(Kind::Sub, spread, scaled)), unit);
  // Subnormal numbers have one unit, as have the floats near this offset.
  double leastNormal = std::ldexp(1, APFloat::semanticsMinExponent(format));
  double offset = std::ldexp(leastNormal, 24 - digits);
  rounded = b.select(isBelow(size, leastNormal), by(Kind::Sub, by(Kind::Add, size, offset), offset),
                     rounded);
  double overflow = std::ldexp(2 - std::ldexp(1, -digits), APFloat::semanticsMaxExponent(format));
  Tensor overflows = b.binary(Kind::LessEqual, b.number(overflow, x), size, b.plain(1));
  rounded = b.select(overflows, b.number(HUGE_VAL, x), rounded);
  Tensor negative =
      b.select(overflows, b.number(-HUGE_VAL, x), b.unary(Kind::Neg, rounded, b.floats()));
  return b.select(isBelow(x, 0), negative, rounded);
}

Tensor Lowering::castTo(Tensor x, Encoding out) {
  Encoding in = x.encoding();
  if (in == out)
    return x;
  if (in.element.isF64() || out.element.isF64())
    return b.cast(x, out);
  if (in.isQuantized())
    return castTo(b.convert(x, b.floats()), out);
  if (out.element.isInteger(1))
    return b.unary(Kind::Not, b.binary(Kind::Equal, x, b.number(0, x), out), out);
  if (out.isQuantized() && !in.isFloat())
    return b.convert(castTo(x, b.floats()), out);
  if (in.isFloat() && !b.npu.isQnn())
    x = b.select(b.binary(Kind::Equal, x, x, b.plain(1)), x, b.number(0, x));
  // Quantizing rounds to the nearest, as does TOSA's cast. The HTP drops a cast that is undone.
  if (in.isFloat() && (out.isQuantized() || b.npu.isTosa() || b.npu.isQnn())) {
    Tensor isNegative = b.binary(Kind::Less, x, b.number(0, x), b.plain(1));
    Tensor up = b.unary(Kind::Ceil, x, in);
    x = b.select(isNegative, up, b.unary(Kind::Floor, x, in));
  }
  if (out.isQuantized())
    return b.convert(b.clamp(x, {out.real(out.lowest()), out.real(out.highest())}), out);
  return b.cast(x, out);
}

Tensor Lowering::wrapAround(Tensor x, CastOp op) {
  Type element = elementTypeOf(op);
  // These are held in wider types, or as levels, which saturate.
  if (!isNarrow(element) && !element.isUnsignedInteger())
    return x;
  double count = std::ldexp(1, int(element.getIntOrFloatBitWidth()));
  double lowest = element.isUnsignedInteger() ? 0 : -count / 2;
  if (isFloat(op.getInput()))
    return isNarrow(element) ? x : b.clamp(x, {0, std::nextafter(float(count), 0.0F)});
  Bounds given = encodings.boundsOf(op.getInput());
  if (given.low >= lowest && given.high < lowest + count)
    return x;
  expect(b.npu.hasFloats(), b.npu.name,
         " cannot wrap integers around to a narrower type or another sign");
  x = castTo(x, b.plain(count > 0x1p16 ? 64 : 32));
  return b.binary(Kind::Add, b.binary(Kind::Mod, b.binary(Kind::Sub, x, lowest), count), lowest);
}

/// Whether a cast to 16 bits is there for its rounding, and not only to save memory.
static bool roundingShows(Value half) {
  return decisionReads(half) || llvm::any_of(half.getUsers(), [](Operation *user) {
           return isa<CastOp>(user) || user->hasTrait<OpTrait::ReturnLike>();
         });
}

Tensor Lowering::conversion(Operation *op, Encoding out) {
  Value input = op->getOperand(0);
  if (isa<CastOp>(op)) {
    if (isInIntegers && isFloat(input))
      return inner(input, out);
    expect(!isInIntegers, "its input is not quantized");
    Type element = elementTypeOf(op->getResult(0));
    if (out.isFloat() && element.getIntOrFloatBitWidth() < 32 && roundingShows(op->getResult(0)))
      return roundTo(castTo(unscaled(read(input), input), out), cast<FloatType>(element));
    return castTo(wrapAround(unscaled(read(input), input), cast<CastOp>(op)),
                  isNarrow(element) ? encodings.inside({element, 1, 0}) : out);
  }
  Encoding encoding = encodings.inside(expectEncoding(op));
  if (isa<DequantizeOp>(op))
    return b.convert(b.reinterpret(read(input), encoding), out);
  Tensor x = read(input);
  // TFLite's own kernel wraps around far outside the range. XNNPACK's, which takes an input's
  // bytes, does not.
  if (b.npu.family == Family::Tflite && (!isa<BlockArgument>(input) || !encoding.is8Bit()))
    x = b.clamp(x, {encoding.real(encoding.lowest()), encoding.real(encoding.highest())});
  return b.convert(x, encoding);
}

} // namespace tinsmith::npu
