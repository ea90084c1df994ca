// Reductions, and softmax.
#include "Builder.h"

using namespace mlir;

namespace tinsmith::npu {

constexpr int64_t kLongestTosaSoftmax = 4096;
/// In int16 no power is below two levels, so each element takes 6e-5 from the largest result. An
/// interpreter does better in floats, and an NPU has no other way.
constexpr int64_t kLongestWideSoftmax = 64, kLongestWideNpuSoftmax = 1024;

/// A height and a width with this product, neither above `limit`.
static std::optional<Ints> factorize(int64_t count, int64_t limit) {
  for (int64_t width = std::min(count, limit); width * limit >= count || limit == kUnlimited;
       --width)
    if (count % width == 0)
      return Ints{count / width, width};
  return std::nullopt;
}

Node *Builder::reduce(Kind kind, Node *x, ArrayRef<int64_t> given, Encoding out) {
  Ints axes = llvm::filter_to_vector(given, [&](int64_t axis) { return x->shape[axis] > 1; });
  Ints shape = x->shape;
  int64_t count = 1;
  for (int64_t axis : axes)
    count *= std::exchange(shape[axis], 1);
  if (axes.empty())
    return convert(x, out);
  if (kind == Kind::Mean && out.isFloat() && (isExact || !has(kind, out))) {
    Node *sum = reduce(Kind::Sum, x, axes, out);
    return isExact ? binary(Kind::Div, sum, number(double(count), sum), out)
                   : binary(Kind::Mul, sum, number(1.0 / double(count), sum), out);
  }
  Encoding encoding = kind == Kind::Largest || kind == Kind::Smallest ? x->encoding : out;
  auto reduced = [&](Node *input, const Ints &along) {
    Ints kept = input->shape;
    for (int64_t axis : along)
      kept[axis] = 1;
    return convert(reshape(make({kind, {input}, kept, encoding, along}), shape), out);
  };
  bool isOverPixels = x->rank() == 4 && x->shape[0] == 1 && axes.back() < 3 &&
                      std::max(x->shape[1], x->shape[2]) <= npu.meanAxis;
  if (npu.hasFloats() ? x->rank() <= kHighestRank : isOverPixels && kind == Kind::Mean)
    return reduced(x, axes);

  // As one axis, between what comes before and after it.
  Ints order = llvm::filter_to_vector(
      llvm::seq(x->rank()), [&](int64_t axis) { return !llvm::is_contained(axes, axis); });
  int64_t inner = llvm::product_of(ArrayRef(x->shape).drop_front(axes.back() + 1));
  order.insert(llvm::upper_bound(order, axes.back()), axes.begin(), axes.end());
  x = transpose(x, order);
  int64_t outer = x->size() / (count * inner);
  if (kind != Kind::Mean || count <= npu.meanAxis)
    return reduced(reshape(x, {1, outer, count, inner}), {2});
  std::optional<Ints> image = factorize(count, npu.meanAxis);
  expect(image.has_value(), "it averages ", count, " elements, which ", npu.name,
         " cannot lay out in rows of at most ", npu.meanAxis);
  x = moveAxis(reshape(x, {outer, count, inner}), 1, 0);
  return reduced(reshape(x, {1, (*image)[0], (*image)[1], outer * inner}), {1, 2});
}

Node *Builder::argReduce(Kind kind, Node *x, int64_t axis) {
  Ints shape = with(x->shape, axis, 1);
  int64_t extent = x->shape[axis], rows = x->size() / extent;
  expect(extent <= npu.argMaxAxis, "it chooses among ", extent, " elements, and ", npu.name,
         " among at most ", npu.argMaxAxis);
  if (kind == Kind::ArgMin && !has(kind, x->encoding)) {
    Encoding mirrored = x->encoding;
    if (mirrored.isByte())
      mirrored.zeroPoint = mirrored.lowest() + mirrored.highest() - mirrored.zeroPoint;
    return argReduce(Kind::ArgMax, unary(Kind::Neg, x, mirrored), axis);
  }
  x = reshape(moveAxis(x, axis, x->rank() - 1), {1, 1, rows, extent});
  return reshape(make({kind, {x}, {1, 1, rows}, plain(32), {3}}), shape);
}

Node *Builder::cumulativeSum(Node *x, int64_t axis, bool exclusive, bool reverse) {
  Node *rows = around(x, axis);
  return reshape(
      make({Kind::CumulativeSum, {rows}, rows->shape, x->encoding, {1}, {exclusive, reverse}}),
      x->shape);
}

Node *Builder::softmax(Kind kind, Node *x, int64_t axis, Encoding out) {
  if (out.isFloat() && !has(kind, out)) {
    Node *shifted = binary(Kind::Sub, x, reduce(Kind::Largest, x, axis, out), out);
    Node *powers = unary(Kind::Exp, shifted, out), *sum = reduce(Kind::Sum, powers, axis, out);
    return kind == Kind::Softmax ? binary(Kind::Div, powers, sum, out)
                                 : binary(Kind::Sub, shifted, unary(Kind::Log, sum, out), out);
  }
  int64_t last = x->rank() - 1, extent = x->shape[axis], count = x->size() / extent;
  expect(!npu.isTosa() || extent <= kLongestTosaSoftmax, "it is over ", extent,
         " elements, and TOSA's 32 bits are exact enough for ", kLongestTosaSoftmax);
  Node *moved = moveAxis(x, axis, last);
  Node *rows = moved->rank() > kHighestRank || count > npu.softmaxRows
                   ? reshape(moved, {count, extent})
                   : moved;
  Encoding encoding = out;
  if (out.isQuantized() && !npu.isTosa()) {
    // TFLite's kernels stop the process otherwise.
    expect(x->encoding.scale > 0x1p-24, "the scale of its input is too small");
    encoding = *fixedEncoding(kind, x->encoding.element);
    int64_t longest = npu.isEthos() ? kLongestWideNpuSoftmax : kLongestWideSoftmax;
    expect(encoding.isByte() || extent <= longest, "it is over ", extent, " elements, and ",
           npu.name, "'s int16 is exact enough for ", longest);
    expect(kind != Kind::LogSoftmax ||
               out.real(out.lowest() + 1) >= encoding.real(encoding.lowest()),
           "its result may be below -16, where ", npu.name, "'s saturates");
  }
  Nodes parts;
  for (int64_t first = 0; first < count; first += parts.back()->size() / extent) {
    Node *part = count > npu.softmaxRows
                     ? sliceAxis(rows, 0, first, std::min(npu.softmaxRows, count - first))
                     : rows;
    parts.push_back(make({kind, {part}, part->shape, encoding}));
  }
  return moveAxis(reshape(refine(concat(parts, 0), out), moved->shape), last, axis);
}

} // namespace tinsmith::npu
