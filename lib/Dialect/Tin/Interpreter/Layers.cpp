// The meaning of transposed convolution, group norm, rotary embedding and cache update, apart from
// their decompositions.
#include "Elements.h"
#include "StridedCopy.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tinsmith::tin::interpreter {
namespace {

void runLayer(Step &step, ConvTransposeOp op) {
  Window window = op.getWindow();
  size_t channelAxis = window.channelAxis();
  ArrayRef<int64_t> shape = step.result.shape(), filter = step.operands[1].shape();
  Sizes strides = stridesOf(shape), low = step.resolve(window.padsLow);
  int64_t inputsInGroup = filter[0] / int64_t(op.getGroups()), taps = countOf(window.kernel);
  std::vector<double> x = loadAll<double>(step.operands[0]), sums(step.result.size());
  std::vector<double> weight = loadAll<double>(step.operands[1]);
  int64_t next = 0;
  forEachIndex(step.operands[0].shape(), [&](ArrayRef<int64_t> from) {
    int64_t channel = from[channelAxis], tapNumber = 0;
    Sizes to(from);
    to[channelAxis] = channel / inputsInGroup * filter[1];
    forEachIndex(window.kernel, [&](ArrayRef<int64_t> tap) {
      bool inside = true;
      for (size_t i = 0; i < window.size(); ++i) {
        size_t axis = window.axis(i);
        to[axis] = from[axis] * window.strides[i] + tap[i] * window.dilations[i] - low[i];
        inside &= to[axis] >= 0 && to[axis] < shape[axis];
      }
      int64_t first = inside ? mlir::linearize(to, strides) : 0;
      for (int64_t output = 0; inside && output < filter[1]; ++output)
        sums[first + output * strides[channelAxis]] +=
            x[next] * weight[(channel * filter[1] + output) * taps + tapNumber];
      ++tapNumber;
    });
    ++next;
  });
  if (op.getBias()) {
    std::vector<double> bias = loadAll<double>(step.operands[2]);
    for (auto [position, sum] : llvm::enumerate(sums))
      sum += bias[position / strides[channelAxis] % bias.size()];
  }
  store(step.result, 0, sums);
}

void runLayer(Step &step, GroupNormOp op) {
  ArrayRef<int64_t> shape = step.result.shape();
  Lines channels(shape, op.getChannelsLast() ? int64_t(shape.size()) - 1 : 1);
  int64_t groups = op.getGroups().value_or(channels.length);
  if (channels.length % groups != 0)
    return step.fail("cannot divide " + Twine(channels.length) + " channels into groups");
  int64_t itemSize = step.result.size() / shape[0];
  auto partOf = [&](int64_t position, int64_t parts) {
    return position / channels.stride % channels.length / (channels.length / parts);
  };
  auto groupOf = [&](int64_t position) {
    return position / itemSize * groups + partOf(position, groups);
  };
  std::vector<double> x = loadAll<double>(step.operands[0]), sums(shape[0] * groups),
                      squares = sums;
  std::vector<double> scale = loadAll<double>(step.operands[1]);
  std::vector<double> bias = loadAll<double>(step.operands[2]);
  double size = double(itemSize) / double(groups), epsilon = op.getEpsilon().convertToDouble();
  for (auto [position, value] : llvm::enumerate(x))
    sums[groupOf(position)] += value;
  for (auto [position, value] : llvm::enumerate(x)) {
    value -= sums[groupOf(position)] / size;
    squares[groupOf(position)] += value * value;
  }
  for (auto [position, value] : llvm::enumerate(x)) {
    int64_t part = partOf(position, int64_t(scale.size()));
    value =
        value / std::sqrt(squares[groupOf(position)] / size + epsilon) * scale[part] + bias[part];
  }
  store(step.result, 0, x);
}

void runLayer(Step &step, RotaryEmbeddingOp op) {
  int64_t width = step.result.shape().back(), pairs = step.operands[1].shape().back();
  if (2 * pairs > width)
    return step.fail("cannot rotate " + Twine(pairs) + " pairs of " + Twine(width) + " elements");
  std::vector<double> x = loadAll<double>(step.operands[0]);
  std::vector<double> cosines = loadAll<double>(step.operands[1]);
  for (auto [position, cosine, sine] :
       llvm::enumerate(cosines, loadAll<double>(step.operands[2]))) {
    int64_t first = position / pairs * width + position % pairs * (op.getInterleaved() ? 2 : 1);
    double &a = x[first], &b = x[first + (op.getInterleaved() ? 1 : pairs)];
    std::tie(a, b) = std::pair(a * cosine - b * sine, a * sine + b * cosine);
  }
  store(step.result, 0, x);
}

void runLayer(Step &step, CacheUpdateOp op) {
  const Array &cache = step.operands[0], &rows = step.operands[1];
  int64_t axis = op.getAxis(), before = cache.shape()[axis], count = rows.shape()[axis];
  Lines result(step.result.shape(), axis);
  if (before > result.length)
    return step.fail("cannot grow a cache of " + Twine(before) + " rows to " +
                     Twine(result.length));
  int64_t lines = result.count / result.stride;
  int64_t rowBytes = result.stride * elementBytes(cache.elementType());
  for (int64_t line = 0; line < lines; ++line) {
    std::byte *target = step.result.mutableBytes() + line * result.length * rowBytes;
    int64_t offset =
        op.getOffsets() ? step.operands[2].getInteger(line / (lines / cache.shape()[0])) : before;
    int64_t kept = op.getTruncate() ? std::clamp<int64_t>(offset, 0, before) : before;
    std::copy_n(cache.bytes() + line * before * rowBytes, kept * rowBytes, target);
    for (int64_t i = 0; i < count; ++i) {
      auto position = int64_t(uint64_t(offset) + i);
      if (!op.getCircular() && (position < -result.length || position >= result.length))
        return step.fail("has the index " + Twine(position) + ", outside an axis of extent " +
                         Twine(result.length));
      std::copy_n(rows.bytes() + (line * count + i) * rowBytes, rowBytes,
                  target + llvm::mod(position, result.length) * rowBytes);
    }
  }
}

} // namespace

bool evaluateLayer(Step &step) {
  return TypeSwitch<Operation *, bool>(step.op)
      .Case<ConvTransposeOp, GroupNormOp, RotaryEmbeddingOp, CacheUpdateOp>(
          [&](auto op) { return runLayer(step, op), true; })
      .Default(false);
}

} // namespace tinsmith::tin::interpreter
