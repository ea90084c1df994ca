// Writes a convolution as a sum over the taps along one axis, where the parts run faster than it.
#include "Passes.h"

#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

#define GEN_PASS_DEF_SPLITWINDOWSPASS
#include "tinsmith/Target/CPU/Passes.h.inc"

namespace {

/// With fewer channels or pixels, Winograd's transforms cost what its multiplications save.
constexpr int64_t kFewestPlaneChannels = 16, kSmallestPlaneSide = 8;
/// The sum has a term for each tap, and must fit in one kernel.
constexpr int64_t kMostSummedTaps = 16;
/// Each term must stand for so many multiplications, or adding it costs more than is saved.
constexpr int64_t kShallowestTerm = 16;

/// Its weights are trained, so it may round as it likes, and finite, so it may multiply its
/// padding.
bool maySplit(ConvOp conv) {
  if (!elementTypeOf(conv).isF32() || conv.getGroups() != 1 || conv.getChannelsLast())
    return false;
  std::optional<Array> weights = Array::ofConstant(conv.getWeight());
  return weights && isFinite(*weights) && !holdsRoundNumbers(conv.getWeight());
}

/// The weights of each tap along the window's axis `i`, as outputs of their own.
Value tapsAsOutputs(GraphBuilder &graph, ConvOp conv, size_t i) {
  Shape shape = shapeOf(conv.getWeight());
  shape[0] *= std::exchange(shape[2 + i], 1);
  return graph.reshape(graph.moveAxis(conv.getWeight(), int64_t(2 + i), 0), shape);
}

/// The convolution, from the one with those weights. That may have the padding of the axis already.
Value sumOfTaps(GraphBuilder &graph, ConvOp conv, size_t i, Value terms, bool isPadded) {
  Window window = conv.getWindow();
  Shape result = shapeOf(conv), low(result.size(), 0), high = low;
  size_t axis = window.axis(i);
  if (!isPadded) {
    low[axis] = window.padsLow[i];
    high[axis] = window.padsHigh[i];
  }
  Value sum = conv.getBias() ? graph.broadcastAlong(conv.getBias(), 1, result) : Value();
  for (int64_t tap = 0; tap < window.kernel[i]; ++tap) {
    Value term = graph.pad(graph.sliceAxis(terms, 1, tap * result[1], result[1]), low, high);
    term = graph.sliceAxis(term, int64_t(axis), tap * window.dilations[i], result[axis]);
    sum = sum ? graph.binary<AddOp>(sum, term) : term;
  }
  return sum;
}

bool hasWinogradPlanes(ConvOp conv) {
  Window window = conv.getWindow();
  Shape weight = shapeOf(conv.getWeight());
  auto fits = [&](size_t i) {
    return window.kernel[i] == 3 && window.strides[i] == 1 && window.dilations[i] == 1 &&
           typicalSize(shapeOf(conv)[window.axis(i)], conv) >= kSmallestPlaneSide;
  };
  return window.size() == 3 && fits(1) && fits(2) && window.strides[0] == 1 &&
         window.kernel[0] <= kMostSummedTaps &&
         provablyAtMost(kFewestPlaneChannels, min(weight[0], weight[1])) &&
         provablyNonNegative(min(window.padsLow[0], window.padsHigh[0]));
}

Value sumOfPlanes(GraphBuilder &graph, ConvOp conv) {
  if (!hasWinogradPlanes(conv) || kernels::isDisabled(conv, kernels::Switch::Winograd) ||
      !maySplit(conv) || decisionReads(conv) || poleReads(conv))
    return {};
  Window window = conv.getWindow();
  Window plane{{3, 3},
               {1, 1},
               {1, 1},
               {window.padsLow[1], window.padsLow[2]},
               {window.padsHigh[1], window.padsHigh[2]}};
  plane.channelsLast = true;
  Shape input = shapeOf(conv.getInput()), result = shapeOf(conv);
  Value planes = graph.reshape(graph.moveAxis(conv.getInput(), 1, 4),
                               {input[0] * input[2], input[3], input[4], input[1]});
  Value weight = graph.dropAxes(tapsAsOutputs(graph, conv, 0), {2});
  Value terms = graph.reshape(graph.conv(planes, weight, {}, plane, 1),
                              {input[0], input[2], result[3], result[4], shapeOf(weight)[0]});
  return sumOfTaps(graph, conv, 0, graph.moveAxis(terms, 4, 1), /*isPadded=*/false);
}

bool wastesLanes(ConvOp conv, int64_t lanes) {
  Window window = conv.getWindow();
  Shape weight = shapeOf(conv.getWeight());
  int64_t taps = window.kernel.back(), outputs = *weight[0].constant();
  int64_t depth = *product(ArrayRef(weight).drop_front().drop_back()).constant();
  // Three taps are left to Winograd.
  return taps > 3 && taps <= kMostSummedTaps && window.strides.back() == 1 &&
         depth >= kShallowestTerm &&
         typicalSize(shapeOf(conv).back(), conv) >= 2 * window.span(window.size() - 1) &&
         2 * llvm::divideCeil(taps * outputs, lanes) <= taps * llvm::divideCeil(outputs, lanes);
}

Value sumOfColumns(GraphBuilder &graph, ConvOp conv) {
  Window window = conv.getWindow();
  size_t last = window.size() - 1;
  window.kernel[last] = window.dilations[last] = 1;
  Value terms = graph.conv(conv.getInput(), tapsAsOutputs(graph, conv, last), {}, window, 1);
  return sumOfTaps(graph, conv, last, terms, /*isPadded=*/true);
}

struct SplitWindowsPass : impl::SplitWindowsPassBase<SplitWindowsPass> {
  using Base::Base;

  void runOnOperation() override {
    for (ConvOp conv : llvm::make_early_inc_range(getOperation().getOps<ConvOp>())) {
      OpBuilder builder(conv);
      GraphBuilder graph(builder, conv.getLoc());
      Value sum = planes ? sumOfPlanes(graph, conv) : Value();
      if (!sum && conv.getWeight().getDefiningOp<ConstantOp>() && wastesLanes(conv, lanes) &&
          maySplit(conv))
        sum = sumOfColumns(graph, conv);
      if (!sum)
        continue;
      conv.replaceAllUsesWith(sum);
      conv.erase();
    }
  }
};

} // namespace
} // namespace tinsmith::cpu
