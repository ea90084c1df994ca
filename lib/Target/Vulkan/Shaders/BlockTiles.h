// How the workgroups of a `tin.block_matmul` divide it, and what that costs.
#pragma once

#include "Choices.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

namespace tinsmith::vulkan {

/// What the shader multiplies with.
constexpr llvm::StringLiteral kBlockDot = "sdot", kBlockFma = "fma";
/// Of one thread.
constexpr int64_t kMostBlockRows = 8;

struct BlockTiles {
  /// Of a block in shared memory, in quads of four steps. An odd one spreads blocks over the banks.
  static int64_t strideOf(tin::BlockMatMulOp op) { return op.getBlockSize() / kLanes + 1; }
  /// From its `tile` and its `workgroup`, if it has them.
  static BlockTiles of(tin::BlockMatMulOp op, const tin::LoweringSpec &lowering);

  int64_t threads() const { return down * across * slices; }
  /// The lengths of arrays in shared memory. A slot is one block of one row.
  int64_t slots() const { return down * rows * blocks; }
  int64_t levels() const { return slots() * stride; }
  int64_t partialSums() const { return rows * threads(); }
  int64_t sharedBytes() const {
    return levels() * quadBytes + 8 * slots() + (slices > 1 ? 16 * partialSums() : 0);
  }

  int64_t stride, quadBytes;
  /// A thread's rows, and the blocks of a round.
  int64_t rows = 1, blocks = 1;
  /// A workgroup's threads. The slices divide the blocks of each sum among them.
  int64_t down = 1, across = 1, slices = 1;
};

Choices<BlockTiles> blockTilesOf(const ShaderBuilder &builder, const tin::LoweringSpec &lowering);

} // namespace tinsmith::vulkan
