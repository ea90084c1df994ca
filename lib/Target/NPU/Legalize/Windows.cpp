// The padding of windows, and the pools that a target lacks.
#include "Rules.h"

using namespace mlir;
using namespace tinsmith::npu::ops;

namespace tinsmith::npu {
namespace {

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

bool canPadImplicitly(const Capabilities &npu, Tensor x, const Geometry &window,
                      ArrayRef<int64_t> size) {
  if (!npu.isWrittenAsTflite() || !window.isPadded())
    return true;
  // TFLite's one kind of padding is SAME.
  return llvm::all_of(llvm::seq<size_t>(2), [&](size_t i) {
    return size[i] == llvm::divideCeilSigned(x.extent(1 + i), window.strides[i]) &&
           window.low[i] ==
               std::max<int64_t>(overhang(x, window, size, i) + window.low[i], 0) / 2 &&
           window.strides[i] <= npu.paddedStride;
  });
}

/// Each maximum of two shifted slices doubles the window.
Tensor maxPoolBySlices(Builder &b, MaxPoolOp op) {
  Tensor x = op.getInput();
  Geometry window = tightened(x, windowOf(op), imageSizeOf(op));
  if (window.dilations == Ints{1, 1} && *llvm::max_element(window.kernel) <= b.npu.poolKernel &&
      b.has(Kind::MaxPool, x.encoding()))
    return {};
  x = b.padImage(x, window, -HUGE_VAL);
  for (int64_t i = 0; i < 2; ++i)
    for (int64_t covered = 1; covered < window.kernel[i];) {
      int64_t more = std::min(covered, window.kernel[i] - covered);
      int64_t shift = more * window.dilations[i], length = x.extent(1 + i) - shift;
      Tensor first = b.sliceAxis(x, 1 + i, 0, length);
      x = b.binary(Kind::Max, first, b.sliceAxis(x, 1 + i, shift, length), x.encoding());
      covered += more;
    }
  return b.slice(x, Ints(4, 0), Tensor(op.getResult()).shape(),
                 {1, window.strides[0], window.strides[1], 1});
}

/// By what each window's sum is divided: the product of a count for its row and one for its column.
std::array<Ints, 2> divisorsOf(AveragePoolOp op, bool countsPads) {
  Geometry window = windowOf(op);
  Ints size = imageSizeOf(op);
  std::array<Ints, 2> counts;
  for (size_t i = 0; i < 2; ++i) {
    int64_t extent = Tensor(op.getInput()).extent(1 + i);
    counts[i] = countsPads
                    ? countsWithin(window, i, size[i], -window.low[i], extent + window.high[i])
                    : countsWithin(window, i, size[i], 0, extent);
    expect(countsPads != op.getCountPads() || !llvm::is_contained(counts[i], 0),
           "a window holds nothing but padding");
  }
  return counts;
}

bool hasFastKernel(const Capabilities &npu, const Geometry &window) {
  return npu.family == Family::Tflite && llvm::product_of(window.kernel) <= kMostFastTaps;
}

/// XNNPACK's pool drops a NaN, and its depthwise convolution is as fast.
Tensor averageAsConvolution(Builder &b, AveragePoolOp op) {
  Tensor x = op.getInput();
  Ints size = imageSizeOf(op);
  Geometry window = tightened(x, windowOf(op), size);
  Encoding out = x.encoding();
  bool isAsFast = hasFastKernel(b.npu, window) &&
                  (fillsDepthwiseKernel(llvm::product_of(window.kernel)) || window.isPadded());
  if (!out.isFloat() || (!b.flags.isExact && !isAsFast))
    return {};
  std::array<Ints, 2> counts = divisorsOf(op, op.getCountPads());
  std::vector<double> divisors;
  for (int64_t rows : counts[0])
    for (int64_t columns : counts[1])
      divisors.push_back(double(rows * columns));
  if (!b.flags.isExact && llvm::all_equal(divisors))
    return b.sumPool(x, window, size, 1 / divisors[0], out);
  Tensor divisor = b.constant(b.floatArray({1, size[0], size[1], 1}, divisors), out);
  return b.binary(Kind::Div, b.sumPool(x, window, size, 1, out), divisor, out);
}

/// A pool's result has its input's encoding. A coarser one costs at most one more half unit.
bool canPool(const Capabilities &npu, AveragePoolOp op) {
  return Ints{1, 1} == op.getDilations() && *llvm::max_element(op.getKernel()) <= npu.poolKernel &&
         (npu.isQnn() || dataEncodingOf(op).scale <= Tensor(op.getResult()).encoding().scale);
}

/// Zeros are added, and each band of windows with one divisor is computed by itself.
Tensor averageInBands(Builder &b, AveragePoolOp op) {
  Tensor x = op.getInput();
  Ints size = imageSizeOf(op);
  Geometry window = tightened(x, windowOf(op), size);
  std::array<Ints, 2> counts = divisorsOf(op, op.getCountPads());
  bool pools = canPool(b.npu, op);
  if (pools && counts == divisorsOf(op, /*countsPads=*/false) &&
      canPadImplicitly(b.npu, x, window, size) &&
      (!window.isPadded() || *llvm::max_element(window.kernel) <= b.npu.paddedAverageKernel))
    return {};

  // LiteRT's GPU and the HTP would merge the pad into a pool, which then does not count it.
  pools &= !(hasFastKernel(b.npu, window) || b.npu.isQnn()) || !window.isPadded();
  Encoding out = Tensor(op.getResult()).encoding();
  x = b.padImage(x, window);
  window.low = window.high = {0, 0};
  Tensors rows;
  Ints first{0, 0};
  for (int64_t height : bandsOf(counts[0])) {
    Tensors parts;
    first[1] = 0;
    for (int64_t width : bandsOf(counts[1])) {
      size = {height, width};
      Ints starts(4, 0), extents(x.shape());
      for (size_t i = 0; i < 2; ++i) {
        starts[1 + i] = first[i] * window.strides[i];
        extents[1 + i] = (size[i] - 1) * window.strides[i] + window.span(i);
      }
      int64_t divisor = counts[0][first[0]] * counts[1][first[1]];
      Tensor band = b.slice(x, starts, extents, Ints(4, 1));
      parts.push_back(pools && divisor == llvm::product_of(window.kernel)
                          ? b.averagePool(band, window, size, /*countsPads=*/false, out)
                          : b.sumPool(band, window, size, 1.0 / double(divisor), out));
      first[1] += width;
    }
    rows.push_back(b.concat(parts, 2));
    first[0] += height;
  }
  return b.concat(rows, 1);
}

/// What is left counts no pads, whatever it says.
Tensor averageInOwnScale(Builder &b, AveragePoolOp op) {
  Encoding in = dataEncodingOf(op), out = Tensor(op.getResult()).encoding();
  if (b.npu.isQnn())
    in = out;
  if (in == out && !op.getCountPads())
    return {};
  return b.convert(
      b.averagePool(op.getInput(), windowOf(op), imageSizeOf(op), /*countsPads=*/false, in), out);
}

Tensor padExplicitly(Builder &b, Operation *op) {
  Geometry window = windowOf(op);
  Tensors operands(op->getOperands());
  operands[0] =
      fitWindow(b, operands[0], window, imageSizeOf(op), isa<MaxPoolOp>(op) ? -HUGE_VAL : 0);
  if (operands[0] == op->getOperand(0) && window == windowOf(op))
    return {};
  Tensor y = b.copy(op, operands);
  y.getDefiningOp()->setAttr("low", b.builder.getDenseI64ArrayAttr(window.low));
  y.getDefiningOp()->setAttr("high", b.builder.getDenseI64ArrayAttr(window.high));
  return y;
}

} // namespace

Tensor fitWindow(Builder &b, Tensor x, Geometry &window, ArrayRef<int64_t> size, double fill) {
  window = tightened(x, window, size);
  bool seesOnlyPads = llvm::any_of(llvm::seq<size_t>(2), [&](size_t i) {
    return std::max(window.low[i], window.high[i]) >= window.span(i);
  });
  if (seesOnlyPads || !canPadImplicitly(b.npu, x, window, size)) {
    x = b.padImage(x, window, fill);
    window.low = window.high = {0, 0};
  }
  // TOSA's windows end exactly at the edge, and TFLite's go on while one fits.
  Ints used(x.shape());
  for (size_t i = 0; i < 2; ++i)
    if (int64_t rest = -overhang(x, window, size, i);
        rest >= (b.npu.isTosa() ? 1 : window.strides[i]))
      used[1 + i] -= rest;
  return b.slice(x, Ints(4, 0), used, Ints(4, 1));
}

void addWindowRules(Rules &rules) {
  rules.add(maxPoolBySlices);
  rules.add(averageAsConvolution);
  rules.add(averageInBands);
  rules.add(averageInOwnScale);
  rules.addFor<ConvOp, DepthwiseOp, MaxPoolOp, AveragePoolOp>(padExplicitly);
}

} // namespace tinsmith::npu
