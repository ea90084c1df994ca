// The composites that only move elements: tiles, and blocks of pixels into channels and back.
#include "Checks.h"

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

LogicalResult verifyBlocks(Operation *op, int64_t block) {
  if (failed(expectCount(op, "axes", rankOf(op->getOperand(0)), 4)))
    return failure();
  if (block < 1 || !llvm::isInt<32>(block))
    return op->emitOpError("expects a positive block size, but has ") << block;
  return success();
}

/// `deep` is the side with more channels. A dynamic dimension may be spelt in any way.
LogicalResult verifyExchange(Operation *op, Value wide, Value deep, int64_t block) {
  if (failed(expectCount(op, "axes", rankOf(op->getResult(0)), 4)))
    return failure();
  Shape w = shapeOf(wide), d = shapeOf(deep);
  if (w[0] != d[0] || provablyDifferent(w[1] * block * block, d[1]) ||
      provablyDifferent(w[2], d[2] * block) || provablyDifferent(w[3], d[3] * block))
    return op->emitOpError("cannot exchange ")
           << str(w) << " and " << str(d) << " in blocks of " << block;
  return success();
}

/// An image as `[n, c, row, y, column, x]`, where `(y, x)` is a pixel of a block.
Shape inBlocks(Value wide, Value deep, int64_t block) {
  Shape w = shapeOf(wide), d = shapeOf(deep);
  return {w[0], w[1], d[2], block, d[3], block};
}

/// The order of those axes on the side that has more channels.
SmallVector<int64_t> deepOrder(ChannelOrder order) {
  if (order == ChannelOrder::BlockMajor)
    return {0, 3, 5, 1, 2, 4};
  return {0, 1, 3, 5, 2, 4};
}

} // namespace

LogicalResult TileOp::verify() {
  if (anyNegative(getRepeats()))
    return emitOpError("expects repeats that are not negative, but has ") << str(getRepeats());
  return success();
}

Shape TileOp::inferShape() {
  Shape input = shapeOf(getInput()), result(std::max(input.size(), getRepeats().size()), 1);
  for (ArrayRef<Dim> factors : {ArrayRef(input), getRepeats()})
    for (auto [extent, factor] : llvm::zip(llvm::reverse(result), llvm::reverse(factors)))
      extent *= factor;
  return result;
}

SmallVector<Value> TileOp::decompose(GraphBuilder &graph) {
  Shape input = shapeOf(getInput()), result = shapeOf(*this), repeats(getRepeats()), once, repeated;
  for (Shape *shape : {&input, &repeats})
    shape->insert(shape->begin(), result.size() - shape->size(), 1);
  for (auto [extent, count] : llvm::zip_equal(input, repeats)) {
    if (count != 1) {
      once.push_back(1);
      repeated.push_back(count);
    }
    if (count == 1 || extent != 1) {
      once.push_back(extent);
      repeated.push_back(extent);
    }
  }
  if (repeated == result)
    return {graph.broadcast(getInput(), repeated)};
  return {graph.reshape(graph.broadcast(graph.reshape(getInput(), once), repeated), result)};
}

LogicalResult SpaceToDepthOp::verify() { return verifyBlocks(*this, getBlock()); }

Shape SpaceToDepthOp::inferShape() {
  Shape s = shapeOf(getInput());
  int64_t block = getBlock();
  return {s[0], s[1] * block * block, floorDiv(s[2], block), floorDiv(s[3], block)};
}

LogicalResult SpaceToDepthOp::verifyResultShape() {
  return verifyExchange(*this, getInput(), getResult(), getBlock());
}

SmallVector<Value> SpaceToDepthOp::decompose(GraphBuilder &graph) {
  Value blocks = graph.reshape(getInput(), inBlocks(getInput(), *this, getBlock()));
  return {graph.reshape(graph.transpose(blocks, deepOrder(getOrder())), shapeOf(*this))};
}

LogicalResult DepthToSpaceOp::verify() { return verifyBlocks(*this, getBlock()); }

Shape DepthToSpaceOp::inferShape() {
  Shape s = shapeOf(getInput());
  int64_t block = getBlock();
  return {s[0], floorDiv(s[1], block * block), s[2] * block, s[3] * block};
}

LogicalResult DepthToSpaceOp::verifyResultShape() {
  return verifyExchange(*this, getResult(), getInput(), getBlock());
}

SmallVector<Value> DepthToSpaceOp::decompose(GraphBuilder &graph) {
  SmallVector<int64_t> order = deepOrder(getOrder());
  Shape blocks = inBlocks(*this, getInput(), getBlock());
  Value split = graph.reshape(getInput(), applyPermutation(ArrayRef<Dim>(blocks), order));
  return {graph.reshape(graph.transpose(split, invertPermutationVector(order)), shapeOf(*this))};
}

} // namespace tinsmith::tin
