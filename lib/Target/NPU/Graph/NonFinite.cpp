// Keeps infinity and NaN through TFLite's float kernels. The built-in ones clamp their results to
// the largest float, and some of XNNPACK's drop a NaN or spread it.
#include "Builder.h"

#include "llvm/Support/SaveAndRestore.h"

#include <cfloat>

using namespace mlir;

namespace tinsmith::npu {

Node *Builder::restoreInfinity(Node op, Node *y) {
  auto by = [&](Kind kind, Node *x, double value) {
    return binary(kind, x, number(value, x), floats());
  };
  auto f = [&](Kind kind, Node *x) { return unary(kind, x, floats()); };
  // A witness is above its limit only where the result is infinite. Masks hold the largest float
  // itself, so that is told apart: a quarter of an infinity is clamped to more than a quarter.
  Node *witness = y;
  double limit = FLT_MAX / 4;
  switch (op.kind) {
  case Kind::Add:
  case Kind::Sub:
  case Kind::MaxPool:
  case Kind::Largest:
  case Kind::Smallest:
    for (Node *&input : op.inputs)
      input = by(Kind::Mul, input, 0.25);
    witness = make(std::move(op));
    break;
  case Kind::Mul: {
    // PReLU multiplies without a clamp.
    size_t whole = op.inputs[0]->shape != op.shape;
    Node *negative = f(Kind::Neg, f(Kind::Abs, op.inputs[whole]));
    Node *product = binary(Kind::PRelu, negative, f(Kind::Abs, op.inputs[1 - whole]), floats());
    witness = by(Kind::Mul, product, 0.25);
    break;
  }
  case Kind::Div:
  case Kind::Pow:
  case Kind::Conv:
  case Kind::Depthwise:
  case Kind::FullyConnected:
  case Kind::AveragePool:
    limit = std::nextafter(FLT_MAX, 0.0F);
    break;
  default:
    return y;
  }
  Node *factor = by(Kind::Max, by(Kind::Sub, f(Kind::Abs, witness), limit), 1);
  for (int sign = 0; sign < 2; ++sign)
    y = f(Kind::Neg, binary(Kind::PRelu, y, factor, floats()));
  return y;
}

Node *Builder::restoreNan(Node op, Node *y) {
  switch (op.kind) {
  case Kind::Min:
  case Kind::Max:
    // Beside one number, XNNPACK makes it a clamp, which keeps a NaN.
    if (op.inputs[1]->isConstant() && op.inputs[1]->size() == 1)
      return y;
    [[fallthrough]];
  case Kind::Exp:
    for (Node *x : op.inputs)
      if (!x->isConstant())
        y = select(binary(Kind::Equal, x, x, plain(1)), y, x);
    return y;
  case Kind::Largest:
  case Kind::Smallest:
    op.kind = Kind::Sum;
    [[fallthrough]];
  case Kind::AveragePool: {
    op.inputs[0] = unary(Kind::Abs, op.inputs[0], floats());
    Node *total = make(std::move(op));
    Node *isNumber = binary(Kind::LessEqual, number(0, total), total, plain(1));
    return select(isNumber, y, number(NAN, y));
  }
  default:
    return y;
  }
}

Node *Builder::splitTaps(Node *x, const Filter &filter, const Geometry &window, const Ints &size,
                         const Ints &first, const Ints &count) {
  int64_t channels = filter.outputs();
  if (!fillsDepthwiseKernel(llvm::product_of(count)) && count != Ints{1, 1}) {
    size_t axis = count[1] > count[0];
    int64_t part = count[axis] - 1;
    while (part > 1 && !fillsDepthwiseKernel(part * count[1 - axis]))
      --part;
    Node *head = splitTaps(x, filter, window, size, first, with(count, axis, part));
    Node *tail = splitTaps(x, filter, window, size, with(first, axis, first[axis] + part),
                           with(count, axis, count[axis] - part));
    return binary(Kind::Add, head, tail, floats());
  }

  std::vector<double> weights;
  for (int64_t o = 0; o < channels; ++o)
    for (int64_t y = first[0]; y < first[0] + count[0]; ++y)
      for (int64_t column = first[1]; column < first[1] + count[1]; ++column)
        weights.push_back(filter.values.getFloat(positionIn(filter, o, y, column, 0)) *
                          (filter.scales.empty() ? 1 : filter.scales[o % filter.scales.size()]));
  std::vector<double> bias = first == Ints{0, 0} ? filter.bias : std::vector<double>(channels);
  Geometry own{count, window.strides, window.dilations};
  Ints starts{0, first[0] * own.dilations[0], first[1] * own.dilations[1], 0};
  MLIRContext *context = location.getContext();
  if (count != Ints{1, 1}) {
    Ints extents = x->shape;
    for (size_t i = 0; i < 2; ++i)
      extents[1 + i] = (size[i] - 1) * own.strides[i] + own.span(i);
    return conv(slice(x, starts, extents, Ints(4, 1)),
                {floatArray(context, {channels, count[0], count[1], 1}, weights), {}, 0, bias}, own,
                size, channels, floats());
  }
  auto byChannel = [&](ArrayRef<double> numbers) {
    return constant(floatArray(context, {1, 1, 1, channels}, numbers), floats());
  };
  Node *taps = slice(x, starts, {x->shape[0], size[0], size[1], channels},
                     {1, own.strides[0], own.strides[1], 1});
  Node *y = binary(Kind::Mul, taps, byChannel(weights), floats());
  bool hasBias = llvm::any_of(bias, [](double offset) { return offset != 0; });
  return hasBias ? binary(Kind::Add, y, byChannel(bias), floats()) : y;
}

Node *Builder::keepingNonFinite(Node op) {
  llvm::SaveAndRestore guard(isRestoring, true);
  // XNNPACK's sine of a huge angle is huge or NaN. Floats that large are turns apart, so any other
  // angle will do. The second term keeps an infinity or a NaN.
  if (Node *&x = op.inputs[0]; op.kind == Kind::Sin || op.kind == Kind::Cos)
    x = binary(Kind::Add, clamp(x, {-0x1p27, 0x1p27}),
               binary(Kind::Mul, x, number(0x1p-101, x), floats()), floats());
  Node *y = make(op);
  // It keeps infinities, but leaves these to the built-in kernels.
  bool isBuiltIn = op.kind == Kind::Pow ||
                   ((op.kind == Kind::Conv || op.kind == Kind::Depthwise) &&
                    !op.inputs[1]->isConstant() && op.inputs[1]->kind != Kind::Dequantize);
  if (keepsInfinity || isBuiltIn)
    y = restoreInfinity(op, y);
  return restoreNan(std::move(op), y);
}

} // namespace tinsmith::npu
