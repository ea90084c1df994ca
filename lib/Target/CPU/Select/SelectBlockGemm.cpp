// Chooses the instruction and the tile of a `tin.block_matmul`.
#include "Select.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

/// Few enough for threads to share a prompt's rows, and enough to hide reading the weights again.
constexpr int64_t kMostRowsInBlock = 132;

const Instruction &instructionFor(BlockMatMulOp op, const Target &target, bool isOneRow) {
  return *bestInstruction(target, [&](const Instruction &x) {
    return fitsBlockGemm(op, x) && (x.m == 1 || !isOneRow);
  });
}

/// One strip at a time reads the weights in the order in which they lie.
LoweringSpec forOneRow(BlockMatMulOp op, const Target &target) {
  return {.method = LoweringMethod::BlockGemm,
          .instruction = instructionFor(op, target, /*isOneRow=*/true).name,
          .tile = {1, BlockMatMulOp::kStripWidth},
          .block = 1,
          .prefetchWeights = true};
}

LoweringSpec forManyRows(BlockMatMulOp op, const Target &target) {
  const Instruction &instruction = instructionFor(op, target, /*isOneRow=*/false);
  // An accumulator is two registers, one for the block's integers and one for the floats.
  int64_t rows = target.vectorRegisters < 32 ? 2 : instruction.lhs == NumberKind::S8 ? 4 : 6;
  int64_t depth = *shapeOf(op.getInput()).back().constant();
  int64_t cached = std::min(target.level2Bytes / 4 / std::max<int64_t>(depth, 1), kMostRowsInBlock);
  int64_t all = product(ArrayRef<Dim>(shapeOf(op)).drop_back()).constant().value_or(cached);
  return {.method = LoweringMethod::BlockGemm,
          .instruction = instruction.name,
          .tile = {rows, 2 * target.floatLanes()},
          .block = std::max<int64_t>(std::min(cached, all + rows - 1) / rows, 1) * rows,
          .prefetchWeights = true};
}

} // namespace

Selection selectBlockGemm(BlockMatMulOp op, const Target &target) {
  Dim rows = product(ArrayRef<Dim>(shapeOf(op)).drop_back());
  if (provablyAtMost(rows, 1))
    return {forOneRow(op, target)};
  Selection selection{forManyRows(op, target)};
  if (!provablyBelow(1, rows))
    selection.version = {rows, 1, forOneRow(op, target)};
  return selection;
}

} // namespace tinsmith::cpu
