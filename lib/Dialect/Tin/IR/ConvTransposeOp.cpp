// Transposed convolution. It decomposes into plain convolutions whose results are interleaved.
#include "Checks.h"

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include <map>
#include <numeric>

using namespace mlir;

namespace tinsmith::tin {
namespace {

using Axes = SmallVector<int64_t>;

/// The limits on the convolutions of one decomposition, and on the elements of their weights.
constexpr int64_t kMostPieces = 1 << 12;
constexpr double kLargestPhaseWeight = 0x1p44;

struct TransposedFilter {
  explicit TransposedFilter(ConvTransposeOp op)
      : groups(op.getGroups()), inputs(op.getWeight().getType().getDimSize(0) / groups),
        outputs(op.getWeight().getType().getDimSize(1)), weight(op.getWeight()),
        bias(op.getBias()) {}

  int64_t groups;
  /// The channels of one group.
  int64_t inputs, outputs;
  Value weight, bias;
};

/// Splits `axis` into two, the inner of which has the extent `inner`.
Value splitInTwo(GraphBuilder &graph, Value x, int64_t axis, const Dim &outer, const Dim &inner) {
  Shape shape = shapeOf(x);
  shape[axis] = inner;
  shape.insert(shape.begin() + axis, outer);
  return graph.reshape(x, shape);
}

Value padAxis(GraphBuilder &graph, Value x, int64_t axis, const Dim &amount) {
  Shape low(rankOf(x), 0), high = low;
  high[axis] = amount;
  return graph.pad(x, low, high);
}

/// Turns a transposed convolution's weight `[inputs, outputs / groups, kernel...]` into
/// `[groups, phases..., outputs / groups, inputs / groups, taps...]`. Output position
/// `q * stride + phase` is the sum over `t` of `input[q - t] * kernel[t * stride + phase]`. The
/// taps are in reverse order, and are zeros where the dilated kernel has no element.
Value weightByPhase(GraphBuilder &graph, const TransposedFilter &filter, const Window &window) {
  Value weight = splitInTwo(graph, filter.weight, 0, filter.groups, filter.inputs);
  Axes phaseAxes, tapAxes;
  for (size_t i = 0; i < window.size(); ++i) {
    int64_t axis = 3 + 2 * i, stride = window.strides[i], dilation = window.dilations[i];
    int64_t taps = llvm::divideCeil(window.span(i), stride);
    weight = padAxis(graph, splitInTwo(graph, weight, axis, window.kernel[i], 1), axis + 1,
                     dilation - 1);
    Shape dense = shapeOf(weight);
    dense[axis] *= dilation;
    dense.erase(dense.begin() + axis + 1);
    weight = graph.sliceAxis(graph.reshape(weight, dense), axis, 0, window.span(i));
    weight = splitInTwo(graph, padAxis(graph, weight, axis, taps * stride - window.span(i)), axis,
                        taps, stride);
    if (taps > 1)
      weight = graph.sliceAxis(weight, axis, taps - 1, taps, -1);
    tapAxes.push_back(axis);
    phaseAxes.push_back(axis + 1);
  }
  // Phases come before outputs, so that with channels last, interleaving moves whole pixels.
  Axes order{0};
  llvm::append_range(order, phaseAxes);
  order.append({2, 1});
  llvm::append_range(order, tapAxes);
  return graph.transpose(weight, order);
}

/// Consecutive phases of one axis that have the same taps `t`: `taps` of them, `step` apart.
struct PhaseRun {
  int64_t first, count, firstTap = 0, taps = 0, step = 1;

  int64_t lastTap() const { return firstTap + (taps - 1) * step; }
};

using PhaseRuns = SmallVector<PhaseRun>;

/// Covers all the phases of spatial axis `i`, those without a tap too. Empty if they are too many.
PhaseRuns phaseRuns(const Window &window, size_t i) {
  int64_t stride = window.strides[i], dilation = window.dilations[i], kernel = window.kernel[i];
  int64_t common = std::gcd(stride, dilation), period = stride / common;
  if (std::min(kernel, period) > kMostPieces)
    return {};
  std::map<int64_t, PhaseRun> byPhase;
  for (int64_t element = 0; element < std::min(kernel, period); ++element) {
    int64_t phase = element * dilation % stride;
    int64_t taps = llvm::divideCeilSigned(kernel - element, period);
    byPhase[phase] = {phase, 1, element * dilation / stride, taps,
                      taps > 1 ? dilation / common : 1};
  }
  PhaseRuns runs;
  auto fillUpTo = [&](int64_t phase) {
    if (int64_t end = runs.empty() ? 0 : runs.back().first + runs.back().count; end < phase)
      runs.push_back({end, phase - end});
  };
  for (const auto &[phase, run] : byPhase) {
    fillUpTo(phase);
    if (!runs.empty() && runs.back().firstTap == run.firstTap && runs.back().taps == run.taps)
      ++runs.back().count;
    else
      runs.push_back(run);
  }
  fillUpTo(stride);
  return runs;
}

/// A piece must be one range of channels, so an axis's runs are cut up if a later axis is.
bool isCutUp(ArrayRef<PhaseRuns> axes, size_t axis) {
  return llvm::any_of(axes.drop_front(axis + 1), [](const auto &runs) { return runs.size() > 1; });
}

bool hasTooManyPieces(const Window &window) {
  auto axes =
      llvm::map_to_vector(llvm::seq(window.size()), [&](size_t i) { return phaseRuns(window, i); });
  double pieces = 1;
  for (size_t axis : llvm::reverse(llvm::seq(axes.size()))) {
    double later = std::exchange(pieces, 0);
    for (const PhaseRun &run : axes[axis])
      pieces += run.taps == 0 ? 1 : isCutUp(axes, axis) ? double(run.count) * later : later;
    if (axes[axis].empty() || pieces > kMostPieces)
      return true;
  }
  return false;
}

bool isDequantized(Value x) {
  while (x.getDefiningOp<PermutingViewOp>())
    x = x.getDefiningOp()->getOperand(0);
  return x.getDefiningOp<DequantizeOp>();
}

/// Computes each phase of a transposed convolution as channels of plain ones. Phases whose taps
/// differ get a convolution each, since a tap of zeros would spread a NaN or an infinity.
class PhaseConvolutions {
public:
  /// Along each axis, the result has `blocks` blocks of `stride` positions, after `skipped` ones.
  PhaseConvolutions(GraphBuilder &graph, const TransposedFilter &filter, const Window &window,
                    Value x, Shape skipped, Shape blocks)
      : graph(graph), filter(filter), x(x), weight(weightByPhase(graph, filter, window)),
        bias(filter.bias), skipped(std::move(skipped)), blocks(std::move(blocks)),
        strides(window.strides) {
    for (size_t i = 0; i < window.size(); ++i) {
      int64_t taps = llvm::divideCeilSigned(window.span(i), strides[i]);
      // Quantized integers are finite, and are multiplied faster in one piece.
      axes.push_back(isDequantized(x) ? PhaseRuns{{0, strides[i], 0, taps}} : phaseRuns(window, i));
    }
  }

  /// `[batch, groups, phases * outputs / groups, blocks...]`, for one run of each leading axis.
  /// With one group, its axis is left out.
  Value compute(const PhaseRuns &chosen = {}) {
    size_t axis = chosen.size();
    if (axis == axes.size() || (axis > 0 && chosen.back().taps == 0))
      return piece(chosen);
    bool isCut = isCutUp(axes, axis);
    SmallVector<Value> pieces;
    for (const PhaseRun &run : axes[axis]) {
      PhaseRuns longer = chosen;
      PhaseRun &part = longer.emplace_back(run);
      part.count = isCut && run.taps > 0 ? 1 : run.count;
      for (; part.first < run.first + run.count; part.first += part.count)
        pieces.push_back(compute(longer));
    }
    return pieces.size() == 1 ? pieces.front() : graph.concat(pieces, filter.groups > 1 ? 2 : 1);
  }

private:
  Value piece(ArrayRef<PhaseRun> runs) {
    Dim phases = 1;
    for (size_t i = 0; i < axes.size(); ++i)
      phases *= i < runs.size() ? runs[i].count : strides[i];
    Shape shape{shapeOf(x)[0], filter.groups * phases * filter.outputs};
    shape.append(blocks);
    Value offsets;
    if (bias)
      offsets =
          graph.reshape(graph.broadcast(graph.reshape(bias, {filter.groups, 1, filter.outputs}),
                                        {filter.groups, phases, filter.outputs}),
                        shape[1]);
    Value result = runs.back().taps > 0 ? convolve(runs, offsets, shape)
                   : bias               ? graph.broadcastAlong(offsets, 1, shape)
                                        : graph.broadcast(graph.scalar(0, elementTypeOf(x)), shape);
    return filter.groups > 1 ? splitInTwo(graph, result, 1, filter.groups, phases * filter.outputs)
                             : result;
  }

  Value convolve(ArrayRef<PhaseRun> runs, Value offsets, ArrayRef<Dim> shape) {
    size_t size = runs.size();
    Shape extents = shapeOf(weight), starts(extents.size(), 0), crops(2, 0);
    Shape kernel{shape[1], filter.inputs};
    Axes steps(extents.size(), 1);
    Window plain{{}, Axes(size, 1)};
    for (auto [i, run] : llvm::enumerate(runs)) {
      size_t tapAxis = 3 + size + i;
      starts[1 + i] = run.first;
      extents[1 + i] = run.count;
      starts[tapAxis] = extents[tapAxis] - 1 - run.lastTap();
      extents[tapAxis] = run.taps;
      steps[tapAxis] = run.step;
      kernel.push_back(run.taps);
      plain.kernel.push_back(run.taps);
      plain.dilations.push_back(run.step);
      Dim before = run.lastTap() - skipped[i];
      Dim after = skipped[i] + blocks[i] - shapeOf(x)[2 + i] - run.firstTap;
      plain.padsLow.push_back(max(before, 0));
      plain.padsHigh.push_back(max(after, 0));
      crops.push_back(plain.padsLow.back() - before);
    }
    Value taps = graph.reshape(graph.slice(weight, starts, extents, steps), kernel);
    return graph.slice(graph.conv(x, taps, offsets, plain, filter.groups), crops, shape,
                       Axes(size + 2, 1));
  }

  GraphBuilder &graph;
  const TransposedFilter &filter;
  Value x, weight, bias;
  Shape skipped, blocks;
  Axes strides;
  SmallVector<PhaseRuns> axes;
};

} // namespace

LogicalResult ConvTransposeOp::verify() {
  if (failed(expectRankAtLeast(*this, getWeight(), 3)) || failed(verifyWindow(*this, getWindow())))
    return failure();
  Window window = getWindow();
  Shape weight = shapeOf(getWeight());
  Dim channels = shapeOf(getInput())[window.channelAxis()];
  int64_t groups = getGroups();
  if (groups < 1 || !constantShape(weight) || mod(weight[0], groups) != 0 || weight[0] != channels)
    return emitOpError("cannot apply a weight of shape ")
           << str(weight) << " to " << channels.str() << " channels in " << groups << " groups";
  // The decomposition fills the kernel up to a multiple of the stride.
  double filled = llvm::product_of(getWeight().getType().getShape().take_front(2), 1.0);
  for (auto [kernel, stride, dilation] :
       llvm::zip_equal(window.kernel, window.strides, window.dilations))
    filled *= double(kernel) * double(dilation) + double(stride);
  if (filled > kLargestPhaseWeight || hasTooManyPieces(window))
    return emitOpError("has the strides ")
           << str(toShape(window.strides)) << " and the dilations "
           << str(toShape(window.dilations)) << ", which are too large";
  return getBias() ? expectShape(*this, "bias", getBias(), weight[1] * groups) : success();
}

Shape ConvTransposeOp::inferShape() {
  Window window = getWindow();
  Shape shape = shapeOf(getInput());
  shape[window.channelAxis()] = shapeOf(getWeight())[1] * int64_t(getGroups());
  for (size_t i = 0; i < window.size(); ++i) {
    Dim &extent = shape[window.axis(i)];
    extent = window.position(i, extent - 1, window.kernel[i] - 1) + 1 - window.padsHigh[i];
  }
  return shape;
}

Shape ConvTransposeOp::getOperationFactors() {
  return {2, product(shapeOf(getInput())),
          product(ArrayRef<Dim>(shapeOf(getWeight())).drop_front())};
}

SmallVector<Value> ConvTransposeOp::decompose(GraphBuilder &graph) {
  TransposedFilter filter(*this);
  Window window = getWindow();
  auto channelAxis = int64_t(window.channelAxis());
  Value x = graph.moveAxis(getInput(), channelAxis, 1);
  size_t size = window.size();
  Shape extents(ArrayRef<Dim>(shapeOf(*this)).slice(window.axis(0), size));

  Dim batch = shapeOf(x)[0];
  Shape byPhase{batch, filter.groups}, interleaved{batch, filter.groups * filter.outputs};
  Shape starts{0, 0}, sizes = interleaved, skipped, blocks;
  llvm::append_range(byPhase, window.strides);
  byPhase.push_back(filter.outputs);
  Axes order{0, 1, int64_t(2 + size)};
  for (size_t i = 0; i < size; ++i) {
    // Only the blocks of `stride` positions that the result touches are computed.
    int64_t stride = window.strides[i];
    skipped.push_back(floorDiv(window.padsLow[i], stride));
    blocks.push_back(ceilDiv(window.padsLow[i] + extents[i], stride) - skipped.back());
    byPhase.push_back(blocks.back());
    interleaved.push_back(blocks.back() * stride);
    order.append({int64_t(3 + size + i), int64_t(2 + i)});
    starts.push_back(window.padsLow[i] - skipped.back() * stride);
    sizes.push_back(extents[i]);
  }
  Value result = graph.reshape(
      PhaseConvolutions(graph, filter, window, x, skipped, blocks).compute(), byPhase);
  result = graph.reshape(graph.transpose(result, order), interleaved);
  return {graph.moveAxis(graph.slice(result, starts, sizes, Axes(size + 2, 1)), 1, channelAxis)};
}

} // namespace tinsmith::tin
