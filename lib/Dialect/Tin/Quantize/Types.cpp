// Chooses upstream's quantized types for tensors, and spells such types as tin's operands.
#include "tinsmith/Dialect/Tin/Quantize/Types.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// The integers that a type may hold.
struct Grid {
  int64_t lowest, highest;

  float round(float real, float scale, float zero) const {
    // Adding and taking away 1.5 * 2^23 rounds half to even, without a call.
    constexpr float kRounder = 0x1.8p23F;
    float steps = std::clamp(real / scale, float(lowest) - zero, float(highest) - zero);
    return (steps + kRounder) - kRounder + zero;
  }
};

struct Affine {
  float scale;
  float zero;
};

Affine fitAsymmetric(Range range, Grid grid, float leastScale) {
  double low = std::min(range.min, 0.0F), high = std::max(range.max, 0.0F);
  auto scale = std::max(float((high - low) / double(grid.highest - grid.lowest)), leastScale);
  return {scale, grid.round(float(-low), scale, float(grid.lowest))};
}

Affine fitSymmetric(Range range, Grid grid, float leastScale) {
  return {std::max({range.max / float(grid.highest), range.min / float(grid.lowest), leastScale}),
          0};
}

/// Which elements of a weight share a scale.
class Sharing {
public:
  Sharing(ArrayRef<int64_t> shape, const WeightFormat &format) {
    int64_t axis = format.axis.value_or(0);
    outer = llvm::product_of(shape.take_front(axis));
    extent = format.axis ? shape[axis] : 1;
    inner = llvm::product_of(shape.drop_front(format.axis ? axis + 1 : 0));
  }

  int64_t scaleCount() const { return extent; }

  /// Calls `visit` with the position of each element and that of its scale.
  template <typename Visit>
  void forEach(Visit visit) const {
    int64_t position = 0;
    for (int64_t i = 0; i < outer; ++i)
      for (int64_t j = 0; j < extent; ++j)
        for (int64_t k = 0; k < inner; ++k)
          visit(position++, j);
  }

private:
  int64_t outer, extent, inner;
};

std::vector<Affine> fitWeight(ArrayRef<float> real, const Sharing &sharing,
                              const WeightFormat &format, Grid grid, ArrayRef<float> leastScales) {
  std::vector<Range> ranges(sharing.scaleCount());
  sharing.forEach([&](int64_t i, int64_t s) {
    ranges[s] = {std::min(ranges[s].min, real[i]), std::max(ranges[s].max, real[i])};
  });
  std::vector<float> least(ranges.size(), leastScales.empty() ? kLeastScale : FLT_MIN);
  for (auto [i, bound] : llvm::enumerate(leastScales))
    least[i % least.size()] = std::max(least[i % least.size()], bound);
  std::vector<Affine> fits;
  for (auto [range, bound] : llvm::zip_equal(ranges, least))
    fits.push_back((format.isUnsigned ? fitAsymmetric : fitSymmetric)(range, grid, bound));
  return fits;
}

quant::QuantizedType weightType(const Array &weight, const WeightFormat &format, Grid grid,
                                ArrayRef<Affine> fits) {
  Builder builder(weight.type().getContext());
  unsigned flags = format.isUnsigned ? 0 : quant::QuantizationFlags::Signed;
  Type storage = builder.getI8Type(), real = builder.getF32Type();
  if (!format.axis)
    return quant::UniformQuantizedType::get(flags, storage, real, fits[0].scale,
                                            int64_t(fits[0].zero), grid.lowest, grid.highest);
  return quant::UniformQuantizedPerAxisType::get(
      flags, storage, real, llvm::map_to_vector(fits, [](Affine fit) { return double(fit.scale); }),
      llvm::map_to_vector(fits, [](Affine fit) { return int64_t(fit.zero); }), *format.axis,
      grid.lowest, grid.highest);
}

/// Repeats each element along an axis, and cuts the last run short.
Value repeatAlong(GraphBuilder &graph, Value x, int64_t axis, int64_t count, const Dim &extent) {
  Shape split = shapeOf(x), merged = split;
  merged[axis] *= count;
  split.insert(split.begin() + axis + 1, 1);
  x = graph.reshape(x, split);
  split[axis + 1] = count;
  return graph.sliceAxis(graph.reshape(graph.broadcast(x, split), merged), axis, 0, extent);
}

Value spread(GraphBuilder &graph, const Array &parameter, quant::QuantizedType type,
             ArrayRef<Dim> shape) {
  Value x = graph.constant(parameter);
  if (auto blocked = dyn_cast<quant::UniformQuantizedSubChannelType>(type))
    for (auto [axis, block] : blocked.getBlockSizeInfo())
      if (block > 1 && parameter.size() > 1)
        x = repeatAlong(graph, x, axis, block, shape[axis]);
  return graph.broadcast(x, shape);
}

template <typename Op>
Value convert(GraphBuilder &graph, Value x, quant::QuantizedType type, Type result) {
  Shape shape = shapeOf(x);
  auto [scales, zeros] = parametersOf(type, rankOf(x));
  Value scale = spread(graph, scales, type, shape), zero = spread(graph, zeros, type, shape);
  return graph.create<Op>(tensorType(shape, result), x, scale, zero);
}

} // namespace

quant::UniformQuantizedType activationType(MLIRContext *context, Range range, bool isSigned,
                                           int bits) {
  isSigned |= bits > 8;
  Grid grid = isSigned ? Grid{llvm::minIntN(bits), llvm::maxIntN(bits)} : Grid{0, 255};
  bool isEmpty = range.min >= 0 && range.max <= 0;
  Affine fit =
      (bits > 8 ? fitSymmetric : fitAsymmetric)(isEmpty ? Range{0, 1} : range, grid, kLeastScale);
  Builder builder(context);
  return quant::UniformQuantizedType::get(isSigned ? quant::QuantizationFlags::Signed : 0,
                                          builder.getIntegerType(bits), builder.getF32Type(),
                                          fit.scale, int64_t(fit.zero), grid.lowest, grid.highest);
}

QuantizedArray quantizeWeight(Array &weight, const WeightFormat &format,
                              ArrayRef<float> leastScales) {
  // NPUs and some dot-product instructions need int8 weights without -128.
  Grid grid = format.isUnsigned ? Grid{0, 255} : Grid{-127, 127};
  Sharing sharing(weight.shape(), format);
  MutableArrayRef<float> real = weight.mutableValues<float>();
  std::vector<Affine> fits = fitWeight(real, sharing, format, grid, leastScales);
  quant::QuantizedType type = weightType(weight, format, grid, fits);
  Array values(weight.shape(), storageOf(type));
  MutableArrayRef<uint8_t> stored = values.mutableValues<uint8_t>();
  sharing.forEach([&](int64_t i, int64_t s) {
    float level = grid.round(real[i], fits[s].scale, fits[s].zero);
    stored[i] = uint8_t(int32_t(level));
    real[i] = (level - fits[s].zero) * fits[s].scale;
  });
  return {values, type};
}

std::vector<float> leastWeightScales(ArrayRef<float> bias, double inputScale) {
  // Beside a huge input scale, a fixed bound would round the bias of a channel of zeros away.
  double least = std::min<double>(kLeastScale, double(kLeastScale) * kLeastScale / inputScale);
  std::vector<float> scales;
  for (float value : bias)
    scales.push_back(float(std::clamp(std::abs(value) / inputScale * 0x1p-30, least, 0x1p100)));
  return scales;
}

QuantizedArray quantizeBias(ArrayRef<float> bias, double inputScale, quant::QuantizedType weight) {
  Builder builder(weight.getContext());
  Array weightScales = parametersOf(weight, 0).first;
  auto scales = llvm::map_to_vector(weightScales.values<float>(),
                                    [&](float scale) { return double(float(inputScale * scale)); });
  Type storage = builder.getI32Type(), real = builder.getF32Type();
  Array values({int64_t(bias.size())}, storage);
  for (auto [i, value] : llvm::enumerate(bias))
    values.mutableValues<int32_t>()[i] = int32_t(std::clamp<double>(
        std::nearbyint(value / scales[i % scales.size()]), INT32_MIN, INT32_MAX));
  constexpr unsigned kSigned = quant::QuantizationFlags::Signed;
  if (isa<quant::UniformQuantizedType>(weight))
    return {values, quant::UniformQuantizedType::get(kSigned, storage, real, scales[0], 0,
                                                     INT32_MIN, INT32_MAX)};
  return {values, quant::UniformQuantizedPerAxisType::get(kSigned, storage, real, scales,
                                                          SmallVector<int64_t>(scales.size()), 0,
                                                          INT32_MIN, INT32_MAX)};
}

Type storageOf(quant::QuantizedType type) {
  unsigned bits = std::max<unsigned>(8, llvm::PowerOf2Ceil(type.getStorageTypeIntegralWidth()));
  return IntegerType::get(type.getContext(), bits,
                          type.isSigned() ? IntegerType::Signless : IntegerType::Unsigned);
}

std::pair<Array, Array> parametersOf(quant::QuantizedType type, int64_t rank) {
  SmallVector<int64_t> shape, zeros;
  SmallVector<double> scales;
  if (auto whole = dyn_cast<quant::UniformQuantizedType>(type)) {
    scales.push_back(whole.getScale());
    zeros.push_back(whole.getZeroPoint());
  } else if (auto along = dyn_cast<quant::UniformQuantizedPerAxisType>(type)) {
    llvm::append_range(scales, along.getScales());
    llvm::append_range(zeros, along.getZeroPoints());
    shape.assign(std::max<int64_t>(rank - along.getQuantizedDimension(), 1), 1);
    shape[0] = int64_t(scales.size());
  } else {
    auto blocked = cast<quant::UniformQuantizedSubChannelType>(type);
    llvm::append_range(shape, blocked.getScales().getType().getShape());
    for (const APFloat &scale : blocked.getScales().getValues<APFloat>())
      scales.push_back(scale.convertToDouble());
    for (const APInt &zero : blocked.getZeroPoints().getValues<APInt>())
      zeros.push_back(type.isSigned() ? zero.getSExtValue() : int64_t(zero.getZExtValue()));
  }
  Array scale(shape, type.getExpressedType());
  for (auto [i, value] : llvm::enumerate(scales))
    scale.setFloat(int64_t(i), value);
  Array zero(llvm::all_equal(zeros) ? ArrayRef<int64_t>() : ArrayRef(shape), storageOf(type));
  for (int64_t i = 0; i < zero.size(); ++i)
    zero.setInteger(i, zeros[i]);
  return {scale, zero};
}

Value quantize(GraphBuilder &graph, Value real, quant::QuantizedType type) {
  Type storage = storageOf(type);
  Value stored = convert<QuantizeOp>(graph, real, type, storage);
  unsigned bits = storage.getIntOrFloatBitWidth();
  if (uint64_t(type.getStorageTypeMax() - type.getStorageTypeMin()) == llvm::maxUIntN(bits))
    return stored;
  Value low = graph.splat(double(type.getStorageTypeMin()), stored);
  Value high = graph.splat(double(type.getStorageTypeMax()), stored);
  return graph.create<ClampOp>(stored.getType(), stored, low, high);
}

Value dequantize(GraphBuilder &graph, Value stored, quant::QuantizedType type) {
  return convert<DequantizeOp>(graph, stored, type, type.getExpressedType());
}

} // namespace tinsmith::quantization
