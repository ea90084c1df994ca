// Arithmetic on tensors without scales in ordinary notation, for long formulas.
#pragma once

#include "Builder.h"

namespace tinsmith::npu {

/// Results have the type of the left operand. Comparisons give flags.
class Real {
public:
  Real(Builder &builder, Tensor value) : b(builder), value(value) {}
  Real(const Real &) = default;
  Real &operator=(const Real &other) {
    value = other.value;
    return *this;
  }
  ~Real() = default;

  operator Tensor() const { return value; } // NOLINT(google-explicit-constructor): it is a view.

  Real like(double number) const { return {b, b.number(number, value)}; }
  Real apply(Kind kind) const { return {b, b.unary(kind, value, value.encoding())}; }
  Real apply(Kind kind, const Real &y) const {
    return {b, b.binary(kind, value, y.value, value.encoding())};
  }

  Real operator+(const Real &y) const { return apply(Kind::Add, y); }
  Real operator-(const Real &y) const { return apply(Kind::Sub, y); }
  Real operator*(const Real &y) const { return apply(Kind::Mul, y); }
  Real operator/(const Real &y) const { return apply(Kind::Div, y); }
  Real operator+(double y) const { return *this + like(y); }
  Real operator-(double y) const { return *this - like(y); }
  Real operator*(double y) const { return *this * like(y); }
  Real operator/(double y) const { return *this / like(y); }

  Tensor operator<(const Real &y) const { return b.binary(Kind::Less, value, y.value, b.plain(1)); }
  Tensor operator<(double y) const { return *this < like(y); }
  Tensor equals(const Real &y) const { return b.binary(Kind::Equal, value, y.value, b.plain(1)); }
  /// This where the condition holds.
  Real where(Tensor condition, const Real &otherwise) const {
    return {b, b.select(condition, value, otherwise.value)};
  }

  Builder &b;
  Tensor value;
};

} // namespace tinsmith::npu
