// The power of two f32.
//
// It is `2^(y * log2(x))`, as Vulkan's own is. But the exponent magnifies the logarithm's rounding,
// so that 10^2 could be under 100. Here each step has twice the digits of an f32.
#include "Power.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace tinsmith::vulkan {
namespace {

constexpr int kFractionBits = 23, kBias = 127;
/// Beyond these, any base but 1 gives 0 or infinity, and so does 2.
constexpr double kHugeExponent = 0x1p40, kHugeBinaryExponent = 200;

/// A double-word number: the sum of two floats, of which the second is far smaller.
struct Wide {
  Term high, low;

  static Wide of(Term x) { return {x, x.like(0)}; }
  Wide like(double number) const {
    return {high.like(float(number)), high.like(number - float(number))};
  }
  Term rounded() const { return high + low; }

  /// Knuth's sum.
  Wide operator+(const Wide &y) const {
    Term sum = high + y.high, taken = sum - high;
    return {sum, (high - (sum - taken)) + (y.high - taken) + (low + y.low)};
  }

  /// Dekker's product, since a device need not fuse a multiply-add.
  Wide operator*(const Wide &y) const {
    Wide left = halvesOf(high), right = halvesOf(y.high);
    Term product = high * y.high;
    Term error = left.high * right.high - product + left.high * right.low + left.low * right.high +
                 left.low * right.low;
    return {product, error + (high * y.low + low * y.high)};
  }

  /// Each has 12 digits, so their products are exact.
  static Wide halvesOf(Term x) {
    Term upper = (x.bitcast() & ~0xfff).bitcast();
    return {upper, x - upper};
  }
};

Wide binaryLogarithm(Term x) {
  // x is 2^e * f, with f between sqrt(1/2) and sqrt(2). Converting makes a subnormal one normal.
  FloatFields fields(x);
  Term bits = fields.significand.convert().bitcast();
  Term excess = (bits - llvm::bit_cast<int32_t>(float(std::numbers::sqrt2 / 2))) >> kFractionBits;
  Term f = (bits - (excess << kFractionBits)).bitcast();
  Term e = (fields.exponent + excess - (kBias + kFractionBits)).convert();

  // log(f) is 2 * atanh(s).
  Wide below = Wide::of(f - 1), above = Wide::of(f) + below.like(1);
  Term estimate = below.high.roughlyOver(above.high);
  Wide s{estimate, (below + Wide::of(-estimate) * above).rounded().roughlyOver(above.high)};
  Wide square = s * s;
  Term z = square.rounded(),
       tail = z.polynomial({0, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13});
  Wide series = (s.like(1.0 / 3) + Wide::of(tail)) * square + s.like(1);
  return s * series * s.like(2 * std::numbers::log2e) + Wide::of(e);
}

Term binaryPower(const Wide &x) {
  Term whole = x.high.apply<math::RoundEvenOp>();
  Wide r = (Wide::of(x.high - whole) + Wide::of(x.low)) * x.like(std::numbers::ln2);
  Term w = r.rounded();
  Term tail =
      w * w *
      w.polynomial({1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320});
  Wide head = r + x.like(1);
  // In two factors, each of which is a normal number.
  Term count = whole.convert(), half = count >> 1;
  auto twoTo = [](Term n) { return ((n + kBias) << kFractionBits).bitcast(); };
  return ((head.high + (head.low + tail)) * twoTo(half) * twoTo(count - half))
      .unless(x.high > kHugeBinaryExponent, INFINITY)
      .unless(x.high < -kHugeBinaryExponent, 0);
}

Term isWhole(Term x) { return x.apply<math::FloorOp>().equals(x); }

} // namespace

Term power(Term x, Term y) {
  Term exponent = y.atMost(kHugeExponent).atLeast(-kHugeExponent);
  Term size = binaryPower(binaryLogarithm(x) * Wide::of(exponent));
  Term isZero = x.sizeBits().equals(0), isExtreme = isZero | !FloatFields(x).isFinite;
  size = size.unless(isExtreme, x.like(0).where(isZero ^ (y < 0), INFINITY));

  Term isOdd = isWhole(y) & !isWhole(y * 0.5);
  Term isUndefined = ((x < 0) & !isExtreme & !isWhole(y)) | x.isNan() | y.isNan();
  return size.unless(isOdd, size.flippedBy(x.signBit()))
      .unless(isUndefined, NAN)
      .unless(y.equals(0) | x.equals(1), 1);
}

} // namespace tinsmith::vulkan
