// The left operand of a `tin.block_matmul`: a block of rows in int8, in a thread's scratch memory.
#pragma once

#include "Instructions.h"
#include "KernelBuilder.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

namespace tinsmith::cpu {

/// Rows count from the first that was filled. A step is the instruction's K elements of the depth.
class QuantizedRows {
public:
  /// It goes outside the kernel's loops. A block's sum is stored times `sumFactor`.
  QuantizedRows(KernelBuilder &builder, tin::BlockMatMulOp op, const Instruction &instruction,
                int64_t mostRows, int64_t sumFactor);

  void fill(const Dim &first, const Dim &count);
  /// The instruction's operand, for the M rows from this one on.
  mlir::Value levels(const Dim &row, const Dim &block, int64_t step);
  /// These two are in all lanes.
  mlir::Value scale(const Dim &row, const Dim &block);
  mlir::Value sum(const Dim &row, const Dim &block);

private:
  void quantize(const Dim &source, const Dim &row, const Dim &block);
  /// In bytes.
  Dim placeOf(const Dim &row, const Dim &block, int64_t k) const;

  KernelBuilder &builder;
  mlir::Value input;
  const Instruction &instruction;
  const Lanes lanes;
  const int64_t blockSize, blocks, rowBytes, sumFactor;
  /// The latter has a scale and a sum for each block.
  mlir::Value integers, parameters;
};

} // namespace tinsmith::cpu
