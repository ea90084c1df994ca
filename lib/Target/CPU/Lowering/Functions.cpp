// The trigonometric and hyperbolic functions, powers and remainders of f32, on whole vectors.
#include "Functions.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <numbers>

using namespace mlir;
using tinsmith::tin::ScalarMath;

namespace tinsmith::cpu {
namespace {

constexpr double kPi = std::numbers::pi, kLn2 = std::numbers::ln2;

// Minimax fits of the relative error, as polynomials in x^2 with the lowest power first.

/// (sin(x) - x) / x^3 and (cos(x) - 1) / x^2, up to pi / 4.
constexpr double kSine[] = {-0.166666544, 0.00833214869, -0.000195136162};
constexpr double kCosine[] = {-0.499999997, 0.0416666196, -0.00138866586, 2.43814045e-05};
/// (asin(x) - x) / x^3, up to 1 / 2.
constexpr double kArcSine[] = {0.166667539, 0.0749524158, 0.0454771249, 0.0241474635, 0.0422188155};
/// (atan(x) - x) / x^3, up to 1.
constexpr double kArcTangent[] = {-0.333331527,  0.199937725,  -0.142110521,  0.106659912,
                                  -0.0755218378, 0.0432114797, -0.0163676813, 0.00292062761};
/// (sinh(x) - x) / x^3, up to 1, by Taylor's series.
constexpr double kHyperbolicSine[] = {1.0 / 6, 1.0 / 120, 1.0 / 5040, 1.0 / 362880};

/// pi / 2 in parts. All but the last have 11 bits, so that their products with the quarter turns
/// of an angle up to `kLargestNearAngle` are exact in f32, also without a fused multiply-add.
constexpr double kQuarterTurn[] = {0x1.92p+0, 0x1.fb4p-12, 0x1.444p-24, 0x1.68c234p-39};
constexpr double kLargestNearAngle = 8192;
/// 2 / pi in parts. All but the last have 28 bits, so that their products with any f32 are exact in
/// f64.
constexpr double kQuarterTurnsPerRadian[] = {
    0x1.45f306ep-1,   -0x1.b1bbeaep-32,  0x1.3f84ebp-61,         -0x1.7056592p-91,
    0x1.c0db62ap-120, -0x1.4cd8778p-149, -0x1.bef806ba71508p-178};

/// Adding one of these rounds to an integer, and leaves that in the low bits.
constexpr double kSingleRounder = 0x1.8p23, kDoubleRounder = 0x1.8p52;
constexpr int kDoubleMantissaBits = 52, kDoubleExponentBias = 1023;

class Functions {
public:
  explicit Functions(ImplicitLocOpBuilder &b)
      : b(b), m(b, b.getF32Type()), doubles(b, b.getF64Type()), integers(b, b.getI32Type()) {}

  Value sin(Value x) { return timesSignOf(sineOf(reduce(m.abs(x)), 0), x); }
  Value cos(Value x) { return sineOf(reduce(m.abs(x)), 1); }

  Value tan(Value x) {
    Angle angle = reduce(m.abs(x));
    Value sine = oddSeries(angle.rest, kSine), cosine = smallCosine(angle.rest);
    Value turned = isOdd(angle.quarters);
    return timesSignOf(
        m.div(m.select(turned, negated(cosine), sine), m.select(turned, sine, cosine)), x);
  }

  Value asin(Value x) {
    auto [isSteep, angle] = reducedArcSine(m.abs(x));
    Value steep = multiplyAdd(angle, -2, m.number(kPi / 2, x));
    return timesSignOf(m.select(isSteep, steep, angle), x);
  }

  Value acos(Value x) {
    auto [isSteep, angle] = reducedArcSine(m.abs(x));
    Value withSign = timesSignOf(angle, x);
    Value start = m.select(isBelow(x, 0), m.number(kPi, x), m.number(0, x));
    return m.select(isSteep, multiplyAdd(withSign, 2, start),
                    m.sub(m.number(kPi / 2, x), withSign));
  }

  Value atan(Value x) {
    Value size = m.abs(x), isSteep = isAbove(size, 1);
    Value angle = oddSeries(m.select(isSteep, m.div(m.number(1, x), size), size), kArcTangent);
    return timesSignOf(m.select(isSteep, m.sub(m.number(kPi / 2, x), angle), angle), x);
  }

  Value sinh(Value x) {
    Value size = m.abs(x);
    return timesSignOf(
        m.select(isBelow(size, 1), oddSeries(size, kHyperbolicSine), meanOfPowers(size, -1)), x);
  }
  Value cosh(Value x) { return meanOfPowers(m.abs(x), 1); }

  Value asinh(Value x) {
    Value size = m.abs(x), square = m.mul(x, x);
    Value excess = m.div(square, plus(root(plus(square, 1)), 1));
    return timesSignOf(logOfSum(size, excess), x);
  }

  Value acosh(Value x) {
    Value above = plus(x, -1);
    return m.select(isBelow(x, 1), m.number(NAN, x),
                    logOfSum(above, root(m.mul(above, plus(x, 1)))));
  }

  Value atanh(Value x) {
    Value size = m.abs(x), ratio = m.div(m.add(size, size), m.sub(m.number(1, x), size));
    return timesSignOf(times(math::Log1pOp::create(b, ratio), 0.5), x);
  }

  /// In f64, so that a power that f32 can hold is exact.
  Value pow(Value x, Value y) {
    Value size = m.abs(x), one = m.number(1, x);
    Value power = narrow(wideExp(m.mul(widen(y), wideLog(widen(size)))));
    Value isWhole = m.equal(rounded(y), y), half = times(y, 0.5);
    power = m.select(both(m.equal(size, one), isWhole), one, power);
    Value keepsSign = m.select(m.equal(rounded(half), half), power, timesSignOf(power, x));
    Value hasNoRoot = both(isBelow(x, 0), isBelow(size, INFINITY));
    Value result = m.select(isWhole, keepsSign, m.select(hasNoRoot, m.number(NAN, x), power));
    Value isOne = arith::OrIOp::create(b, m.equal(x, one), m.equal(y, m.number(0, y)));
    return m.select(isOne, one, result);
  }

  /// Exact. The product of a quotient of 28 bits and the divisor fits f64.
  Value remainder(Value x, Value y) {
    Value dividend = widen(m.abs(x)), divisor = widen(m.abs(y));
    Value ratio = m.div(dividend, divisor);
    Value quotient = plus(plus(ratio, kDoubleRounder), -kDoubleRounder);
    Value rest = m.sub(dividend, m.mul(quotient, divisor));
    rest = m.select(isBelow(rest, 0), m.add(rest, divisor), rest);
    Value usual = m.select(m.less(m.abs(x), m.abs(y)), x, timesSignOf(narrow(rest), x));
    return rarely(isAbove(ratio, 0x1p28), usual,
                  [&] { return SmallVector<Value>{arith::RemFOp::create(b, x, y)}; })[0];
  }

private:
  struct Angle {
    /// Up to about pi / 4 in size.
    Value rest;
    /// Integers, whose last two bits count the quarter turns that were taken off.
    Value quarters;
  };

  Angle reduce(Value size) {
    Value shifted = multiplyAdd(size, 2 / kPi, m.number(kSingleRounder, size));
    Value quarters = plus(shifted, -kSingleRounder), rest = size;
    for (double part : kQuarterTurn)
      rest = multiplyAdd(quarters, -part, rest);
    SmallVector<Value> parts =
        rarely(isAbove(size, kLargestNearAngle), {rest, bitsOf(shifted)}, [&] {
          Angle far = reduceFar(size);
          return SmallVector<Value>{far.rest, far.quarters};
        });
    return {parts[0], parts[1]};
  }

  /// Whole turns leave each exact product before it is added, so no bit that matters is lost.
  Angle reduceFar(Value size) {
    // So many of the parts can give a product of a whole turn, and one more a quarter.
    constexpr size_t kLargeParts = 5;
    Value wide = widen(size), rest = m.number(0, wide), quarters = m.number(kSingleRounder, wide);
    for (auto [number, part] : llvm::enumerate(kQuarterTurnsPerRadian)) {
      Value term = times(wide, part);
      if (number >= kLargeParts) {
        rest = m.add(rest, term);
        continue;
      }
      rest = m.add(rest, multiplyAdd(rounded(times(term, 0.25)), -4, term));
      Value whole = rounded(rest);
      rest = m.sub(rest, whole);
      quarters = m.add(quarters, whole);
    }
    return {narrow(times(rest, kPi / 2)), bitsOf(narrow(quarters))};
  }

  Value sineOf(const Angle &angle, int moreQuarters) {
    Value quarters = integers.add(angle.quarters, m.number(moreQuarters, angle.quarters));
    Value size = m.select(isOdd(quarters), smallCosine(angle.rest), oddSeries(angle.rest, kSine));
    // The second bit counts half turns, and moves to the sign's place.
    return flippedBy(size, arith::ShLIOp::create(b, quarters, m.number(30, quarters)));
  }

  Value smallCosine(Value x) {
    Value square = m.mul(x, x);
    return multiplyAdd(square, polynomial(square, kCosine), m.number(1, x));
  }

  /// Whether `size` is above 1 / 2. Then half its arc cosine, and else its arc sine.
  std::pair<Value, Value> reducedArcSine(Value size) {
    Value isSteep = isAbove(size, 0.5);
    Value halved = root(multiplyAdd(size, -0.5, m.number(0.5, size)));
    return {isSteep, oddSeries(m.select(isSteep, halved, size), kArcSine)};
  }

  /// `(exp(size) + sign * exp(-size)) / 2`, which is finite a little longer than `exp(size)`.
  Value meanOfPowers(Value size, double sign) {
    constexpr double kLowered = 64;
    Value isLarge = isAbove(size, kLowered + 16);
    Value power = math::ExpOp::create(b, m.select(isLarge, plus(size, -kLowered), size),
                                      arith::FastMathFlags::afn);
    return m.select(isLarge, times(power, std::exp(kLowered) / 2),
                    multiplyAdd(power, 0.5, m.div(m.number(sign / 2, size), power)));
  }

  /// `log(1 + x + y)`, for a `y` that tends to `x`, and is not to be trusted where that is huge.
  Value logOfSum(Value x, Value y) {
    Value isHuge = isAbove(x, 0x1p30);
    Value logarithm = math::Log1pOp::create(b, m.select(isHuge, x, m.add(x, y)));
    return m.select(isHuge, plus(logarithm, kLn2), logarithm);
  }

  /// Of an f64 that is neither negative nor subnormal, to 12 digits.
  Value wideLog(Value x) {
    // x is 2^e * f, with f between sqrt(1/2) and sqrt(2).
    Value exponentBits = shiftRight(bitsOf(times(x, std::numbers::sqrt2)), kDoubleMantissaBits);
    Value shifted = integers.add(exponentBits, bitsOf(m.number(kDoubleRounder, x)));
    Value e = plus(fromBits(shifted, x), -kDoubleRounder - kDoubleExponentBias);
    Value unbiased = integers.sub(exponentBits, m.number(kDoubleExponentBias, exponentBits));
    Value f = fromBits(integers.sub(bitsOf(x), shiftLeft(unbiased, kDoubleMantissaBits)), x);
    // log(f) is 2 * atanh(s).
    Value s = m.div(plus(f, -1), plus(f, 1));
    Value series =
        polynomial(m.mul(s, s), {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13});
    Value result = m.select(isBelow(x, INFINITY), multiplyAdd(e, kLn2, m.mul(s, series)), x);
    return m.select(m.equal(x, m.number(0, x)), m.number(-INFINITY, x), result);
  }

  /// Of an f64, to 11 digits where f32 can hold the result.
  Value wideExp(Value x) {
    constexpr double kBeyondSingles = 128;
    constexpr int kDegree = 9;
    x = m.min(m.max(x, m.number(-kBeyondSingles, x)), m.number(kBeyondSingles, x));
    Value rounder = m.number(kDoubleRounder + kDoubleExponentBias, x);
    Value shifted = multiplyAdd(x, std::numbers::log2e, rounder);
    Value rest = multiplyAdd(m.sub(shifted, rounder), -kLn2, x);
    SmallVector<double> series{1};
    for (int power = 1; power <= kDegree; ++power)
      series.push_back(series.back() / power);
    return m.mul(polynomial(rest, series),
                 fromBits(shiftLeft(bitsOf(shifted), kDoubleMantissaBits), x));
  }

  /// The values of `rare` in the lanes where `isRare` holds. It only runs if there is one.
  SmallVector<Value> rarely(Value isRare, ArrayRef<Value> usual,
                            function_ref<SmallVector<Value>()> rare) {
    Value any = isa<VectorType>(isRare.getType())
                    ? vector::ReductionOp::create(b, vector::CombiningKind::OR, isRare)
                    : isRare;
    auto choice = scf::IfOp::create(b, ValueRange(usual).getTypes(), any, /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(choice.thenBlock());
    SmallVector<Value> values = rare();
    for (auto [value, otherwise] : llvm::zip_equal(values, usual))
      value = m.select(isRare, value, otherwise);
    scf::YieldOp::create(b, values);
    b.setInsertionPointToStart(choice.elseBlock());
    scf::YieldOp::create(b, usual);
    return choice.getResults();
  }

  /// `x + x^3 * P(x^2)`
  Value oddSeries(Value x, ArrayRef<double> coefficients) {
    Value square = m.mul(x, x);
    return multiplyAdd(m.mul(x, square), polynomial(square, coefficients), x);
  }

  Value polynomial(Value x, ArrayRef<double> coefficients) {
    Value result = m.number(coefficients.back(), x);
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      result = multiplyAdd(result, x, m.number(coefficient, x));
    return result;
  }

  Value multiplyAdd(Value x, Value y, Value z) {
    constexpr auto fused = arith::FastMathFlags::contract;
    return arith::AddFOp::create(b, arith::MulFOp::create(b, x, y, fused), z, fused);
  }
  Value multiplyAdd(Value x, double y, Value z) { return multiplyAdd(x, m.number(y, x), z); }
  Value plus(Value x, double y) { return m.add(x, m.number(y, x)); }
  Value times(Value x, double y) { return m.mul(x, m.number(y, x)); }
  Value isBelow(Value x, double y) { return m.less(x, m.number(y, x)); }
  Value isAbove(Value x, double y) { return m.less(m.number(y, x), x); }
  Value negated(Value x) { return arith::NegFOp::create(b, x); }
  Value root(Value x) { return math::SqrtOp::create(b, x); }
  Value rounded(Value x) { return math::RoundEvenOp::create(b, x); }
  Value widen(Value x) { return m.cast(x, b.getF64Type()); }
  Value narrow(Value x) { return doubles.cast(x, b.getF32Type()); }

  Value both(Value x, Value y) { return arith::AndIOp::create(b, x, y); }
  Value isOdd(Value x) { return integers.equal(both(x, m.number(1, x)), m.number(1, x)); }
  Value shiftLeft(Value x, int by) { return arith::ShLIOp::create(b, x, m.number(by, x)); }
  Value shiftRight(Value x, int by) { return arith::ShRUIOp::create(b, x, m.number(by, x)); }
  Value timesSignOf(Value x, Value other) { return flippedBy(x, bitsOf(other)); }
  /// Negates an f32 where the first of the `bits` is set.
  Value flippedBy(Value x, Value bits) {
    Value sign = both(bits, m.number(INT32_MIN, bits));
    return fromBits(arith::XOrIOp::create(b, bitsOf(x), sign), x);
  }
  Value bitsOf(Value x) {
    Type word = b.getIntegerType(getElementTypeOrSelf(x).getIntOrFloatBitWidth());
    auto vector = dyn_cast<VectorType>(x.getType());
    return arith::BitcastOp::create(b, vector ? vector.clone(word) : word, x);
  }
  Value fromBits(Value bits, Value like) {
    return arith::BitcastOp::create(b, like.getType(), bits);
  }

  ImplicitLocOpBuilder &b;
  /// Only casts need the exact type, so `m` serves both kinds of floats.
  ScalarMath m, doubles, integers;
};

} // namespace

Value expandFunction(ImplicitLocOpBuilder &b, Operation *op) {
  Value x = op->getOperand(0);
  if (!getElementTypeOrSelf(x).isF32())
    return {};
  Functions functions(b);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](math::SinOp) { return functions.sin(x); })
      .Case([&](math::CosOp) { return functions.cos(x); })
      .Case([&](math::TanOp) { return functions.tan(x); })
      .Case([&](math::AsinOp) { return functions.asin(x); })
      .Case([&](math::AcosOp) { return functions.acos(x); })
      .Case([&](math::AtanOp) { return functions.atan(x); })
      .Case([&](math::SinhOp) { return functions.sinh(x); })
      .Case([&](math::CoshOp) { return functions.cosh(x); })
      .Case([&](math::AsinhOp) { return functions.asinh(x); })
      .Case([&](math::AcoshOp) { return functions.acosh(x); })
      .Case([&](math::AtanhOp) { return functions.atanh(x); })
      .Case([&](math::PowFOp power) { return functions.pow(x, power.getRhs()); })
      .Case([&](arith::RemFOp rest) { return functions.remainder(x, rest.getRhs()); })
      .Default(Value());
}

} // namespace tinsmith::cpu
