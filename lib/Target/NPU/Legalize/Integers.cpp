// Ops on plain integers and flags that a target lacks, and remainders.
#include "Real.h"
#include "Rules.h"

using namespace mlir;
using namespace tinsmith::npu::ops;

namespace tinsmith::npu {
namespace {

/// Of the matrix that says which row goes where, times the rows' length.
constexpr int64_t kMostComparisons = 1 << 24;

bool isPlainInteger(Encoding encoding) { return !encoding.isQuantized() && !encoding.isFloat(); }
unsigned bitsOf(Encoding encoding) { return encoding.element.getIntOrFloatBitWidth(); }

bool isLacking(const Builder &b, Operation *op) {
  return isPlainInteger(dataEncodingOf(op)) && !b.has(kindOf(op), dataEncodingOf(op));
}

bool divides(const Builder &b, Encoding integers) {
  return b.has(Kind::Div, integers) || (b.flags.isSmall && b.has(Kind::Div, b.floats()));
}

/// The HTP rounds a quotient to the nearest, which leaves a remainder of the wrong sign.
Tensor truncateQuotient(Builder &b, BinaryOp op) {
  Encoding type = dataEncodingOf(op);
  if (!b.npu.isQnn() || op.getKind() != Kind::Div || !isPlainInteger(type) || !b.flags.isRobust)
    return {};
  b.flags.isRobust = false;
  Real x{b, op.getLhs()}, y{b, op.getRhs()}, quotient = x / y;
  auto isNegative = [&](const Real &z) { return Real(b, b.cast(z < 0, type)); };
  auto signOf = [&](const Real &z) { return isNegative(z) * -2 + 1; };
  Real sign = signOf(x);
  return quotient - isNegative((x - quotient * y) * sign) * sign * signOf(y);
}

/// TFLite stops at an integer divisor of zero, and the processor at the lowest integer over -1.
Tensor guardDivisor(Builder &b, BinaryOp op) {
  Kind kind = op.getKind();
  Real x{b, op.getLhs()}, y{b, op.getRhs()};
  if (!b.flags.isRobust || !isPlainInteger(dataEncodingOf(op)) || b.npu.isTosa() ||
      (kind != Kind::Div && kind != Kind::Mod && kind != Kind::Rem))
    return {};
  b.flags.isRobust = false;
  if (y.value.isConstant()) {
    tin::Array divisors = y.value.data();
    if (llvm::none_of(llvm::seq(divisors.size()),
                      [&](int64_t i) { return uint64_t(divisors.getInteger(i) + 1) < 2; }))
      return b.copy(op, op->getOperands());
  }
  Tensor isAwkward = b.binary(Kind::Or, y.equals(y.like(0)), y.equals(y.like(-1)), b.plain(1));
  Real result = x.apply(kind, y.like(1).where(isAwkward, y));
  // Their quotients are 0 and the negation, and their remainders are those of 1.
  return kind == Kind::Div ? (x * y).where(isAwkward, result) : result;
}

/// The remainder of the sizes is exact in floats too.
Tensor expandRemainder(Builder &b, BinaryOp op) {
  Real x{b, op.getLhs()}, y{b, op.getRhs()};
  Encoding type = dataEncodingOf(op);
  if (op.getKind() != Kind::Rem || type.isQuantized())
    return {};
  if (!type.isFloat() && divides(b, type)) {
    b.flags.isRobust |= b.npu.isQnn();
    return x - x / y * y;
  }
  if (!b.has(Kind::Mod, type))
    return {};
  Real size = x.apply(Kind::Abs).apply(Kind::Mod, y.apply(Kind::Abs));
  return size.apply(Kind::Neg).where(x < 0, size);
}

Tensor expandModulo(Builder &b, BinaryOp op) {
  Real x{b, op.getLhs()}, y{b, op.getRhs()};
  if (op.getKind() != Kind::Mod || !isLacking(b, op) || !divides(b, dataEncodingOf(op)))
    return {};
  Real rest = x - x / y * y, signedAsDivisor = rest.apply(Kind::Neg).where(y < 0, rest);
  return (rest + y).where(signedAsDivisor < 0, rest);
}

/// With `h` for half of a number and `l` for its last bit: `x & y = hx + hy - (hx ^ hy) + lx * ly`.
Real bitwiseAnd(Real x, Real y) {
  Real lastOfX = x.apply(Kind::Mod, x.like(2)), lastOfY = y.apply(Kind::Mod, y.like(2));
  Real halfOfX = (x - lastOfX) / 2, halfOfY = (y - lastOfY) / 2;
  return halfOfX + halfOfY - halfOfX.apply(Kind::Xor, halfOfY) + lastOfX * lastOfY;
}

Tensor expandBitwise(Builder &b, BinaryOp op) {
  Kind kind = op.getKind();
  Tensor y = op.getResult();
  if (kind < Kind::And || kind > Kind::Xor || !isLacking(b, op) || bitsOf(y.encoding()) == 1 ||
      !b.has(Kind::Xor, b.plain(32)))
    return {};
  if (bitsOf(y.encoding()) == 64) {
    auto words = [&](Tensor x) {
      return b.create<BitCastOp>({y.size(), 2}, b.plain(32),
                                 b.reshape(b.broadcast(x, y.shape()), y.size()));
    };
    Tensor left = words(op.getLhs()), both = b.binary(kind, left, words(op.getRhs()), b.plain(32));
    return b.reshape(b.create<BitCastOp>(y.size(), y.encoding(), both), y.shape());
  }
  Real lhs{b, op.getLhs()}, rhs{b, op.getRhs()}, shared = bitwiseAnd(lhs, rhs);
  return kind == Kind::And ? shared : lhs.apply(Kind::Xor, rhs).apply(Kind::Xor, shared);
}

Tensor expandIntegerFunction(Builder &b, UnaryOp op) {
  Real x{b, op.getInput()};
  if (!isLacking(b, op) || bitsOf(dataEncodingOf(op)) == 1)
    return {};
  if (op.getKind() == Kind::Not)
    return x.like(-1) - x;
  if (op.getKind() == Kind::Sign)
    return x.apply(Kind::Max, x.like(-1)).apply(Kind::Min, x.like(1));
  return {};
}

/// By powers of two from a table. Numbers that are shifted down are never negative.
Tensor expandShift(Builder &b, BinaryOp op) {
  Kind kind = op.getKind();
  Encoding type = dataEncodingOf(op);
  bool goesUp = kind == Kind::ShiftLeft;
  if (!goesUp && (kind != Kind::ShiftRight || !b.flags.isSmall))
    return {};
  // Past a small number's digits, any larger divisor will do.
  int64_t width = goesUp ? bitsOf(type) : 30;
  tin::Array powers({width + 1, 1}, type.element);
  for (int64_t i = 0; i < width + !goesUp; ++i)
    powers.setInteger(i, int64_t(uint64_t(1) << i));
  Real amount{b, op.getRhs()};
  amount = amount.like(double(width))
               .where(amount < 0, amount.apply(Kind::Min, amount.like(double(width))));
  Builder exact = b;
  exact.flags.isSmall = exact.flags.isRobust = false;
  Tensor factor = exact.gather(b.constant(powers, type), b.reshape(amount, amount.value.size()), 0);
  exact.flags.isSmall = !goesUp;
  return exact.binary(goesUp ? Kind::Mul : Kind::Div, op.getLhs(),
                      b.reshape(factor, amount.value.shape()), type);
}

/// By squaring. A larger exponent overflows any base but -1, 0 and 1, whose powers repeat.
Tensor expandIntegerPower(Builder &b, BinaryOp op) {
  constexpr int kExponentBits = 7;
  if (op.getKind() != Kind::Pow || !isLacking(b, op))
    return {};
  b.flags.isSmall = false;
  Real base{b, op.getLhs()}, exponent{b, op.getRhs()}, product = base.like(1), square = base;
  Real size = exponent.apply(Kind::Abs);
  for (int bit = 0; bit < kExponentBits; ++bit, square = square * square) {
    Real within = size.apply(Kind::Mod, size.like(2 << bit));
    product = product.where(within < double(1 << bit), product * square);
  }
  Tensor vanishes =
      b.binary(Kind::Or, exponent < 0, size.like((1 << kExponentBits) - 1) < size, b.plain(1));
  Tensor isUnit = base.apply(Kind::Abs).equals(base.like(1));
  return product.where(isUnit, product.like(0).where(vanishes, product));
}

Tensor logicByCounting(Builder &b, Operation *op) {
  Kind kind = kindOf(op);
  if (!llvm::is_contained({Kind::And, Kind::Or, Kind::Not}, kind) ||
      dataEncodingOf(op) != b.plain(1) || b.has(kind, b.plain(1)) ||
      !b.has(Kind::Cast, b.plain(1)) || !b.has(Kind::Less, b.plain(32)))
    return {};
  Real count{b, b.cast(op->getOperand(0), b.plain(32))};
  if (kind == Kind::Not)
    return count < 1;
  count = count + Real(b, b.cast(op->getOperand(1), b.plain(32)));
  return count.like(kind == Kind::And) < count;
}

/// The HTP turns a product with flags back into the select that it lacks, so their signs are
/// bounds.
Tensor selectByBounds(Builder &b, SelectOp op) {
  if (!dataEncodingOf(op).isFloat() || b.has(Kind::Select, b.floats()) || !b.npu.hasFloats())
    return {};
  Real sign = Real(b, b.cast(op.getCondition(), b.plain(32))) * 2 - 1;
  Real bound = Real(b, b.cast(sign, b.floats())) * HUGE_VAL;
  return bound.apply(Kind::Min, {b, op.getOnTrue()})
      .apply(Kind::Max, bound.apply(Kind::Neg).apply(Kind::Min, {b, op.getOnFalse()}));
}

Tensor selectByArithmetic(Builder &b, SelectOp op) {
  if (!isLacking(b, op))
    return {};
  Tensor condition = op.getCondition();
  Real onTrue{b, op.getOnTrue()}, onFalse{b, op.getOnFalse()};
  if (bitsOf(dataEncodingOf(op)) == 1)
    return onTrue.apply(Kind::And, {b, condition})
        .apply(Kind::Or, onFalse.apply(Kind::And, Real(b, condition).apply(Kind::Not)));
  if (!b.has(Kind::Cast, b.plain(1)))
    return {};
  Real one{b, b.cast(condition, dataEncodingOf(op))};
  return onTrue * one + onFalse * (one.like(1) - one);
}

/// Each round adds what lies twice as far back.
Tensor sumByDoubling(Builder &b, CumulativeSumOp op) {
  Tensor x = op.getInput();
  if (b.has(Kind::CumulativeSum, x.encoding()) || x.encoding().isQuantized() ||
      (b.flags.isSmall && b.has(Kind::CumulativeSum, b.floats())))
    return {};
  int64_t length = x.extent(1);
  auto shifted = [&](Tensor y, int64_t by) {
    Ints none(3, 0), some{0, by, 0};
    return op.getReverse() ? b.sliceAxis(b.pad(y, none, some), 1, by, length)
                           : b.sliceAxis(b.pad(y, some, none), 1, 0, length);
  };
  for (int64_t distance = 1; distance < length; distance *= 2)
    x = b.binary(Kind::Add, x, shifted(x, distance), x.encoding());
  return op.getExclusive() ? shifted(x, 1) : x;
}

/// Each round combines the two halves of an axis.
Tensor reduceByHalving(Builder &b, ReduceOp op) {
  Tensor x = op.getInput();
  Kind kind = op.getKind();
  Encoding type = x.encoding();
  bool isExtreme = kind == Kind::Largest || kind == Kind::Smallest;
  if (b.has(kind, type) || kind == Kind::Mean || (type.isQuantized() && !isExtreme) ||
      type != Tensor(op.getResult()).encoding() ||
      (!type.isQuantized() && b.flags.isSmall && b.has(kind, b.floats())))
    return {};
  Kind step = kind == Kind::Sum       ? Kind::Add
              : kind == Kind::Product ? Kind::Mul
              : kind == Kind::Largest ? Kind::Max
                                      : Kind::Min;
  for (int64_t axis : op.getAxes())
    while (int64_t half = x.extent(axis) / 2) {
      Tensor first = b.sliceAxis(x, axis, 0, half);
      Tensors parts{b.binary(step, first, b.sliceAxis(x, axis, half, half), type)};
      if (x.extent(axis) % 2 != 0)
        parts.push_back(b.sliceAxis(x, axis, 2 * half, 1));
      x = b.concat(parts, axis);
    }
  return x;
}

/// Each result row is compared with where each input row goes. Every one must get some.
Tensor segmentByComparing(Builder &b, SegmentOp op) {
  Tensor x = op.getInput(), y = op.getResult();
  Encoding type = x.encoding();
  if (b.has(Kind::Segment, type) || (b.flags.isSmall && b.has(Kind::Segment, b.floats())))
    return {};
  int64_t count = y.extent(0);
  expect(count * x.size() <= kMostComparisons, "it scatters ", x.size(), " elements among ", count,
         " rows, and ", b.npu.name, " would have to compare each with each");
  Tensor goesThere =
      b.binary(Kind::Equal, b.integers({count, 1, 1}, llvm::to_vector(llvm::seq(count))),
               b.reshape(op.getRows(), {1, x.extent(0), 1}), b.plain(1));
  Kind kind = op.getKind();
  Tensor rows = b.reshape(x, {1, x.extent(0), x.extent(1)}), neutral;
  if (kind == Kind::Sum || kind == Kind::Product)
    neutral = b.number(kind == Kind::Product, rows);
  else
    neutral = b.reduce(kind == Kind::Largest ? Kind::Smallest : Kind::Largest, rows, 1, type);
  return b.reshape(b.reduce(kind, b.select(goesThere, rows, neutral), 1, type), y.shape());
}

/// The op on its data cast to another type, and any result of the old type cast back.
Tensor computeIn(Builder &b, Operation *op, Encoding other, function_ref<Tensor(Tensor)> part) {
  Tensor y = op->getResult(0);
  Tensors operands(op->getOperands());
  // The others are indices.
  size_t data = isa<GatherOp, SegmentOp>(op) ? 1 : operands.size();
  for (Value &x : MutableArrayRef(operands).take_front(data))
    x = b.cast(part(x), other);
  Tensor result = b.copy(op, operands);
  if (y.encoding() != dataEncodingOf(op) || isa<ArgReduceOp, TopKOp>(op))
    return result;
  result.setType(RankedTensorType::get(y.shape(), other.type()));
  return b.cast(result, y.encoding());
}

/// Small numbers are the same in int32 and in floats. Others can be moved in two halves.
Tensor computeInOtherType(Builder &b, Operation *op) {
  Kind kind = kindOf(op);
  Encoding type = dataEncodingOf(op);
  if (!isLacking(b, op) || isa<CastOp, SelectOp, ReshapeOp, BitCastOp>(op) || b.npu.isTosa() ||
      (kind >= Kind::And && kind <= Kind::Not) || !b.has(Kind::Cast, type))
    return {};
  auto whole = [](Tensor x) { return x; };
  if (b.flags.isSmall || bitsOf(type) == 1) {
    b.flags.isRobust = false;
    for (Encoding other : {b.plain(32), b.floats()})
      if (b.has(kind, other))
        return computeIn(b, op, other, whole);
  }
  if (!isa<TransposeOp, GatherOp>(op) || !b.has(kind, b.floats()) || !b.has(Kind::Div, type))
    return {};
  constexpr double kHalf = 0x1p16;
  Real x{b, op->getOperand(0)}, high = x / kHalf, low = x - high * kHalf;
  Real highs{b, computeIn(b, op, b.floats(), [&](Tensor) { return high; })};
  return highs * kHalf + Real(b, computeIn(b, op, b.floats(), [&](Tensor) { return low; }));
}

} // namespace

void addIntegerRules(Rules &rules) {
  rules.addFor<UnaryOp, BinaryOp>(logicByCounting);
  for (auto rule : {truncateQuotient, guardDivisor, expandRemainder, expandModulo, expandBitwise,
                    expandShift, expandIntegerPower})
    rules.add(rule);
  rules.add(expandIntegerFunction);
  rules.add(selectByBounds);
  rules.add(selectByArithmetic);
  rules.add(sumByDoubling);
  rules.add(reduceByHalving);
  rules.add(segmentByComparing);
}

void addOtherTypeRules(Rules &rules) { rules.addForAnyOp(computeInOtherType); }

} // namespace tinsmith::npu
