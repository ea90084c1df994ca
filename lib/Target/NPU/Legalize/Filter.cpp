// Reads an op's weights, and takes from them the levels that a reader overflows on.
#include "Filter.h"

#include <cstring>

using namespace mlir;
using namespace tinsmith::npu::ops;
using tinsmith::tin::Array;

namespace tinsmith::npu {

static bool holdsLevel(const Array &weights, int64_t level) {
  return std::memchr(weights.bytes(), uint8_t(level), weights.size());
}

bool Filter::isConstantIn(Operation *op) {
  return Tensor(op->getOperand(1)).isConstant() && Tensor(op->getOperand(2)).isConstant();
}

Filter Filter::of(Operation *op) {
  Tensor weights = op->getOperand(1);
  Encoding encoding = weights.encoding();
  Filter filter{weights.data(), weights.scales(), encoding.zeroPoint, {}, weights};
  ArrayRef<int64_t> shape = weights.shape();
  if (encoding.element.isUnsignedInteger()) {
    Array levels(shape, encoding.flipped().element);
    llvm::transform(filter.values.values<uint8_t>(), levels.mutableValues<int8_t>().begin(),
                    [](uint8_t level) { return int8_t(level + INT8_MIN); });
    filter.values = levels;
    filter.zeroPoint = encoding.flipped().zeroPoint;
  }
  if (isa<FullyConnectedOp>(op))
    filter.values = filter.values.reshaped({shape[0], 1, 1, shape[1]});
  if (isa<DepthwiseOp>(op))
    filter.values = rearranged(
        filter, {shape[3], shape[1], shape[2], 1},
        [&](int64_t o, int64_t y, int64_t x, int64_t) { return positionIn(filter, 0, y, x, o); });

  Array bias = Tensor(op->getOperand(2)).data();
  std::vector<float> units =
      isa<FloatType>(bias.elementType()) ? std::vector{1.0F} : biasScalesOf(op);
  for (int64_t o = 0; o < bias.size(); ++o)
    filter.bias.push_back(bias.getFloat(o) * units[o % units.size()]);
  return filter;
}

bool hasExcess(const Capabilities &npu, Encoding in, Tensor weights) {
  // An NPU's own compiler takes every level, and so do the delegates that want unsigned ones.
  bool isReadByLiteRt = npu.family == Family::Tflite ||
                        (npu.family == Family::VeriSilicon && npu.types.contains('b'));
  Encoding own = weights.encoding();
  return isReadByLiteRt && in.isQuantized() && own.is8Bit() && weights.isConstant() &&
         (own.zeroPoint == own.lowest() || holdsLevel(weights.data(), own.lowest()));
}

Array takeExcess(Filter &filter, Encoding in, Encoding out) {
  // With a zero point, all can move up by one. Then it is the highest that may be in excess.
  bool shifts = filter.zeroPoint < 0 || (filter.zeroPoint > 0 && filter.zeroPoint < INT8_MAX &&
                                         !holdsLevel(filter.values, INT8_MAX));
  filter.zeroPoint += shifts;
  filter.values = filter.values.copy();
  Array excess(filter.values.shape(), filter.values.elementType());
  Ints counts(filter.outputs());
  int64_t each = excess.size() / filter.outputs();
  for (auto [i, weight, rest] :
       llvm::enumerate(filter.values.mutableValues<int8_t>(), excess.mutableValues<int8_t>())) {
    int level = weight + shifts;
    weight = int8_t(std::clamp(level, -INT8_MAX, INT8_MAX));
    rest = int8_t(level - weight + filter.zeroPoint);
    counts[i / each] += level != weight;
  }
  for (auto [o, count] : llvm::enumerate(counts))
    if (double(count * in.reach()) * in.scale * filter.scales[o % filter.scales.size()] >
        kHarmlessError * out.scale)
      return excess;
  return {};
}

} // namespace tinsmith::npu
