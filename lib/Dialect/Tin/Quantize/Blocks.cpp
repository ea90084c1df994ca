// Spells weights in blocks as ops.
#include "tinsmith/Dialect/Tin/Quantize/Blocks.h"

#include "tinsmith/Dialect/Tin/Quantize/Layers.h"

#include "llvm/Support/CRC.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// What a signed level is raised by, to be stored without a sign.
constexpr int kNibbleOffset = 8;

/// Gives each element of `shape` the parameter of its block.
Value spreadOverBlocks(GraphBuilder &graph, Value parameters, int64_t axis, int64_t block,
                       ArrayRef<Dim> shape) {
  if (rankOf(parameters) > 0)
    parameters = graph.sliceAxis(graph.repeatEach(parameters, axis, block), axis, 0, shape[axis]);
  return graph.broadcast(parameters, shape);
}

Array inBf16(const Array &scales) {
  Array narrow(scales.shape(), BFloat16Type::get(scales.type().getContext()));
  llvm::transform(scales.values<uint32_t>(), narrow.mutableValues<uint16_t>().begin(),
                  [](uint32_t bits) { return uint16_t(bits >> 16); });
  return narrow;
}

/// The first half of each row is in the low nibbles.
Array packHalves(const Array &levels, int offset) {
  int64_t rows = levels.shape()[0], half = levels.shape()[1] / 2;
  Array packed({rows, half},
               IntegerType::get(levels.type().getContext(), 8, IntegerType::Unsigned));
  const int8_t *source = levels.values<int8_t>().data();
  uint8_t *target = packed.mutableValues<uint8_t>().data();
  for (int64_t row = 0; row < rows; ++row, source += 2 * half)
    for (int64_t i = 0; i < half; ++i)
      *target++ = (source[i] + offset) | (source[half + i] + offset) << 4;
  return packed;
}

} // namespace

Array BlockWeight::restored() const {
  Array real(levels.shape(), scales.elementType());
  int64_t depth = levels.shape()[format.axis], blocks = scales.shape()[format.axis];
  int64_t inner = llvm::product_of(levels.shape().drop_front(format.axis + 1));
  for (int64_t line = 0; line < levels.size() / inner; ++line) {
    int64_t first = (line / depth * blocks + line % depth / format.block) * inner;
    for (int64_t i = 0; i < inner; ++i) {
      int zero = zeros.values<int8_t>()[format.isUnsigned ? first + i : 0];
      real.mutableValues<float>()[line * inner + i] =
          float(levels.values<int8_t>()[line * inner + i] - zero) *
          scales.values<float>()[first + i];
    }
  }
  return real;
}

uint32_t BlockWeight::checksum() const {
  uint32_t sum = 0;
  for (const Array &array : {levels, scales, zeros})
    sum = llvm::crc32(sum, {array.values<uint8_t>().data(), size_t(array.byteSize())});
  return sum;
}

BlockWeight BlockWeight::transposed() const {
  return {{1 - format.axis, format.block, format.isUnsigned},
          transposeMatrix(levels),
          transposeMatrix(scales),
          format.isUnsigned ? transposeMatrix(zeros) : zeros};
}

Value BlockWeight::dequantize(GraphBuilder &graph) const {
  Shape shape = toShape(levels.shape());
  auto spread = [&](const Array &parameters) {
    return spreadOverBlocks(graph, graph.constant(parameters), format.axis, format.block, shape);
  };
  Value stored = graph.constant(levels), scale = spread(scales), zero = spread(zeros);
  return graph.create<DequantizeOp>(scale.getType(), stored, scale, zero);
}

Value BlockWeight::lookUp(GraphBuilder &graph, Value indices, bool packs) const {
  auto rowsOf = [&](const Array &matrix) {
    return graph.gather(graph.constant(matrix), indices, 0);
  };
  int offset = packs && !format.isUnsigned ? kNibbleOffset : 0;
  int64_t axis = rankOf(indices);
  Value stored = rowsOf(packs ? packHalves(levels, offset) : levels);
  if (packs) {
    Value low = graph.binary<AndOp>(stored, 15), high = graph.binary<ShiftRightOp>(stored, 4);
    stored = graph.concat({low, high}, axis);
  }
  auto spread = [&](Value parameters) {
    return spreadOverBlocks(graph, parameters, axis, format.block, shapeOf(stored));
  };
  Value scale = spread(graph.widen(rowsOf(inBf16(scales))));
  Value zero = llvm::all_equal(zeros.values<int8_t>())
                   ? graph.splat(zeros.values<int8_t>().front() + offset, stored)
                   : spread(rowsOf(zeros));
  return graph.create<DequantizeOp>(scale.getType(), stored, scale, zero);
}

} // namespace tinsmith::quantization
