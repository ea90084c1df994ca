// Resizes, as the target's own op where it has one for that size.
#include "Rules.h"

using namespace mlir;
using namespace tinsmith::npu::ops;
using tinsmith::tin::Array;

namespace tinsmith::npu {
namespace {

Tensor repeatPixelsByTaking(Builder &b, ResizeNearestOp op) {
  Tensor x = op.getInput();
  Ints size = imageSizeOf(op);
  if (b.has(Kind::ResizeNearest, x.encoding()) &&
      b.npu.canResize(Kind::ResizeNearest, Grid::HalfPixel, x.shape(), x.encoding(), size))
    return {};
  for (int64_t i : {1, 0}) {
    int64_t factor = size[i] / x.extent(1 + i);
    x = b.take(x, llvm::map_to_vector(llvm::seq(size[i]), [&](int64_t j) { return j / factor; }),
               1 + i);
  }
  return x;
}

/// Whether a resampling is the linear interpolation on a grid.
bool interpolatesOn(const Resampling &resampling, Grid grid) {
  auto from = double(resampling.from), to = double(resampling.to);
  for (int64_t o = 0; o < resampling.to; ++o) {
    double position = grid == Grid::Asymmetric  ? double(o) * from / to
                      : grid == Grid::HalfPixel ? (double(o) + 0.5) * from / to - 0.5
                                                : double(o) * (from - 1) / std::max(to - 1, 1.0);
    position = std::clamp(position, 0.0, from - 1);
    for (int64_t i = 0; i < resampling.from; ++i)
      if (std::abs(resampling.matrix[o * resampling.from + i] -
                   std::max(0.0, 1 - std::abs(position - double(i)))) > 1e-6)
        return false;
  }
  return true;
}

SmallVector<Resampling> resamplingsOf(ResampleOp op) {
  SmallVector<Resampling> axes;
  for (auto [axis, value] : llvm::zip_equal(op.getAxes(), op.getMatrices())) {
    Array matrix = Tensor(value).data();
    axes.push_back({axis, matrix.shape()[1], matrix.shape()[0], matrix.values<double>()});
  }
  return axes;
}

Tensor resampleAsResize(Builder &b, ResampleOp op) {
  Tensor x = op.getInput();
  std::optional<LinearResize> resize =
      asLinearResize(b.npu, x.shape(), x.encoding(), resamplingsOf(op));
  // The target's op gives NaN beside an infinity.
  if (!resize || (b.flags.keepsInfinity && x.encoding().isFloat()))
    return {};
  Tensor image = b.create<ResizeLinearOp>(resize->shape, x.encoding(),
                                          b.moveAxis(x, resize->channelAxis, 3), resize->grid);
  return refine(b, b.moveAxis(image, 3, resize->channelAxis), Tensor(op.getResult()).encoding());
}

Tensor resampleAsMatMuls(Builder &b, ResampleOp op) {
  Tensor x = op.getInput();
  Encoding out = Tensor(op.getResult()).encoding();
  // The zeros of a matrix would turn an infinity into NaN far from its place.
  if (!out.isQuantized())
    return {};
  SmallVector<Resampling> axes = resamplingsOf(op);
  for (const Resampling &one : axes) {
    // A cubic filter overshoots, so the first of two results needs the room of both encodings.
    Encoding in = x.encoding();
    Encoding both = out.covering(std::min(in.real(in.lowest()), out.real(out.lowest())),
                                 std::max(in.real(in.highest()), out.real(out.highest())));
    x = b.multiplyAlong(x, one, &one == &axes.back() ? out : both);
  }
  return x;
}

/// One pixel and its weight for each index of the result.
struct Tap {
  Ints pixels;
  std::vector<double> weights;
};

/// Zero times an infinity is NaN. So a result that needs fewer taps than others reads its outermost
/// pixel several times, and divides that weight among them.
std::vector<Tap> tapsOf(const Resampling &resampling) {
  auto rowOf = [&](int64_t o) {
    return ArrayRef(resampling.matrix).slice(o * resampling.from, resampling.from);
  };
  int64_t count = 1;
  for (int64_t o = 0; o < resampling.to; ++o)
    count = std::max(count, resampling.from - llvm::count(rowOf(o), 0.0));
  std::vector<Tap> taps(count);
  for (int64_t o = 0; o < resampling.to; ++o) {
    ArrayRef<double> row = rowOf(o);
    Ints pixels(llvm::make_filter_range(llvm::seq(resampling.from),
                                        [&](int64_t i) { return row[i] != 0; }));
    bool isAtEnd = !pixels.empty() && pixels.back() == resampling.from - 1;
    pixels.resize(count, pixels.empty() ? 0 : isAtEnd ? pixels.back() : pixels.front());
    llvm::sort(pixels);
    for (auto [tap, pixel] : llvm::zip_equal(taps, pixels)) {
      tap.pixels.push_back(pixel);
      tap.weights.push_back(row[pixel] / double(llvm::count(pixels, pixel)));
    }
  }
  return taps;
}

/// A tap may well be a slice, or repeat each pixel.
Tensor pixelsAlong(Builder &b, Tensor x, ArrayRef<int64_t> pixels, int64_t axis) {
  if (int64_t step = evenStep(pixels))
    return b.sliceAxis(x, axis, pixels.front(), int64_t(pixels.size()), step);
  if (int64_t count = repeatCount(pixels, x.extent(axis)); count && isImageAxis(x.rank(), axis))
    return b.repeatPixels(x, with({1, 1}, axis - 1, count));
  return b.take(x, pixels, axis);
}

/// Does the last axis. The target may have an op for those that are left.
Tensor resampleAsTaps(Builder &b, ResampleOp op) {
  Tensor x = op.getInput();
  Encoding out = Tensor(op.getResult()).encoding();
  SmallVector<Resampling> axes = resamplingsOf(op);
  if (!out.isFloat() || axes.empty())
    return {};
  Resampling last = axes.pop_back_val();
  if (!axes.empty())
    x = b.resample(x, axes, out);
  Tensor sum;
  for (const Tap &tap : tapsOf(last)) {
    Tensor term = pixelsAlong(b, x, tap.pixels, last.axis);
    if (llvm::any_of(tap.weights, [](double weight) { return weight != 1; })) {
      Array weights(with(Ints(x.rank(), 1), last.axis, last.to), out.element);
      for (auto [o, weight] : llvm::enumerate(tap.weights))
        weights.setFloat(int64_t(o), weight);
      term = b.binary(Kind::Mul, term, b.constant(weights, out), out);
    }
    sum = sum ? b.binary(Kind::Add, sum, term, out) : term;
  }
  return sum;
}

} // namespace

int64_t repeatCount(ArrayRef<int64_t> indices, int64_t extent) {
  auto size = int64_t(indices.size());
  if (extent <= 0 || size % extent != 0)
    return 0;
  int64_t count = size / extent;
  return llvm::all_of(llvm::seq(size), [&](int64_t i) { return indices[i] == i / count; }) ? count
                                                                                           : 0;
}

int64_t evenStep(ArrayRef<int64_t> indices) {
  int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  bool isEven = llvm::all_of(llvm::seq(indices.size()), [&](size_t i) {
    return indices[i] == indices[0] + int64_t(i) * step;
  });
  return isEven && step > 0 ? step : 0;
}

std::optional<LinearResize> asLinearResize(const Capabilities &npu, ArrayRef<int64_t> input,
                                           Encoding encoding, ArrayRef<Resampling> axes) {
  if (input.size() != 4 || !npu.canRun(Kind::ResizeLinear, encoding))
    return std::nullopt;
  // Away from convolutions, an image may still have its channels first.
  int64_t shift = llvm::any_of(axes, [](const Resampling &one) { return one.axis == 3; });
  int64_t channelAxis = shift ? 1 : 3;
  Ints image(input);
  std::rotate(image.begin() + 1, image.begin() + 1 + shift, image.end());
  Ints shape = image;
  for (const Resampling &one : axes) {
    if (one.axis == 0 || one.axis == channelAxis)
      return std::nullopt;
    shape[one.axis - shift] = one.to;
  }
  for (Grid grid : {Grid::HalfPixel, Grid::Asymmetric, Grid::Corners})
    if (llvm::all_of(axes, [&](const Resampling &one) { return interpolatesOn(one, grid); }) &&
        npu.canResize(Kind::ResizeLinear, grid, image, encoding, {shape[1], shape[2]}))
      return LinearResize{grid, channelAxis, shape};
  return std::nullopt;
}

void addResizeRules(Rules &rules) {
  rules.add(repeatPixelsByTaking);
  rules.add(resampleAsResize);
  rules.add(resampleAsMatMuls);
  rules.add(resampleAsTaps);
}

} // namespace tinsmith::npu
