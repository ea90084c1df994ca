// Keeps infinity and NaN through TFLite's float kernels. The built-in ones clamp their results to
// the largest float, and some of XNNPACK's drop a NaN or spread it.
#include "Rules.h"

#include <cfloat>

using namespace mlir;
using namespace tinsmith::npu::ops;

namespace tinsmith::npu {
namespace {

/// Each of these two takes an op, and the result `y` that TFLite gives for it.
Tensor restoreInfinity(Builder &b, Operation *op, Tensor y) {
  auto by = [&](Kind kind, Tensor x, double value) {
    return b.binary(kind, x, b.number(value, x), b.floats());
  };
  auto f = [&](Kind kind, Tensor x) { return b.unary(kind, x, b.floats()); };
  // A witness is above its limit only where the result is infinite. Masks hold the largest float
  // itself, so that is told apart: a quarter of an infinity is clamped to more than a quarter.
  Tensor witness = y;
  double limit = FLT_MAX / 4;
  switch (kindOf(op)) {
  case Kind::Add:
  case Kind::Sub:
  case Kind::MaxPool:
  case Kind::Largest:
  case Kind::Smallest:
    witness = b.copy(op, llvm::map_to_vector(op->getOperands(), [&](Value x) -> Value {
                       return by(Kind::Mul, x, 0.25);
                     }));
    break;
  case Kind::Mul: {
    // PReLU multiplies without a clamp.
    size_t whole = Tensor(op->getOperand(0)).shape() != y.shape();
    Tensor negative = f(Kind::Neg, f(Kind::Abs, op->getOperand(whole)));
    Tensor product =
        b.binary(Kind::PRelu, negative, f(Kind::Abs, op->getOperand(1 - whole)), b.floats());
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
  Tensor factor = by(Kind::Max, by(Kind::Sub, f(Kind::Abs, witness), limit), 1);
  for (int sign = 0; sign < 2; ++sign)
    y = f(Kind::Neg, b.binary(Kind::PRelu, y, factor, b.floats()));
  return y;
}

Tensor restoreNan(Builder &b, Operation *op, Tensor y) {
  auto nanUnlessNumber = [&](Tensor total) {
    Tensor isNumber = b.binary(Kind::LessEqual, b.number(0, total), total, b.plain(1));
    return b.select(isNumber, y, b.number(NAN, y));
  };
  auto magnitudes = [&] { return b.unary(Kind::Abs, op->getOperand(0), b.floats()); };
  switch (kindOf(op)) {
  case Kind::Min:
  case Kind::Max:
    // Beside one number, XNNPACK makes it a clamp, which keeps a NaN.
    if (Tensor rhs = op->getOperand(1); rhs.isConstant() && rhs.size() == 1)
      return y;
    [[fallthrough]];
  case Kind::Exp:
    for (Tensor x : op->getOperands())
      if (!x.isConstant())
        y = b.select(b.binary(Kind::Equal, x, x, b.plain(1)), y, x);
    return y;
  case Kind::Largest:
  case Kind::Smallest:
    return nanUnlessNumber(b.create<ReduceOp>(y.shape(), b.floats(), Kind::Sum, magnitudes(),
                                              cast<ReduceOp>(op).getAxes()));
  case Kind::AveragePool:
    return nanUnlessNumber(b.copy(op, magnitudes()));
  default:
    return y;
  }
}

Tensor keepNonFinite(Builder &b, Operation *op) {
  if (!b.flags.isRobust || b.npu.family != Family::Tflite || !dataEncodingOf(op).isFloat())
    return {};
  bool keepsInfinity = b.flags.keepsInfinity;
  b.flags = {.isOnCpu = b.flags.isOnCpu};
  Kind kind = kindOf(op);
  // XNNPACK's sine of a huge angle is huge or NaN. Floats that large are turns apart, so any other
  // angle will do. The second term keeps an infinity or a NaN.
  if (Tensor x = op->getOperand(0); kind == Kind::Sin || kind == Kind::Cos)
    return b.copy(op,
                  b.binary(Kind::Add, b.clamp(x, {-0x1p27, 0x1p27}),
                           b.binary(Kind::Mul, x, b.number(0x1p-101, x), b.floats()), b.floats()));
  Tensor y = b.copy(op, op->getOperands());
  // It keeps infinities, but leaves these to the built-in kernels.
  bool isBuiltIn = kind == Kind::Pow;
  if (isa<ConvOp, DepthwiseOp>(op))
    isBuiltIn = !isa_and_present<ConstantOp, ConvertOp>(op->getOperand(1).getDefiningOp());
  if (keepsInfinity || isBuiltIn)
    y = restoreInfinity(b, op, y);
  return restoreNan(b, op, y);
}

} // namespace

void addNonFiniteRules(Rules &rules) { rules.addForAnyOp(keepNonFinite); }

} // namespace tinsmith::npu
