// Sizes a contraction's register tile and cache block for a target.
#pragma once

#include "tinsmith/Conversion/Kernels/Contraction.h"

#include "tinsmith/Target/CPU/Target.h"

namespace tinsmith::cpu {

using kernels::Contraction;

struct Tiling {
  /// A tile keeps `rows` times `vectors` sums in registers.
  int64_t rows = 1, vectors = 1;
  /// The tiles that use one panel of the right operand before the next panel is read.
  int64_t tilesPerBlock = 1;
  /// Whether panels come from so far away that the next one should be asked for early.
  bool prefetches = false;
};

/// `packsPanels` says that the right operand is not a constant, and is packed for each block,
/// and `widensRows` that the left one is read as `WideRows`.
Tiling chooseTiling(const Contraction &problem, const Target &target, bool packsPanels,
                    bool widensRows);

} // namespace tinsmith::cpu
