// What decides the ways in which the CPU can compute a kernel's matmul or convolution.
#pragma once

#include "Instructions.h"
#include "Packing.h"

#include "tinsmith/Conversion/Kernels/Contraction.h"

namespace tinsmith::cpu {

using kernels::Contraction;

/// On a convolution that must add the products of its own window and no others.
constexpr llvm::StringLiteral kDirect = "tin.direct";
/// The columns of a strip of weights: whole vectors on every processor.
constexpr int64_t kWeightStripWidth = 16;

struct Gemm {
  /// Absent unless the anchor is a contraction whose left operand is strided along the sum.
  static std::optional<Gemm> of(const kernels::Accesses &accesses);

  bool canTake(const Instruction &instruction) const;
  /// Whether the right operand can be read where it lies, a vector of columns at a time.
  bool canStreamWeights() const;
  /// Whether that operand is a matmul's weights that stay quantized in memory.
  bool hasQuantizedWeights() const;
  /// Whether it is floats in strips, which need no packing for any number of rows.
  bool hasWeightsInStrips() const;
  bool canSplitDepth(const Instruction &instruction, int64_t kBlocks) const;
  bool canUseWinograd() const;
  /// Along the last axis alone, where both cannot be taken.
  bool canUseRowWinograd() const;

  Contraction problem;
  /// Along the sum.
  tin::Dim lhsStride;
  /// Whether each tap along the last axis starts where the one before it ends.
  bool hasAdjacentTaps = false;
  /// For a constant, which is packed at compile time. Anything else is packed for each block of
  /// rows.
  std::optional<PackedOperand> weights;
};

/// False if a constant operand has floats that f16 cannot hold: huge ones, or only tiny ones.
bool constantsFitF16(tin::KernelOp kernel);
/// Whether a kernel is a stage of a chain, whose images it computes row by row.
bool isInChain(tin::KernelOp kernel);

} // namespace tinsmith::cpu
