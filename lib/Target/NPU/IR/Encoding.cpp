// Encodings, and their spelling as upstream's quantized types.
#include "tinsmith/Target/NPU/IR/Encoding.h"

#include "tinsmith/Dialect/Tin/Quantize/Types.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"

using namespace mlir;

#include "tinsmith/Target/NPU/IR/NpuEnums.cpp.inc"

namespace tinsmith::npu {

Encoding Encoding::of(Type element) {
  auto quantized = dyn_cast<quant::QuantizedType>(element);
  if (!quantized)
    return {element};
  Type stored =
      IntegerType::get(element.getContext(), quantized.getStorageTypeIntegralWidth(),
                       quantized.isSigned() ? IntegerType::Signless : IntegerType::Unsigned);
  if (auto byChannel = dyn_cast<quant::UniformQuantizedPerAxisType>(element))
    return {stored, float(byChannel.getScales().front()), byChannel.getZeroPoints().front()};
  auto uniform = cast<quant::UniformQuantizedType>(element);
  return {stored, float(uniform.getScale()), uniform.getZeroPoint()};
}

Type Encoding::type() const { return isQuantized() ? type(scale, 0) : element; }

Type Encoding::type(ArrayRef<float> scales, int64_t axis) const {
  MLIRContext *context = element.getContext();
  unsigned flags = element.isUnsignedInteger() ? 0 : quant::QuantizationFlags::Signed;
  Type stored = IntegerType::get(context, element.getIntOrFloatBitWidth());
  Type real = Float32Type::get(context);
  if (scales.size() == 1)
    return quant::UniformQuantizedType::get(flags, stored, real, scales.front(), zeroPoint,
                                            lowest(), highest());
  return quant::UniformQuantizedPerAxisType::get(
      flags, stored, real, llvm::to_vector_of<double>(scales), Ints(scales.size(), zeroPoint),
      int32_t(axis), lowest(), highest());
}

int64_t Encoding::lowest() const {
  return element.isUnsignedInteger() ? 0 : llvm::minIntN(element.getIntOrFloatBitWidth());
}

int64_t Encoding::highest() const {
  return lowest() + int64_t(llvm::maxUIntN(element.getIntOrFloatBitWidth()));
}

int64_t Encoding::level(double real) const {
  double steps = std::isnan(real) ? 0 : std::nearbyint(real / scale);
  return int64_t(std::clamp(steps + double(zeroPoint), double(lowest()), double(highest())));
}

Encoding Encoding::flipped() const {
  bool isUnsigned = element.isUnsignedInteger();
  return {IntegerType::get(element.getContext(), 8,
                           isUnsigned ? IntegerType::Signless : IntegerType::Unsigned),
          scale, zeroPoint + (isUnsigned ? -128 : 128)};
}

Encoding Encoding::covering(double low, double high) const {
  auto type =
      quantization::activationType(element.getContext(), {float(low), float(high)},
                                   !element.isUnsignedInteger(), element.getIntOrFloatBitWidth());
  return {element, float(type.getScale()), type.getZeroPoint()};
}

Encoding Encoding::widened() const {
  if (!is8Bit())
    return *this;
  return {IntegerType::get(element.getContext(), 16), scale / 128, 0};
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

std::string nameOf(Type element) {
  if (element.isInteger(1) || element.isBF16())
    return element.isBF16() ? "bfloat16" : "bool";
  const char *stem = isa<FloatType>(element)       ? "float"
                     : element.isUnsignedInteger() ? "uint"
                                                   : "int";
  return stem + std::to_string(element.getIntOrFloatBitWidth());
}

} // namespace tinsmith::npu
