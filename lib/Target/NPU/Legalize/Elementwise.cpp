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
  if (!b.flags.isRobust || !x.encoding().isQuantized() || (kind != Kind::Rsqrt && !isCoarse) ||
      !b.has(kind, x.encoding()))
    return {};
  b.flags.isRobust = false;
  // A negative element would be an error.
  if (kind == Kind::Rsqrt)
    x = b.clamp(x, {.low = 0});
  return isCoarse ? interpolate(b, kind, x, Tensor(op.getResult()).encoding()) : b.copy(op, x);
}

/// The HTP finds no layout for some residual sums of tokens, unless those are an image's rows.
Tensor addAsImages(Builder &b, BinaryOp op) {
  Tensor y = op.getResult();
  if (!b.npu.isQnn() || op.getKind() != Kind::Add || y.rank() != 3 || !y.encoding().isQuantized())
    return {};
  auto image = [&](Tensor x) { return b.reshape(x, {x.extent(0), x.extent(1), 1, x.extent(2)}); };
  return b.reshape(b.binary(Kind::Add, image(op.getLhs()), image(op.getRhs()), y.encoding()),
                   y.shape());
}

/// The HTP would fuse a SiLU of 16 bits into a kernel that is wrong for some sizes of image.
Tensor mirrorWideSilu(Builder &b, BinaryOp op) {
  Encoding in = dataEncodingOf(op);
  if (!b.npu.isQnn() || op.getKind() != Kind::Mul || !in.element.isInteger(16))
    return {};
  for (unsigned side : {0, 1}) {
    Tensor x = op->getOperand(side), gate = op->getOperand(1 - side);
    if (auto sigmoid = gate.getDefiningOp<UnaryOp>();
        sigmoid && sigmoid.getKind() == Kind::Sigmoid && sigmoid.getInput() == x) {
      Tensor rest = b.unary(Kind::Sigmoid, b.unary(Kind::Neg, x, x.encoding()), gate.encoding());
      return b.binary(Kind::Sub, x, b.binary(Kind::Mul, x, rest, x.encoding()),
                      Tensor(op.getResult()).encoding());
    }
  }
  return {};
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

Tensor expandPower(Builder &b, BinaryOp op) {
  if (op.getKind() != Kind::Pow || !dataEncodingOf(op).isFloat() || b.has(Kind::Pow, b.floats()))
    return {};
  return b.broadcast(powerByFormula(b, op.getLhs(), op.getRhs()), Tensor(op.getResult()).shape());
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
    if (!b.npu.isWrittenAsTflite() && wanted.low <= wanted.high)
      return {};
    for (Bounds choice : {Bounds{0, HUGE_VAL}, Bounds{0, 6}, Bounds{-1, 1}})
      if (effective(choice) == wanted && (choice.low == 0 || !b.npu.isMicro))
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

Encoding signedFormOf(Encoding bytes) {
  return bytes.element.isUnsignedInteger() ? bytes.flipped() : bytes;
}

Tensor lookUpByGather(Builder &b, TableOp op) {
  Tensor x = op.getInput();
  if (b.has(Kind::Table, x.encoding()))
    return {};
  if (b.npu.isMicro) {
    Tensor levels =
        b.cast(b.reshape(b.convert(x, signedFormOf(x.encoding())), x.size()), b.plain(32));
    return b.reshape(b.gather(op.getTable(), b.binary(Kind::Sub, levels, INT8_MIN), 0), x.shape());
  }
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
  rules.add(addAsImages);
  rules.add(mirrorWideSilu);
  rules.add(divideByReciprocal);
  rules.add(expandPower);
  rules.add(expandPRelu);
  rules.add(matchScales);
  rules.add(fitClamp);
  rules.add(lookUpByGather);
  rules.add(flattenLookUp);
  rules.addFor<BinaryOp, SelectOp>(broadcastOperand);
  rules.addFor<UnaryOp, BinaryOp, SelectOp, ClampOp>(mergeElementwiseAxes);
}

} // namespace tinsmith::npu
