// Chooses upstream's quantized types for tensors, and spells such types as tin's operands.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"

namespace tinsmith::quantization {

struct Range {
  float min = 0, max = 0;
};

/// The least scale that is chosen. The product of two is still a normal float.
constexpr float kLeastScale = 0x1p-60F;

/// Eight bits for a range, which is widened to hold an exact zero, or sixteen that are signed and
/// symmetric. An empty range counts as [0, 1].
mlir::quant::UniformQuantizedType activationType(mlir::MLIRContext *context, Range range,
                                                 bool isSigned, int bits = 8);

/// Of eight bits.
struct WeightFormat {
  /// Unsigned weights have zero points, and signed ones are symmetric.
  bool isUnsigned = false;
  /// Without it, one scale serves the whole tensor.
  std::optional<int64_t> axis;
};

struct QuantizedArray {
  tin::Array values;
  mlir::quant::QuantizedType type;
};

/// `weight` becomes what the result stands for. `leastScales` is empty, or has a bound for each
/// index of the axis; a scale for the whole tensor meets them all.
QuantizedArray quantizeWeight(tin::Array &weight, const WeightFormat &format,
                              llvm::ArrayRef<float> leastScales = {});
/// The scales of a weight below which a bias would not fit the 32 bits of the sums.
std::vector<float> leastWeightScales(llvm::ArrayRef<float> bias, double inputScale);
/// As int32, in the unit of the accumulators.
QuantizedArray quantizeBias(llvm::ArrayRef<float> bias, double inputScale,
                            mlir::quant::QuantizedType weight);

/// The tin element type that holds a quantized one: narrower ones take eight bits.
mlir::Type storageOf(mlir::quant::QuantizedType type);

/// The scale and the zero point of a uniform type, as constants of the shape on which they vary.
std::pair<tin::Array, tin::Array> parametersOf(mlir::quant::QuantizedType type, int64_t rank);

mlir::Value quantize(tin::GraphBuilder &graph, mlir::Value real, mlir::quant::QuantizedType type);
mlir::Value dequantize(tin::GraphBuilder &graph, mlir::Value stored,
                       mlir::quant::QuantizedType type);

} // namespace tinsmith::quantization
