// Arithmetic with the dialect's meaning, on scalars and vectors of arith's signless types.
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

namespace tinsmith::tin {

static Type withElement(Value like, Type element) {
  auto vector = dyn_cast<VectorType>(like.getType());
  return vector ? Type(vector.clone(signless(element))) : signless(element);
}

Type signless(Type elementType) {
  if (!elementType.isUnsignedInteger())
    return elementType;
  return IntegerType::get(elementType.getContext(), elementType.getIntOrFloatBitWidth());
}

Value ScalarMath::constant(TypedAttr element, Type like) {
  if (auto vector = dyn_cast<VectorType>(like))
    element = DenseElementsAttr::get(vector, element);
  return arith::ConstantOp::create(b, element);
}

Value ScalarMath::number(double value, Value like) {
  Type element = getElementTypeOrSelf(like);
  if (isa<FloatType>(element))
    return constant(b.getFloatAttr(element, value), like.getType());
  APInt bits = APInt(64, int64_t(value), true).trunc(element.getIntOrFloatBitWidth());
  return constant(b.getIntegerAttr(element, bits), like.getType());
}

Value ScalarMath::limit(bool highest, Type like) {
  if (isFloat())
    return constant(b.getFloatAttr(type, highest ? INFINITY : -INFINITY), like);
  unsigned width = type.getIntOrFloatBitWidth();
  APInt bits = highest ? llvm::APSInt::getMaxValue(width, isUnsigned())
                       : llvm::APSInt::getMinValue(width, isUnsigned());
  return constant(b.getIntegerAttr(signless(type), bits), like);
}

Value ScalarMath::add(Value x, Value y) {
  return isFloat() ? Value(arith::AddFOp::create(b, x, y)) : arith::AddIOp::create(b, x, y);
}

Value ScalarMath::sub(Value x, Value y) {
  return isFloat() ? Value(arith::SubFOp::create(b, x, y)) : arith::SubIOp::create(b, x, y);
}

Value ScalarMath::mul(Value x, Value y) {
  return isFloat() ? Value(arith::MulFOp::create(b, x, y)) : arith::MulIOp::create(b, x, y);
}

Value ScalarMath::isAwkwardDivisor(Value y) {
  Value isZero = equal(y, number(0, y));
  return isUnsigned() ? isZero : arith::OrIOp::create(b, isZero, equal(y, number(-1, y)));
}

Value ScalarMath::div(Value x, Value y) {
  if (isFloat())
    return arith::DivFOp::create(b, x, y);
  Value awkward = isAwkwardDivisor(y), divisor = select(awkward, number(1, y), y);
  Value quotient = isUnsigned() ? Value(arith::DivUIOp::create(b, x, divisor))
                                : arith::DivSIOp::create(b, x, divisor);
  return select(awkward, mul(x, y), quotient);
}

Value ScalarMath::rem(Value x, Value y) {
  if (isFloat())
    return arith::RemFOp::create(b, x, y);
  Value awkward = isAwkwardDivisor(y), divisor = select(awkward, number(1, y), y);
  return isUnsigned() ? Value(arith::RemUIOp::create(b, x, divisor))
                      : arith::RemSIOp::create(b, x, divisor);
}

Value ScalarMath::abs(Value x) {
  if (isFloat())
    return math::AbsFOp::create(b, x);
  return isUnsigned() ? x : math::AbsIOp::create(b, x);
}

// Spelled with selects, so that with a constant `y` each is a single instruction.
Value ScalarMath::min(Value x, Value y) {
  Value smaller = select(less(y, x), y, x);
  return isFloat() ? select(isNan(y), y, smaller) : smaller;
}

Value ScalarMath::max(Value x, Value y) {
  Value larger = select(less(x, y), y, x);
  return isFloat() ? select(isNan(y), y, larger) : larger;
}

Value ScalarMath::equal(Value x, Value y) {
  if (isFloat())
    return arith::CmpFOp::create(b, CmpFPredicate::OEQ, x, y);
  return arith::CmpIOp::create(b, CmpIPredicate::eq, x, y);
}

Value ScalarMath::less(Value x, Value y) {
  if (isFloat())
    return arith::CmpFOp::create(b, CmpFPredicate::OLT, x, y);
  return arith::CmpIOp::create(b, isUnsigned() ? CmpIPredicate::ult : CmpIPredicate::slt, x, y);
}

Value ScalarMath::lessEqual(Value x, Value y) {
  if (isFloat())
    return arith::CmpFOp::create(b, CmpFPredicate::OLE, x, y);
  return arith::CmpIOp::create(b, isUnsigned() ? CmpIPredicate::ule : CmpIPredicate::sle, x, y);
}

Value ScalarMath::isNan(Value x) { return arith::CmpFOp::create(b, CmpFPredicate::UNO, x, x); }

Value ScalarMath::select(Value condition, Value onTrue, Value onFalse) {
  return arith::SelectOp::create(b, condition, onTrue, onFalse);
}

Value ScalarMath::unlessShiftedOut(Value shifted, Value amount) {
  Value width = number(type.getIntOrFloatBitWidth(), amount);
  Value stays = arith::CmpIOp::create(b, CmpIPredicate::ult, amount, width);
  return select(stays, shifted, number(0, shifted));
}

Value ScalarMath::castFloat(Value x, FloatType to) {
  unsigned from = type.getIntOrFloatBitWidth();
  if (from == 16 && !to.isF32())
    return ScalarMath(b, b.getF32Type()).cast(cast(x, b.getF32Type()), to);
  if (from < to.getWidth())
    return arith::ExtFOp::create(b, withElement(x, to), x);
  if (from == 32 || to.isF32())
    return arith::TruncFOp::create(b, withElement(x, to), x);

  // No processor narrows f64 to 16 bits. Rounding to odd on the way keeps it one rounding.
  ScalarMath singles(b, b.getF32Type()), integers(b, b.getI32Type());
  Value near = cast(x, b.getF32Type()), back = singles.cast(near, type);
  Value bits = arith::BitcastOp::create(b, withElement(x, b.getI32Type()), near);
  Value one = number(1, bits);
  Value roundedUp = less(abs(x), abs(back));
  Value towardZero = select(roundedUp, integers.sub(bits, one), bits);
  bits = select(equal(x, back), bits, arith::OrIOp::create(b, towardZero, one));
  return singles.cast(arith::BitcastOp::create(b, near.getType(), bits), to);
}

Value ScalarMath::truncateToInteger(Value x, Type to) {
  if (type.getIntOrFloatBitWidth() == 16)
    return ScalarMath(b, b.getF32Type()).cast(cast(x, b.getF32Type()), to);
  ScalarMath integers(b, to);
  Type result = withElement(x, to);
  int valueBits = int(to.getIntOrFloatBitWidth()) - !integers.isUnsigned();
  double beyond = std::ldexp(1, valueBits), lowest = integers.isUnsigned() ? 0 : -beyond;
  Value value = integers.isUnsigned() ? Value(arith::FPToUIOp::create(b, result, x))
                                      : arith::FPToSIOp::create(b, result, x);
  value = select(lessEqual(x, number(lowest, x)), integers.limit(false, result), value);
  value = select(lessEqual(number(beyond, x), x), integers.limit(true, result), value);
  return select(isNan(x), number(0, value), value);
}

Value ScalarMath::cast(Value x, Type to) {
  if (to == type)
    return x;
  if (to.isInteger(1)) {
    Value isZero = equal(x, number(0, x));
    return arith::XOrIOp::create(b, isZero, number(1, isZero));
  }
  if (isFloat())
    return isa<FloatType>(to) ? castFloat(x, mlir::cast<FloatType>(to)) : truncateToInteger(x, to);

  Type result = withElement(x, to);
  unsigned from = type.getIntOrFloatBitWidth(), width = to.getIntOrFloatBitWidth();
  if (isa<FloatType>(to)) {
    Type exact = from > 16 ? b.getF64Type() : b.getF32Type();
    if (width == 16)
      return ScalarMath(b, exact).cast(cast(x, exact), to);
    return isUnsigned() ? Value(arith::UIToFPOp::create(b, result, x))
                        : arith::SIToFPOp::create(b, result, x);
  }
  if (width <= from)
    return width == from ? x : arith::TruncIOp::create(b, result, x);
  return isUnsigned() ? Value(arith::ExtUIOp::create(b, result, x))
                      : arith::ExtSIOp::create(b, result, x);
}

Value ScalarMath::identity(ReduceKind kind, Type like) {
  if (kind == ReduceKind::Max || kind == ReduceKind::Min)
    return limit(kind == ReduceKind::Min, like);
  Type element = signless(type);
  return constant(kind == ReduceKind::Product ? b.getOneAttr(element) : b.getZeroAttr(element),
                  like);
}

Value ScalarMath::combine(ReduceKind kind, Value total, Value element) {
  switch (kind) {
  case ReduceKind::Product:
    return mul(total, element);
  case ReduceKind::Max:
    return max(total, element);
  case ReduceKind::Min:
    return min(total, element);
  default:
    return add(total, element);
  }
}

} // namespace tinsmith::tin
