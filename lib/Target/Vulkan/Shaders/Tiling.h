// How a workgroup divides a GEMM's tile among its threads.
#pragma once

#include "tinsmith/Conversion/Kernels/Contraction.h"
#include "tinsmith/Dialect/Tin/IR/Codegen.h"
#include "tinsmith/Target/Vulkan/Variant.h"

namespace tinsmith::vulkan {

/// What a GEMM shader multiplies with. Those on f16 round their operands, and `mul.i8` takes the
/// words apart where the device has no dot product.
constexpr llvm::StringLiteral kFma = "fma", kFmaF16 = "fma.f16",
                              kCooperativeMatrix = "cooperative_matrix", kSuDot = "sudot",
                              kMulInt8 = "mul.i8";

inline bool roundsToF16(llvm::StringRef instruction) {
  return instruction == kFmaF16 || instruction == kCooperativeMatrix;
}

/// The sum advances in quads: vectors of four words. A worker is a thread or, with cooperative
/// matrices, a subgroup.
struct Tiling {
  /// What one worker sums up.
  int64_t workerRows, workerColumns;
  /// A workgroup's workers. Those along the third axis, the slices, divide each sum among them.
  int64_t down, across, slices;
  /// What a slice adds between two barriers.
  int64_t quads;
  int64_t threadsPerWorker = 1;

  int64_t rows() const { return down * workerRows; }
  int64_t columns() const { return across * workerColumns; }
  int64_t threads() const { return down * across * slices * threadsPerWorker; }
  int64_t quadsPerRound() const { return slices * quads; }
  bool usesMatrices() const { return threadsPerWorker > 1; }
  /// The strides of the two tiles in shared memory, in vectors. The excess spreads rows over the
  /// banks, and keeps them aligned for matrices.
  int64_t lhsStride() const { return quadsPerRound() + 1 + usesMatrices(); }
  int64_t rhsStride() const { return columns() / 4 + 2 * usesMatrices(); }
  bool sumsThroughMemory() const { return slices > 1 || usesMatrices(); }
  bool operator==(const Tiling &) const = default;

  /// A lowering's tile is a worker's rows, columns and words of the sum between two barriers.
  static Tiling of(const tin::LoweringSpec &x, const Variant &variant) {
    return {x.tile[0],
            x.tile[1],
            x.workgroup[0],
            x.workgroup[1],
            x.workgroup[2],
            x.tile[2] / 4,
            x.instruction == kCooperativeMatrix ? variant.matrices->subgroup : 1};
  }
  tin::LoweringSpec toLowering(llvm::StringRef instruction) const {
    return {.method = tin::LoweringMethod::Gemm,
            .instruction = instruction,
            .tile = {workerRows, workerColumns, 4 * quads},
            .workgroup = {down, across, slices}};
  }
};

inline tin::Dim quadsPerTap(const kernels::Contraction &problem) {
  return ceilDiv(problem.stepsPerTap(), 4);
}

} // namespace tinsmith::vulkan
