// The quantized weights of a matmul, and their form as the operands of a `tin.block_matmul`.
#pragma once

#include "tinsmith/Conversion/Kernels/ConstantMatrix.h"

namespace tinsmith::integer {

/// Layers can share one `tin.block_matmul` if this is equal.
struct BlockFormat {
  int64_t bits, blockSize, blocksPerScale;
  bool hasZeroPoints, hasBf16Scales;

  bool operator==(const BlockFormat &) const = default;
};

struct BlockLayer {
  /// Absent unless the operands are constant, and the scales and zero points change only between
  /// blocks of the depth.
  static std::optional<BlockLayer> of(tin::DequantizeOp weights);

  kernels::ConstantMatrix integers, scales, zeroPoints;
  BlockFormat format;
  /// Added to the integers and the zero points, it makes them levels.
  int offset;
};

struct BlockOperands {
  /// The layers side by side. Each starts a strip.
  static BlockOperands pack(llvm::ArrayRef<BlockLayer> layers);

  tin::Array weights, scales, zeroPoints;
  llvm::SmallVector<int64_t> firstColumns;
  int64_t columns = 0;
};

} // namespace tinsmith::integer
