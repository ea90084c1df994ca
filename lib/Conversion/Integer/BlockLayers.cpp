// The quantized weights of a matmul, and their form as the operands of a `tin.block_matmul`.
#include "BlockLayers.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

using namespace mlir;
using namespace tinsmith::tin;
using tinsmith::kernels::ConstantMatrix;

namespace tinsmith::integer {
namespace {

constexpr int64_t kStripColumns = BlockMatMulOp::kStripWidth;
constexpr int64_t kShortestBlock = 16, kUsualBlock = 32;

struct IntegerRange {
  int lowest, highest;

  static IntegerRange of(const Array &integers) {
    // Without their sign bits, signed integers compare as unsigned ones.
    uint8_t flip = integers.elementType().isUnsignedInteger() ? 0 : 128, low = 255, high = 0;
    for (uint8_t value : integers.values<uint8_t>()) {
      low = std::min<uint8_t>(low, value ^ flip);
      high = std::max<uint8_t>(high, value ^ flip);
    }
    return {low - flip, high - flip};
  }

  bool fits(int offset, int64_t bits) const {
    return lowest + offset >= 0 && highest + offset < 1 << bits;
  }
};

bool areExactInBf16(const Array &scales) {
  return llvm::all_of(scales.values<uint32_t>(), [](uint32_t bits) { return uint16_t(bits) == 0; });
}

/// The fewest bits that hold the layer, if possible with the default zero point.
void chooseLevels(BlockLayer &layer) {
  IntegerRange integers = IntegerRange::of(layer.integers.source);
  IntegerRange zeros = IntegerRange::of(layer.zeroPoints.source);
  IntegerRange both{std::min(integers.lowest, zeros.lowest),
                    std::max(integers.highest, zeros.highest)};
  layer.format.bits = both.fits(-both.lowest, 4) ? 4 : 8;
  int centred = (1 << (layer.format.bits - 1)) - zeros.lowest;
  layer.format.hasZeroPoints =
      zeros.lowest != zeros.highest || !integers.fits(centred, layer.format.bits);
  layer.offset = layer.format.hasZeroPoints ? -both.lowest : centred;
}

void packLevels(const BlockLayer &layer, uint8_t *strips) {
  const ConstantMatrix &matrix = layer.integers;
  constexpr int64_t kWordBytes = 4, kLineBytes = kStripColumns * kWordBytes;
  int64_t stepsPerWord = 32 / layer.format.bits, words = matrix.rows / stepsPerWord;
  auto level = [&](int64_t k, int64_t column) {
    return uint8_t(matrix.at<uint8_t>(k, column) + layer.offset);
  };
  for (int64_t column = 0; column < matrix.columns; ++column) {
    uint8_t *word =
        strips + column / kStripColumns * words * kLineBytes + column % kStripColumns * kWordBytes;
    for (int64_t k = 0; k < matrix.rows; k += stepsPerWord, word += kLineBytes)
      for (int64_t i = 0; i < kWordBytes; ++i)
        word[i] = layer.format.bits == 8
                      ? level(k + i, column)
                      : level(k + i, column) | level(k + kWordBytes + i, column) << 4;
  }
}

void packParameters(const BlockLayer &layer, int64_t firstStrip, BlockOperands &packed) {
  int64_t groups = layer.scales.rows;
  for (int64_t group = 0; group < groups; ++group)
    for (int64_t column = 0; column < layer.scales.columns; ++column) {
      int64_t strip = firstStrip + column / kStripColumns;
      int64_t place = (strip * groups + group) * kStripColumns + column % kStripColumns;
      auto scale = layer.scales.at<uint32_t>(group, column);
      if (layer.format.hasBf16Scales)
        packed.scales.mutableValues<uint16_t>()[place] = scale >> 16;
      else
        packed.scales.mutableValues<uint32_t>()[place] = scale;
      if (packed.zeroPoints)
        packed.zeroPoints.mutableValues<uint8_t>()[place] =
            layer.zeroPoints.at<uint8_t>(group, column) + layer.offset;
    }
}

} // namespace

std::optional<BlockLayer> BlockLayer::of(DequantizeOp weights) {
  std::optional<ConstantMatrix> integers = ConstantMatrix::of(weights.getInput());
  if (!integers || !holdsInt8(weights.getInput()) || !elementTypeOf(weights).isF32() ||
      integers->rows % kShortestBlock != 0)
    return std::nullopt;
  int64_t depth = integers->rows;
  for (int64_t group = depth; group > 0; group -= kShortestBlock) {
    if (group != depth && depth % group != 0 && !llvm::isPowerOf2_64(group))
      continue;
    auto scales = ConstantMatrix::of(weights.getScale(), group);
    auto zeroPoints = scales ? ConstantMatrix::of(weights.getZeroPoint(), group) : std::nullopt;
    if (!zeroPoints)
      continue;
    int64_t block = std::gcd(std::gcd(depth, group), kUsualBlock);
    BlockLayer layer{*integers,
                     *scales,
                     *zeroPoints,
                     {.blockSize = block,
                      .blocksPerScale = group / block,
                      .hasBf16Scales = areExactInBf16(scales->source)}};
    chooseLevels(layer);
    return layer;
  }
  return std::nullopt;
}

BlockOperands BlockOperands::pack(ArrayRef<BlockLayer> layers) {
  BlockOperands packed;
  for (const BlockLayer &layer : layers) {
    packed.firstColumns.push_back(int64_t(llvm::alignTo(packed.columns, kStripColumns)));
    packed.columns = packed.firstColumns.back() + layer.integers.columns;
  }
  const BlockLayer &first = layers.front();
  const BlockFormat &format = first.format;
  Builder builder(first.scales.source.type().getContext());
  Type byte = builder.getIntegerType(8, /*isSigned=*/false);
  int64_t strips = llvm::divideCeilSigned(packed.columns, kStripColumns);
  packed.weights = Array({strips, first.integers.rows / format.blockSize,
                          format.blockSize * format.bits / 32, kStripColumns, 4},
                         byte);
  packed.scales = Array({strips, first.scales.rows, kStripColumns},
                        format.hasBf16Scales ? builder.getBF16Type() : builder.getF32Type());
  if (format.hasZeroPoints)
    packed.zeroPoints = Array(packed.scales.shape(), byte);
  for (auto [layer, firstColumn] : llvm::zip_equal(layers, packed.firstColumns)) {
    int64_t strip = firstColumn / kStripColumns;
    packLevels(layer,
               &packed.weights.mutableValues<uint8_t>()[packed.weights.size() / strips * strip]);
    packParameters(layer, strip, packed);
  }
  return packed;
}

} // namespace tinsmith::integer
