// What the ops on quantized integers compute, in arith and math ops on scalars or vectors.
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// Adding this to a small f32 rounds it half to even, and leaves that integer in the low bits.
constexpr double kRounder = 3 << 22;

/// The low bits of an f32, as an integer of at most 16 bits.
Value lowBits(ImplicitLocOpBuilder &b, Value x, Type stored) {
  auto vector = dyn_cast<VectorType>(x.getType());
  Type i32 = b.getI32Type();
  Value bits = arith::BitcastOp::create(b, vector ? vector.clone(i32) : i32, x);
  return ScalarMath(b, i32).cast(bits, stored);
}

std::pair<int64_t, int64_t> rangeOf(Type integer) {
  int64_t count = int64_t(1) << integer.getIntOrFloatBitWidth();
  int64_t lowest = integer.isUnsignedInteger() ? 0 : -count / 2;
  return {lowest, lowest + count - 1};
}

Value zeroIfNan(ScalarMath &m, Value x) { return m.select(m.isNan(x), m.number(0, x), x); }

} // namespace

Value QuantizeOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  Type real = elementTypeOf(getInput()), stored = elementTypeOf(getResult());
  // The sum must be exact wherever it does not saturate.
  Type wide = real.isF64() || stored.getIntOrFloatBitWidth() > 16 ? b.getF64Type() : b.getF32Type();
  ScalarMath m(b, real), exact(b, wide), integers(b, stored);
  Value steps = zeroIfNan(exact, m.cast(m.div(x[0], x[1]), wide));
  Value zeroPoint = integers.cast(x[2], wide);
  if (wide.isF64())
    return exact.cast(exact.add(math::RoundEvenOp::create(b, steps), zeroPoint), stored);

  auto [lowest, highest] = rangeOf(stored);
  Value low = exact.sub(exact.number(lowest, steps), zeroPoint);
  Value high = exact.sub(exact.number(highest, steps), zeroPoint);
  steps = exact.select(exact.less(steps, low), low, steps);
  steps = exact.select(exact.less(high, steps), high, steps);
  return integers.add(lowBits(b, exact.add(steps, exact.number(kRounder, steps)), stored), x[2]);
}

Value DequantizeOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  Type stored = elementTypeOf(getInput()), real = elementTypeOf(getResult());
  Type difference = b.getIntegerType(std::max(32U, stored.getIntOrFloatBitWidth()));
  Type wide = real.isF64() ? real : b.getF32Type();
  ScalarMath m(b, stored), integers(b, difference), floats(b, wide);
  Value steps = integers.sub(m.cast(x[0], difference), m.cast(x[2], difference));
  Value scale = ScalarMath(b, real).cast(x[1], wide);
  return floats.cast(floats.mul(integers.cast(steps, wide), scale), real);
}

Value WidenOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  ScalarMath m(b, elementTypeOf(getInput()));
  Value wide = m.cast(x[0], b.getI32Type());
  return arith::SubIOp::create(b, wide, m.cast(x[1], b.getI32Type()));
}

Value RequantizeOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  Type given = elementTypeOf(getInput()), stored = elementTypeOf(getResult());
  ScalarMath m(b, b.getF32Type());
  constexpr auto fused = arith::FastMathFlags::contract;
  Value product =
      arith::MulFOp::create(b, ScalarMath(b, given).cast(x[0], b.getF32Type()), x[1], fused);
  Value steps = arith::AddFOp::create(b, product, x[2], fused);
  auto zeroPoint = int64_t(getZeroPoint());
  steps = m.max(steps, m.number(double(int64_t(getLow()) - zeroPoint), steps));
  steps = m.min(steps, m.number(double(int64_t(getHigh()) - zeroPoint), steps));
  if (given.isF32())
    steps = zeroIfNan(m, steps);
  // The even part of the zero point can go in before the rounding without turning a tie.
  int64_t odd = zeroPoint & 1;
  Value result =
      lowBits(b, m.add(steps, m.number(kRounder + double(zeroPoint - odd), steps)), stored);
  return odd ? arith::AddIOp::create(b, result, m.number(1, result)) : result;
}

LogicalResult RequantizeOp::verify() {
  auto [lowest, highest] = rangeOf(elementTypeOf(getResult()));
  int64_t zeroPoint = getZeroPoint(), low = getLow(), high = getHigh();
  if (low > high || std::min(low, zeroPoint) < lowest || std::max(high, zeroPoint) > highest)
    return emitOpError("expects a zero point and ascending bounds from ")
           << lowest << " to " << highest << ", but has " << zeroPoint << ", " << low << " and "
           << high;
  return success();
}

Value RescaleOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  ScalarMath m(b, b.getI32Type());
  Value steps = m.add(arith::MulSIExtendedOp::create(b, x[0], x[1]).getHigh(), x[2]);
  steps = arith::ShRSIOp::create(b, steps, m.number(double(getShift()), steps));
  steps = m.max(steps, m.number(double(int64_t(getLow())), steps));
  return m.cast(m.min(steps, m.number(double(int64_t(getHigh())), steps)),
                elementTypeOf(getResult()));
}

LogicalResult RescaleOp::verify() {
  auto [lowest, highest] = rangeOf(elementTypeOf(getResult()));
  int64_t low = getLow(), high = getHigh();
  if (low > high || low < lowest || high > highest)
    return emitOpError("expects ascending bounds from ")
           << lowest << " to " << highest << ", but has " << low << " and " << high;
  return success();
}

Value LookupOp::buildScalarBody(ImplicitLocOpBuilder &b, ValueRange x) {
  b.getContext()->getOrLoadDialect<vector::VectorDialect>();
  auto type = VectorType::get({int64_t(getTable().size())}, b.getI8Type());
  Value table = arith::ConstantOp::create(b, DenseElementsAttr::get(type, getTable()));
  auto entry = [&](Value byte) -> Value {
    OpFoldResult index = arith::IndexCastUIOp::create(b, b.getIndexType(), byte).getResult();
    return vector::ExtractOp::create(b, table, index);
  };
  auto lanes = dyn_cast<VectorType>(x[0].getType());
  if (!lanes)
    return entry(x[0]);
  Value result = x[0];
  for (int64_t lane = 0; lane < lanes.getNumElements(); ++lane)
    result =
        vector::InsertOp::create(b, entry(vector::ExtractOp::create(b, x[0], lane)), result, lane);
  return result;
}

} // namespace tinsmith::tin
