// The matmul of operands that are quantized by blocks.
#include "Checks.h"

#include "tinsmith/Dialect/Tin/IR/BlockWeights.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

constexpr StringLiteral kInt8Inputs = "tin.int8_inputs";
constexpr int64_t kStripWidth = BlockMatMulOp::kStripWidth;

/// Scales or zero points, as a matrix with one for each weight.
Expr forEachWeight(GraphBuilder &graph, BlockMatMulOp op, Value parameters) {
  Shape shape = shapeOf(parameters);
  Expr byGroup = Expr(graph, graph.cast(parameters, graph.builder.getF32Type()))
                     .transpose({1, 0, 2})
                     .reshape({shape[1], shape[0] * kStripWidth});
  Expr all(graph,
           graph.repeatEach(byGroup, 0, op.getBlockSize() * int64_t(op.getBlocksPerScale())));
  return all.slice(0, 0, shapeOf(op.getInput()).back()).slice(1, 0, int64_t(op.getColumns()));
}

Expr roundedByBlocks(GraphBuilder &graph, Value input, int64_t blockSize) {
  Shape shape = shapeOf(input), split = shape;
  split.back() = floorDiv(split.back(), blockSize);
  split.push_back(blockSize);
  Expr blocks = Expr(graph, input).reshape(split);
  Expr largest =
      blocks.abs().reduce(ReduceKind::Max, rankOf(input)).max(BlockMatMulOp::kLeastMagnitude);
  Expr levels = (blocks * (largest.like(127) / largest)).apply<RoundOp>();
  return (levels * (largest / 127)).reshape(shape);
}

} // namespace

void allowInt8Inputs(Value weights) {
  if (auto op = weights.getDefiningOp<DequantizeOp>())
    op->setDiscardableAttr(kInt8Inputs, UnitAttr::get(op.getContext()));
}

bool allowsInt8Inputs(Value weights) {
  auto op = weights.getDefiningOp<DequantizeOp>();
  return op && op->hasAttr(kInt8Inputs);
}

Value unpackLevels(GraphBuilder &graph, Value packed, int64_t bits, int64_t columns) {
  Shape shape = shapeOf(packed);
  Dim strips = shape[0], words = shape[1] * shape[2];
  Expr levels = Expr(graph, packed).reshape({strips, words, 1, kStripWidth, 4});
  if (bits == 4) {
    // A kernel that knows the row knows this shift, which it would not if that were a constant's.
    Expr shifts = indicesAlong(graph, 2, 2, 5).as(levels.type()) * 4;
    levels = (levels >> shifts) & 15;
  }
  return levels.transpose({1, 2, 4, 0, 3})
      .reshape({words * (32 / bits), strips * kStripWidth})
      .slice(1, 0, columns);
}

int64_t BlockMatMulOp::getBlockSize() {
  return getWeights().getType().getDimSize(2) * 32 / int64_t(getBits());
}

LogicalResult BlockMatMulOp::verify() {
  if (getBits() != 4 && getBits() != 8)
    return emitOpError("expects 4 or 8 bits, but has ") << getBits();
  if (failed(expectRankAtLeast(*this, getInput(), 2)))
    return failure();
  if (rankOf(getWeights()) != 5 || !constantShape(shapeOf(getWeights())) ||
      (getBlockSize() != 16 && getBlockSize() != 32))
    return emitOpError("expects static weights of rank 5, in blocks of 16 or 32");
  auto columns = int64_t(getColumns()), group = int64_t(getBlocksPerScale());
  if (!llvm::isUInt<31>(columns) || !llvm::isUInt<24>(group) || columns == 0 || group == 0)
    return emitOpError("expects a positive number of columns, and of blocks for each scale");
  Shape weights = shapeOf(getWeights()), input = shapeOf(getInput());
  Dim strips = ceilDiv(columns, kStripWidth), blocks = weights[1];
  input.back() = blocks * getBlockSize();
  Shape parameters{strips, ceilDiv(blocks, group), kStripWidth};
  return failure(
      failed(expectShape(*this, "weights", getWeights(),
                         {strips, blocks, weights[2], kStripWidth, 4})) ||
      failed(expectShape(*this, "input", getInput(), input)) ||
      failed(expectShape(*this, "scales", getScales(), parameters)) ||
      (getZeroPoints() && failed(expectShape(*this, "zero points", getZeroPoints(), parameters))));
}

Shape BlockMatMulOp::inferShape() {
  Shape shape = shapeOf(getInput());
  shape.back() = int64_t(getColumns());
  return shape;
}

Shape BlockMatMulOp::getOperationFactors() {
  return {2, product(shapeOf(getInput())), int64_t(getColumns())};
}

SmallVector<Value> BlockMatMulOp::decompose(GraphBuilder &graph) {
  auto bits = int64_t(getBits());
  Expr levels = Expr(graph, unpackLevels(graph, getWeights(), bits, int64_t(getColumns())))
                    .as(graph.builder.getF32Type());
  Expr zeroPoints =
      getZeroPoints() ? forEachWeight(graph, *this, getZeroPoints()) : levels.like(1 << (bits - 1));
  Expr weights = (levels - zeroPoints) * forEachWeight(graph, *this, getScales());
  return {graph.matmul(roundedByBlocks(graph, getInput(), getBlockSize()), weights)};
}

} // namespace tinsmith::tin
