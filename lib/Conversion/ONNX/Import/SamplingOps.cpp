// Operators that read an image at positions that are data.
#include "GraphImporter.h"
#include "Operators.h"
#include "Taps.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

class GridSampler {
public:
  explicit GridSampler(Node &n)
      : n(n), alignsCorners(n.getInt("align_corners")),
        tapCount(n.getChoice<int>(
            "mode",
            {{"linear", 2}, {"bilinear", 2}, {"nearest", 1}, {"cubic", 4}, {"bicubic", 4}})),
        padding(n.getChoice<PadMode>("padding_mode", {{"zeros", PadMode::Constant},
                                                      {"border", PadMode::Edge},
                                                      {"reflection", PadMode::Reflect}})) {}

  Value sample() const {
    int64_t rank = rankOf(n.inputOfRank(0, 3, 5));
    Expr x(n, n.widen(n.input(0)));
    Shape shape = x.shape(), gridShape = shapeOf(n.inputOfRank(1, rank, rank));
    gridShape.front() = shape.front();
    gridShape.back() = rank - 2;
    Expr grid(n, n.widen(n.conform(n.input(1), gridShape, "the grid")));
    gridShape.pop_back();
    SmallVector<Taps> axes;
    for (int64_t axis = 2; axis < rank; ++axis)
      axes.push_back(tapsAt(grid.slice(rank - 1, rank - 1 - axis).reshape(gridShape), shape[axis]));
    x = x.type().isInteger() ? x.as(n.builder.getF64Type()) : x;
    Expr sum = sumOf(weightedPixels({n, n.moveAxis(x, 1, rank - 1)},
                                    indicesAlong(n, shape[0], 0, rank - 1), axes));
    return n.cast(n.moveAxis(sum, rank - 1, 1), elementTypeOf(n.input(0)));
  }

private:
  Expr folded(Expr position, const Dim &extent) const {
    if (padding == PadMode::Constant)
      return position;
    if (padding == PadMode::Reflect) {
      double margin = alignsCorners ? 0 : 0.5;
      Expr span = position.like(max(extent - alignsCorners, 1));
      Expr phase = (position + margin).abs().apply<RemOp>(span * 2);
      position = phase.min(span * 2 - phase) - margin;
    }
    return position.min(extent - 1).max(0);
  }

  /// Keys' filter, with the -0.75 that PyTorch uses.
  static Expr cubicWeight(Expr distance, bool isNear) {
    constexpr double a = -0.75;
    return isNear ? (distance * (a + 2) - (a + 3)) * distance * distance + 1
                  : ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a;
  }

  Taps tapsAt(Expr coordinate, const Dim &extent) const {
    n.requireAtMost(1, extent, "the image must not be empty");
    Expr position =
        alignsCorners ? (coordinate + 1) / 2 * (extent - 1) : ((coordinate + 1) * extent - 1) / 2;
    if (tapCount == 1)
      return {tapOrZero(folded(position, extent).apply<RoundOp>(), position.like(1), extent)};
    if (tapCount == 2)
      return linearTaps(folded(position, extent), extent);
    Taps taps;
    Expr below = position.floor();
    for (int offset = -1; offset <= 2; ++offset)
      taps.push_back(tapOrZero(
          folded(below + offset, extent),
          cubicWeight((position - below - offset).abs(), offset == 0 || offset == 1), extent));
    return taps;
  }

  Node &n;
  bool alignsCorners;
  int tapCount;
  PadMode padding;
};

Results importGridSample(Node &n) { return GridSampler(n).sample(); }

/// Samples every tap of every window, and multiplies as a 1x1 convolution would.
Results importDeformConv(Node &n) {
  int64_t rank = rankOf(n.inputOfRank(0, 3, 5)), size = rank - 2;
  Expr x(n, n.widen(n.input(0))), weight(n, n.widen(n.inputOfRank(1, rank, rank)));
  std::optional<Ints> filter = constantShape(weight.shape());
  if (!filter)
    n.importer.refuseDynamic(weight.shape(), "the weight must have a static shape");
  int64_t groups = n.getInt("group"), offsetGroups = n.getInt("offset_group");
  expect(groups >= 1 && offsetGroups >= 1 && (*filter)[0] % groups == 0 &&
             (*filter)[1] * groups % offsetGroups == 0,
         "the weight must have a shape that the groups divide");
  Window window = readWindow(n, ArrayRef(*filter).drop_front(2));
  expect(n.getInts("kernel_shape").empty() || n.getInts("kernel_shape") == window.kernel,
         "kernel_shape is ", n.getInts("kernel_shape"), ", but the weight has shape ", *filter);
  int64_t outputs = (*filter)[0], channels = (*filter)[1] * groups,
          taps = llvm::product_of(window.kernel);
  Shape shape = x.shape();
  shape[1] = channels;
  x = {n, n.conform(x, shape, "the input")};
  Shape result = window.resultShape(shape, outputs);
  for (int64_t axis = 2; axis < rank; ++axis)
    n.requireAtMost(1, min(shape[axis], result[axis]), "there must be room for a window");
  Dim items = shape[0] * offsetGroups, places = product(ArrayRef(result).drop_front(2));
  auto perTap = [&](size_t i, int64_t values) {
    Shape expected = result;
    expected[1] = offsetGroups * taps * values;
    return Expr(n, n.widen(n.conform(n.input(i), expected, i == 2 ? "the offsets" : "the mask")))
        .reshape({items, taps, values, places});
  };

  SmallVector<Taps> axes;
  Shape kernel = toShape(window.kernel),
        placeStrides = denseStrides(ArrayRef(result).drop_front(2));
  for (int64_t i = 0; i < size; ++i) {
    Expr tap = indicesAlong(n, taps, 0, 2) / denseStrides(kernel)[i] % kernel[i];
    Expr place = indicesAlong(n, places) / placeStrides[i] % result[2 + i];
    Expr regular = tap * window.dilations[i] + place * window.strides[i] - window.padsLow[i];
    axes.push_back(linearTaps(perTap(2, size).slice(2, i).reshape({items, taps, places}) +
                                  regular.as(x.type()),
                              shape[2 + i]));
  }
  Shape split = shape;
  split[0] = items;
  split[1] = channels / offsetGroups;
  Expr samples = sumOf(weightedPixels({n, n.moveAxis(x.reshape(split), 1, rank - 1)},
                                      indicesAlong(n, items, 0, 3), axes));
  if (n.hasInput(4))
    samples = samples * perTap(4, 1).reshape({items, taps, places, 1});
  int64_t depth = (*filter)[1] * taps;
  Expr columns = samples.transpose({0, 3, 1, 2}).reshape({shape[0], groups, depth, places});
  Expr rows = weight.reshape({groups, outputs / groups, depth})
                  .broadcast({shape[0], groups, outputs / groups, depth});
  Expr y = Expr(n, n.matmul(rows, columns)).reshape(result);
  if (n.hasInput(3))
    y = y + n.broadcastAlong(n.widen(n.conform(n.input(3), Dim(outputs), "the bias")), 1, result);
  return n.cast(y, elementTypeOf(n.input(0)));
}

} // namespace

Operators samplingOperators() {
  return {{"DeformConv", 19, importDeformConv, "1 to 3 spatial axes"},
          {"GridSample", 16, importGridSample, "1 to 3 spatial axes"}};
}

} // namespace tinsmith::importer
