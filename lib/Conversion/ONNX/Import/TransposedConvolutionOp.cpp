// ConvTranspose, as plain convolutions whose results are interleaved.
#include "Filter.h"
#include "Operators.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Splits `axis` into two, the inner of which has the extent `inner`.
Value splitInTwo(Node &n, Value x, int64_t axis, const Dim &outer, const Dim &inner) {
  Shape shape = shapeOf(x);
  shape[axis] = inner;
  shape.insert(shape.begin() + axis, outer);
  return n.reshape(x, shape);
}

Value padAxis(Node &n, Value x, int64_t axis, const Dim &amount) {
  Shape low(rankOf(x), 0), high = low;
  high[axis] = amount;
  return n.pad(x, low, high);
}

/// Turns a transposed convolution's weight `[inputs, outputs / groups, kernel...]` into
/// `[groups, phases..., outputs / groups, inputs / groups, taps...]`. Output position
/// `q * stride + phase` is the sum over `t` of `input[q - t] * kernel[t * stride + phase]`. The
/// taps are in reverse order, and are zeros where the dilated kernel has no element.
Value weightByPhase(Node &n, const Filter &filter, const Window &window) {
  Value weight = splitInTwo(n, n.input(1), 0, filter.groups, filter.outer / filter.groups);
  Ints phaseAxes, tapAxes;
  for (size_t i = 0; i < window.size(); ++i) {
    int64_t axis = 3 + 2 * i, stride = window.strides[i], dilation = window.dilations[i];
    int64_t taps = llvm::divideCeil(window.span(i), stride);
    weight = padAxis(n, splitInTwo(n, weight, axis, window.kernel[i], 1), axis + 1, dilation - 1);
    Shape dense = shapeOf(weight);
    dense[axis] *= dilation;
    dense.erase(dense.begin() + axis + 1);
    weight = n.sliceAxis(n.reshape(weight, dense), axis, 0, window.span(i));
    weight =
        splitInTwo(n, padAxis(n, weight, axis, taps * stride - window.span(i)), axis, taps, stride);
    if (taps > 1)
      weight = n.sliceAxis(weight, axis, taps - 1, taps, -1);
    tapAxes.push_back(axis);
    phaseAxes.push_back(axis + 1);
  }
  // Phases come before outputs, so that with channels last, interleaving moves whole pixels.
  Ints order{0};
  llvm::append_range(order, phaseAxes);
  order.append({2, 1});
  llvm::append_range(order, tapAxes);
  return n.transpose(weight, order);
}

/// Consecutive phases of one axis that have the same taps `t`: `taps` of them, `step` apart.
struct PhaseRun {
  int64_t first, count, firstTap = 0, taps = 0, step = 1;

  int64_t lastTap() const { return firstTap + (taps - 1) * step; }
};

constexpr int64_t kMostPieces = 1 << 12;

/// Covers all the phases of spatial axis `i`, those without a tap too.
SmallVector<PhaseRun> phaseRuns(const Window &window, size_t i) {
  int64_t stride = window.strides[i], dilation = window.dilations[i], kernel = window.kernel[i];
  int64_t common = std::gcd(stride, dilation), period = stride / common;
  expect(std::min(kernel, period) <= kMostPieces, "the stride ", stride, " is too large");
  std::map<int64_t, PhaseRun> byPhase;
  for (int64_t element = 0; element < std::min(kernel, period); ++element) {
    int64_t phase = element * dilation % stride;
    int64_t taps = llvm::divideCeilSigned(kernel - element, period);
    byPhase[phase] = {phase, 1, element * dilation / stride, taps,
                      taps > 1 ? dilation / common : 1};
  }
  SmallVector<PhaseRun> runs;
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

/// Computes each phase of a transposed convolution as channels of plain ones. Phases whose taps
/// differ get a convolution each, since a tap of zeros would spread a NaN or an infinity.
class PhaseConvolutions {
public:
  /// Along each axis, the result has `blocks` blocks of `stride` positions, after `skipped` ones.
  PhaseConvolutions(Node &n, const Filter &filter, const Window &window, Value x, Shape skipped,
                    Shape blocks)
      : n(n), filter(filter), x(x), weight(weightByPhase(n, filter, window)),
        bias(readBias(n, filter.groups * filter.inner)), skipped(std::move(skipped)),
        blocks(std::move(blocks)), strides(window.strides) {
    for (size_t i = 0; i < window.size(); ++i) {
      int64_t taps = llvm::divideCeilSigned(window.span(i), strides[i]);
      // Quantized integers are finite, and are multiplied faster in one piece.
      axes.push_back(x.getDefiningOp<DequantizeOp>()
                         ? SmallVector<PhaseRun>{{0, strides[i], 0, taps}}
                         : phaseRuns(window, i));
    }
  }

  /// `[batch, groups, phases * outputs / groups, blocks...]`, for one run of each leading axis.
  /// With one group, its axis is left out.
  Value compute(const SmallVector<PhaseRun> &chosen = {}) {
    size_t axis = chosen.size();
    if (axis == axes.size() || (axis > 0 && chosen.back().taps == 0))
      return piece(chosen);
    // A piece must be one range of channels, so a run is cut up if a later axis is.
    bool isCut = llvm::any_of(llvm::drop_begin(axes, axis + 1),
                              [](const auto &runs) { return runs.size() > 1; });
    SmallVector<Value> pieces;
    for (const PhaseRun &run : axes[axis]) {
      SmallVector<PhaseRun> longer = chosen;
      PhaseRun &part = longer.emplace_back(run);
      part.count = isCut && run.taps > 0 ? 1 : run.count;
      for (; part.first < run.first + run.count; part.first += part.count)
        pieces.push_back(compute(longer));
    }
    return pieces.size() == 1 ? pieces.front() : n.concat(pieces, filter.groups > 1 ? 2 : 1);
  }

private:
  Value piece(ArrayRef<PhaseRun> runs) {
    expect(++pieceCount <= kMostPieces, "the strides ", strides, " are too large");
    Dim phases = 1;
    for (size_t i = 0; i < axes.size(); ++i)
      phases *= i < runs.size() ? runs[i].count : strides[i];
    Shape shape{shapeOf(x)[0], filter.groups * phases * filter.inner};
    shape.append(blocks);
    Value offsets;
    if (bias)
      offsets = n.reshape(n.broadcast(n.reshape(bias, {filter.groups, 1, filter.inner}),
                                      {filter.groups, phases, filter.inner}),
                          shape[1]);
    Value result = runs.back().taps > 0 ? convolve(runs, offsets, shape)
                   : bias               ? n.broadcastAlong(offsets, 1, shape)
                                        : n.broadcast(n.scalar(0, elementTypeOf(x)), shape);
    return filter.groups > 1 ? splitInTwo(n, result, 1, filter.groups, phases * filter.inner)
                             : result;
  }

  Value convolve(ArrayRef<PhaseRun> runs, Value offsets, ArrayRef<Dim> shape) {
    size_t size = runs.size();
    Shape extents = shapeOf(weight), starts(extents.size(), 0), crops(2, 0);
    Shape kernel{shape[1], filter.outer / filter.groups};
    Ints steps(extents.size(), 1);
    Window plain{{}, Ints(size, 1)};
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
      plain.padsLow.push_back(n.facts.max(before, 0));
      plain.padsHigh.push_back(n.facts.max(after, 0));
      crops.push_back(plain.padsLow.back() - before);
    }
    Value taps = n.reshape(n.slice(weight, starts, extents, steps), kernel);
    return n.slice(n.conv(x, taps, offsets, plain, filter.groups), crops, shape, Ints(size + 2, 1));
  }

  Node &n;
  const Filter &filter;
  Value x, weight, bias;
  Shape skipped, blocks;
  Ints strides;
  SmallVector<SmallVector<PhaseRun>> axes;
  int64_t pieceCount = 0;
};

/// Sets the pads that `output_shape` or `auto_pad` implies, and gives the result's spatial extents.
Shape transposedExtents(Node &n, Window &window) {
  size_t size = window.size();
  Ints extra = n.getInts("output_padding"), wanted = n.getInts("output_shape");
  if (extra.empty())
    extra.assign(size, 0);
  expect(extra.size() == size, "output_padding must have ", size, " values, but is ", extra);
  expect(llvm::is_contained({size_t(0), size, size + 2}, wanted.size()), "output_shape must have ",
         size, " values, but is ", wanted);
  checkMagnitudes(toShape(extra), "output pads");
  checkMagnitudes(toShape(wanted), "output extents");
  StringRef autoPad = n.getString("auto_pad");
  Shape extents;
  for (size_t i = 0; i < size; ++i) {
    Dim input = shapeOf(n.input(0))[window.axis(i)];
    n.requireAtMost(1, input, "the input must not be empty");
    Dim full = (input - 1) * window.strides[i] + window.span(i) + extra[i];
    Dim extent = full - window.padsLow[i] - window.padsHigh[i];
    if (!wanted.empty() || autoPad.starts_with("SAME")) {
      extent = wanted.empty() ? n.facts.min(input * window.strides[i], full)
                              : Dim(wanted[wanted.size() - size + i]);
      splitPadding(window, i, n.facts.max(full - extent, 0), autoPad == "SAME_UPPER");
    }
    n.requireAtMost(1, extent, "the result must not be empty");
    extents.push_back(extent);
  }
  return extents;
}

} // namespace

Results importConvTranspose(Node &n) {
  Filter filter = readFilter(n);
  Value x = withChannels(n, n.input(0), filter.outer);
  Window window = readWindow(n, filter.kernel);
  Shape extents = transposedExtents(n, window);
  size_t size = window.size();

  Dim batch = shapeOf(x)[0];
  Shape byPhase{batch, filter.groups}, interleaved{batch, filter.groups * filter.inner};
  Shape starts{0, 0}, sizes = interleaved, skipped, blocks;
  llvm::append_range(byPhase, window.strides);
  byPhase.push_back(filter.inner);
  Ints order{0, 1, int64_t(2 + size)};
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
  Value result =
      n.reshape(PhaseConvolutions(n, filter, window, x, skipped, blocks).compute(), byPhase);
  result = n.reshape(n.transpose(result, order), interleaved);
  return n.slice(result, starts, sizes, Ints(size + 2, 1));
}

} // namespace tinsmith::importer
