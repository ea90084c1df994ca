// The pass that folds space-to-depth and depth-to-space into convolutions, or lowers them.
#include "tinsmith/Dialect/Tin/Layout/Passes.h"

#include "Reorg.h"
#include "Views.h"
#include "Weights.h"

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_LOWERREORGPASS
#include "tinsmith/Dialect/Tin/Layout/Passes.h.inc"

namespace {

/// The window over `wide` that covers what the convolution covers after a space-to-depth.
std::optional<Window> widen(ConvOp conv, Value wide, int64_t block, ChannelOrder order) {
  Window window = conv.getWindow();
  Shape input = shapeOf(wide);
  // A group must hold all phases of its channels.
  bool groupsFit = conv.getGroups() == 1 ||
                   (order == ChannelOrder::ChannelMajor && mod(input[1], conv.getGroups()) == 0);
  if (window.channelsLast || !groupsFit || !isConstantExpression(conv.getWeight()) ||
      !conv.getWeight().getType().hasStaticShape())
    return std::nullopt;
  for (size_t i = 0; i < window.size(); ++i) {
    // The taps would have gaps, and a zero in a gap would turn an infinity into NaN.
    if (window.dilations[i] != 1 && window.kernel[i] != 1)
      return std::nullopt;
    window.dilations[i] = 1;
    window.padsLow[i] *= block;
    window.padsHigh[i] *= block;
    if (llvm::MulOverflow(window.kernel[i], block, window.kernel[i]) ||
        llvm::MulOverflow(window.strides[i], block, window.strides[i]))
      return std::nullopt;
  }
  Shape result = shapeOf(conv);
  return window.resultShape(input, result[1]) == result ? std::optional(window) : std::nullopt;
}

/// Puts a block-major weight's phases in their natural order.
Value sortPhases(GraphBuilder &graph, Value weight, ArrayRef<int64_t> phases) {
  if (isIdentityPermutation(phases))
    return weight;
  Dim channels = floorDiv(shapeOf(weight)[1], phases.size());
  auto parts = llvm::map_to_vector(invertPermutationVector(phases), [&](int64_t place) {
    return graph.sliceAxis(weight, 1, channels * place, channels);
  });
  return graph.concat(parts, 1);
}

/// Makes the convolutions that read `deep` read `wide`. The weight of each is a small image with
/// the channels of `deep`, so depth-to-space turns it into the larger kernel.
void foldIntoReaders(Value deep, Value wide, int64_t block, ChannelOrder order,
                     ArrayRef<int64_t> phases = {}) {
  for (OpOperand &use : llvm::make_early_inc_range(deep.getUses())) {
    auto conv = dyn_cast<ConvOp>(use.getOwner());
    if (!conv || use.getOperandNumber() != 0)
      continue;
    std::optional<Window> window = widen(conv, wide, block, order);
    if (!window)
      continue;
    OpBuilder builder(conv);
    GraphBuilder graph(builder, conv.getWeight().getLoc());
    Shape small = shapeOf(conv.getWeight());
    Shape large{small[0], floorDiv(small[1], block * block), window->kernel[0], window->kernel[1]};
    Value weight = rearrange(sortPhases(graph, conv.getWeight(), phases),
                             spaceToDepth(large, small, block, order).inverse(), graph.location);
    graph.location = builder.getFusedLoc({conv.getLoc(), deep.getLoc()});
    conv.replaceAllUsesWith(graph.conv(wide, weight, conv.getBias(), *window, conv.getGroups()));
  }
}

void foldFocus(ConcatOp concat) {
  std::optional<Focus> focus = matchFocus(concat);
  if (!focus)
    return;
  SmallVector<Location> parts =
      llvm::map_to_vector(concat.getInputs(), std::mem_fn(&Value::getLoc));
  parts.push_back(concat.getLoc());
  OpBuilder builder(concat);
  if (!isIdentityPermutation(focus->phases)) {
    // No reorg has this order, so other readers keep the slices, which are indexing already.
    foldIntoReaders(concat, focus->input, focus->block, ChannelOrder::BlockMajor, focus->phases);
    return;
  }
  concat->replaceAllUsesWith(SpaceToDepthOp::create(builder, builder.getFusedLoc(parts),
                                                    concat.getType(), focus->input, focus->block,
                                                    ChannelOrder::BlockMajor));
}

/// In block-major order, a channels-last pixel's channels stay together.
void makeBlockMajor(DepthToSpaceOp op) {
  Dim deep = shapeOf(op.getInput())[1], channels = shapeOf(op)[1];
  Rearrangement line(deep, {channels, Dim(op.getBlock()) * op.getBlock()}, {1, 0}, deep);
  if (op.getOrder() == ChannelOrder::ChannelMajor && !line.isReshape() &&
      succeeded(reorderInProducer(op.getInput(), 1, line)))
    op.setOrder(ChannelOrder::BlockMajor);
}

void lower(SpaceToDepthOp op) {
  auto map = spaceToDepth(shapeOf(op.getInput()), shapeOf(op), op.getBlock(), op.getOrder());
  op.replaceAllUsesWith(rearrange(op.getInput(), map, op.getLoc()));
}

void lower(DepthToSpaceOp op) {
  auto map = spaceToDepth(shapeOf(op), shapeOf(op.getInput()), op.getBlock(), op.getOrder());
  op.replaceAllUsesWith(rearrange(op.getInput(), map.inverse(), op.getLoc()));
}

struct LowerReorg : impl::LowerReorgPassBase<LowerReorg> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    function.walk([](Operation *op) {
      if (isPermutingView(op) && !isConstantExpression(op->getResult(0)))
        recogniseReorg(op);
    });
    function.walk(foldFocus);
    eraseUnusedOps(function);
    function.walk(makeBlockMajor);
    // Backwards, so that one convolution takes in a whole run of them.
    function.walk<WalkOrder::PostOrder, ReverseIterator>([](SpaceToDepthOp op) {
      foldIntoReaders(op, op.getInput(), op.getBlock(), op.getOrder());
    });
    if (!foldOnly) {
      function.walk([](SpaceToDepthOp op) { lower(op); });
      function.walk([](DepthToSpaceOp op) { lower(op); });
    }
    eraseUnusedOps(function);
  }
};

} // namespace
} // namespace tinsmith::tin
