// C++'s operators on a shader's scalars and vectors, so that a formula reads as one.
#include "Term.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

namespace tinsmith::vulkan {

bool Term::isFloat() const { return isa<FloatType>(getElementTypeOrSelf(value)); }

int64_t Term::width() const { return getElementTypeOrSelf(value).getIntOrFloatBitWidth(); }

Type Term::typeOf(Type element) const {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.clone(element) : element;
}

Term Term::like(Operand number) const {
  if (number.value)
    return {*b, number.value};
  Type element = getElementTypeOrSelf(value);
  TypedAttr constant =
      isFloat() ? TypedAttr(b->getFloatAttr(element, number.real))
                : b->getIntegerAttr(element, APInt(64, number.integer, true).trunc(width()));
  if (auto vector = dyn_cast<VectorType>(value.getType()))
    constant = DenseElementsAttr::get(vector, constant);
  return {*b, arith::ConstantOp::create(*b, constant)};
}

Term Term::operator+(Operand y) const {
  return isFloat() ? apply<arith::AddFOp>(like(y)) : apply<arith::AddIOp>(like(y));
}

Term Term::operator-(Operand y) const {
  return isFloat() ? apply<arith::SubFOp>(like(y)) : apply<arith::SubIOp>(like(y));
}

Term Term::operator*(Operand y) const {
  return isFloat() ? apply<arith::MulFOp>(like(y)) : apply<arith::MulIOp>(like(y));
}

Term Term::operator/(Operand y) const { return apply<arith::DivFOp>(like(y)); }

Term Term::roughlyOver(Operand y) const {
  return apply<arith::DivFOp>(like(y), arith::FastMathFlags::afn);
}

Term Term::operator-() const { return isFloat() ? apply<arith::NegFOp>() : like(0) - *this; }

Term Term::operator&(Operand y) const { return apply<arith::AndIOp>(like(y)); }

Term Term::operator|(Operand y) const { return apply<arith::OrIOp>(like(y)); }

Term Term::operator^(Operand y) const { return apply<arith::XOrIOp>(like(y)); }

Term Term::operator<<(Operand count) const { return apply<arith::ShLIOp>(like(count)); }

Term Term::operator>>(Operand count) const { return apply<arith::ShRSIOp>(like(count)); }

Term Term::unsignedShiftRight(Operand count) const { return apply<arith::ShRUIOp>(like(count)); }

Term Term::operator<(Operand y) const {
  if (isFloat())
    return {*b, arith::CmpFOp::create(*b, arith::CmpFPredicate::OLT, value, like(y))};
  return {*b, arith::CmpIOp::create(*b, arith::CmpIPredicate::slt, value, like(y))};
}

Term Term::equals(Operand y) const {
  if (isFloat())
    return {*b, arith::CmpFOp::create(*b, arith::CmpFPredicate::OEQ, value, like(y))};
  return {*b, arith::CmpIOp::create(*b, arith::CmpIPredicate::eq, value, like(y))};
}

Term Term::where(Term condition, Operand otherwise) const {
  return condition.apply<arith::SelectOp>(value, like(otherwise));
}

Term Term::unless(Term condition, Operand instead) const {
  return like(instead).where(condition, *this);
}

Type Term::counterpart() const {
  if (isFloat())
    return b->getIntegerType(width());
  return width() == 64 ? b->getF64Type() : b->getF32Type();
}

Term Term::bitcast() const {
  return {*b, b->createOrFold<arith::BitcastOp>(typeOf(counterpart()), value)};
}

Term Term::convert() const {
  if (isFloat())
    return {*b, arith::FPToSIOp::create(*b, typeOf(counterpart()), value)};
  return {*b, arith::SIToFPOp::create(*b, typeOf(counterpart()), value)};
}

Term Term::abs() const { return apply<math::AbsFOp>(); }

Term Term::signBit() const { return bitcast() & llvm::minIntN(width()); }

Term Term::sizeBits() const { return bitcast() & llvm::maxIntN(width()); }

Term Term::isNan() const {
  // A device with float64 need not have int64.
  Term single =
      width() == 32 ? *this : Term(*b, arith::TruncFOp::create(*b, typeOf(b->getF32Type()), value));
  return single.sizeBits() > llvm::bit_cast<int32_t>(INFINITY);
}

Term Term::polynomial(ArrayRef<double> coefficients) const {
  constexpr auto fused = arith::FastMathFlags::contract;
  Term result = like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    result =
        result.apply<arith::MulFOp>(value, fused).apply<arith::AddFOp>(like(coefficient), fused);
  return result;
}

FloatFields::FloatFields(Term x)
    : fractionBits(x.width() == 64 ? 52 : 23), bias(llvm::maxIntN(x.width() - 1 - fractionBits)),
      infiniteExponent(2 * bias + 1), exponent((x.sizeBits() >> fractionBits).atLeast(1)),
      significand(x.sizeBits() - ((exponent - 1) << fractionBits)),
      isFinite(exponent < infiniteExponent),
      isNormal(isFinite & ((significand >> fractionBits) > 0)) {}

} // namespace tinsmith::vulkan
