// Elementwise ops that a target lacks, or takes only at some scales or in some shapes.
#include "Rules.h"

#include "llvm/Support/Format.h"

#include <numbers>

using namespace mlir;
using namespace tinsmith::npu::ops;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

/// Replaces an estimate by the nearest multiple of a half, where that times `divisor` is
/// `dividend`. Without a divisor, where its square is.
Tensor snap(Builder &b, Tensor estimate, Tensor dividend, Tensor divisor) {
  auto by = [&](Kind kind, Tensor x, double value) {
    return b.binary(kind, x, b.number(value, x), b.floats());
  };
  Tensor halves = b.unary(Kind::Floor, by(Kind::Add, by(Kind::Mul, estimate, 2), 0.5), b.floats());
  Tensor nearest = by(Kind::Mul, halves, 0.5);
  Tensor product = b.binary(Kind::Mul, nearest, divisor ? divisor : nearest, b.floats());
  return b.select(b.binary(Kind::Equal, product, dividend, b.plain(1)), nearest, estimate);
}

/// Both TOSA and XNNPACK get a root from its reciprocal.
Tensor makeRootExact(Builder &b, UnaryOp op) {
  if (op.getKind() != Kind::Sqrt || !b.flags.isExact || !dataEncodingOf(op).isFloat())
    return {};
  b.flags.isExact = false;
  return snap(b, b.copy(op, op.getInput()), op.getInput(), {});
}

/// Null for a function without one.
Tensor formulaOf(Builder &b, Kind kind, Tensor x, Encoding out, double alpha) {
  auto op = [&](Kind which, Tensor lhs, Tensor rhs) { return b.binary(which, lhs, rhs, out); };
  auto by = [&](Kind which, Tensor lhs, double rhs) { return op(which, lhs, b.number(rhs, lhs)); };
  auto f = [&](Kind which, Tensor operand) { return b.unary(which, operand, out); };
  if (kind == Kind::Neg)
    return by(Kind::Mul, x, -1);
  if (out.isQuantized()) {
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
  default:
    return {};
  }
}

Tensor expandUnary(Builder &b, UnaryOp op) {
  Kind kind = op.getKind();
  Encoding in = dataEncodingOf(op), out = Tensor(op.getResult()).encoding();
  // TFLite's ELU has no alpha, and its hard swish of 8 bits cannot magnify much.
  bool fits = b.has(kind, in) && (kind != Kind::Elu || op.getAlpha() == 1) &&
              (kind != Kind::HardSwish || !in.isQuantized() || in.scale < 128 * out.scale);
  if (fits)
    return {};
  Tensor expanded = formulaOf(b, kind, op.getInput(), out, op.getAlpha());
  expect(expanded || !b.has(kind, in), b.npu.name, " has no ", nameOf(kind), " of ",
         nameOf(in.element), " with the alpha ", llvm::format("%g", op.getAlpha()));
  return expanded;
}

Tensor prescribeScale(Builder &b, UnaryOp op) {
  Encoding in = dataEncodingOf(op), out = Tensor(op.getResult()).encoding();
  if (!in.isQuantized())
    return {};
  expect(in.is8Bit() == out.is8Bit(), "its input is ", nameOf(in.element), " and its result ",
         nameOf(out.element));
  expect(!b.flags.isRobust || in.is8Bit() || in.scale > 0x1p-30,
         "the scale of its input is too small");
  Encoding prescribed = fixedEncoding(op.getKind(), in.element).value_or(out);
  return prescribed == out ? Tensor()
                           : refine(b, b.unary(op.getKind(), op.getInput(), prescribed), out);
}

/// Integer kernels look these up in tables.
Tensor guardTable(Builder &b, UnaryOp op) {
  Kind kind = op.getKind();
  Tensor x = op.getInput();
  bool isCoarse = x.encoding().element.isInteger(16) &&
                  llvm::is_contained({Kind::Exp, Kind::Log, Kind::Rsqrt}, kind);
  if (!b.flags.isRobust || !x.encoding().isQuantized() || (kind != Kind::Rsqrt && !isCoarse))
    return {};
  b.flags.isRobust = false;
  // A negative element would be an error.
  if (kind == Kind::Rsqrt)
    x = b.clamp(x, {.low = 0});
  return isCoarse ? interpolate(b, kind, x, Tensor(op.getResult()).encoding()) : b.copy(op, x);
}

Tensor divideByReciprocal(Builder &b, BinaryOp op) {
  Encoding out = Tensor(op.getResult()).encoding();
  if (op.getKind() != Kind::Div || !out.isFloat() || b.has(Kind::Div, out) ||
      !b.has(Kind::Reciprocal, out))
    return {};
  Tensor estimate =
      b.binary(Kind::Mul, op.getLhs(), b.unary(Kind::Reciprocal, op.getRhs(), out), out);
  return b.flags.isExact ? snap(b, estimate, op.getLhs(), op.getRhs()) : estimate;
}

Tensor expandPRelu(Builder &b, BinaryOp op) {
  if (op.getKind() != Kind::PRelu || b.has(Kind::PRelu, dataEncodingOf(op)))
    return {};
  Encoding out = Tensor(op.getResult()).encoding();
  Tensor positive = b.clamp(op.getLhs(), {.low = 0});
  return b.binary(Kind::Add, positive,
                  b.binary(Kind::Mul, b.clamp(op.getLhs(), {.high = 0}), op.getRhs(), out), out);
}

Tensor matchScales(Builder &b, BinaryOp op) {
  Kind kind = op.getKind();
  Encoding out = Tensor(op.getResult()).encoding();
  Encoding lhs = Tensor(op.getLhs()).encoding(), rhs = Tensor(op.getRhs()).encoding();
  if (!out.isQuantized())
    return {};
  if ((kind == Kind::Min || kind == Kind::Max) && (lhs != out || rhs != out))
    return b.copy(op, {b.convert(op.getLhs(), out), b.convert(op.getRhs(), out)});
  for (Encoding operand : {lhs, rhs})
    expect(operand.is8Bit() == out.is8Bit(), "an input is ", nameOf(operand.element),
           " and its result ", nameOf(out.element));
  // TFLite's kernels stop the process otherwise.
  expect((kind != Kind::Add && kind != Kind::Sub) ||
             std::max(lhs.scale, rhs.scale) < out.scale * (out.is8Bit() ? 0x1p19 : 0x1p14),
         "the scale of its result is too small for those of its inputs");
  return {};
}

/// TFLite has three clamps. Any other is a maximum and a minimum.
Tensor fitClamp(Builder &b, ClampOp op) {
  Tensor x = op.getInput();
  Encoding encoding = x.encoding();
  auto effective = [&](Bounds real) {
    return encoding.isQuantized() ? Bounds{encoding.real(encoding.level(real.low)),
                                           encoding.real(encoding.level(real.high))}
                                  : real;
  };
  Bounds wanted = effective(op.bounds()), none = effective({});
  if (wanted == none)
    return x;
  if (b.has(Kind::Clamp, encoding)) {
    // No bound is NaN.
    if (b.npu.isTosa() && wanted.low <= wanted.high)
      return {};
    for (Bounds choice : {Bounds{0, HUGE_VAL}, Bounds{0, 6}, Bounds{-1, 1}})
      if (effective(choice) == wanted)
        return choice == op.bounds() ? Tensor() : b.clamp(x, choice);
  }
  auto limit = [&](Kind kind, double value) {
    Array bound(Ints(x.rank(), 1), b.builder.getF64Type());
    bound.setFloat(0, value);
    x = b.binary(kind, x, b.encode(bound, encoding), encoding);
  };
  if (wanted.low != none.low)
    limit(Kind::Max, wanted.low);
  if (wanted.high != none.high)
    limit(Kind::Min, wanted.high);
  return x;
}

Tensor lookUpByGather(Builder &b, TableOp op) {
  Tensor x = op.getInput();
  if (b.has(Kind::Table, x.encoding()))
    return {};
  // Unsigned levels are their own indices.
  Encoding levels =
      x.encoding().element.isUnsignedInteger() ? x.encoding() : x.encoding().flipped();
  expect(b.npu.has(Kind::Cast, levels.element), b.npu.name, " has no table");
  // LiteRT's GPU casts the real number, so that must be the index.
  if (b.npu.family == Family::Tflite) {
    x = b.reinterpret(x, {x.encoding().element, 1, x.encoding().lowest()});
    levels = {levels.element, 1, 0};
  }
  Tensor unsignedLevels = b.convert(x, levels);
  Tensor indices = b.cast(b.reshape(unsignedLevels, x.size()), b.plain(32));
  return b.reshape(b.gather(op.getTable(), indices, 0), x.shape());
}

Tensor flattenLookUp(Builder &b, TableOp op) {
  Tensor x = op.getInput(), y = op.getResult();
  if (x.rank() <= kHighestRank)
    return {};
  return b.reshape(b.create<TableOp>(x.size(), y.encoding(), b.reshape(x, x.size()), op.getTable()),
                   x.shape());
}

/// An Ethos-U repeats only one operand, and TFLite's PReLU only its slopes.
Tensor broadcastOperand(Builder &b, Operation *op) {
  ArrayRef<int64_t> shape = Tensor(op->getResult(0)).shape();
  auto isWhole = [&](Tensor x) { return x.shape() == shape; };
  if (kindOf(op) == Kind::PRelu ? isWhole(op->getOperand(0))
                                : !b.npu.isEthos() || llvm::any_of(op->getOperands(), isWhole))
    return {};
  Tensors operands(op->getOperands());
  operands[0] = b.broadcast(operands[0], shape);
  return b.copy(op, operands);
}

/// Merges neighbouring axes along which each operand is either repeated or not.
SmallVector<Ints> mergedShapes(ValueRange operands, ArrayRef<int64_t> result) {
  SmallVector<Ints> shapes(operands.size());
  for (auto [axis, extent] : llvm::enumerate(result)) {
    if (extent == 1)
      continue;
    bool merges = llvm::all_of(llvm::zip(operands, shapes), [&](auto pair) {
      auto [operand, shape] = pair;
      return !shape.empty() && (shape.back() == 1) == (Tensor(operand).extent(axis) == 1);
    });
    for (auto [operand, shape] : llvm::zip(operands, shapes))
      (merges ? shape.back() : shape.emplace_back(1)) *= Tensor(operand).extent(axis);
  }
  return shapes;
}

Tensor mergeElementwiseAxes(Builder &b, Operation *op) {
  Tensor y = op->getResult(0);
  if (y.rank() <= kHighestRank)
    return {};
  Tensors operands(op->getOperands());
  SmallVector<Ints> merged = mergedShapes(operands, y.shape());
  for (auto [operand, own] : llvm::zip_equal(operands, merged))
    operand = int64_t(own.size()) <= kHighestRank
                  ? b.reshape(operand, own)
                  : b.reshape(b.broadcast(operand, y.shape()), y.size());
  Tensor result = b.copy(op, operands);
  result.setType(RankedTensorType::get(broadcastShapeOf(operands), y.encoding().type()));
  return b.reshape(result, y.shape());
}

} // namespace

void addElementwiseRules(Rules &rules) {
  rules.add(makeRootExact);
  rules.add(expandUnary);
  rules.add(prescribeScale);
  rules.add(guardTable);
  rules.add(divideByReciprocal);
  rules.add(expandPRelu);
  rules.add(matchScales);
  rules.add(fitClamp);
  rules.add(lookUpByGather);
  rules.add(flattenLookUp);
  rules.addFor<BinaryOp, SelectOp>(broadcastOperand);
  rules.addFor<UnaryOp, BinaryOp, SelectOp, ClampOp>(mergeElementwiseAxes);
}

} // namespace tinsmith::npu
