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

/// The shapes before and after the broadcast. An axis that is really tiled becomes two.
struct SplitShapes {
  Shape input, result;
};

SplitShapes splitShapes(TileOp tile) {
  auto padded = [&](ArrayRef<Dim> dims) {
    Shape all(rankOf(tile) - dims.size(), 1);
    llvm::append_range(all, dims);
    return all;
  };
  Shape extents = padded(shapeOf(tile.getInput())), repeats = padded(tile.getRepeats());
  SplitShapes split;
  for (auto [extent, count] : llvm::zip_equal(extents, repeats)) {
    if (count != 1) {
      split.input.push_back(1);
      split.result.push_back(count);
    }
    if (count == 1 || extent != 1) {
      split.input.push_back(extent);
      split.result.push_back(extent);
    }
  }
  return split;
}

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

void lower(TileOp tile, bool onlyBroadcasts) {
  SplitShapes split = splitShapes(tile);
  Shape shape = shapeOf(tile);
  OpBuilder builder(tile);
  GraphBuilder graph(builder, tile.getLoc());
  if (split.result == shape) {
    tile.replaceAllUsesWith(graph.broadcast(tile.getInput(), shape));
    return;
  }
  if (onlyBroadcasts)
    return;
  SetVector<Operation *> users(tile->user_begin(), tile->user_end());
  Value repeated = graph.broadcast(graph.reshape(tile.getInput(), split.input), split.result);
  tile.replaceAllUsesWith(graph.reshape(repeated, shape));
  for (Operation *user : users)
    if (isa<ElementwiseOp>(user))
      computeInSplitShape(user, Rearrangement::reshape(shape, split.result));
}

struct LowerTile : impl::LowerTilePassBase<LowerTile> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](TileOp tile) { lower(tile, foldOnly); });
    eraseUnusedOps(getOperation());
  }
};

} // namespace
} // namespace tinsmith::tin
