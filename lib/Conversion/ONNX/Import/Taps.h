// Reads images between their pixels.
#pragma once

#include "Node.h"

namespace tinsmith::importer {

/// One neighbour along an axis. The index lies inside it.
struct Tap {
  Expr index, weight;
};
using Taps = llvm::SmallVector<Tap, 4>;

/// A tap at a whole `position`, which weighs nothing outside the axis.
Tap tapOrZero(Expr position, Expr weight, const Dim &extent);
/// The two neighbours of each position, with zeros outside the axis.
Taps linearTaps(Expr position, const Dim &extent);

/// `images` is `[N, spatial..., C]`, and `item` says which of them each position reads. Gives a
/// weighted pixel for each combination of one tap of each axis, with the channels as a last axis.
llvm::SmallVector<Expr> weightedPixels(Expr images, Expr item, llvm::ArrayRef<Taps> axes);
Expr sumOf(llvm::ArrayRef<Expr> terms);

} // namespace tinsmith::importer
