// The scales at which integer kernels overflow, or lose their result's digits.
#include "Builder.h"

using namespace mlir;

namespace tinsmith::npu {

/// The largest magnitude that an op can give before it saturates, or 0 if it cannot overflow.
static double largestResult(const Node &op) {
  auto largest = [&](size_t i) {
    return double(reach(op.inputs[i]->encoding)) * op.inputs[i]->encoding.scale;
  };
  switch (op.kind) {
  case Kind::Add:
  case Kind::Sub:
    return largest(0) + largest(1);
  case Kind::Mul:
    return largest(0) * largest(1);
  case Kind::PRelu:
    return largest(0) * std::max(largest(1), 1.0);
  case Kind::MatMul:
    return largest(0) * largest(1) * double(op.inputs[0]->shape.back());
  case Kind::Sum:
    return largest(0) * double(op.inputs[0]->size()) / double(op.size());
  case Kind::LeakyRelu:
    return largest(0) * std::max(std::abs(op.number), 1.0);
  case Kind::Mean:
  case Kind::Abs:
    return largest(0);
  case Kind::Rsqrt:
    return op.encoding.isByte() ? 1 / std::sqrt(op.inputs[0]->encoding.scale) : 0;
  default:
    return 0;
  }
}

void Builder::checkLimits(const Node &op) const {
  Encoding in = op.inputs[0]->encoding, out = op.encoding;
  if (!in.isQuantized() || !out.isQuantized() || op.kind == Kind::Requantize)
    return;
  expect(in.isByte() == out.isByte(), "its input is ", nameOf(in.element), " and its result ",
         nameOf(out.element));
  if (npu.family != Family::Tflite)
    return;
  // LiteRT saturates in 32 bits, and in 16 where it adds or multiplies bytes.
  bool isShort = out.isByte() && (op.kind == Kind::Add || op.kind == Kind::Mul);
  double levels = largestResult(op) / out.scale;
  expect(levels < (isShort ? 0x1p15 - 256 : 0x1p30),
         "the scale of its result is too small for those of its inputs");
  expect(op.kind != Kind::Rsqrt || !out.isByte() || levels > 0x1p-8,
         "the scale of its result is too large for that of its input");
  if (int64_t count = op.inputs[0]->size() / op.size();
      op.kind == Kind::Mean || op.kind == Kind::Sum)
    expect(count * reach(in) <= INT32_MAX, "its sum of ", count,
           " elements could overflow 32 bits");
}

Node *Builder::refine(Node *x, Encoding out) {
  // These have no wider integers, and their own result is the best that they can give.
  bool hasChoice = npu.types.contains('s');
  expect(!hasChoice || !out.isQuantized() ||
             x->encoding.scale <= out.scale * (x->encoding.isByte() ? 2 : 16),
         npu.name, " computes it at a scale that is too coarse for that of its result");
  return convert(x, out);
}

} // namespace tinsmith::npu
