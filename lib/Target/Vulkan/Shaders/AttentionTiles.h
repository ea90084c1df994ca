// How a shader of attention for many queries is cut into blocks, and what those cost.
#pragma once

#include "Specializer.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

namespace tinsmith::vulkan {

constexpr int64_t kThreadsPerQuery = 8, kMostBlockKeys = 128;
/// Of one thread.
constexpr int64_t kMostOwnQueries = 4, kMostOwnScores = 32;

/// A workgroup's queries, and the keys that it takes at once. Sizes are in vectors, and lengths
/// those of arrays in shared memory.
struct AttentionTiles {
  AttentionTiles(tin::AttentionOp op, int64_t queries, int64_t keys, bool hasMatrices);

  int64_t threads() const { return queries / ownQueries * kThreadsPerQuery; }
  int64_t ownColumns() const { return llvm::divideCeilSigned(width, kThreadsPerQuery); }
  /// Between rows. An odd one spreads them over the banks. For matrices it must keep them aligned.
  int64_t headStride() const { return hasMatrices ? depth + 2 : std::max(depth, width) | 1; }
  /// Without matrices, it counts single weights.
  int64_t weightStride() const { return hasMatrices ? keys / kLanes + 2 : keys + kLanes; }
  int64_t sumStride() const { return std::max(keys / kLanes, width) + 1; }

  int64_t queryLength() const { return queries * headStride(); }
  /// The values take the place of the keys. For matrices they have a row for each of their columns.
  int64_t keyLength() const {
    return std::max(keys * headStride(), hasMatrices ? kLanes * width * weightStride() : 0);
  }
  int64_t weightLength() const { return queries * weightStride(); }
  int64_t sumLength() const { return queries * sumStride(); }
  int64_t exchangeLength() const { return queries * kThreadsPerQuery; }
  int64_t sharedBytes() const;
  /// Whether it is whole matrices of the variant's shape, if it has any, and within its limits.
  bool fits(const Variant &variant) const;

  int64_t queries, keys, depth, width;
  bool hasMatrices;
  /// Of each thread. With matrices there is one.
  int64_t ownQueries = 1;
};

/// Whether there are any tiles with cooperative matrices, and the operands are stored in f16.
bool fitsMatrixAttention(tin::AttentionOp op, const Variant &variant);

Choices<AttentionTiles> attentionTilesOf(const ShaderBuilder &builder,
                                         const tin::LoweringSpec &lowering);

/// Gives each workgroup a block of one head's queries.
void forEachQueryBlock(Specializer &constants, tin::AttentionOp op, const Dim &blockQueries,
                       llvm::function_ref<void(const Shape &head, const Dim &firstQuery)> body);

/// Of the values that the threads of a row of queries have left in an array, one each.
mlir::Value combineParts(ShaderBuilder &builder, mlir::Value array, const Dim &row,
                         ShaderBuilder::Combine combine);

} // namespace tinsmith::vulkan
