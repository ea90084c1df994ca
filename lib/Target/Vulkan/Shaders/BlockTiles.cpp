// How the workgroups of a `tin.block_matmul` divide it, and what that costs.
#include "BlockTiles.h"

using namespace mlir;
using namespace tinsmith::tin;
using llvm::divideCeilSigned;

namespace tinsmith::vulkan {
namespace {

/// Of a thread, where a decoder checks a draft. More would spill on Intel's GPUs.
constexpr int64_t kDraftRowsOfThread = 4;
/// The slices are as many as leave about so many workgroups, of so many threads.
constexpr int64_t kEnoughBlockGroups = 128, kBlockThreads = 128;

/// A few rows leave most threads to the depth. The slices follow from the weights alone, so that a
/// row gets the same bits with any choice, and beside any other rows.
std::vector<BlockTiles> forFewRows(BlockTiles tiles, int64_t rows, int64_t vectors,
                                   int64_t blocks) {
  auto fits = [&] { return tiles.sharedBytes() <= Variant().sharedBytes(); };
  tiles.rows = kDraftRowsOfThread;
  tiles.across =
      std::clamp<int64_t>(llvm::bit_floor<uint64_t>(vectors / kEnoughBlockGroups), 4, 32);
  int64_t most = kBlockThreads / tiles.across;
  do {
    // No more than take equally many turns.
    tiles.blocks = tiles.slices = divideCeilSigned(blocks, divideCeilSigned(blocks, most));
  } while (!fits() && --most > 0);
  tiles.rows = std::min(rows, kDraftRowsOfThread);
  tiles.blocks = int64_t(llvm::alignTo(blocks, tiles.slices));
  while (!fits())
    tiles.blocks -= tiles.slices;

  std::vector<BlockTiles> all;
  // Four threads read one strip.
  for (tiles.across = 4; tiles.across <= kBlockThreads; tiles.across *= 2)
    all.push_back(tiles);
  return all;
}

std::vector<BlockTiles> forManyRows(BlockTiles tiles) {
  std::vector<BlockTiles> all;
  for (tiles.rows = 2; tiles.rows <= kMostBlockRows; tiles.rows *= 2)
    for (tiles.down = 2; tiles.down <= 16; tiles.down *= 2)
      for (tiles.across = 8; tiles.across <= 64; tiles.across *= 2)
        for (tiles.blocks = 1; tiles.blocks <= 8 && tiles.threads() >= 64; tiles.blocks *= 2)
          all.push_back(tiles);
  return all;
}

Specialization describeBlocks(BlockMatMulOp op, const BlockTiles &tiles, const Count &groups) {
  // In instructions: of a thread's start, of a row's epilogue, of rounding a quad, and of a block's
  // scales for each row.
  constexpr float kStartCost = 60, kResultCost = 24, kRoundingCost = 30, kScaleCost = 16;
  constexpr int64_t kOtherRegisters = 44;
  int64_t blocks = *shapeOf(op.getWeights())[1].constant();
  auto quads = float(tiles.stride - 1), rows = float(tiles.rows);
  auto rounds = float(divideCeilSigned(blocks, tiles.blocks));
  float staged = rounds * float(divideCeilSigned(tiles.slots(), tiles.threads()));
  auto turns = float(divideCeilSigned(blocks, tiles.slices));
  // Without dot products, a quad is four words, and four times the work.
  auto words = float(tiles.quadBytes) / kLanes;
  float turn = quads * words * kLanes * (rows + 2) + kScaleCost * (rows + 1);
  return {
      .sharedBytes = uint32_t(tiles.sharedBytes()),
      .registers = uint32_t(kOtherRegisters + 3 * kLanes * tiles.rows),
      .steps = {{groups,
                 kStartCost + kResultCost * rows + kRoundingCost * quads * staged + turns * turn,
                 quads * words * (staged + turns * rows) + kLanes * rows * float(tiles.slices - 1),
                 2 * kLanes * quads * staged + turns * (quads * float(op.getBits()) / 2 + kLanes),
                 2 + 2 * staged + turns}}};
}

} // namespace

BlockTiles BlockTiles::of(BlockMatMulOp op, const LoweringSpec &x) {
  int64_t quadBytes = x.instruction == kBlockDot ? 4 : 16;
  if (x.tile.empty())
    return {strideOf(op), quadBytes};
  return {strideOf(op),   quadBytes,      x.tile[0],     x.tile[1],
          x.workgroup[0], x.workgroup[1], x.workgroup[2]};
}

Choices<BlockTiles> blockTilesOf(const ShaderBuilder &builder, const LoweringSpec &lowering) {
  KernelOp kernel = builder.kernel;
  auto op = cast<BlockMatMulOp>(kernel.getAnchor());
  Dim allRows = product(ArrayRef<Dim>(shapeOf(op)).drop_back());
  int64_t blocks = *shapeOf(op.getWeights())[1].constant();
  bool hasFewRows = lowering.block > 0 && lowering.block <= kMostDraftRows;
  Choices<BlockTiles> choices(kernel);
  Extent rows = hasFewRows ? choices.extent(allRows, lowering.block)
                           : choices.manyRows(allRows, lowering.block);
  Extent vectors{divideCeilSigned(int64_t(op.getColumns()), kLanes)};
  std::vector<BlockTiles> all{BlockTiles::of(op, lowering)};
  if (lowering.tile.empty())
    all = hasFewRows ? forFewRows(all[0], lowering.block, vectors.typical, blocks)
                     : forManyRows(all[0]);
  for (const BlockTiles &tiles : all)
    choices.add(
        tiles, tiles.threads(),
        describeBlocks(op, tiles,
                       countOf({{rows, tiles.down * tiles.rows}, {vectors, tiles.across}})));
  choices.keepShortlist(double(rows.typical) * double(op.getColumns()) *
                        double(blocks * op.getBlockSize()));
  return choices;
}

} // namespace tinsmith::vulkan
