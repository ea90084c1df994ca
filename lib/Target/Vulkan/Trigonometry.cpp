// Circular and hyperbolic functions of f32, and their inverses.
//
// Vulkan promises a sine only to 2^-11, and only up to pi; an arc tangent to 4,096 units in the
// last place; and the hyperbolic functions by formulas that cancel near 0 and overflow early.
#include "Trigonometry.h"

#include "Term.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using std::numbers::pi;

namespace tinsmith::vulkan {
namespace {

/// The binary digits of 2 / pi, after a word of zeros.
constexpr uint32_t kTwoOverPi[] = {0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                   0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
/// An f32 with this exponent field needs those digits from the first on.
constexpr int kExponentOfFirstDigit = 120;
constexpr size_t kWindowWords = 3;

/// From here on, 1 is lost beside the square of a number, and `exp(-x)` beside `exp(x)`.
constexpr double kHugeNumber = 0x1p13, kHugePower = 20;

/// `quadrant * pi / 2 + rest`, but for whole turns.
struct Angle {
  Term quadrant, rest;
};

/// The digits of 2 / pi whose products with a float are neither whole turns nor too small to count.
SmallVector<Term> windowFor(Term exponent) {
  Term first = (exponent - kExponentOfFirstDigit).atLeast(0), shift = first & 31;
  SmallVector<Term> words;
  for (size_t i = 0; i <= kWindowWords; ++i) {
    Term word = first.like(kTwoOverPi[i]);
    for (size_t skipped = 1; skipped + kWindowWords < std::size(kTwoOverPi); ++skipped)
      word = word.where(first < 32 * skipped, kTwoOverPi[i + skipped]);
    words.push_back(word);
  }
  // In two steps, since a shift by 32 is undefined.
  for (size_t i = 0; i < kWindowWords; ++i)
    words[i] =
        (words[i] << shift) | words[i + 1].unsignedShiftRight(1).unsignedShiftRight(shift ^ 31);
  return words;
}

/// Payne and Hanek's reduction of `|x|`, in fixed point with 62 bits of fraction.
Angle reduce(Term x) {
  ImplicitLocOpBuilder &b = x.builder();
  FloatFields fields(x);
  SmallVector<Term> window = windowFor(fields.exponent);
  auto middle = arith::MulUIExtendedOp::create(b, fields.significand, window[1]);
  auto last = arith::MulUIExtendedOp::create(b, fields.significand, window[2]);
  Term low = Term(b, middle.getLow()) + Term(b, last.getHigh());
  Term carries(b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, low, last.getHigh()));
  Term high = fields.significand * window[0] + Term(b, middle.getHigh());
  high = high.unless(carries, high + 1);

  // Read as signed, the fraction is the distance to the nearest quadrant.
  Term upper = (high << 2) | low.unsignedShiftRight(30), sign = upper >> 31;
  Term lower = ((low << 2) ^ sign).unsignedShiftRight(1);
  Term size = ((upper ^ sign).convert() * 0x1p31 + lower.convert()) * (pi / 2 * 0x1p-63);
  Term isSmall = x.abs() < pi / 4;
  return {(high.unsignedShiftRight(30) - sign).unless(isSmall, 0),
          size.flippedBy(sign << 31).unless(isSmall, x.abs()).where(fields.isFinite, NAN)};
}

// Taylor's series, for angles of up to pi / 4.

Term smallSine(Term x) {
  Term square = x * x;
  return x + x * square * square.polynomial({-1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880});
}

Term smallCosine(Term x) {
  return (x * x).polynomial({1, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800});
}

Term sineOf(const Angle &angle, int moreQuadrants) {
  Term quadrant = angle.quadrant + moreQuadrants;
  return smallSine(angle.rest)
      .where((quadrant & 1).equals(0), smallCosine(angle.rest))
      .flippedBy((quadrant & 2) << 30);
}

Term tangentOf(const Angle &angle) { return sineOf(angle, 0) / sineOf(angle, 1); }

/// The angle of a point in the first quadrant.
Term angleOf(Term rise, Term run) {
  constexpr double kTangentOfEighth = std::numbers::sqrt2 - 1;
  // The point is turned to within pi / 8 of the first axis.
  Term isFlat = rise < run * kTangentOfEighth, isSteep = run < rise * kTangentOfEighth;
  auto choose = [&](Term flat, Term diagonal, Term steep) {
    return flat.where(isFlat, steep.where(isSteep, diagonal));
  };
  Term slope = choose(rise, rise - run, -run) / choose(run, rise + run, rise);
  Term square = slope * slope;
  Term series = square.polynomial(
      {-1.0 / 3, 1.0 / 5, -1.0 / 7, 1.0 / 9, -1.0 / 11, 1.0 / 13, -1.0 / 15, 1.0 / 17});
  return choose(run.like(0), run.like(pi / 4), run.like(pi / 2)) +
         (slope + slope * square * series);
}

/// `sqrt(1 - x^2)`, which does not cancel near 1.
Term otherLeg(Term x) { return ((x.like(1) - x) * (x + 1)).apply<math::SqrtOp>(); }

Term arcCosine(Term x) {
  Term angle = angleOf(otherLeg(x), x.abs());
  return angle.unless(x < 0, x.like(pi) - angle);
}

/// `exp(x) / 2`, which is finite a little longer than `exp(x)`.
Term halfOfPower(Term x) {
  Term root = (x * 0.5).apply<math::ExpOp>();
  return root * 0.5 * root;
}

// These take no negative numbers.

Term hyperbolicSine(Term x) {
  Term growth = x.apply<math::ExpM1Op>();
  return ((growth + growth / (growth + 1)) * 0.5).where(x < kHugePower, halfOfPower(x));
}

Term hyperbolicCosine(Term x) {
  Term power = x.apply<math::ExpOp>();
  return (power * 0.5 + x.like(0.5) / power).where(x < kHugePower, halfOfPower(x));
}

/// `log(1 + excess)`, or `log(2 x)` for a huge `x`, whose excess may have overflowed.
Term areaFrom(Term x, Term excess) {
  Term isHuge = x > kHugeNumber, area = excess.unless(isHuge, x - 1).apply<math::Log1pOp>();
  return area.unless(isHuge, area + std::numbers::ln2);
}

Term areaSine(Term x) {
  Term square = x * x;
  return areaFrom(x, x + square / ((square + 1).apply<math::SqrtOp>() + 1));
}

Term areaCosine(Term x) {
  Term excess = x - 1;
  return areaFrom(x, excess + (excess * (x + 1)).apply<math::SqrtOp>()).unless(x < 1, NAN);
}

Term areaTangent(Term x) {
  return ((x * 2 / (x.like(1) - x)).apply<math::Log1pOp>() * 0.5).unless(x > 1, NAN);
}

} // namespace

Value expandTrigonometry(ImplicitLocOpBuilder &b, Operation *op) {
  Term x(b, op->getOperand(0));
  auto odd = [&](Term ofSize) -> Value { return ofSize.flippedBy(x.signBit()); };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](math::SinOp) { return odd(sineOf(reduce(x), 0)); })
      .Case([&](math::CosOp) { return sineOf(reduce(x), 1); })
      .Case([&](math::TanOp) { return odd(tangentOf(reduce(x))); })
      .Case([&](math::AsinOp) { return odd(angleOf(x.abs(), otherLeg(x))); })
      .Case([&](math::AcosOp) { return arcCosine(x); })
      .Case([&](math::AtanOp) { return odd(angleOf(x.abs(), x.like(1))); })
      .Case([&](math::SinhOp) { return odd(hyperbolicSine(x.abs())); })
      .Case([&](math::CoshOp) { return hyperbolicCosine(x.abs()); })
      .Case([&](math::AsinhOp) { return odd(areaSine(x.abs())); })
      .Case([&](math::AcoshOp) { return areaCosine(x); })
      .Case([&](math::AtanhOp) { return odd(areaTangent(x.abs())); })
      .Default(Value());
}

} // namespace tinsmith::vulkan
