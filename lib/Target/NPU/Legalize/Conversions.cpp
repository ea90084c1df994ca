// Changes of encoding that a target does not make in one op.
#include "Rules.h"

#include <numeric>

using namespace mlir;
using namespace tinsmith::npu::ops;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

/// By how much one requantize may multiply, before its kernels overflow.
constexpr float kMostMagnification = 0x1p14;

/// Unsigned levels only meet other scales and widths where the NPU computes on them.
Tensor convertThroughSigned(Builder &b, ConvertOp op) {
  Tensor x = op.getInput();
  Encoding in = x.encoding(), out = Tensor(op.getResult()).encoding();
  for (Encoding side : {in, out})
    expect(!side.element.isInteger(16) || side.zeroPoint == 0, "int16 has the zero point ",
           side.zeroPoint, ", which must be 0");
  if (in.isFloat() || out.isFloat())
    return {};
  auto isForeign = [&](Encoding side) {
    return side.element.isUnsignedInteger() && (b.npu.isTosa() || in.is8Bit() != out.is8Bit());
  };
  if (isForeign(in) && out != in.flipped())
    return b.convert(b.convert(x, in.flipped()), out);
  if (isForeign(out) && in != out.flipped())
    return b.convert(b.convert(x, out.flipped()), out);
  return {};
}

Tensor magnifyInSteps(Builder &b, ConvertOp op) {
  Encoding in = Tensor(op.getInput()).encoding(), out = Tensor(op.getResult()).encoding();
  if (b.npu.isTosa() || !out.isQuantized() || in.scale <= out.scale * kMostMagnification)
    return {};
  return b.convert(
      b.convert(op.getInput(), {out.element, in.scale / kMostMagnification, out.zeroPoint}), out);
}

/// An NPU may take a reshape for nothing, and a GPU holds real numbers in place of levels. So a new
/// scale for the same levels takes arithmetic that changes no element.
Tensor reinterpretByArithmetic(Builder &b, ReshapeOp op) {
  Tensor x = op.getInput(), y = op.getResult();
  Encoding in = x.encoding(), out = y.encoding();
  if (in == out || b.npu.isTosa())
    return {};
  if (x.shape() != y.shape())
    return b.reshape(b.reinterpret(x, out), y.shape());
  if (b.npu.family != Family::Tflite)
    return b.affine(x, double(out.scale) / in.scale, out.real(in.zeroPoint), out);
  // A power of two, so that the multiplier is exact for int16 too.
  constexpr int8_t kLevelOfOne = 64;
  int64_t channels = std::gcd(x.size(), kChannelsAtOnce);
  Array weights({channels, 1, 1, 1}, b.plain(8).element);
  llvm::fill(weights.mutableValues<int8_t>(), kLevelOfOne);
  Filter filter{weights,
                {out.scale / in.scale / kLevelOfOne},
                0,
                std::vector(channels, out.real(in.zeroPoint))};
  Tensor image = b.reshape(x, {1, 1, x.size() / channels, channels});
  return b.reshape(b.conv(image, filter, {}, {1, image.extent(2)}, out), x.shape());
}

/// TOSA casts flags to integers only.
Tensor castFlagsThroughInt32(Builder &b, CastOp op) {
  Encoding out = Tensor(op.getResult()).encoding();
  if (!b.npu.isTosa() || dataEncodingOf(op) != b.plain(1) || out == b.plain(32))
    return {};
  return b.cast(b.cast(op.getInput(), b.plain(32)), out);
}

/// All of an op's 8-bit tensors have the one signedness that the target takes for it.
Tensor matchSignedness(Builder &b, Operation *op) {
  Encoding data = dataEncodingOf(op);
  Kind kind = kindOf(op);
  if (!data.is8Bit() || kind == Kind::Requantize || kind == Kind::Cast || !b.has(kind, data))
    return {};
  Type taken = b.npu.has(kind, data.element) ? data.element : data.flipped().element;
  auto isOther = [&](Tensor x) { return x.encoding().is8Bit() && x.encoding().element != taken; };
  Tensor y = op->getResult(0);
  if (llvm::none_of(op->getOperands(), isOther) && !isOther(y))
    return {};
  Tensors operands(op->getOperands());
  for (Value &x : operands)
    if (isOther(x))
      x = b.convert(x, Tensor(x).encoding().flipped());
  Tensor result = b.copy(op, operands);
  if (isOther(y))
    result.setType(RankedTensorType::get(y.shape(), y.encoding().flipped().type()));
  return b.convert(result, y.encoding());
}

} // namespace

void addConversionRules(Rules &rules) {
  rules.add(convertThroughSigned);
  rules.add(magnifyInSteps);
  rules.add(reinterpretByArithmetic);
  rules.add(castFlagsThroughInt32);
}

void addSignednessRules(Rules &rules) { rules.addForAnyOp(matchSignedness); }

} // namespace tinsmith::npu
