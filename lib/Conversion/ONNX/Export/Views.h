// The shortest ways to move a tensor's elements. Chains merge, and small constants fold.
#pragma once

#include "Extents.h"

namespace tinsmith::exporter {

Tensor reshape(Graph &graph, Tensor x, llvm::ArrayRef<Dim> shape);
Tensor transpose(Graph &graph, Tensor x, llvm::ArrayRef<int64_t> permutation);
Tensor expand(Graph &graph, const Tensor &x, llvm::ArrayRef<Dim> shape);
/// A negative amount crops. Only the constant mode reads `fill`.
Tensor pad(Graph &graph, const Tensor &x, llvm::ArrayRef<Dim> low, llvm::ArrayRef<Dim> high,
           tin::PadMode mode, const Tensor &fill);

/// Permutations that swap two axes.
Ints swappingAxes(int64_t rank, int64_t a, int64_t b);
Ints swappingLastAxes(int64_t rank);
/// The tensor that `x` is the transpose of, in its last two axes; else nothing.
Tensor findUntransposed(const Tensor &x);
/// The axes of extent 1 that `from` loses to become `to`, if that is all that changes.
std::optional<Ints> droppedAxes(const Graph &graph, llvm::ArrayRef<Dim> from,
                                llvm::ArrayRef<Dim> to);
/// `shape` with leading ones, up to `rank`.
Shape withRank(llvm::ArrayRef<Dim> shape, int64_t rank);

} // namespace tinsmith::exporter
