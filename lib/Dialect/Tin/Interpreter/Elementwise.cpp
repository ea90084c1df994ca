// The meaning of the elementwise ops.
#include "Elements.h"
#include "Step.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

#include <array>
#include <numbers>

using namespace mlir;

namespace tinsmith::tin::interpreter {
namespace {

/// Operands are widened a piece at a time, which keeps them in the cache.
constexpr int64_t kPiece = 512;

/// Applies `function` to each element. `In` are the kinds of number that the operands hold.
template <typename... In, typename Function>
void apply(Step &step, Function function) {
  using Returned = std::invoke_result_t<Function, In...>;
  using Out = std::conditional_t<std::is_same_v<Returned, double>, double, Integer>;
  std::tuple<std::array<In, kPiece>...> pieces;
  std::array<Out, kPiece> out;
  std::apply(
      [&](auto &...in) {
        for (int64_t begin = 0; begin < step.result.size(); begin += kPiece) {
          size_t size = std::min(kPiece, step.result.size() - begin);
          const Array *operand = step.operands.begin();
          (load(*operand++, begin, MutableArrayRef(in.data(), size)), ...);
          for (size_t i = 0; i < size; ++i)
            out[i] = function(in[i]...);
          store(step.result, begin, ArrayRef(out.data(), size));
        }
      },
      pieces);
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double clampToUnit(double x) { return smaller(larger(x, 0.0), 1.0); }

double gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }

double geluByTanh(double x) {
  double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return x * (1 + std::tanh(inner)) / 2;
}

using FloatFunction = double (*)(double);

/// Null unless the op is a function of one float that has no parameter.
FloatFunction floatFunction(Operation *op) {
#define MEANS(Op, expression)                                                                      \
  if (isa<Op>(op))                                                                                 \
  return [](double x) { return expression; }
  MEANS(FloorOp, std::floor(x));
  MEANS(CeilOp, std::ceil(x));
  MEANS(RoundOp, std::nearbyint(x));
  MEANS(ReciprocalOp, 1 / x);
  MEANS(SqrtOp, std::sqrt(x));
  MEANS(ExpOp, std::exp(x));
  MEANS(LogOp, std::log(x));
  MEANS(ErfOp, std::erf(x));
  MEANS(SinOp, std::sin(x));
  MEANS(CosOp, std::cos(x));
  MEANS(TanOp, std::tan(x));
  MEANS(AsinOp, std::asin(x));
  MEANS(AcosOp, std::acos(x));
  MEANS(AtanOp, std::atan(x));
  MEANS(SinhOp, std::sinh(x));
  MEANS(CoshOp, std::cosh(x));
  MEANS(TanhOp, std::tanh(x));
  MEANS(AsinhOp, std::asinh(x));
  MEANS(AcoshOp, std::acosh(x));
  MEANS(AtanhOp, std::atanh(x));
  MEANS(SigmoidOp, sigmoid(x));
  MEANS(SiluOp, x * sigmoid(x));
  MEANS(SoftplusOp, x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x)));
  MEANS(HardSwishOp, x * clampToUnit(x / 6 + 0.5));
#undef MEANS
  if (auto geluOp = dyn_cast<GeluOp>(op))
    return geluOp.getTanh() ? geluByTanh : gelu;
  return nullptr;
}

bool evaluateOnFloats(Step &step) {
  Operation *op = step.op;
  auto unary = [&](auto function) { apply<double>(step, function); };
  if (FloatFunction function = floatFunction(op)) {
    unary(function);
  } else if (auto hardSigmoid = dyn_cast<HardSigmoidOp>(op)) {
    double alpha = hardSigmoid.getAlpha().convertToDouble();
    double beta = hardSigmoid.getBeta().convertToDouble();
    unary([&](double x) { return clampToUnit(alpha * x + beta); });
  } else if (auto leakyRelu = dyn_cast<LeakyReluOp>(op)) {
    double alpha = leakyRelu.getAlpha().convertToDouble();
    unary([&](double x) { return x < 0 ? alpha * x : x; });
  } else if (auto elu = dyn_cast<EluOp>(op)) {
    double alpha = elu.getAlpha().convertToDouble();
    unary([&](double x) { return x < 0 ? alpha * std::expm1(x) : x; });
  } else if (isa<IsNanOp>(op)) {
    unary([](double x) { return std::isnan(x); });
  } else {
    return false;
  }
  return true;
}

bool evaluateOnIntegers(Step &step) {
  Operation *op = step.op;
  auto binary = [&](auto function) { apply<Integer, Integer>(step, function); };
  unsigned width = step.result.elementType().getIntOrFloatBitWidth();
  auto bits = [&](Integer x) { return uint64_t(x) & llvm::maskTrailingOnes<uint64_t>(width); };
  if (isa<NotOp>(op))
    apply<Integer>(step, [&](Integer x) { return bits(~x); });
  else if (isa<AndOp>(op))
    binary(std::bit_and());
  else if (isa<OrOp>(op))
    binary(std::bit_or());
  else if (isa<XorOp>(op))
    binary(std::bit_xor());
  else if (isa<ShiftLeftOp>(op))
    binary([&](Integer x, Integer y) { return bits(y) < width ? bits(x) << bits(y) : 0; });
  else if (isa<ShiftRightOp>(op))
    binary([&](Integer x, Integer y) { return bits(y) < width ? bits(x) >> bits(y) : 0; });
  else if (isa<WidenOp>(op))
    binary(std::minus());
  else if (auto lookup = dyn_cast<LookupOp>(op))
    apply<Integer>(step, [&](Integer x) { return Integer(lookup.getTable()[uint8_t(x)]); });
  else if (isa<ModOp>(op))
    binary([](Integer x, Integer y) { return y == 0 ? 0 : (x % y + y) % y; });
  else
    return false;
  return true;
}

double magnitude(double x) { return std::fabs(x); }
Integer magnitude(Integer x) { return x < 0 ? -x : x; }
double leftOver(double x, double y) { return std::fmod(x, y); }
Integer leftOver(Integer x, Integer y) { return y == 0 ? 0 : x % y; }
double power(double x, double y) { return std::pow(x, y); }

Integer power(Integer x, Integer y) {
  if (y < 0)
    return magnitude(x) == 1 ? power(x, -y) : 0;
  Integer result = 1;
  for (; y != 0; y /= 2, x = times(x, x))
    if (y % 2 != 0)
      result = times(result, x);
  return result;
}

template <typename T>
void evaluateOnNumbers(Step &step) {
  Operation *op = step.op;
  auto unary = [&](auto function) { apply<T>(step, function); };
  auto binary = [&](auto function) { apply<T, T>(step, function); };
  if (isa<AbsOp>(op))
    unary([](T x) { return magnitude(x); });
  else if (isa<NegOp>(op))
    unary(std::negate());
  else if (isa<SignOp>(op))
    unary([](T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x; });
  else if (isa<ReluOp>(op))
    unary([](T x) { return larger(x, T(0)); });
  else if (isa<AddOp>(op))
    binary(std::plus());
  else if (isa<SubOp>(op))
    binary(std::minus());
  else if (isa<MulOp>(op))
    binary([](T x, T y) { return times(x, y); });
  else if (isa<DivOp>(op))
    binary([](T x, T y) { return over(x, y); });
  else if (isa<RemOp>(op))
    binary([](T x, T y) { return leftOver(x, y); });
  else if (isa<PowOp>(op))
    binary([](T x, T y) { return power(x, y); });
  else if (isa<MinOp>(op))
    binary(smaller<T>);
  else if (isa<MaxOp>(op))
    binary(larger<T>);
  else if (isa<EqualOp>(op))
    binary(std::equal_to());
  else if (isa<LessOp>(op))
    binary(std::less());
  else if (isa<LessEqualOp>(op))
    binary(std::less_equal());
  else if (isa<ClampOp>(op))
    apply<T, T, T>(step, [](T x, T low, T high) { return smaller(larger(x, low), high); });
  else if (isa<SelectOp>(op))
    apply<Integer, T, T>(step, [](Integer condition, T x, T y) { return condition ? x : y; });
  else
    step.fail("cannot be interpreted");
}

/// Truncates to a range that holds every integer type, twice over. NaN gives 0.
Integer toInteger(double x) { return std::isnan(x) ? 0 : Integer(std::clamp(x, -0x1p66, 0x1p66)); }

/// The nearest value of a float type, or one that rounds to it.
double toFloat(Integer x, Type type) {
  auto nearest = double(x);
  if (Integer(nearest) == x || type.isF64())
    return nearest;
  // Rounding to odd on the way keeps it one rounding.
  bool isOdd = llvm::bit_cast<uint64_t>(nearest) & 1;
  return isOdd ? nearest : std::nextafter(nearest, x < Integer(nearest) ? -HUGE_VAL : HUGE_VAL);
}

void evaluateCast(Step &step) {
  Type to = step.result.elementType();
  if (!isa<FloatType>(step.operands[0].elementType())) {
    if (isa<FloatType>(to))
      return apply<Integer>(step, [&](Integer x) { return toFloat(x, to); });
    return apply<Integer>(step, [](Integer x) { return x; });
  }
  if (isa<FloatType>(to))
    return apply<double>(step, [](double x) { return x; });
  if (to.isInteger(1))
    return apply<double>(step, [](double x) { return x != 0; });
  Integer lowest = lowestInteger(to), highest = highestInteger(to);
  apply<double>(step, [&](double x) { return std::clamp(toInteger(x), lowest, highest); });
}

void evaluateQuantize(Step &step) {
  Type stored = step.result.elementType();
  Integer lowest = lowestInteger(stored), highest = highestInteger(stored);
  // The quotient has the input's type, which decides what is a tie.
  Array quotient({}, step.operands[0].elementType());
  apply<double, double, Integer>(step, [&](double x, double scale, Integer zeroPoint) {
    quotient.setFloat(0, x / scale);
    return std::clamp(toInteger(std::nearbyint(quotient.getFloat(0))) + zeroPoint, lowest, highest);
  });
}

void evaluateDequantize(Step &step) {
  unsigned width = std::max(32U, step.operands[0].elementType().getIntOrFloatBitWidth());
  apply<Integer, double, Integer>(step, [&](Integer x, double scale, Integer zeroPoint) {
    return double(llvm::SignExtend64(uint64_t(x - zeroPoint), width)) * scale;
  });
}

template <typename Input>
void evaluateRequantize(Step &step, RequantizeOp op) {
  auto zeroPoint = int64_t(op.getZeroPoint());
  Integer low = int64_t(op.getLow()), high = int64_t(op.getHigh());
  apply<Input, double, double>(step, [&](Input x, double multiplier, double offset) {
    float steps = std::nearbyint(std::fma(float(x), float(multiplier), float(offset)));
    return std::isnan(steps) ? zeroPoint : std::clamp(toInteger(steps) + zeroPoint, low, high);
  });
}

void evaluateRescale(Step &step, RescaleOp op) {
  apply<Integer, Integer, Integer>(step, [&](Integer x, Integer multiplier, Integer offset) {
    Integer steps = int32_t((x * multiplier >> 32) + offset) >> op.getShift();
    return std::clamp<Integer>(steps, int64_t(op.getLow()), int64_t(op.getHigh()));
  });
}

} // namespace

bool evaluateElementwise(Step &step) {
  if (!isa<ElementwiseOp>(step.op))
    return false;
  if (isa<CastOp>(step.op))
    evaluateCast(step);
  else if (isa<BitCastOp>(step.op))
    std::copy_n(step.operands[0].bytes(), step.result.byteSize(), step.result.mutableBytes());
  else if (isa<QuantizeOp>(step.op))
    evaluateQuantize(step);
  else if (isa<DequantizeOp>(step.op))
    evaluateDequantize(step);
  else if (auto rescale = dyn_cast<RescaleOp>(step.op))
    evaluateRescale(step, rescale);
  else if (auto op = dyn_cast<RequantizeOp>(step.op))
    withNumberType(step.operands[0],
                   [&](auto zero) { evaluateRequantize<decltype(zero)>(step, op); });
  else if (!evaluateOnFloats(step) && !evaluateOnIntegers(step))
    withNumberType(step.operands.back(),
                   [&](auto zero) { evaluateOnNumbers<decltype(zero)>(step); });
  return true;
}

} // namespace tinsmith::tin::interpreter
