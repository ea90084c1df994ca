// Reductions and softmax, in the shapes and at the scales that a target takes.
#include "Rules.h"

#include <numeric>

#include <cfloat>

using namespace mlir;
using namespace tinsmith::npu::ops;

namespace tinsmith::npu {
namespace {

constexpr int64_t kLongestTosaSoftmax = 4096;
/// In int16 no power is below two levels, so each element takes 6e-5 from the largest result. An
/// interpreter does better in floats, and an NPU has no other way.
constexpr int64_t kLongestWideSoftmax = 64, kLongestWideNpuSoftmax = 1024;

/// A height and a width with this product, neither above `limit`.
std::optional<Ints> factorize(int64_t count, int64_t limit) {
  for (int64_t width = std::min(count, limit); width * limit >= count || limit == kUnlimited;
       --width)
    if (count % width == 0)
      return Ints{count / width, width};
  return std::nullopt;
}

int64_t reducedCountOf(ReduceOp op) {
  return Tensor(op.getInput()).size() / Tensor(op.getResult()).size();
}

Tensor meanAsSum(Builder &b, ReduceOp op) {
  Encoding out = Tensor(op.getResult()).encoding();
  if (op.getKind() != Kind::Mean || !out.isFloat() || (!b.flags.isExact && b.has(Kind::Mean, out)))
    return {};
  auto count = double(reducedCountOf(op));
  Tensor sum = b.reduce(Kind::Sum, op.getInput(), op.getAxes(), out);
  return b.flags.isExact ? b.binary(Kind::Div, sum, b.number(count, sum), out)
                         : b.binary(Kind::Mul, sum, b.number(1 / count, sum), out);
}

Tensor keepScaleOfExtreme(Builder &b, ReduceOp op) {
  Encoding in = dataEncodingOf(op), out = Tensor(op.getResult()).encoding();
  if (in == out || (op.getKind() != Kind::Largest && op.getKind() != Kind::Smallest))
    return {};
  return b.convert(b.reduce(op.getKind(), op.getInput(), op.getAxes(), in), out);
}

/// An NPU reduces an image's width, or averages over its pixels.
Tensor reduceAsImage(Builder &b, ReduceOp op) {
  Tensor x = op.getInput(), y = op.getResult();
  Kind kind = op.getKind();
  ArrayRef<int64_t> axes = op.getAxes();
  int64_t count = reducedCountOf(op), longest = b.npu.meanAxis;
  bool isImage = x.rank() == 4 && x.extent(0) == 1;
  bool isOverPixels = isImage && axes.back() < 3 && std::max(x.extent(1), x.extent(2)) <= longest;
  bool fitsRow = kind != Kind::Mean || count <= longest;
  if ((b.npu.hasFloats() ? x.rank() <= kHighestRank : isOverPixels && kind == Kind::Mean) ||
      (isImage && axes == ArrayRef<int64_t>{2} && fitsRow))
    return {};
  auto reduced = [&](ArrayRef<int64_t> image, ArrayRef<int64_t> along) {
    return b.reshape(b.reduce(kind, b.reshape(x, image), along, y.encoding()), y.shape());
  };

  // As one axis, between what comes before and after it.
  Ints order = llvm::filter_to_vector(
      llvm::seq(x.rank()), [&](int64_t axis) { return !llvm::is_contained(axes, axis); });
  int64_t inner = llvm::product_of(x.shape().drop_front(axes.back() + 1));
  order.insert(llvm::upper_bound(order, axes.back()), axes.begin(), axes.end());
  x = b.transpose(x, order);
  int64_t outer = x.size() / (count * inner);
  if (fitsRow)
    return reduced({1, outer, count, inner}, {2});
  std::optional<Ints> image = factorize(count, longest);
  expect(image.has_value(), "it averages ", count, " elements, which ", b.npu.name,
         " cannot lay out in rows of at most ", longest);
  x = b.moveAxis(b.reshape(x, {outer, count, inner}), 1, 0);
  return reduced({1, (*image)[0], (*image)[1], outer * inner}, {1, 2});
}

/// The least index at which the extreme is. A NaN equals nothing, and gives the last.
Tensor argReduceByComparing(Builder &b, ArgReduceOp op) {
  Tensor x = op.getInput();
  int64_t axis = op.getAxis(), extent = x.extent(axis);
  if (!x.encoding().isFloat() || b.has(Kind::ArgMax, x.encoding()) || !b.npu.hasFloats() ||
      extent > (1 << 24))
    return {};
  Kind kind = op.getKind() == Kind::ArgMax ? Kind::Largest : Kind::Smallest;
  Tensor isBest = b.binary(Kind::Equal, x, b.reduce(kind, x, axis, b.floats()), b.plain(1));
  std::vector<double> indices(extent);
  std::iota(indices.begin(), indices.end(), 0);
  Tensor places =
      b.encode(b.floatArray(with(Ints(x.rank(), 1), axis, extent), indices), b.floats());
  places = b.select(isBest, places, b.number(indices.back(), x));
  return b.reshape(b.cast(b.reduce(Kind::Smallest, places, axis, b.floats()), b.plain(32)),
                   Tensor(op.getResult()).shape());
}

Tensor argMinAsArgMax(Builder &b, ArgReduceOp op) {
  Tensor x = op.getInput();
  Encoding mirrored = x.encoding();
  if (op.getKind() != Kind::ArgMin || b.has(Kind::ArgMin, mirrored) ||
      x.extent(op.getAxis()) > b.npu.argMaxAxis)
    return {};
  if (mirrored.is8Bit())
    mirrored.zeroPoint = mirrored.lowest() + mirrored.highest() - mirrored.zeroPoint;
  return b.argReduce(Kind::ArgMax, b.unary(Kind::Neg, x, mirrored), op.getAxis());
}

Tensor argReduceAlongChannels(Builder &b, ArgReduceOp op) {
  Tensor x = op.getInput();
  int64_t axis = op.getAxis(), extent = x.extent(axis);
  expect(extent <= b.npu.argMaxAxis, "it chooses among ", extent, " elements, and ", b.npu.name,
         " among at most ", b.npu.argMaxAxis);
  Ints row{1, 1, x.size() / extent, extent};
  if (axis == 3 && row == x.shape())
    return {};
  x = b.reshape(b.moveAxis(x, axis, x.rank() - 1), row);
  return b.reshape(b.argReduce(op.getKind(), x, 3), Tensor(op.getResult()).shape());
}

/// Each round takes the largest element that is left.
Tensor topKByArgMax(Builder &b, TopKOp op) {
  constexpr int64_t kMostRounds = 1024;
  Tensor x = op.getInput();
  int64_t count = Tensor(op.getResult()).extent(1);
  if (b.has(Kind::TopK, x.encoding()) || !(x.encoding().isFloat() || b.flags.isSmall))
    return {};
  expect(count <= kMostRounds, b.npu.name, " has no top_k, and ", count,
         " elements are too many to find one by one");
  x = b.clamp(b.cast(x, b.floats()), {.low = -FLT_MAX});
  Tensor columns = b.integers({1, x.extent(1)}, llvm::to_vector(llvm::seq(x.extent(1))));
  Tensor gone = b.number(-HUGE_VAL, x);
  Tensors found;
  for (int64_t round = 0; round < count; ++round) {
    found.push_back(b.reshape(b.argReduce(Kind::ArgMax, x, 1), {x.extent(0), 1}));
    x = b.select(b.binary(Kind::Equal, columns, found.back(), b.plain(1)), gone, x);
  }
  return b.concat(found, 1);
}

Tensor expandSoftmax(Builder &b, SoftmaxOp op) {
  Tensor x = op.getInput();
  Encoding out = Tensor(op.getResult()).encoding();
  if (!out.isFloat() || b.has(kindOf(op), out))
    return {};
  int64_t axis = op.getAxis();
  Tensor shifted = b.binary(Kind::Sub, x, b.reduce(Kind::Largest, x, axis, out), out);
  Tensor powers = b.unary(Kind::Exp, shifted, out), sum = b.reduce(Kind::Sum, powers, axis, out);
  return op.getLog() ? b.binary(Kind::Sub, shifted, b.unary(Kind::Log, sum, out), out)
                     : b.binary(Kind::Div, powers, sum, out);
}

/// The encoding in which the target gives a softmax.
Encoding softmaxEncodingOf(const Capabilities &npu, SoftmaxOp op) {
  Tensor x = op.getInput();
  Encoding out = Tensor(op.getResult()).encoding();
  int64_t extent = x.extent(op.getAxis());
  expect(!npu.isTosa() || extent <= kLongestTosaSoftmax, "it is over ", extent,
         " elements, and TOSA's 32 bits are exact enough for ", kLongestTosaSoftmax);
  if (!out.isQuantized() || !npu.isWrittenAsTflite())
    return out;
  // TFLite's kernels stop the process otherwise.
  expect(x.encoding().scale > 0x1p-24, "the scale of its input is too small");
  Encoding encoding = *fixedEncoding(kindOf(op), x.encoding().element);
  int64_t longest = npu.isEthos() ? kLongestWideNpuSoftmax : kLongestWideSoftmax;
  expect(encoding.is8Bit() || extent <= longest, "it is over ", extent, " elements, and ", npu.name,
         "'s int16 is exact enough for ", longest);
  expect(!op.getLog() || out.real(out.lowest() + 1) >= encoding.real(encoding.lowest()),
         "its result may be below -16, where ", npu.name, "'s saturates");
  return encoding;
}

Tensor softmaxOfRows(Builder &b, SoftmaxOp op) {
  Tensor x = op.getInput();
  Encoding out = Tensor(op.getResult()).encoding(), encoding = softmaxEncodingOf(b.npu, op);
  int64_t axis = op.getAxis(), last = x.rank() - 1, extent = x.extent(axis),
          count = x.size() / extent;
  int64_t most = b.npu.softmaxRows;
  bool flattens = x.rank() > kHighestRank || count > most;
  if (axis == last && !flattens && encoding == out)
    return {};
  Tensor moved = b.moveAxis(x, axis, last),
         rows = flattens ? b.reshape(moved, {count, extent}) : moved;
  Tensors parts;
  for (int64_t first = 0; first < count; first += std::min(most, count)) {
    Tensor part = count > most ? b.sliceAxis(rows, 0, first, std::min(most, count - first)) : rows;
    parts.push_back(b.softmax(part, part.rank() - 1, op.getLog(), encoding));
  }
  return b.moveAxis(b.reshape(refine(b, b.concat(parts, 0), out), moved.shape()), last, axis);
}

} // namespace

void addReductionRules(Rules &rules) {
  rules.add(meanAsSum);
  rules.add(keepScaleOfExtreme);
  rules.add(reduceAsImage);
  rules.add(argReduceByComparing);
  rules.add(argMinAsArgMax);
  rules.add(argReduceAlongChannels);
  rules.add(topKByArgMax);
  rules.add(expandSoftmax);
  rules.add(softmaxOfRows);
}

} // namespace tinsmith::npu
