// Space-to-depth and depth-to-space, and the ways in which exporters spell them.
#pragma once

#include "Rearrangement.h"

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::tin {

/// What space-to-depth does. Depth-to-space is the inverse.
Rearrangement spaceToDepth(llvm::ArrayRef<Dim> wide, llvm::ArrayRef<Dim> deep, int64_t block,
                           ChannelOrder order);

/// Gives the users of a view a reorg instead, where the views up to it amount to one.
void recogniseReorg(mlir::Operation *view);

/// Strided slices of one image, joined along the channels: a block-major space-to-depth, but for
/// the order of the phases.
struct Focus {
  mlir::Value input;
  int64_t block;
  /// For each slice, `y * block + x` of the pixel at which it starts.
  Permutation phases;
};
std::optional<Focus> matchFocus(ConcatOp concat);

} // namespace tinsmith::tin
