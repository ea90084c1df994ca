// Folds pads into the windows of convolutions and pools.
#include "Formulas.h"
#include "Rules.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// The window that reads the pad's input as `window` reads its result.
std::optional<Window> widened(Window window, PadOp pad) {
  Shape low(pad.getLow()), high = pad.getHigh();
  for (size_t axis : {size_t(0), window.channelAxis()})
    if (low[axis] != 0 || high[axis] != 0)
      return std::nullopt;
  for (size_t i = 0; i < window.size(); ++i) {
    window.padsLow[i] += low[window.axis(i)];
    window.padsHigh[i] += high[window.axis(i)];
  }
  return window;
}

PadOp constantPadOf(Value value) {
  auto pad = value.getDefiningOp<PadOp>();
  return pad && pad.getMode() == PadMode::Constant ? pad : PadOp();
}

Value foldPadIntoConv(GraphBuilder &graph, ConvOp conv) {
  PadOp pad = constantPadOf(conv.getInput());
  if (!pad || uniformValue(pad.getFill()) != 0)
    return {};
  std::optional<Window> window = widened(conv.getWindow(), pad);
  if (!window)
    return {};
  return graph.conv(pad.getInput(), conv.getWeight(), conv.getBias(), *window, conv.getGroups());
}

bool everyWindowMeetsInput(const Window &window, ArrayRef<Dim> input, ArrayRef<Dim> result) {
  return llvm::all_of(llvm::seq(window.size()), [&](size_t i) {
    const Dim &extent = input[window.axis(i)], &count = result[window.axis(i)];
    const Dim &low = window.padsLow[i], &high = window.padsHigh[i];
    int64_t kernel = window.kernel[i];
    if (window.dilations[i] != 1 || !provablyBelow(low, kernel) || !provablyBelow(high, kernel))
      return false;
    if (count != window.count(i, extent))
      return provablyBelow(0, extent) && provablyBelow(window.position(i, count - 1, 0), extent);
    return provablyBelow(0, extent) || provablyBelow(low + high, kernel);
  });
}

/// Whether the pool gives the same where it skips the pad's fill, and a mean still counts it.
bool ignoresFill(PoolOp pool, PadOp pad) {
  std::optional<double> fill = uniformValue(pad.getFill());
  if (pool.getKind() == ReduceKind::Max)
    return fill && (isFloat(pad) || std::abs(*fill) < 0x1p53) &&
           *fill <= boundsOf(pad.getInput()).low;
  auto isZero = [](const Dim &amount) { return amount == 0; };
  return fill == 0 &&
         (pool.getKind() == ReduceKind::Sum || pool.getCountPadding() ||
          (llvm::all_of(pool.getPadsLow(), isZero) && llvm::all_of(pool.getPadsHigh(), isZero)));
}

Value foldIntoPool(GraphBuilder &graph, PoolOp pool) {
  PadOp pad = constantPadOf(pool.getInput());
  if (!pad || !ignoresFill(pool, pad))
    return {};
  std::optional<Window> window = widened(pool.getWindow(), pad);
  if (!window || !everyWindowMeetsInput(*window, shapeOf(pad.getInput()), shapeOf(pool)))
    return {};
  return graph.pool(pool.getKind(), pad.getInput(), *window, pool.getKind() == ReduceKind::Mean,
                    shapeOf(pool));
}

} // namespace

Rules padRules() { return {rule(foldPadIntoConv), rule(foldIntoPool)}; }

} // namespace tinsmith::tin
