// Ops that work element by element.
#include "Builder.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numbers>

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {

/// Merges neighbouring axes along which each operand is either repeated or not.
static SmallVector<Ints> mergedShapes(ArrayRef<Node *> operands, ArrayRef<int64_t> result) {
  SmallVector<Ints> shapes(operands.size());
  for (auto [axis, extent] : llvm::enumerate(result)) {
    if (extent == 1)
      continue;
    bool merges = llvm::all_of(llvm::zip(operands, shapes), [&](auto pair) {
      auto [operand, shape] = pair;
      return !shape.empty() && (shape.back() == 1) == (operand->shape[axis] == 1);
    });
    for (auto [operand, shape] : llvm::zip(operands, shapes))
      (merges ? shape.back() : shape.emplace_back(1)) *= operand->shape[axis];
  }
  return shapes;
}

/// Works out the shape of an op whose operands broadcast, and adds it in few enough axes.
Node *Builder::broadcasting(Node op) {
  op.shape = op.inputs[0]->shape;
  for (const Node *operand : op.inputs)
    for (auto [extent, own] : llvm::zip_equal(op.shape, operand->shape))
      extent = std::max(extent, own);
  Ints shape = op.shape;
  // An Ethos-U repeats only one operand, and TFLite's PReLU only its slopes.
  bool isOneWhole = llvm::any_of(op.inputs, [&](Node *x) { return x->shape == shape; });
  if ((npu.isEthos() && !isOneWhole) || op.kind == Kind::PRelu)
    op.inputs[0] = broadcast(op.inputs[0], shape);
  if (op.rank() <= kHighestRank)
    return make(std::move(op));
  SmallVector<Ints> merged = mergedShapes(op.inputs, shape);
  for (auto [operand, own] : llvm::zip_equal(op.inputs, merged))
    operand = int64_t(own.size()) <= kHighestRank
                  ? reshape(operand, own)
                  : reshape(broadcast(operand, shape), llvm::product_of(shape));
  return reshape(broadcasting(std::move(op)), shape);
}

Node *Builder::clamp(Node *x, Bounds bounds) {
  Encoding encoding = x->encoding;
  auto effective = [&](Bounds real) {
    return encoding.isQuantized() ? Bounds{encoding.real(encoding.level(real.low)),
                                           encoding.real(encoding.level(real.high))}
                                  : real;
  };
  bounds.low = std::min(bounds.low, bounds.high);
  Bounds wanted = effective(bounds), none = effective({});
  if (wanted == none)
    return x;
  SmallVector<Bounds> choices{{0, HUGE_VAL}, {0, 6}, {-1, 1}};
  if (npu.isTosa())
    choices = {bounds};
  for (Bounds choice : choices)
    if (has(Kind::Clamp, encoding) && effective(choice) == wanted)
      return broadcasting(
          {.kind = Kind::Clamp, .inputs = {x}, .encoding = encoding, .bounds = choice});
  auto limit = [&](Kind kind, double value) {
    Array bound(Ints(x->rank(), 1), Float64Type::get(location.getContext()));
    bound.setFloat(0, value);
    x = binary(kind, x, encode(bound, encoding), encoding);
  };
  if (wanted.low != none.low)
    limit(Kind::Max, wanted.low);
  if (wanted.high != none.high)
    limit(Kind::Min, wanted.high);
  return x;
}

Node *Builder::expandUnary(Kind kind, Node *x, Encoding out, double alpha) {
  auto op = [&](Kind which, Node *lhs, Node *rhs) { return binary(which, lhs, rhs, out); };
  auto by = [&](Kind which, Node *lhs, double rhs) { return op(which, lhs, number(rhs, lhs)); };
  auto f = [&](Kind which, Node *operand) { return unary(which, operand, out); };
  if (kind == Kind::Neg)
    return by(Kind::Mul, x, -1);
  if (out.isQuantized()) {
    Encoding gate = *fixedEncoding(Kind::Sigmoid, x->encoding.element);
    if (kind == Kind::Silu)
      return op(Kind::Mul, x, unary(Kind::Sigmoid, x, gate));
    if (kind == Kind::HardSwish)
      return op(Kind::Mul, x, clamp(affine(x, 1.0 / 6, 0.5, gate), {0, 1}));
  }
  if (!out.isFloat())
    return nullptr;

  auto withNegativePart = [&](function_ref<Node *(Node *)> apply) {
    Node *negative = by(Kind::Mul, apply(clamp(x, {.high = 0})), alpha);
    return op(Kind::Add, clamp(x, {.low = 0}), negative);
  };
  switch (kind) {
  case Kind::Sign: {
    Node *zero = number(0, x), *isNegative = binary(Kind::Less, x, zero, plain(1));
    Node *notPositive = select(isNegative, number(-1, x), x);
    Node *isPositive = binary(Kind::Less, zero, x, plain(1));
    return select(isPositive, number(1, x), notPositive);
  }
  case Kind::Round: {
    // Adding 2^23 leaves no fraction, and larger numbers have none.
    Node *size = f(Kind::Abs, x), *whole = by(Kind::Sub, by(Kind::Add, size, 0x1p23), 0x1p23);
    Node *rounded = op(Kind::Mul, whole, f(Kind::Sign, x));
    return select(binary(Kind::Less, size, number(0x1p23, x), plain(1)), rounded, x);
  }
  case Kind::Sqrt:
    return has(Kind::Reciprocal, out) ? f(Kind::Reciprocal, f(Kind::Rsqrt, x)) : nullptr;
  case Kind::Reciprocal:
    return op(Kind::Div, number(1, x), x);
  case Kind::Erf: {
    // Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
    Node *distance = f(Kind::Abs, x), *square = op(Kind::Mul, x, x);
    Node *t = f(Kind::Reciprocal, by(Kind::Add, by(Kind::Mul, distance, 0.3275911), 1));
    Node *sum = by(Kind::Mul, t, 1.061405429);
    for (double coefficient : {-1.453152027, 1.421413741, -0.284496736, 0.254829592})
      sum = op(Kind::Mul, by(Kind::Add, sum, coefficient), t);
    Node *tail = op(Kind::Mul, sum, f(Kind::Exp, f(Kind::Neg, square)));
    Node *size = op(Kind::Sub, number(1, x), tail);
    Node *far = op(Kind::Mul, size, f(Kind::Sign, x));
    // Near 0 that leaves few digits, and two terms of the series leave six.
    Node *near = op(Kind::Mul, by(Kind::Mul, x, 2 * std::numbers::inv_sqrtpi),
                    by(Kind::Add, by(Kind::Mul, square, -1.0 / 3), 1));
    return select(binary(Kind::Less, distance, number(0.06, x), plain(1)), near, far);
  }
  case Kind::Tan: {
    Node *sine = f(Kind::Sin, x);
    return op(Kind::Div, sine, f(Kind::Cos, x));
  }
  case Kind::Silu:
    return op(Kind::Mul, x, f(Kind::Sigmoid, x));
  case Kind::Softplus: {
    Node *e = f(Kind::Exp, f(Kind::Neg, f(Kind::Abs, x)));
    // Adding 1 loses the digits of a small e, whose series keeps them.
    Node *series = op(Kind::Mul, e, by(Kind::Add, by(Kind::Mul, e, -0.5), 1));
    Node *isSmall = binary(Kind::Less, e, number(0x1p-8, e), plain(1));
    Node *small = select(isSmall, series, f(Kind::Log, by(Kind::Add, e, 1)));
    return op(Kind::Add, clamp(x, {.low = 0}), small);
  }
  case Kind::HardSwish:
    return op(Kind::Mul, x, clamp(by(Kind::Add, by(Kind::Mul, x, 1.0 / 6), 0.5), {0, 1}));
  case Kind::LeakyRelu:
    return withNegativePart([](Node *part) { return part; });
  case Kind::Elu:
    return withNegativePart([&](Node *part) { return by(Kind::Sub, f(Kind::Exp, part), 1); });
  case Kind::Gelu: {
    double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    auto cubic = [&] {
      Node *slope = by(Kind::Add, by(Kind::Mul, op(Kind::Mul, x, x), 0.044715 * scale), scale);
      return op(Kind::Mul, x, slope);
    };
    Node *step = alpha != 0 ? f(Kind::Tanh, cubic())
                            : f(Kind::Erf, by(Kind::Mul, x, 1 / std::numbers::sqrt2));
    return op(Kind::Mul, x, by(Kind::Add, by(Kind::Mul, step, 0.5), 0.5));
  }
  default:
    return nullptr;
  }
}

Node *Builder::snap(Node *estimate, Node *dividend, Node *divisor) {
  auto by = [&](Kind kind, Node *x, double value) {
    return binary(kind, x, number(value, x), floats());
  };
  Node *halves = unary(Kind::Floor, by(Kind::Add, by(Kind::Mul, estimate, 2), 0.5), floats());
  Node *nearest = by(Kind::Mul, halves, 0.5);
  Node *product = binary(Kind::Mul, nearest, divisor ? divisor : nearest, floats());
  return select(binary(Kind::Equal, product, dividend, plain(1)), nearest, estimate);
}

Node *Builder::unary(Kind kind, Node *x, Encoding out, double alpha) {
  // Both TOSA and XNNPACK get a root from its reciprocal.
  if (kind == Kind::Sqrt && isExact) {
    llvm::SaveAndRestore guard(isExact, false);
    return snap(unary(kind, x, out), x, nullptr);
  }
  Encoding in = x->encoding;
  // TFLite's ELU has no alpha, and its hard swish of bytes cannot magnify much.
  bool fits = has(kind, in) && (kind != Kind::Elu || alpha == 1) &&
              (kind != Kind::HardSwish || !in.isQuantized() || in.scale < 128 * out.scale);
  if (Node *expanded = fits ? nullptr : expandUnary(kind, x, out, alpha))
    return expanded;
  expect(fits || !has(kind, in), npu.name, " has no ", nameOf(kind), " of ", nameOf(in.element),
         " with the alpha ", llvm::format("%g", alpha));
  Encoding result = out;
  if (in.isQuantized()) {
    expect(in.isByte() == out.isByte(), "its input is ", nameOf(in.element), " and its result ",
           nameOf(out.element));
    result = fixedEncoding(kind, in.element).value_or(out);
    expect(in.isByte() || in.scale > 0x1p-30, "the scale of its input is too small");
  }
  // A negative element would be an error.
  if (kind == Kind::Rsqrt && in.isQuantized())
    x = clamp(x, {.low = 0});
  if (in.element.isInteger(16) && llvm::is_contained({Kind::Exp, Kind::Log, Kind::Rsqrt}, kind))
    return interpolate(kind, x, out);
  return refine(broadcasting({.kind = kind, .inputs = {x}, .encoding = result, .number = alpha}),
                out);
}

Node *Builder::expandBinary(Kind kind, Node *lhs, Node *rhs, Encoding out) {
  if (kind == Kind::Div && out.isFloat() && has(Kind::Reciprocal, out)) {
    Node *estimate = binary(Kind::Mul, lhs, unary(Kind::Reciprocal, rhs, out), out);
    return isExact ? snap(estimate, lhs, rhs) : estimate;
  }
  if (kind != Kind::PRelu)
    return nullptr;
  Node *positive = clamp(lhs, {.low = 0});
  return binary(Kind::Add, positive, binary(Kind::Mul, clamp(lhs, {.high = 0}), rhs, out), out);
}

Node *Builder::binary(Kind kind, Node *lhs, Node *rhs, Encoding out) {
  if (Node *expanded = has(kind, lhs->encoding) ? nullptr : expandBinary(kind, lhs, rhs, out))
    return expanded;
  if (out.isQuantized() && (kind == Kind::Min || kind == Kind::Max)) {
    lhs = convert(lhs, out);
    rhs = convert(rhs, out);
  }
  if (out.isQuantized()) {
    for (Node *operand : {lhs, rhs})
      expect(operand->encoding.isByte() == out.isByte(), "an input is ",
             nameOf(operand->encoding.element), " and its result ", nameOf(out.element));
    // TFLite's kernels stop the process otherwise.
    expect((kind != Kind::Add && kind != Kind::Sub) ||
               std::max(lhs->encoding.scale, rhs->encoding.scale) <
                   out.scale * (out.isByte() ? 0x1p19 : 0x1p14),
           "the scale of its result is too small for those of its inputs");
  }
  return broadcasting({kind, {lhs, rhs}, {}, out});
}

Node *Builder::select(Node *condition, Node *onTrue, Node *onFalse) {
  onFalse = convert(onFalse, onTrue->encoding);
  return broadcasting({Kind::Select, {condition, onTrue, onFalse}, {}, onTrue->encoding});
}

Node *Builder::lookUp(Node *x, const Array &table, Encoding out) {
  Node *entries = constant(table, out);
  if (has(Kind::Table, x->encoding)) {
    Node *data = x->rank() > kHighestRank ? reshape(x, x->size()) : x;
    return reshape(make({Kind::Table, {data, entries}, data->shape, out}), x->shape);
  }
  // Unsigned bytes are their own indices.
  Encoding levels = x->encoding.element.isUnsignedInteger() ? x->encoding : x->encoding.flipped();
  expect(npu.has(Kind::Cast, levels.element), npu.name, " has no table");
  // LiteRT's GPU casts the real number, so that must be the index.
  if (npu.family == Family::Tflite) {
    x = reinterpret(x, {x->encoding.element, 1, x->encoding.lowest()});
    levels = {levels.element, 1, 0};
  }
  Node *bytes = convert(x, levels);
  Node *indices = make({Kind::Cast, {reshape(bytes, x->size())}, {x->size()}, plain(32)});
  return reshape(gather(entries, indices, 0), x->shape);
}

} // namespace tinsmith::npu
