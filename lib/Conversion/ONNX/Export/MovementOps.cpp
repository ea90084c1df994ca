// Ops that make tensors, or move whole ones.
#include "Writer.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

/// The other axes are left to broadcasting.
Tensor writeIota(Writer &w, IotaOp op) {
  Shape shape(rankOf(op) - op.getAxis(), 1);
  Dim length = shape[0] = shapeOf(op)[op.getAxis()];
  if (isWorthStoring(shape)) {
    Array array(*constantShape(shape), elementTypeOf(op));
    for (int64_t i = 0; i < array.size(); ++i)
      array.setInteger(i, i);
    return w.constant(array);
  }
  Tensor range = w.add("Range", {w.integer(0), scalarExtent(w, length), w.integer(1)}, length);
  return reshape(w, w.cast(range, elementTypeOf(op)), shape);
}

Tensor writeReshape(Writer &w, ReshapeOp op) {
  Shape shape = shapeOf(op);
  Tensor x = w.compact(op.getInput());
  // Broadcasting adds leading ones by itself.
  if (rankOf(op) >= rankOf(op.getInput()) && withRank(shapeOf(op.getInput()), rankOf(op)) == shape)
    return x;
  if (x.constant() && x.constant().size() == 1)
    return reshape(w, x, {});
  for (auto fuse : {fuseIntoGather, fuseIntoReduction})
    if (Tensor fused = fuse(w, op))
      return fused;
  // A tensor that only lacks leading ones has the same elements.
  bool isWhole = withRank(x.shape, rankOf(op.getInput())) == shapeOf(op.getInput());
  return reshape(w, isWhole ? x : w.full(op.getInput()), shape);
}

Tensor writeTile(Writer &w, TileOp op) {
  Tensor x = reshape(w, w.full(op.getInput()), withRank(shapeOf(op.getInput()), rankOf(op)));
  w.offerDimensions(x);
  return w.add("Tile", {x, extents(w, withRank(op.getRepeats(), rankOf(op)))}, shapeOf(op));
}

Tensor writeConcat(Writer &w, ConcatOp op) {
  auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value x) { return w.full(x); });
  return w.add("Concat", inputs, shapeOf(op), {{"axis", int64_t(op.getAxis())}});
}

template <typename Op>
Tensor writeGather(Writer &w, StringRef opType, Op op) {
  Tensors inputs{w.full(op.getInput()), w.full(op.getIndices())};
  return w.add(opType, inputs, shapeOf(op), {{"axis", int64_t(op.getAxis())}});
}

/// Where two indices are equal, ONNX leaves open which row stays.
Tensor writeScatter(Writer &w, ScatterOp op) {
  Tensor indices = reshape(w, w.full(op.getIndices()), {shapeOf(op.getIndices()).front(), 1});
  return w.add("ScatterND", {w.full(op.getInput()), indices, w.full(op.getUpdates())}, shapeOf(op));
}

Tensor writeSpaceToDepth(Writer &w, SpaceToDepthOp op) {
  Tensor x = w.full(op.getInput());
  Shape shape = shapeOf(op);
  int64_t block = op.getBlock();
  bool isBlockMajor = op.getOrder() == ChannelOrder::BlockMajor || x.shape[1] == 1;
  if (isBlockMajor && x.element().isF32())
    return w.add("SpaceToDepth", x, shape, {{"blocksize", block}});
  x = reshape(w, x, {shape[0], x.shape[1], shape[2], block, shape[3], block});
  return reshape(w, transpose(w, x, isBlockMajor ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4}),
                 shape);
}

Tensor writeDepthToSpace(Writer &w, DepthToSpaceOp op) {
  Tensor x = w.full(op.getInput());
  Shape shape = shapeOf(op), from = x.shape;
  int64_t block = op.getBlock();
  bool isBlockMajor = op.getOrder() == ChannelOrder::BlockMajor || shape[1] == 1;
  // Runtimes have kernels for few of the types that the operator allows.
  if (x.element().isF32() && (isBlockMajor || w.opset >= 11)) {
    NodeAttributes attributes{{"blocksize", block}};
    if (!isBlockMajor)
      attributes.emplace_back("mode", "CRD");
    return w.add("DepthToSpace", x, shape, attributes);
  }
  x = isBlockMajor ? reshape(w, x, {from[0], block, block, shape[1], from[2], from[3]})
                   : reshape(w, x, {from[0], shape[1], block, block, from[2], from[3]});
  return reshape(w, transpose(w, x, isBlockMajor ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3}),
                 shape);
}

} // namespace

Tensor writeExtents(Writer &w, ExtentsOp op) {
  Tensor values = rankOf(op) == 0 ? scalarExtent(w, op.getValues()[0]) : extents(w, op.getValues());
  return reshape(w, w.cast(values, elementTypeOf(op)), shapeOf(op));
}

Tensor writeMovement(Writer &w, Operation *op) {
  return TypeSwitch<Operation *, Tensor>(op)
      .Case([&](BroadcastOp op) { return w.compact(op.getInput()); })
      .Case([&](IotaOp op) { return writeIota(w, op); })
      .Case([&](ReshapeOp op) { return writeReshape(w, op); })
      .Case(
          [&](TransposeOp op) { return transpose(w, w.full(op.getInput()), op.getPermutation()); })
      .Case([&](TileOp op) { return writeTile(w, op); })
      .Case([&](ConcatOp op) { return writeConcat(w, op); })
      .Case([&](PadOp op) {
        Tensor x = w.full(op.getInput());
        return pad(w, x, op.getLow(), op.getHigh(), op.getMode(), w.full(op.getFill()));
      })
      .Case([&](GatherOp op) { return writeGather(w, "Gather", op); })
      .Case([&](GatherElementsOp op) { return writeGather(w, "GatherElements", op); })
      .Case([&](ScatterOp op) { return writeScatter(w, op); })
      .Case([&](SpaceToDepthOp op) { return writeSpaceToDepth(w, op); })
      .Case([&](DepthToSpaceOp op) { return writeDepthToSpace(w, op); })
      .Default(Tensor());
}

} // namespace tinsmith::exporter
