// The pass that turns tiles into broadcasts.
#include "tinsmith/Dialect/Tin/Layout/Passes.h"

#include "Views.h"

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_LOWERTILEPASS
#include "tinsmith/Dialect/Tin/Layout/Passes.h.inc"

namespace {

/// Under the split shape every operand is read in runs, where the tile's shape would need a
/// remainder for each element.
void computeInSplitShape(Operation *user, const Rearrangement &split) {
  if (!llvm::all_of(user->getOperands(),
                    [&](Value operand) { return costOfRearranging(operand, split).has_value(); }))
    return;
  for (OpOperand &operand : user->getOpOperands())
    operand.set(rearrange(operand.get(), split, user->getLoc()));
  Value result = user->getResult(0);
  result.setType(tensorType(split.to(), elementTypeOf(result)));
  Value merged = rearrange(result, split.inverse(), user->getLoc());
  result.replaceAllUsesExcept(merged, merged.getDefiningOp());
}

void lowerTile(TileOp tile, bool onlyBroadcasts) {
  OpBuilder builder(tile);
  GraphBuilder graph(builder, tile.getLoc());
  Value lowered = tile.decompose(graph).front();
  // It merges the two halves of each axis that is really tiled.
  auto merge = lowered.getDefiningOp<ReshapeOp>();
  bool splitsAxes = merge && rankOf(merge.getInput()) > rankOf(tile) &&
                    merge.getInput().getDefiningOp<BroadcastOp>() && lowered != tile.getInput();
  if (splitsAxes && onlyBroadcasts)
    return;
  SetVector<Operation *> users(tile->user_begin(), tile->user_end());
  tile.replaceAllUsesWith(lowered);
  for (Operation *user : users)
    if (splitsAxes && isa<ElementwiseOp>(user))
      computeInSplitShape(user, rearrangementOf(merge).inverse());
}

struct LowerTile : impl::LowerTilePassBase<LowerTile> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](TileOp tile) { lowerTile(tile, foldOnly); });
    eraseUnusedOps(getOperation());
  }
};

} // namespace
} // namespace tinsmith::tin
