// IEEE 754's results for the operations that Vulkan lets a device approximate.
//
// The device gives an estimate, and integers correct it: they need no fused multiply-add and no
// rounding mode, and a driver cannot rearrange them. A residual is small, so it is exact even
// though the products in it wrap.
#include "ExactArithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;

namespace tinsmith::vulkan {
namespace {

constexpr auto kRough = arith::FastMathFlags::afn;

/// Of f16, and what it lacks of f32.
constexpr int kHalfSign = 0x8000, kHalfInfinity = 0x7c00, kHalfNan = 0x7e00;
constexpr int kSmallestNormalHalf = 0x400, kDroppedBits = 13, kRebias = (127 - 15) << 23;
constexpr double kSmallestHalf = 0x1p-24;

/// Vulkan promises f64 only the precision of f32. Each of Newton's steps doubles it.
int newtonSteps(Term x) { return x.width() == 64 ? 2 : 0; }

Term roughInverse(Term x) {
  Term inverse = x.like(1).roughlyOver(x);
  for (int step = 0; step < newtonSteps(x); ++step)
    inverse = inverse * (x.like(2) - x * inverse);
  return inverse;
}

Term nearestInteger(Term x) { return x.apply<math::RoundEvenOp>().convert(); }

Term nudged(Term x, Term isTooSmall, Term isTooLarge) {
  return x.unless(isTooSmall, x + 1).unless(isTooLarge, x - 1);
}

/// The significand's leading bit adds one to the exponent.
Term compose(Term exponent, Term significand, int64_t fractionBits) {
  return (((exponent - 1) << fractionBits) + significand).bitcast();
}

/// No less than any lane of a number that is not negative.
Term boundOfLanes(Term x) {
  ImplicitLocOpBuilder &b = x.builder();
  auto type = dyn_cast<VectorType>(Value(x).getType());
  if (!type)
    return x;
  Term bound(b, vector::ExtractOp::create(b, x, int64_t(0)));
  for (int64_t lane = 1; lane < type.getNumElements(); ++lane)
    bound = bound | Term(b, vector::ExtractOp::create(b, x, lane));
  return bound;
}

} // namespace

Term divide(Term x, Term y) {
  FloatFields top(x), bottom(y);
  int64_t bits = top.fractionBits;
  // The quotient of the significands is brought between 1 and 2.
  Term divisor = bottom.significand, isSmaller = top.significand < divisor;
  Term dividend = top.significand.unless(isSmaller, top.significand << 1);
  Term exponent = top.exponent - bottom.exponent + top.bias;
  exponent = exponent.unless(isSmaller, exponent - 1);

  Term inverse = roughInverse(divisor.convert());
  Term quotient = (dividend.convert() * inverse * std::ldexp(1, bits)).convert();
  auto residual = [&] { return (dividend << bits) - quotient * divisor; };
  quotient = quotient + nearestInteger(residual().convert() * inverse);
  // No quotient of two floats lies halfway between two others.
  Term twice = residual() << 1;
  quotient = nudged(quotient, twice > divisor, twice < -divisor);

  Term exact = compose(exponent, quotient, bits).flippedBy(x.signBit() ^ y.signBit());
  Term isNormal = (exponent > 0) & (exponent < top.infiniteExponent) & top.isNormal;
  // The inverse of a huge divisor may be 0, which would make NaN of an infinity.
  Term rough = x.roughlyOver(y);
  // A driver that sees a constant 0 on either side folds the quotient as if it were finite.
  Term infinity = x.like(HUGE_VAL).flippedBy(x.signBit() ^ y.signBit());
  Term isUndefined = x.isNan() | y.isNan() | (x.sizeBits() | y.sizeBits()).equals(0);
  Term special = rough.unless(y.sizeBits().equals(0), infinity).unless(isUndefined, NAN);
  return exact.where(isNormal, rough.where(top.isFinite, x.flippedBy(y.signBit())))
      .where(bottom.isNormal, special);
}

Term squareRoot(Term x) {
  FloatFields fields(x);
  int64_t bits = fields.fractionBits;
  // An odd power of two goes into the significand, which then lies between 1 and 4.
  Term twiceExponent = fields.exponent + fields.bias;
  Term square = fields.significand << (twiceExponent & 1);
  Term real = square.convert() * std::ldexp(1, -bits), estimate = real.apply<math::SqrtOp>(kRough);
  for (int step = 0; step < newtonSteps(x); ++step)
    estimate = (estimate + real * roughInverse(estimate)) * 0.5;

  Term root = (estimate * std::ldexp(1, bits)).convert();
  auto residual = [&] { return (square << bits) - root * root; };
  root = root + nearestInteger(residual().convert().roughlyOver(root.convert() * 2));
  Term rest = residual();
  root = nudged(root, rest > root, rest + root < 1);
  return compose(twiceExponent >> 1, root, bits)
      .where(fields.isNormal, x.apply<math::SqrtOp>(kRough))
      .unless(x < 0, NAN);
}

Term floatRemainder(Term x, Term y) {
  ImplicitLocOpBuilder &b = x.builder();
  FloatFields top(x), bottom(y);
  int64_t bits = top.fractionBits, spareBits = x.width() - 1 - bits;
  Term divisor = bottom.significand.atLeast(1), gap = (top.exponent - bottom.exponent).atLeast(0);
  // Long division, by as many places at a time as a word has room for.
  auto addPlaces = [&](Term rest, Term left) {
    return (rest << left.atLeast(0).atMost(spareBits)).apply<arith::RemUIOp>(divisor);
  };
  Term start = addPlaces(top.significand.apply<arith::RemUIOp>(divisor), gap);
  start = addPlaces(start, gap - spareBits);
  // Mesa 22 gets this loop wrong if threads leave it after different rounds. So each makes as many
  // as any number needs, or none.
  Term bound = boundOfLanes(gap), done = bound.like(2 * spareBits), left = gap - 2 * spareBits;
  auto branch = scf::IfOp::create(b, Value(gap).getType(), bound > done, /*withElseRegion=*/true);
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(b, Value(start));
    b.setInsertionPointToStart(branch.thenBlock());
    auto loop = scf::ForOp::create(b, done, bound.like(top.infiniteExponent), bound.like(spareBits),
                                   ValueRange{start, left});
    scf::YieldOp::create(b, loop.getResult(0));
    b.setInsertionPointToStart(loop.getBody());
    Term rest(b, loop.getRegionIterArg(0)), places(b, loop.getRegionIterArg(1));
    scf::YieldOp::create(b, ValueRange{addPlaces(rest, places), places - spareBits});
  }
  Term rest = Term(b, branch.getResult(0)).convert() * std::ldexp(1, -bits);
  Term isUndefined = (!top.isFinite) | bottom.significand.equals(0) | y.isNan();
  return (rest * (bottom.exponent << bits).bitcast())
      .flippedBy(x.signBit())
      .unless(x.sizeBits() < y.sizeBits(), x)
      .unless(isUndefined, NAN);
}

Term toHalfBits(Term x) {
  Term size = x.sizeBits();
  // Just under half a unit, and the last bit that stays, carry as rounding to even does.
  Term rounder = ((size >> kDroppedBits) & 1) + ((1 << (kDroppedBits - 1)) - 1 - kRebias);
  Term normal = ((size + rounder) >> kDroppedBits).atMost(kHalfInfinity);
  Term subnormal = nearestInteger(x.abs() * (1 / kSmallestHalf));
  Term isSubnormal = size < kRebias + (kSmallestNormalHalf << kDroppedBits);
  return normal.unless(isSubnormal, subnormal).unless(x.isNan(), kHalfNan) |
         x.signBit().unsignedShiftRight(16);
}

Term fromHalfBits(Term bits) {
  Term size = bits & (kHalfSign - 1), normal = (size << kDroppedBits) + kRebias;
  // Rebiased twice, the highest exponent of f16 is that of f32.
  normal = normal.where(size < kHalfInfinity, normal + kRebias);
  return normal.bitcast()
      .unless(size < kSmallestNormalHalf, size.convert() * kSmallestHalf)
      .flippedBy((bits & kHalfSign) << 16);
}

} // namespace tinsmith::vulkan
