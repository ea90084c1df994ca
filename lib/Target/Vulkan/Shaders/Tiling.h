// Sizes a contraction's tile for a group of threads.
#pragma once

#include "tinsmith/Conversion/Kernels/Contraction.h"
#include "tinsmith/Target/Vulkan/Variant.h"

namespace tinsmith::vulkan {

/// The sum advances in quads: vectors of four words. A worker is a thread or, with cooperative
/// matrices, a subgroup.
struct Tiling {
  /// What one worker sums up.
  int64_t workerRows, workerColumns;
  /// A group's workers. Those along the third axis, the slices, divide each sum among them.
  int64_t down, across, slices;
  /// What a slice adds between two barriers.
  int64_t quads;
  int64_t threadsPerWorker = 1;

  int64_t rows() const { return down * workerRows; }
  int64_t columns() const { return across * workerColumns; }
  int64_t threads() const { return down * across * slices * threadsPerWorker; }
  int64_t quadsPerRound() const { return slices * quads; }
  bool usesMatrices() const { return threadsPerWorker > 1; }
  /// The strides of the two tiles in a group's memory, in vectors. The excess spreads rows over the
  /// banks, and keeps them aligned for matrices.
  int64_t lhsStride() const { return quadsPerRound() + 1 + usesMatrices(); }
  int64_t rhsStride() const { return columns() / 4 + 2 * usesMatrices(); }
  bool sumsThroughMemory() const { return slices > 1 || usesMatrices(); }
};

tin::Dim quadsPerTap(const kernels::Contraction &problem);
Tiling chooseTiling(const kernels::Contraction &problem, const Variant &variant, bool inHalves);

} // namespace tinsmith::vulkan
