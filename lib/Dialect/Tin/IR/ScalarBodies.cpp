// What each elementwise op computes, in arith and math ops on scalars or vectors.
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;

namespace tinsmith::tin {

static Value hardSigmoid(ScalarMath &m, Value x, double alpha, double beta) {
  Value line = m.add(m.mul(x, m.number(alpha, x)), m.number(beta, x));
  return m.min(m.max(line, m.number(0, x)), m.number(1, x));
}

/// `numerator / (1 + exp(-x))`. No result of it is exact, so a target may take its fastest ways.
static Value timesSigmoid(ScalarMath &m, Value numerator, Value x) {
  constexpr auto approximate = arith::FastMathFlags::afn;
  Value power = math::ExpOp::create(m.b, arith::NegFOp::create(m.b, x), approximate);
  Value sum = arith::AddFOp::create(m.b, m.number(1, x), power, arith::FastMathFlags::contract);
  return arith::DivFOp::create(m.b, numerator, sum, approximate);
}

/// Defines an op's body as an expression of the operands `x`, where `m` computes in the first
/// operand's element type.
#define BODY(Op, ...)                                                                              \
  Value Op::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {                               \
    ScalarMath m(b, elementTypeOf((*this)->getOperand(0)));                                        \
    return __VA_ARGS__;                                                                            \
  }

BODY(AbsOp, m.abs(x[0]))
BODY(NegOp, m.isFloat() ? Value(arith::NegFOp::create(b, x[0])) : m.sub(m.number(0, x[0]), x[0]))
BODY(ReluOp, m.max(x[0], m.number(0, x[0])))
BODY(NotOp, arith::XOrIOp::create(b, x[0], m.number(-1, x[0])))
BODY(FloorOp, math::FloorOp::create(b, x[0]))
BODY(CeilOp, math::CeilOp::create(b, x[0]))
BODY(RoundOp, math::RoundEvenOp::create(b, x[0]))
BODY(ReciprocalOp, m.div(m.number(1, x[0]), x[0]))
BODY(SqrtOp, math::SqrtOp::create(b, x[0]))
BODY(ExpOp, math::ExpOp::create(b, x[0]))
BODY(LogOp, math::LogOp::create(b, x[0]))
BODY(ErfOp, math::ErfOp::create(b, x[0]))
BODY(SinOp, math::SinOp::create(b, x[0]))
BODY(CosOp, math::CosOp::create(b, x[0]))
BODY(TanOp, math::TanOp::create(b, x[0]))
BODY(AsinOp, math::AsinOp::create(b, x[0]))
BODY(AcosOp, math::AcosOp::create(b, x[0]))
BODY(AtanOp, math::AtanOp::create(b, x[0]))
BODY(SinhOp, math::SinhOp::create(b, x[0]))
BODY(CoshOp, math::CoshOp::create(b, x[0]))
BODY(TanhOp, math::TanhOp::create(b, x[0]))
BODY(AsinhOp, math::AsinhOp::create(b, x[0]))
BODY(AcoshOp, math::AcoshOp::create(b, x[0]))
BODY(AtanhOp, math::AtanhOp::create(b, x[0]))
BODY(SigmoidOp, timesSigmoid(m, m.number(1, x[0]), x[0]))
BODY(SiluOp, timesSigmoid(m, x[0], x[0]))
BODY(HardSwishOp, m.mul(x[0], hardSigmoid(m, x[0], 1.0 / 6, 0.5)))
BODY(HardSigmoidOp, hardSigmoid(m, x[0], getAlpha().convertToDouble(), getBeta().convertToDouble()))
BODY(LeakyReluOp, m.select(m.less(x[0], m.number(0, x[0])),
                           m.mul(x[0], m.number(getAlpha().convertToDouble(), x[0])), x[0]))

BODY(AddOp, m.add(x[0], x[1]))
BODY(SubOp, m.sub(x[0], x[1]))
BODY(MulOp, m.mul(x[0], x[1]))
BODY(DivOp, m.div(x[0], x[1]))
BODY(RemOp, m.rem(x[0], x[1]))
BODY(MinOp, m.min(x[0], x[1]))
BODY(MaxOp, m.max(x[0], x[1]))
BODY(AndOp, arith::AndIOp::create(b, x[0], x[1]))
BODY(OrOp, arith::OrIOp::create(b, x[0], x[1]))
BODY(XorOp, arith::XOrIOp::create(b, x[0], x[1]))
BODY(ShiftLeftOp, m.unlessShiftedOut(arith::ShLIOp::create(b, x[0], x[1]), x[1]))
BODY(ShiftRightOp, m.unlessShiftedOut(arith::ShRUIOp::create(b, x[0], x[1]), x[1]))
BODY(EqualOp, m.equal(x[0], x[1]))
BODY(LessOp, m.less(x[0], x[1]))
BODY(LessEqualOp, m.lessEqual(x[0], x[1]))
BODY(IsNanOp, m.isNan(x[0]))
BODY(ClampOp, m.min(m.max(x[0], x[1]), x[2]))
BODY(SelectOp, m.select(x[0], x[1], x[2]))
BODY(CastOp, m.cast(x[0], elementTypeOf(getResult())))

#undef BODY

Value BitCastOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  Type type = signless(elementTypeOf(getResult()));
  auto vector = dyn_cast<VectorType>(x[0].getType());
  return b.createOrFold<arith::BitcastOp>(vector ? vector.clone(type) : type, x[0]);
}

Value SignOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  ScalarMath m(b, elementTypeOf(getInput()));
  Value zero = m.number(0, x[0]);
  Value notPositive = m.select(m.less(x[0], zero), m.number(-1, x[0]), x[0]);
  return m.select(m.less(zero, x[0]), m.number(1, x[0]), notPositive);
}

Value SoftplusOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  ScalarMath m(b, elementTypeOf(getInput()));
  Value small = math::ExpOp::create(b, arith::NegFOp::create(b, m.abs(x[0])));
  return m.add(m.max(x[0], m.number(0, x[0])), math::Log1pOp::create(b, small));
}

Value EluOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  ScalarMath m(b, elementTypeOf(getInput()));
  Value negative =
      m.mul(math::ExpM1Op::create(b, x[0]), m.number(getAlpha().convertToDouble(), x[0]));
  return m.select(m.less(x[0], m.number(0, x[0])), negative, x[0]);
}

Value GeluOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  ScalarMath m(b, elementTypeOf(getInput()));
  auto number = [&](double value) { return m.number(value, x[0]); };
  if (getTanh()) {
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    Value slope = m.add(m.mul(m.mul(x[0], x[0]), number(0.044715 * scale)), number(scale));
    return timesSigmoid(m, x[0], m.mul(x[0], slope));
  }
  Value erf = math::ErfOp::create(b, m.mul(x[0], number(1 / std::numbers::sqrt2)));
  return m.mul(m.mul(x[0], number(0.5)), m.add(erf, number(1)));
}

Value ModOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  ScalarMath m(b, elementTypeOf(getLhs()));
  Value remainder = m.rem(x[0], x[1]), zero = m.number(0, x[0]);
  Value signsDiffer = m.less(arith::XOrIOp::create(b, remainder, x[1]), zero);
  Value moved = m.select(signsDiffer, m.add(remainder, x[1]), remainder);
  return m.select(m.equal(remainder, zero), zero, moved);
}

Value PowOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  ScalarMath m(b, elementTypeOf(getLhs()));
  if (m.isFloat())
    return math::PowFOp::create(b, x[0], x[1]);
  // Square and multiply over every bit. For 1 and -1 that is right for a negative exponent too.
  Value zero = m.number(0, x[0]), one = m.number(1, x[0]);
  Value power = one, square = x[0], bits = x[1];
  for (unsigned bit = 0; bit < elementTypeOf(getLhs()).getIntOrFloatBitWidth(); ++bit) {
    Value isClear = m.equal(arith::AndIOp::create(b, bits, one), zero);
    power = m.select(isClear, power, m.mul(power, square));
    square = m.mul(square, square);
    bits = arith::ShRUIOp::create(b, bits, one);
  }
  Value reciprocal = m.select(m.equal(m.abs(x[0]), one), power, zero);
  return m.select(m.less(x[1], zero), reciprocal, power);
}

} // namespace tinsmith::tin
