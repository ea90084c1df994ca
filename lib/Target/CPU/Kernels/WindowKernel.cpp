// Depthwise convolution and pooling: vectors along the channels, a tile of pixels along a row.
#include "DepthwiseDots.h"
#include "Emitters.h"
#include "Generators.h"

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// Up to this many taps along a row, their weights stay in registers.
constexpr int64_t kMostUnrolledTaps = 7;
/// With more tiles than this at a row's ends, those take a pixel at a time.
constexpr int64_t kMostEdgeTiles = 4;

class WindowKernel {
public:
  WindowKernel(KernelBuilder &builder, Operation *anchor, const LoweringSpec &lowering)
      : builder(builder), loops(builder.loops), emitter(builder.emitter),
        conv(dyn_cast<ConvOp>(anchor)), pool(dyn_cast<PoolOp>(anchor)),
        input(anchor->getOperand(0)), result(anchor->getResult(0)), window(windowOf(anchor)),
        inputShape(shapeOf(input)), resultShape(shapeOf(result)), last(window.size() - 1),
        inputWidth(inputShape[window.axis(last)]), resultWidth(resultShape[window.axis(last)]),
        channels(resultShape.back()), element(elementTypeOf(result)), m(builder.b, element),
        vectorLanes(builder.target.vectorBytes / elementBytes(element)) {
    if (conv)
      int8Weights = conv.getWeight().getDefiningOp<WidenOp>();
    if (int8Weights && isMicrocontroller() && !builder.target.has("mve.fp"))
      vectorLanes = 1;
    if (!lowering.packing)
      return;
    packed = planDepthwisePacking(emitter, builder.target);
    if (packed->packing.isInt8())
      dots.emplace(builder, *packed, lowering.tile[0]);
    else
      packed->packing.panelWidth = packed->packing.lanes = vectorLanes;
  }

  void emit(int64_t width) {
    Shape units(ArrayRef(resultShape).drop_back(2));
    Dim tiles = units.emplace_back(ceilDiv(resultWidth, width));

    // The tiles from `firstInner` up to `endInner` are whole, and touch no padding.
    int64_t stride = window.strides[last];
    Dim innerPixels = floorDiv(inputWidth + window.padsLow[last] - window.span(last), stride) + 1;
    Dim firstInner = min(ceilDiv(window.padsLow[last], stride * width), tiles);
    Dim endInner = max(floorDiv(min(innerPixels, resultWidth), width), firstInner);
    bool hasStaticEdges = isUnrolled() && inputWidth.isConstant() && resultWidth.isConstant() &&
                          firstInner.isConstant() &&
                          provablyAtMost(firstInner + tiles - endInner, kMostEdgeTiles);

    int64_t cost =
        builder.typical(channels * product(toShape(window.kernel))) * width / vectorLanes;
    builder.parallelFor(product(units), cost, [&](const Dim &unit) {
      Shape row = delinearize(unit, units);
      Dim tile = row.pop_back_val();
      auto edge = [&](const Dim &first, const Dim &end) {
        if (hasStaticEdges)
          return staticEdge(row, tile, *first.constant(), *end.constant(), width);
        loops.loop(tile * width, min((tile + 1) * width, resultWidth), resultWidth,
                   [&](const Dim &pixel) { emitTile(row, pixel, 1, /*clipsAtRunTime=*/true); });
      };
      loops.ifLess(
          tile, firstInner, [&] { edge(0, firstInner); },
          [&] {
            loops.ifLess(
                tile, endInner,
                [&] {
                  if (endInner != firstInner)
                    emitTile(row, tile * width, width, /*clipsAtRunTime=*/false);
                },
                [&] { edge(endInner, tiles); });
          });
    });
  }

private:
  bool isMicrocontroller() const { return builder.target.family == Target::Family::CortexM; }
  bool isUnrolled() const { return window.kernel[last] <= kMostUnrolledTaps; }

  /// Gives each tile from `first` up to `end` its own code, without the taps in the padding.
  void staticEdge(ArrayRef<Dim> row, const Dim &tile, int64_t first, int64_t end, int64_t width) {
    auto emitFirst = [&] {
      int64_t count = std::min(width, *resultWidth.constant() - first * width);
      emitTile(row, first * width, count, /*clipsAtRunTime=*/false);
    };
    if (first + 1 == end)
      emitFirst();
    else if (first < end)
      loops.ifLess(tile, first + 1, emitFirst,
                   [&] { staticEdge(row, tile, first + 1, end, width); });
  }

  void emitTile(ArrayRef<Dim> row, const Dim &firstPixel, int64_t count, bool clipsAtRunTime) {
    if (dots)
      return dots->emitTile(row, firstPixel, count, clipsAtRunTime);
    SmallVector<Interval> ranges;
    for (size_t i = 0; i < last; ++i)
      ranges.push_back(tapsInside(window, i, row[window.axis(i)], inputShape[window.axis(i)]));
    bool unrolls = isUnrolled() && !clipsAtRunTime;
    ranges.push_back(clipsAtRunTime ? tapsInside(window, last, firstPixel, inputWidth)
                                    : Interval{0, unrolls ? 1 : window.kernel[last]});

    loops.vectorLoop(channels, vectorLanes, [&](const Dim &channel, const Lanes &lanes) {
      Value start = conv && conv.getBias() ? emitter.element(conv.getBias(), channel, lanes)
                                           : m.identity(conv ? ReduceKind::Sum : pool.getKind(),
                                                        lanes.typeOf(signless(element)));
      Values totals = loops.nest(ranges, toShape(window.kernel), Values(count, start),
                                 [&](ArrayRef<Dim> taps, ValueRange carried) {
                                   return addTaps(row, firstPixel, channel, lanes, taps,
                                                  unrolls ? window.kernel[last] : 1, carried);
                                 });
      for (auto [pixel, total] : llvm::enumerate(totals)) {
        Shape index(row);
        index.append({firstPixel + int64_t(pixel), channel});
        if (pool && pool.getKind() == ReduceKind::Mean)
          total = emitMean(loops, total, meanDivisor(pool, index), element, lanes);
        emitter.finish(result, total, index, lanes);
      }
    });
  }

  /// Adds `tapCount` taps along the row, from `taps` on. Each input pixel is loaded once.
  Values addTaps(ArrayRef<Dim> row, const Dim &firstPixel, const Dim &channel, const Lanes &lanes,
                 ArrayRef<Dim> taps, int64_t tapCount, Values totals) {
    Shape index(row);
    for (size_t i = 0; i < last; ++i)
      index[window.axis(i)] = window.position(i, row[window.axis(i)], taps[i]);
    index.append({0, channel});

    std::map<int64_t, SmallVector<std::pair<int64_t, int64_t>>> usesByColumn;
    for (int64_t pixel = 0; pixel < totals.size(); ++pixel)
      for (int64_t tap = 0; tap < tapCount; ++tap)
        usesByColumn[pixel * window.strides[last] + tap * window.dilations[last]].push_back(
            {pixel, tap});
    Values weights(tapCount);
    for (auto &[column, uses] : usesByColumn) {
      Dim position = window.position(last, firstPixel, taps.back()) + column;
      if (provablyBelow(position, 0) || provablyAtMost(inputWidth, position))
        continue;
      index[window.axis(last)] = position;
      Value x = emitter.element(input, index, lanes);
      for (auto [pixel, tap] : uses) {
        if (conv && !weights[tap])
          weights[tap] = weight(taps, tap, channel, lanes);
        totals[pixel] = conv ? multiplyAdd(x, weights[tap], totals[pixel])
                             : m.combine(pool.getKind(), totals[pixel], x);
      }
    }
    return totals;
  }

  Value multiplyAdd(Value x, Value weight, Value sum) {
    if (int8Weights && isMicrocontroller() && !packed)
      return m.add(sum, m.mul(x, weight));
    return int8Weights ? emitInt16Multiply(builder.b, builder.target, sum, x, weight)
                       : builder.multiplyAdd(x, weight, sum);
  }

  /// An integer weight has an upper half of zeros, so that only the lower one makes a product.
  Value weight(ArrayRef<Dim> firstTap, int64_t further, const Dim &channel, const Lanes &lanes) {
    Shape index{channel, 0}, kernel = toShape(window.kernel);
    llvm::append_range(index, firstTap);
    index.back() += further;
    auto lowerHalf = [&](Value x) {
      return arith::AndIOp::create(builder.b, x, m.number(UINT16_MAX, x));
    };
    if (!packed) {
      Value weight = emitter.element(conv.getWeight(), index, lanes);
      return int8Weights && !isMicrocontroller() ? lowerHalf(weight) : weight;
    }
    Dim position = lanes.at(channel, 0) * product(kernel) +
                   linearize(ArrayRef(index).drop_front(2), denseStrides(kernel)) * vectorLanes;
    Value weight =
        builder.load(builder.packedPointer(*packed), position, element, Lanes::full(lanes.count));
    if (!int8Weights || uniformValue(int8Weights.getZeroPoint()) == 0.0)
      return weight;
    Value zeroPoint = emitter.element(int8Weights.getZeroPoint(), index, lanes);
    zeroPoint =
        ScalarMath(builder.b, elementTypeOf(int8Weights.getInput())).cast(zeroPoint, element);
    return lowerHalf(m.sub(weight, zeroPoint));
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  ConvOp conv;
  PoolOp pool;
  Value input, result;
  Window window;
  Shape inputShape, resultShape;
  /// The spatial axis along which a tile lies.
  size_t last;
  Dim inputWidth, resultWidth, channels;
  Type element;
  ScalarMath m;
  int64_t vectorLanes;
  WidenOp int8Weights;
  std::optional<PackedOperand> packed;
  std::optional<DepthwiseDots> dots;
};

} // namespace

Window windowOf(Operation *anchor) {
  auto conv = dyn_cast<ConvOp>(anchor);
  return conv ? conv.getWindow() : cast<PoolOp>(anchor).getWindow();
}

bool fitsWindowKernel(Operation *anchor) {
  if (!suitsAnchor(LoweringMethod::Window, anchor) || !windowOf(anchor).channelsLast)
    return false;
  auto conv = dyn_cast<ConvOp>(anchor);
  return !conv || elementTypeOf(conv).isF32() ||
         (conv.getInput().getDefiningOp<WidenOp>() && conv.getWeight().getDefiningOp<WidenOp>());
}

std::optional<PackedOperand> planDepthwisePacking(const Accesses &accesses, const Target &target) {
  auto conv = dyn_cast<ConvOp>(accesses.kernel.getAnchor());
  if (!conv)
    return std::nullopt;
  if (std::optional<PackedOperand> forDots = DepthwiseDots::plan(accesses, target))
    return forDots;
  auto widen = conv.getWeight().getDefiningOp<WidenOp>();
  Shape index = indexVariables(shapeOf(conv.getWeight()));
  std::optional<PackedOperand> packed =
      planPacking(accesses, widen ? Value(widen.getInput()) : conv.getWeight(), index, 0,
                  ArrayRef(index).drop_front(2), index[0]);
  if (packed && widen)
    packed->packing.format = PackFormat::Int16;
  return packed;
}

void emitWindow(KernelBuilder &builder, const LoweringSpec &lowering) {
  WindowKernel(builder, builder.kernel.getAnchor(), lowering).emit(lowering.tile[0]);
}

} // namespace tinsmith::cpu
