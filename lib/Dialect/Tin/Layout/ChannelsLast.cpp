// The pass that makes convolutions and pools channels-last.
#include "tinsmith/Dialect/Tin/Layout/Passes.h"

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_CHANNELSLASTPASS
#include "tinsmith/Dialect/Tin/Layout/Passes.h.inc"

namespace {

constexpr size_t kMaxSpatialAxes = 3;

template <typename Op>
void makeChannelsLast(Op op) {
  if (op.getChannelsLast() || op.getStrides().size() > kMaxSpatialAxes)
    return;
  Value result = op.getResult();
  auto toLast = llvm::to_vector(llvm::seq(rankOf(result)));
  std::rotate(toLast.begin() + 1, toLast.begin() + 2, toLast.end());

  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  op.getInputMutable().set(graph.transpose(op.getInput(), toLast));
  op.setChannelsLast(true);
  Shape shape = shapeOf(result);
  result.setType(tensorType(applyPermutation(ArrayRef(shape), toLast), elementTypeOf(result)));
  builder.setInsertionPointAfter(op);
  Value restored = graph.transpose(result, invertPermutationVector(toLast));
  result.replaceAllUsesExcept(restored, restored.getDefiningOp());
}

struct ChannelsLast : impl::ChannelsLastPassBase<ChannelsLast> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (auto conv = dyn_cast<ConvOp>(op))
        makeChannelsLast(conv);
      else if (auto pool = dyn_cast<PoolOp>(op))
        makeChannelsLast(pool);
    });
  }
};

} // namespace
} // namespace tinsmith::tin
