// The padding of windows, and pools.
#include "Builder.h"

using namespace mlir;

namespace tinsmith::npu {
namespace {

/// How far the last window reaches past the input. It is negative if it stops short.
int64_t overhang(const Node *x, const Geometry &window, ArrayRef<int64_t> size, size_t i) {
  return (size[i] - 1) * window.strides[i] + window.span(i) - window.low[i] - x->shape[1 + i];
}

Geometry tightened(const Node *x, Geometry window, ArrayRef<int64_t> size) {
  for (size_t i = 0; i < 2; ++i)
    window.high[i] = std::max<int64_t>(overhang(x, window, size, i), 0);
  return window;
}

Ints imageShape(const Node *x, ArrayRef<int64_t> size) {
  return {x->shape[0], size[0], size[1], x->shape[3]};
}

/// How many of each window's elements along an axis lie from `begin` up to `end`.
Ints countsWithin(const Geometry &window, size_t i, int64_t windows, int64_t begin, int64_t end) {
  Ints counts;
  for (int64_t o = 0; o < windows; ++o)
    counts.push_back(llvm::count_if(llvm::seq(window.kernel[i]), [&](int64_t tap) {
      int64_t position = o * window.strides[i] + tap * window.dilations[i] - window.low[i];
      return position >= begin && position < end;
    }));
  return counts;
}

/// The lengths of the runs of equal counts.
Ints bandsOf(ArrayRef<int64_t> counts) {
  Ints bands;
  for (auto [o, count] : llvm::enumerate(counts))
    if (o > 0 && count == counts[o - 1])
      ++bands.back();
    else
      bands.push_back(1);
  return bands;
}

} // namespace

bool Builder::canPadImplicitly(const Node *x, const Geometry &window,
                               ArrayRef<int64_t> size) const {
  if (npu.isTosa() || !window.isPadded())
    return true;
  // TFLite's one kind of padding is SAME.
  return llvm::all_of(llvm::seq<size_t>(2), [&](size_t i) {
    return size[i] == llvm::divideCeilSigned(x->shape[1 + i], window.strides[i]) &&
           window.low[i] ==
               std::max<int64_t>(overhang(x, window, size, i) + window.low[i], 0) / 2 &&
           window.strides[i] <= npu.paddedStride;
  });
}

Node *Builder::fitWindow(Node *x, Geometry &window, ArrayRef<int64_t> size, double fill) {
  window = tightened(x, window, size);
  bool seesOnlyPads = llvm::any_of(llvm::seq<size_t>(2), [&](size_t i) {
    return std::max(window.low[i], window.high[i]) >= window.span(i);
  });
  if (seesOnlyPads || !canPadImplicitly(x, window, size)) {
    x = pad(x, {0, window.low[0], window.low[1], 0}, {0, window.high[0], window.high[1], 0}, fill);
    window.low = window.high = {0, 0};
  }
  // TOSA's windows end exactly at the edge, and TFLite's go on while one fits.
  Ints used = x->shape;
  for (size_t i = 0; i < 2; ++i)
    if (int64_t rest = -overhang(x, window, size, i);
        rest >= (npu.isTosa() ? 1 : window.strides[i]))
      used[1 + i] -= rest;
  return slice(x, Ints(4, 0), used, Ints(4, 1));
}

/// Each maximum of two shifted slices doubles the window.
Node *Builder::maxBySlices(Node *x, const Geometry &window, ArrayRef<int64_t> size) {
  x = pad(x, {0, window.low[0], window.low[1], 0}, {0, window.high[0], window.high[1], 0},
          -HUGE_VAL);
  for (int64_t i = 0; i < 2; ++i)
    for (int64_t covered = 1; covered < window.kernel[i];) {
      int64_t more = std::min(covered, window.kernel[i] - covered);
      int64_t shift = more * window.dilations[i], length = x->shape[1 + i] - shift;
      Node *first = sliceAxis(x, 1 + i, 0, length);
      x = binary(Kind::Max, first, sliceAxis(x, 1 + i, shift, length), x->encoding);
      covered += more;
    }
  return slice(x, Ints(4, 0), imageShape(x, size), {1, window.strides[0], window.strides[1], 1});
}

Node *Builder::maxPool(Node *x, Geometry window, const Ints &size) {
  if (window.dilations != Ints{1, 1} || *llvm::max_element(window.kernel) > npu.poolKernel ||
      !has(Kind::MaxPool, x->encoding))
    return maxBySlices(x, tightened(x, window, size), size);
  x = fitWindow(x, window, size, -HUGE_VAL);
  return make({.kind = Kind::MaxPool,
               .inputs = {x},
               .shape = imageShape(x, size),
               .encoding = x->encoding,
               .window = window});
}

Node *Builder::sumPool(Node *x, const Geometry &window, Ints size, double factor, Encoding out) {
  int64_t channels = x->shape[3];
  Ints shape{channels, window.kernel[0], window.kernel[1], 1};
  std::vector<double> weights(llvm::product_of(shape), factor);
  Filter filter = filterOf(floatArray(location.getContext(), shape, weights),
                           std::vector<double>(channels), x->encoding);
  return conv(x, filter, window, std::move(size), channels, out);
}

Node *Builder::averagePool(Node *x, Geometry window, Ints size, bool countsPads, Encoding out) {
  std::array<Ints, 2> counts, inside;
  for (size_t i = 0; i < 2; ++i) {
    int64_t extent = x->shape[1 + i];
    inside[i] = countsWithin(window, i, size[i], 0, extent);
    counts[i] = countsPads
                    ? countsWithin(window, i, size[i], -window.low[i], extent + window.high[i])
                    : inside[i];
    expect(!llvm::is_contained(counts[i], 0), "a window holds nothing but padding");
  }
  window = tightened(x, window, size);
  if (size == Ints{1, 1} && counts == inside && counts[0][0] == x->shape[1] &&
      counts[1][0] == x->shape[2])
    return reduce(Kind::Mean, x, {1, 2}, out);

  // XNNPACK's pool drops a NaN, and its depthwise convolution is as fast.
  bool isInterpreted = npu.family == Family::Tflite;
  int64_t taps = llvm::product_of(window.kernel);
  bool isSmall = isInterpreted && taps <= kMostFastTaps;
  if (out.isFloat() &&
      (isExact || (isSmall && (fillsDepthwiseKernel(taps) || window.isPadded())))) {
    std::vector<double> divisors;
    for (int64_t rows : counts[0])
      for (int64_t columns : counts[1])
        divisors.push_back(double(rows * columns));
    if (!isExact && llvm::all_equal(divisors))
      return sumPool(x, window, size, 1 / divisors[0], out);
    Node *divisor =
        constant(floatArray(location.getContext(), {1, size[0], size[1], 1}, divisors), out);
    return binary(Kind::Div, sumPool(x, window, size, 1, out), divisor, out);
  }

  // A pool's result has its input's encoding. A coarser one costs at most one more half unit.
  int64_t kernel = *llvm::max_element(window.kernel);
  bool pools =
      window.dilations == Ints{1, 1} && kernel <= npu.poolKernel && x->encoding.scale <= out.scale;
  auto pool = [&](Node *input) {
    input = fitWindow(input, window, size, 0);
    return convert(make({.kind = Kind::AveragePool,
                         .inputs = {input},
                         .shape = imageShape(input, size),
                         .encoding = input->encoding,
                         .window = window}),
                   out);
  };
  if (pools && counts == inside && canPadImplicitly(x, window, size) &&
      (!window.isPadded() || kernel <= npu.paddedAverageKernel))
    return pool(x);

  // LiteRT's GPU would merge the pad into a pool, which then does not count it.
  pools &= !isSmall || !window.isPadded();
  // Zeros are added, and each band of windows with one divisor is computed by itself.
  x = pad(x, {0, window.low[0], window.low[1], 0}, {0, window.high[0], window.high[1], 0});
  window.low = window.high = {0, 0};
  Nodes rows;
  Ints first{0, 0};
  for (int64_t height : bandsOf(counts[0])) {
    Nodes parts;
    first[1] = 0;
    for (int64_t width : bandsOf(counts[1])) {
      size = {height, width};
      Ints starts(4, 0), extents = x->shape;
      for (size_t i = 0; i < 2; ++i) {
        starts[1 + i] = first[i] * window.strides[i];
        extents[1 + i] = (size[i] - 1) * window.strides[i] + window.span(i);
      }
      int64_t divisor = counts[0][first[0]] * counts[1][first[1]];
      Node *band = slice(x, starts, extents, Ints(4, 1));
      parts.push_back(pools && divisor == llvm::product_of(window.kernel)
                          ? pool(band)
                          : sumPool(band, window, size, 1.0 / double(divisor), out));
      first[1] += width;
    }
    rows.push_back(concat(parts, 2));
    first[0] += height;
  }
  return concat(rows, 1);
}

} // namespace tinsmith::npu
