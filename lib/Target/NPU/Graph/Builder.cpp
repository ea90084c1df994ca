// Adding an op that the table allows, constants, and changes of encoding.
#include "Builder.h"

#include <numeric>

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {

/// By how much one requantize may multiply, before its kernels overflow.
constexpr float kMostMagnification = 0x1p14;

Array floatArray(MLIRContext *context, ArrayRef<int64_t> shape, ArrayRef<double> values) {
  Array array(shape, Float32Type::get(context));
  llvm::copy(values, array.mutableValues<float>().begin());
  return array;
}

std::optional<Encoding> fixedEncoding(Kind kind, Type element) {
  if (!llvm::is_contained({Kind::Softmax, Kind::LogSoftmax, Kind::Sigmoid, Kind::Tanh}, kind))
    return std::nullopt;
  if (!element.isInteger(8))
    return Encoding{element, 0x1p-15F, 0};
  int64_t lowest = Encoding{element}.lowest();
  return kind == Kind::Tanh         ? Encoding{element, 0x1p-7F, lowest + 128}
         : kind == Kind::LogSoftmax ? Encoding{element, 0x1p-4F, lowest + 255}
                                    : Encoding{element, 0x1p-8F, lowest};
}

Encoding widened(Encoding encoding) {
  if (!encoding.isByte())
    return encoding;
  return {IntegerType::get(encoding.element.getContext(), 16), encoding.scale / 128, 0};
}

Node *Builder::append(Node node) {
  node.location = location;
  return &nodes.emplace_back(std::move(node));
}

bool Builder::has(Kind kind, Encoding encoding) const {
  return npu.has(kind, encoding.element) ||
         (encoding.isByte() && npu.has(kind, encoding.flipped().element));
}

Node *Builder::make(Node node) {
  Encoding data = node.kind == Kind::Quantize ? node.encoding
                                              : node.inputs[node.kind == Kind::Select]->encoding;
  expect(npu.takes(node.encoding.element), npu.name, " has no ", nameOf(node.encoding.element));
  expect(has(node.kind, data), npu.name, " has no ", nameOf(node.kind), " of ",
         nameOf(data.element));
  checkLimits(node);
  if (data.isFloat() && npu.family == Family::Tflite && !isRestoring)
    return keepingNonFinite(std::move(node));
  if (node.kind == Kind::Requantize || node.kind == Kind::Cast || !data.isByte())
    return append(std::move(node));

  // All of an op's bytes have the one signedness that it takes.
  Type bytes = npu.has(node.kind, data.element) ? data.element : data.flipped().element;
  auto fitted = [&](Encoding x) { return x.isByte() && x.element != bytes ? x.flipped() : x; };
  for (Node *&input : node.inputs)
    input = convert(input, fitted(input->encoding));
  Encoding wanted = std::exchange(node.encoding, fitted(node.encoding));
  return convert(append(std::move(node)), wanted);
}

Node *Builder::input(ArrayRef<int64_t> shape, Encoding encoding) {
  return append({Kind::Input, {}, Ints(shape), encoding});
}

Node *Builder::constant(const Array &data, Encoding encoding) {
  return append(
      {.kind = Kind::Constant, .shape = Ints(data.shape()), .encoding = encoding, .data = data});
}

Node *Builder::encode(const Array &reals, Encoding encoding) {
  if (!encoding.isQuantized() && reals.elementType() == encoding.element)
    return constant(reals, encoding);
  Array data(reals.shape(), encoding.element);
  for (int64_t i = 0; i < data.size(); ++i) {
    double value = reals.getFloat(i);
    expect(!encoding.element.isInteger(32) || (value >= INT32_MIN && value <= INT32_MAX),
           "a constant does not fit in int32, and ", npu.name, " has no int64");
    data.setFloat(i, encoding.isQuantized() ? double(encoding.level(value)) : value);
  }
  return constant(data, encoding);
}

Node *Builder::encodeBeside(const Array &reals, const Node *like) {
  if (!like->encoding.isQuantized())
    return encode(reals, like->encoding);
  double low = 0, high = 0;
  for (int64_t i = 0; i < reals.size(); ++i) {
    double value = reals.getFloat(i);
    expect(std::isfinite(value), "a constant is infinite or NaN, which no integer can stand for");
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return encode(reals, low == high ? like->encoding : like->encoding.covering(low, high));
}

Node *Builder::number(double value, const Node *like) {
  return encodeBeside(floatArray(location.getContext(), Ints(like->rank(), 1), value), like);
}

Node *Builder::convert(Node *x, Encoding out) {
  Encoding in = x->encoding;
  if (in == out)
    return x;
  if (x->isConstant() && x->channelScales.empty()) {
    Array reals(x->shape, Float64Type::get(location.getContext()));
    for (auto [i, real] : llvm::enumerate(reals.mutableValues<double>()))
      real = in.isQuantized() ? in.real(x->data.getInteger(i)) : x->data.getFloat(i);
    return encode(reals, out);
  }
  for (Encoding side : {in, out})
    expect(!side.element.isInteger(16) || side.zeroPoint == 0, "int16 has the zero point ",
           side.zeroPoint, ", which must be 0");
  if (in.isFloat() || out.isFloat())
    return make({in.isFloat() ? Kind::Quantize : Kind::Dequantize, {x}, x->shape, out});
  // Unsigned bytes only meet other scales and widths where the NPU computes on them.
  auto isForeign = [&](Encoding side) {
    return side.element.isUnsignedInteger() && (npu.isTosa() || in.isByte() != out.isByte());
  };
  if (isForeign(in) && out != in.flipped())
    return convert(convert(x, in.flipped()), out);
  if (isForeign(out) && in != out.flipped())
    return convert(convert(x, out.flipped()), out);
  if (!npu.isTosa() && in.scale > out.scale * kMostMagnification)
    return convert(convert(x, {out.element, in.scale / kMostMagnification, out.zeroPoint}), out);
  return make({Kind::Requantize, {x}, x->shape, out});
}

Node *Builder::reinterpret(Node *x, Encoding out) {
  if (x->encoding == out)
    return x;
  if (x->isConstant())
    return constant(x->data, out);
  if (npu.isTosa())
    return append({Kind::Reshape, {x}, x->shape, out});
  // An NPU may take a reshape for nothing, and a GPU holds real numbers in place of levels. So this
  // is arithmetic that changes no element.
  Encoding in = x->encoding;
  if (npu.family != Family::Tflite)
    return affine(x, double(out.scale) / in.scale, out.real(in.zeroPoint), out);
  // A power of two, so that the multiplier is exact for int16 too.
  constexpr int8_t kLevelOfOne = 64;
  int64_t channels = std::gcd(x->size(), kChannelsAtOnce);
  Array weights({channels, 1, 1, 1}, plain(8).element);
  llvm::fill(weights.mutableValues<int8_t>(), kLevelOfOne);
  Filter filter{weights,
                {out.scale / in.scale / kLevelOfOne},
                0,
                std::vector(channels, out.real(in.zeroPoint))};
  Node *image = reshape(x, {1, 1, x->size() / channels, channels});
  return reshape(conv(image, filter, {}, {1, image->shape[2]}, channels, out), x->shape);
}

Node *Builder::roundTo(Node *x, FloatType type) {
  auto op = [&](Kind kind, Node *lhs, Node *rhs) { return binary(kind, lhs, rhs, floats()); };
  auto by = [&](Kind kind, Node *lhs, double rhs) { return op(kind, lhs, number(rhs, lhs)); };
  auto isBelow = [&](Node *lhs, double rhs) {
    return binary(Kind::Less, lhs, number(rhs, lhs), plain(1));
  };
  // Veltkamp's split keeps a float's leading digits. The largest are scaled down for it.
  const llvm::fltSemantics &format = type.getFloatSemantics();
  int digits = int(APFloat::semanticsPrecision(format));
  Node *size = unary(Kind::Abs, x, floats());
  Node *unit = select(isBelow(size, 0x1p64), number(1, x), number(0x1p32, x));
  Node *scaled = op(Kind::Div, size, unit);
  Node *spread = by(Kind::Mul, scaled, std::ldexp(1, 24 - digits) + 1);
  Node *rounded = op(Kind::Mul, op(Kind::Sub, spread, op(Kind::Sub, spread, scaled)), unit);
  // Subnormal numbers have one unit, as have the floats near this offset.
  double leastNormal = std::ldexp(1, APFloat::semanticsMinExponent(format));
  double offset = std::ldexp(leastNormal, 24 - digits);
  rounded = select(isBelow(size, leastNormal), by(Kind::Sub, by(Kind::Add, size, offset), offset),
                   rounded);
  double overflow = std::ldexp(2 - std::ldexp(1, -digits), APFloat::semanticsMaxExponent(format));
  Node *overflows = binary(Kind::LessEqual, number(overflow, x), size, plain(1));
  rounded = select(overflows, number(HUGE_VAL, x), rounded);
  Node *negative = select(overflows, number(-HUGE_VAL, x), unary(Kind::Neg, rounded, floats()));
  return select(isBelow(x, 0), negative, rounded);
}

Node *Builder::cast(Node *x, Encoding out) {
  Encoding in = x->encoding;
  if (in == out)
    return x;
  expect(!out.isQuantized() || in.isFloat() || in.element.isInteger(1) ||
             (in.isByte() && !out.isByte()),
         npu.name, " cannot wrap integers around to a narrower type or another sign");
  if (in.isQuantized())
    return cast(convert(x, floats()), out);
  if (out.element.isInteger(1))
    return unary(Kind::Not, binary(Kind::Equal, x, number(0, x), out), out);
  if (in.element.isInteger(1) && npu.isTosa() && out != plain(32))
    return cast(cast(x, plain(32)), out);
  if (out.isQuantized() && !in.isFloat())
    return convert(cast(x, floats()), out);
  if (in.isFloat())
    x = select(binary(Kind::Equal, x, x, plain(1)), x, number(0, x));
  // Quantizing rounds to the nearest, as does TOSA's cast.
  if (in.isFloat() && (out.isQuantized() || npu.isTosa())) {
    Node *isNegative = binary(Kind::Less, x, number(0, x), plain(1));
    Node *up = unary(Kind::Ceil, x, in);
    x = select(isNegative, up, unary(Kind::Floor, x, in));
  }
  if (out.isQuantized())
    return convert(clamp(x, {out.real(out.lowest()), out.real(out.highest())}), out);
  return make({Kind::Cast, {x}, x->shape, out});
}

} // namespace tinsmith::npu
