// Math functions of f32 in terms of arithmetic.
#include "tinsmith/Conversion/Kernels/Approximations.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/IR/TypeUtilities.h"

#include <cfloat>
#include <numbers>

using namespace mlir;
using tinsmith::tin::ScalarMath;

namespace tinsmith::kernels {
namespace {

// Minimax fits of the relative error, lowest power first.

/// (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2.
constexpr double kExpSeries[] = {0.499999934, 0.166665206, 0.0416683879, 0.00836871561,
                                 0.00138146016};
/// 2^f for |f| <= 1/2, within 3e-6.
constexpr double kCoarsePowerSeries[] = {0.999999261, 0.693121815, 0.240247448, 0.0559178614,
                                         0.00957010197};

/// x * P(x^2) / Q(x^2), for a function that is 1 in f32 from `saturation` on.
struct OddRational {
  ArrayRef<double> numerator, denominator;
  double saturation;
};
constexpr double kErfP[] = {1.12837911,   0.189667627,    0.0526681915,
                            0.0037383812, 0.000285063084, 2.06646837e-06};
constexpr double kErfQ[] = {
    1, 0.501421332, 0.113819294, 0.0149143469, 0.00115738483, 3.82700164e-05};
constexpr OddRational kErf{kErfP, kErfQ, 3.9};
constexpr double kTanhP[] = {1, 0.134004682, 0.00351874623, 2.09938717e-05, 1.38976848e-08};
constexpr double kTanhQ[] = {1, 0.467337877, 0.0259649027, 0.000332365162, 7.99654913e-07};
constexpr OddRational kTanh{kTanhP, kTanhQ, 8.7};

/// ln(2) in two parts, of which the first times any exponent is exact.
constexpr double kLn2High = 0.693359375, kLn2Low = std::numbers::ln2 - kLn2High;
constexpr int kMantissaBits = 23, kExponentBias = 127;
/// Adding this rounds to an integer n, and leaves the exponent of 2^(n-1) in the low bits.
constexpr int kRounder = 3 * (1 << (kMantissaBits - 1)) + kExponentBias - 1;

class Approximations {
public:
  Approximations(ImplicitLocOpBuilder &b, Value x)
      : b(b), m(b, b.getF32Type()), integers(b, b.getI32Type()), like(x) {}

  /// Results under 2^-125.5 are 0, since computing with subnormal numbers can be very slow.
  Value flushedExp(Value x) { return scaledExp(m.max(x, number(-87.4)), number(kRounder)); }

  /// Within 1e-5, and always a normal number.
  Value coarseExp(Value x) {
    x = m.min(m.max(x, number(-87)), number(88));
    Value log2e = number(std::numbers::log2e), rounder = number(kRounder + 1);
    Value shifted = multiplyAdd(x, log2e, rounder);
    Value fraction = multiplyAdd(x, log2e, m.sub(rounder, shifted));
    return timesPower(polynomial(fraction, kCoarsePowerSeries), shifted);
  }

  Value exp(Value x) {
    // A tiny result is computed larger. One that vanishes is multiplied by 0, which is never slow.
    constexpr int kRaised = 64;
    Value isTiny = m.less(x, number(-80)), lowest = number(-104);
    Value factor = m.select(isTiny, number(std::ldexp(1, -kRaised)), number(1));
    Value rounder = m.select(isTiny, number(kRounder + kRaised), number(kRounder));
    return m.mul(scaledExp(m.max(x, lowest), rounder),
                 m.select(m.less(x, lowest), number(0), factor));
  }

  Value expm1(Value x) {
    Value small = multiplyAdd(m.mul(x, x), polynomial(x, kExpSeries), x);
    Value isSmall = m.less(m.abs(x), number(std::numbers::ln2 / 2));
    return m.select(isSmall, small, m.sub(flushedExp(x), number(1)));
  }

  Value log(Value x) {
    Value isSubnormal = m.less(x, number(FLT_MIN));
    Value bits = toBits(m.select(isSubnormal, m.mul(x, number(1 << kMantissaBits)), x));
    // x is 2^e * f, with f between sqrt(1/2) and sqrt(2).
    Value lowest = m.number(llvm::bit_cast<int32_t>(float(std::numbers::sqrt2 / 2)), bits);
    Value shift = m.number(kMantissaBits, bits);
    Value exponent = arith::ShRSIOp::create(b, integers.sub(bits, lowest), shift);
    Value f = fromBits(integers.sub(bits, arith::ShLIOp::create(b, exponent, shift)));
    Value e = integers.cast(exponent, b.getF32Type());
    e = m.select(isSubnormal, m.sub(e, number(kMantissaBits)), e);
    // log(f) is 2 * atanh(s).
    Value below = m.sub(f, number(1));
    Value s = m.div(below, m.add(f, number(1)));
    Value series = polynomial(m.mul(s, s), {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
    Value result =
        multiplyAdd(e, number(kLn2High), multiplyAdd(e, number(kLn2Low), m.mul(s, series)));

    result = m.select(m.less(x, number(INFINITY)), result, x);
    result = m.select(m.equal(x, number(0)), number(-INFINITY), result);
    return m.select(m.less(x, number(0)), number(NAN), result);
  }

  Value log1p(Value x) {
    // The quotient makes up for the rounding of 1 + x.
    Value sum = m.add(x, number(1)), rounded = m.sub(sum, number(1));
    Value correction = m.select(m.equal(rounded, x), number(1), m.div(x, rounded));
    Value result = m.mul(log(sum), correction);
    return m.select(m.equal(rounded, number(0)), x, result);
  }

  Value saturating(Value x, const OddRational &fit) {
    Value size = m.abs(x), square = m.mul(x, x);
    Value numerator = m.mul(size, polynomial(square, fit.numerator));
    Value quotient = arith::DivFOp::create(b, numerator, polynomial(square, fit.denominator),
                                           arith::FastMathFlags::afn);
    Value result = m.min(quotient, number(1));
    result = m.select(m.less(number(fit.saturation), size), number(1), result);
    return math::CopySignOp::create(b, result, x);
  }

private:
  /// `exp(x) * 2^(rounder - kRounder)`
  Value scaledExp(Value x, Value rounder) {
    x = m.min(x, number(89));
    Value shifted = multiplyAdd(x, number(std::numbers::log2e), rounder);
    Value n = m.sub(shifted, rounder);
    Value r = multiplyAdd(n, number(-kLn2Low), multiplyAdd(n, number(-kLn2High), x));
    // Twice the series and half the power, so that n may be 128.
    SmallVector<double> doubled{2, 2};
    for (double coefficient : kExpSeries)
      doubled.push_back(2 * coefficient);
    return timesPower(polynomial(r, doubled), shifted);
  }

  /// The power of two has the low bits of `shifted` as its biased exponent.
  Value timesPower(Value x, Value shifted) {
    Value bits = toBits(shifted);
    Value power = fromBits(arith::ShLIOp::create(b, bits, m.number(kMantissaBits, bits)));
    return arith::MulFOp::create(b, x, power, arith::FastMathFlags::contract);
  }

  Value number(double value) { return m.number(value, like); }
  Value multiplyAdd(Value x, Value y, Value z) {
    constexpr auto fused = arith::FastMathFlags::contract;
    return arith::AddFOp::create(b, arith::MulFOp::create(b, x, y, fused), z, fused);
  }

  Value polynomial(Value x, ArrayRef<double> coefficients) {
    Value result = number(coefficients.back());
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      result = multiplyAdd(result, x, number(coefficient));
    return result;
  }

  Value toBits(Value x) {
    auto vector = dyn_cast<VectorType>(x.getType());
    return arith::BitcastOp::create(b, vector ? vector.clone(b.getI32Type()) : Type(b.getI32Type()),
                                    x);
  }
  Value fromBits(Value bits) { return arith::BitcastOp::create(b, like.getType(), bits); }

  ImplicitLocOpBuilder &b;
  ScalarMath m, integers;
  Value like;
};

} // namespace

Value approximate(ImplicitLocOpBuilder &b, Operation *op, bool hasNativeExp) {
  Value x = op->getOperand(0);
  if (!getElementTypeOrSelf(x).isF32())
    return {};
  Approximations functions(b, x);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](math::ExpOp exp) {
        if (!bitEnumContainsAll(exp.getFastmath(), arith::FastMathFlags::afn))
          return functions.exp(x);
        if (hasNativeExp)
          return Value();
        return exp.getFastmath() == kCoarseExp ? functions.coarseExp(x) : functions.flushedExp(x);
      })
      .Case([&](math::ExpM1Op) { return functions.expm1(x); })
      .Case([&](math::LogOp) { return functions.log(x); })
      .Case([&](math::Log1pOp) { return functions.log1p(x); })
      .Case([&](math::ErfOp) { return functions.saturating(x, kErf); })
      .Case([&](math::TanhOp) { return functions.saturating(x, kTanh); })
      .Default(Value());
}

Value softmaxTerm(ImplicitLocOpBuilder &b, Value x) {
  return math::ExpOp::create(b, x, arith::FastMathFlags::afn);
}

} // namespace tinsmith::kernels
