// C++'s operators on a shader's scalars and vectors, so that a formula reads as one.
#pragma once

#include "mlir/IR/Builders.h"

#include <concepts>

namespace tinsmith::vulkan {

/// A second operand may be a plain number. Integers wrap, and are signed unless a name says not.
class Term {
public:
  /// Takes the type of the term that it meets.
  class Operand {
  public:
    Operand(Term term) : value(term) {}
    Operand(double number) : real(number) {}
    Operand(std::integral auto number) : real(double(number)), integer(int64_t(number)) {}

  private:
    friend Term;
    mlir::Value value;
    double real = 0;
    int64_t integer = 0;
  };

  Term(mlir::ImplicitLocOpBuilder &builder, mlir::Value value) : b(&builder), value(value) {}
  operator mlir::Value() const { return value; }

  mlir::ImplicitLocOpBuilder &builder() const { return *b; }
  bool isFloat() const;
  int64_t width() const;
  /// With as many lanes.
  mlir::Type typeOf(mlir::Type element) const;
  Term like(Operand number) const;
  template <typename Op, typename... Arguments>
  Term apply(Arguments... arguments) const {
    return {*b, Op::create(*b, value, arguments...)};
  }

  Term operator+(Operand y) const;
  Term operator-(Operand y) const;
  Term operator*(Operand y) const;
  /// Of floats, correctly rounded.
  Term operator/(Operand y) const;
  /// The device's own quotient, which may be a few units in the last place off.
  Term roughlyOver(Operand y) const;
  Term operator-() const;
  Term operator&(Operand y) const;
  Term operator|(Operand y) const;
  Term operator^(Operand y) const;
  Term operator!() const { return *this ^ 1; }
  Term operator<<(Operand count) const;
  Term operator>>(Operand count) const;
  Term unsignedShiftRight(Operand count) const;

  Term operator<(Operand y) const;
  Term operator>(Operand y) const { return like(y) < *this; }
  Term equals(Operand y) const;
  /// This where `condition` holds, and elsewhere `otherwise`.
  Term where(Term condition, Operand otherwise) const;
  Term unless(Term condition, Operand instead) const;
  /// They keep a NaN in this term.
  Term atMost(Operand limit) const { return unless(*this > limit, limit); }
  Term atLeast(Operand limit) const { return unless(*this < limit, limit); }

  /// Between a float and an integer of the same width.
  Term bitcast() const;
  Term convert() const;

  Term abs() const;
  /// Of a float: an integer with its sign bit alone, and one with all of its other bits.
  Term signBit() const;
  Term sizeBits() const;
  /// This float, negated where the integer has its highest bit.
  Term flippedBy(Term signBit) const { return (bitcast() ^ signBit).bitcast(); }
  /// It reads the bits, which a driver that assumes finite numbers cannot fold away.
  Term isNan() const;
  /// The coefficients come lowest power first.
  Term polynomial(llvm::ArrayRef<double> coefficients) const;

private:
  /// The element type that `bitcast` and `convert` give.
  mlir::Type counterpart() const;

  mlir::ImplicitLocOpBuilder *b;
  mlir::Value value;
};

/// The fields of an f32 or f64 that is `significand * 2^(exponent - bias - fractionBits)`.
struct FloatFields {
  explicit FloatFields(Term x);

  int64_t fractionBits, bias, infiniteExponent;
  /// They are right for subnormal numbers too, whose exponent is 1 here.
  Term exponent, significand;
  Term isFinite, isNormal;
};

} // namespace tinsmith::vulkan
