// The pass that makes convolutions and pools channels-last.
#include "tinsmith/Dialect/Tin/Layout/Passes.h"

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_CHANNELSLASTPASS
#include "tinsmith/Dialect/Tin/Layout/Passes.h.inc"

namespace {

constexpr int64_t kMaxSpatialAxes = 3;

/// Whether the channels are on axis 1, and the op can have them last.
bool hasChannelsFirst(Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<ConvOp, ConvTransposeOp, PoolOp, GroupNormOp>(
          [](auto layer) { return !layer.getChannelsLast(); })
      .Default(false);
}

void makeChannelsLast(Operation *op) {
  Value result = op->getResult(0);
  if (rankOf(result) < 3 || rankOf(result) > 2 + kMaxSpatialAxes)
    return;
  SmallVector<int64_t> toLast = axesFrom(0, result);
  std::rotate(toLast.begin() + 1, toLast.begin() + 2, toLast.end());

  OpBuilder builder(op);
  GraphBuilder graph(builder, op->getLoc());
  op->setOperand(0, graph.transpose(op->getOperand(0), toLast));
  Shape shape(applyPermutation(ArrayRef<Dim>(shapeOf(result)), toLast));
  result.setType(tensorType(shape, elementTypeOf(result)));
  op->setAttr("channels_last", builder.getUnitAttr());
  builder.setInsertionPointAfter(op);
  Value restored = graph.transpose(result, invertPermutationVector(toLast));
  result.replaceAllUsesExcept(restored, restored.getDefiningOp());
}

struct ChannelsLast : impl::ChannelsLastPassBase<ChannelsLast> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (hasChannelsFirst(op))
        makeChannelsLast(op);
    });
  }
};

} // namespace
} // namespace tinsmith::tin
