// What no rewrite mends: an op outside the table, and the scales at which integer kernels overflow
// or lose their result's digits.
#include "Rules.h"

using namespace mlir;
using namespace tinsmith::npu::ops;

namespace tinsmith::npu {
namespace {

/// The largest magnitude that an op can give before it saturates, or 0 if it cannot overflow.
double largestResult(Operation *op) {
  auto largest = [&](unsigned i) {
    Encoding encoding = Tensor(op->getOperand(i)).encoding();
    return double(encoding.reach()) * encoding.scale;
  };
  Tensor x = op->getOperand(0), y = op->getResult(0);
  switch (kindOf(op)) {
  case Kind::Add:
  case Kind::Sub:
    return largest(0) + largest(1);
  case Kind::Mul:
    return largest(0) * largest(1);
  case Kind::PRelu:
    return largest(0) * std::max(largest(1), 1.0);
  case Kind::MatMul:
    return largest(0) * largest(1) * double(x.shape().back());
  case Kind::Sum:
    return largest(0) * double(x.size()) / double(y.size());
  case Kind::LeakyRelu:
    return largest(0) * std::max(std::abs(cast<UnaryOp>(op).getAlpha()), 1.0);
  case Kind::Mean:
  case Kind::Abs:
    return largest(0);
  case Kind::Rsqrt:
    return y.encoding().is8Bit() ? 1 / std::sqrt(x.encoding().scale) : 0;
  default:
    return 0;
  }
}

void expectScalesFit(const Capabilities &npu, Operation *op) {
  Tensor x = op->getOperand(0), y = op->getResult(0);
  Encoding in = x.encoding(), out = y.encoding();
  Kind kind = kindOf(op);
  if (!in.isQuantized() || !out.isQuantized() || kind == Kind::Requantize)
    return;
  expect(in.is8Bit() == out.is8Bit(), "its input is ", nameOf(in.element), " and its result ",
         nameOf(out.element));
  if (npu.family != Family::Tflite)
    return;
  // LiteRT saturates in 32 bits, and in 16 where it adds or multiplies 8 bits.
  bool isShort = out.is8Bit() && (kind == Kind::Add || kind == Kind::Mul);
  double levels = largestResult(op) / out.scale;
  expect(levels < (isShort ? 0x1p15 - 256 : 0x1p30),
         "the scale of its result is too small for those of its inputs");
  expect(kind != Kind::Rsqrt || !out.is8Bit() || levels > 0x1p-8,
         "the scale of its result is too large for that of its input");
  if (int64_t count = x.size() / y.size(); kind == Kind::Mean || kind == Kind::Sum)
    expect(count * in.reach() <= INT32_MAX, "its sum of ", count,
           " elements could overflow 32 bits");
}

} // namespace

void expectSupported(const Capabilities &npu, Operation *op) {
  Tensor x = op->getOperand(0), y = op->getResult(0);
  Kind kind = kindOf(op);
  Encoding data = dataEncodingOf(op);
  expect(npu.takes(y.encoding().element), npu.name, " has no ", nameOf(y.encoding().element));
  expect(npu.canRun(kind, data), npu.name, " has no ", nameOf(kind), " of ", nameOf(data.element));
  expectScalesFit(npu, op);
  // Only an interpreter takes weights that are computed.
  if (isWeighted(op) && !Filter::isConstantIn(op))
    expect(npu.family == Family::Tflite &&
               llvm::all_of(op->getOperands(), [](Tensor one) { return one.encoding().isFloat(); }),
           "its weights are computed at run time");
  if (auto resize = dyn_cast<ResizeLinearOp>(op))
    expect(npu.canResize(kind, resize.getGrid(), x.shape(), data, imageSizeOf(op)), npu.name,
           " cannot resize from ", x.shape(), " to ", y.shape());
}

Tensor refine(Builder &b, Tensor x, Encoding out) {
  // These have no wider integers, and their own result is the best that they can give.
  bool hasChoice = b.npu.types.contains('s');
  expect(!hasChoice || !out.isQuantized() ||
             x.encoding().scale <= out.scale * (x.encoding().is8Bit() ? 2 : 16),
         b.npu.name, " computes it at a scale that is too coarse for that of its result");
  return b.convert(x, out);
}

} // namespace tinsmith::npu
