// The functions that a target lacks, in terms of those that it has.
#include "Real.h"
#include "Rules.h"

#include <numbers>

using namespace mlir;

namespace tinsmith::npu {
namespace {

/// `x * sigmoid(a * x + c * x^3)`, which is within 5e-4 of either form. The gate is in int16.
Tensor geluInIntegers(Builder &b, Tensor x, Encoding out) {
  constexpr double kLinear = 1.5957691, kCubic = 0.0713548, kSaturated = 4;
  auto upTo = [&](double largest) { return b.plain(16).covering(-largest, largest); };
  double steepest = kLinear + kCubic * kSaturated * kSaturated;
  Tensor near = b.convert(x, upTo(kSaturated));
  Tensor square = b.binary(Kind::Mul, near, near, upTo(kSaturated * kSaturated));
  Tensor slope = b.affine(square, kCubic, kLinear, upTo(steepest));
  Tensor gate =
      b.unary(Kind::Sigmoid, b.binary(Kind::Mul, near, slope, upTo(kSaturated * steepest)),
              *fixedEncoding(Kind::Sigmoid, b.plain(16).element));
  return b.binary(Kind::Mul, x, b.convert(gate, *fixedEncoding(Kind::Sigmoid, out.element)), out);
}

/// An odd power series, from its coefficients of x^3 on.
Real oddSeries(Real x, ArrayRef<double> coefficients) {
  Real square = x * x, sum = square * coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = (sum + coefficient) * square;
  return (sum + 1) * x;
}

/// Three halvings of the angle leave less than 0.2, where five terms give seven digits.
Real arcTangent(Real x) {
  // Beyond this, the result is a right angle, and the square is still finite.
  x = {x.b, x.b.clamp(x, {-0x1p30, 0x1p30})};
  for (int halving = 0; halving < 3; ++halving)
    x = x / ((x * x + 1).apply(Kind::Sqrt) + 1);
  return oddSeries(x, {-1.0 / 3, 1.0 / 5, -1.0 / 7, 1.0 / 9}) * 8;
}

/// `log(1 + x)` for an x of at least 0. The quotient makes up for the rounding of the sum.
Real logOfOnePlus(Real x) {
  Real sum = x + 1, logarithm = sum.apply(Kind::Log), kept = sum - 1;
  return x.where(x < 0x1p-12, logarithm.where(x.like(1) < x, logarithm * (x / kept))) -
         (x * x * 0.5).where(x < 0x1p-12, x.like(0));
}

Tensor inverseOrHyperbolic(Kind kind, Real x) {
  auto size = [&] { return x.apply(Kind::Abs); };
  auto withSign = [&](Real y) { return y.apply(Kind::Neg).where(x < 0, y); };
  auto root = [](Real y) { return y.apply(Kind::Sqrt); };
  // It is finite wherever the result is.
  auto halfPower = [&] { return (size() - std::numbers::ln2).apply(Kind::Exp); };
  // Where the square would overflow, the logarithm of twice the size is exact.
  auto unlessHuge = [&](Real y) {
    return y.where(size() < 0x1p30, size().apply(Kind::Log) + std::numbers::ln2);
  };
  switch (kind) {
  case Kind::Atan:
    return arcTangent(x);
  case Kind::Asin:
    return arcTangent(x / root((x.like(1) - x) * (x + 1)));
  case Kind::Acos:
    return arcTangent(root(x.like(1) - x) / root(x + 1)) * 2;
  case Kind::Sinh: {
    Real half = halfPower(), far = withSign(half - x.like(0.25) / half);
    return oddSeries(x, {1.0 / 6, 1.0 / 120, 1.0 / 5040}).where(size() < 0.5, far);
  }
  case Kind::Cosh: {
    Real half = halfPower();
    return half + x.like(0.25) / half;
  }
  case Kind::Asinh: {
    Real square = x * x;
    return withSign(unlessHuge(logOfOnePlus(size() + square / (root(square + 1) + 1))));
  }
  case Kind::Acosh: {
    Real excess = x - 1;
    return x.like(NAN).where(x < 1, unlessHuge(logOfOnePlus(excess + root(excess * (x + 1)))));
  }
  case Kind::Atanh: {
    Real inside = withSign(logOfOnePlus(size() * 2 / (x.like(1) - size())) * 0.5);
    return x.like(NAN).where(x.like(1) < size(), inside);
  }
  default:
    return {};
  }
}

} // namespace

Tensor formulaOf(Builder &b, Kind kind, Tensor x, Encoding out, double alpha) {
  auto op = [&](Kind which, Tensor lhs, Tensor rhs) { return b.binary(which, lhs, rhs, out); };
  auto by = [&](Kind which, Tensor lhs, double rhs) { return op(which, lhs, b.number(rhs, lhs)); };
  auto f = [&](Kind which, Tensor operand) { return b.unary(which, operand, out); };
  if (kind == Kind::Neg)
    return by(Kind::Mul, x, -1);
  if (kind == Kind::Abs && !out.isQuantized())
    return op(Kind::Max, x, f(Kind::Neg, x));
  if (kind == Kind::HardSigmoid)
    return b.clamp(b.affine(x, alpha, 0.5, out), {0, 1});
  if (out.isQuantized()) {
    if (kind == Kind::Gelu && b.npu.types.contains('s') && !b.npu.hasFloats())
      return geluInIntegers(b, x, out);
    Encoding gate = *fixedEncoding(Kind::Sigmoid, x.encoding().element);
    if (kind == Kind::Silu)
      return op(Kind::Mul, x, b.unary(Kind::Sigmoid, x, gate));
    if (kind == Kind::HardSwish)
      return op(Kind::Mul, x, b.clamp(b.affine(x, 1.0 / 6, 0.5, gate), {0, 1}));
  }
  if (!out.isFloat())
    return {};

  auto withNegativePart = [&](function_ref<Tensor(Tensor)> apply) {
    Tensor negative = by(Kind::Mul, apply(b.clamp(x, {.high = 0})), alpha);
    return op(Kind::Add, b.clamp(x, {.low = 0}), negative);
  };
  switch (kind) {
  case Kind::Sign: {
    Tensor zero = b.number(0, x), isNegative = b.binary(Kind::Less, x, zero, b.plain(1));
    Tensor notPositive = b.select(isNegative, b.number(-1, x), x);
    Tensor isPositive = b.binary(Kind::Less, zero, x, b.plain(1));
    return b.select(isPositive, b.number(1, x), notPositive);
  }
  case Kind::Round: {
    // Its floats may have 16 bits. Above a floor that is odd, a half rounds up.
    if (b.npu.isQnn()) {
      Real floor = Real(b, x).apply(Kind::Floor), rest = Real(b, x) - floor;
      Real odd = floor - (floor * 0.5).apply(Kind::Floor) * 2;
      return floor + odd.where(rest.equals(rest.like(0.5)), (rest * 2).apply(Kind::Floor));
    }
    // Adding 2^23 leaves no fraction, and larger numbers have none.
    Tensor size = f(Kind::Abs, x), whole = by(Kind::Sub, by(Kind::Add, size, 0x1p23), 0x1p23);
    Tensor rounded = op(Kind::Mul, whole, f(Kind::Sign, x));
    return b.select(b.binary(Kind::Less, size, b.number(0x1p23, x), b.plain(1)), rounded, x);
  }
  case Kind::Sqrt:
    return b.has(Kind::Reciprocal, out) ? f(Kind::Reciprocal, f(Kind::Rsqrt, x)) : Tensor();
  case Kind::Reciprocal:
    return op(Kind::Div, b.number(1, x), x);
  case Kind::Erf: {
    // Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
    Tensor distance = f(Kind::Abs, x), square = op(Kind::Mul, x, x);
    Tensor t = f(Kind::Reciprocal, by(Kind::Add, by(Kind::Mul, distance, 0.3275911), 1));
    Tensor sum = by(Kind::Mul, t, 1.061405429);
    for (double coefficient : {-1.453152027, 1.421413741, -0.284496736, 0.254829592})
      sum = op(Kind::Mul, by(Kind::Add, sum, coefficient), t);
    Tensor tail = op(Kind::Mul, sum, f(Kind::Exp, f(Kind::Neg, square)));
    Tensor size = op(Kind::Sub, b.number(1, x), tail);
    Tensor far = op(Kind::Mul, size, f(Kind::Sign, x));
    // Near 0 that leaves few digits, and two terms of the series leave six.
    Tensor near = op(Kind::Mul, by(Kind::Mul, x, 2 * std::numbers::inv_sqrtpi),
                     by(Kind::Add, by(Kind::Mul, square, -1.0 / 3), 1));
    return b.select(b.binary(Kind::Less, distance, b.number(0.06, x), b.plain(1)), near, far);
  }
  case Kind::Tan: {
    Tensor sine = f(Kind::Sin, x);
    return op(Kind::Div, sine, f(Kind::Cos, x));
  }
  case Kind::Silu:
    return op(Kind::Mul, x, f(Kind::Sigmoid, x));
  case Kind::Softplus: {
    Tensor e = f(Kind::Exp, f(Kind::Neg, f(Kind::Abs, x)));
    // Adding 1 loses the digits of a small e, whose series keeps them.
    Tensor series = op(Kind::Mul, e, by(Kind::Add, by(Kind::Mul, e, -0.5), 1));
    Tensor isSmall = b.binary(Kind::Less, e, b.number(0x1p-8, e), b.plain(1));
    Tensor small = b.select(isSmall, series, f(Kind::Log, by(Kind::Add, e, 1)));
    return op(Kind::Add, b.clamp(x, {.low = 0}), small);
  }
  case Kind::HardSwish:
    return op(Kind::Mul, x, b.clamp(by(Kind::Add, by(Kind::Mul, x, 1.0 / 6), 0.5), {0, 1}));
  case Kind::LeakyRelu:
    return withNegativePart([](Tensor part) { return part; });
  case Kind::Elu:
    return withNegativePart([&](Tensor part) { return by(Kind::Sub, f(Kind::Exp, part), 1); });
  case Kind::Gelu: {
    double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    auto cubic = [&] {
      Tensor slope = by(Kind::Add, by(Kind::Mul, op(Kind::Mul, x, x), 0.044715 * scale), scale);
      return op(Kind::Mul, x, slope);
    };
    Tensor step = alpha != 0 ? f(Kind::Tanh, cubic())
                             : f(Kind::Erf, by(Kind::Mul, x, 1 / std::numbers::sqrt2));
    return op(Kind::Mul, x, by(Kind::Add, by(Kind::Mul, step, 0.5), 0.5));
  }
  case Kind::Rsqrt:
    return b.has(Kind::Sqrt, out) ? op(Kind::Div, b.number(1, x), f(Kind::Sqrt, x)) : Tensor();
  default:
    return inverseOrHyperbolic(kind, {b, x});
  }
}

Tensor powerByFormula(Builder &b, Tensor base, Tensor exponent) {
  constexpr double kMostFactors = 64;
  Real x{b, base}, y{b, exponent};
  double known = exponent.isConstant() && exponent.size() == 1 ? exponent.data().getFloat(0) : NAN;
  if (known == std::floor(known) && known >= 1 && known <= kMostFactors) {
    std::optional<Real> product;
    for (auto rest = int64_t(known); rest > 0; rest /= 2, x = x * x)
      if (rest % 2 != 0)
        product = product ? *product * x : x;
    return *product;
  }
  Real size = (x.apply(Kind::Abs).apply(Kind::Log) * y).apply(Kind::Exp);
  auto isWhole = [](Real z) { return z.equals(z.apply(Kind::Floor)); };
  Real ofNegative =
      size.where(isWhole(y * 0.5), size.apply(Kind::Neg).where(isWhole(y), x.like(NAN)));
  return x.like(1).where(y.equals(y.like(0)), ofNegative.where(x < 0, size));
}

} // namespace tinsmith::npu
