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
  /// Whether the result is so large that a tile should ask for its place early.
  bool prefetchesResult = false;
  /// A long sum is done in parts, so that each part of a panel stays in the cache.
  int64_t parts = 1;

  int64_t blockRows() const { return rows * tilesPerBlock; }
  std::string name() const { return std::to_string(rows) + "x" + std::to_string(vectors); }
};

struct WinogradPlan {
  /// The side of a tile of the result. With 0, the convolution is direct.
  int64_t tile = 0;
  /// The register tile, and how many of them make a block.
  int64_t rows = 1, vectors = 1, groups = 1;
  bool prefetches = false;

  std::string name() const;
};

/// Best first. `packsPanels` says that the right operand is not a constant, and is packed for each
/// block, and `widensRows` that the left one is read as `WideRows`. Unless `width` is 0, they all
/// have so many vectors.
std::vector<Tiling> rankTilings(const Contraction &problem, const Target &target, bool packsPanels,
                                bool widensRows, int64_t width);
/// Best first, for f32 with constant weights. The direct way is among them.
std::vector<WinogradPlan> rankWinogradPlans(const Contraction &problem, const Target &target);
/// Along the batch and the two axes.
tin::Shape winogradTiles(const Contraction &problem, int64_t tile);

} // namespace tinsmith::cpu
