// Expressions of named dimensions as tensors, with as few nodes as can be found.
#pragma once

#include "Graph.h"

namespace tinsmith::exporter {

/// A vector of int64.
Tensor extents(Graph &graph, llvm::ArrayRef<Dim> dims);
/// An int64 of rank 0.
Tensor scalarExtent(Graph &graph, const Dim &dim);
/// The same as `extents`, where that is a constant or the whole shape of a tensor; else nothing.
Tensor findExtents(Graph &graph, llvm::ArrayRef<Dim> dims);
/// Whether a tensor has this extent, so that no arithmetic is needed.
bool canBeRead(const Graph &graph, const Dim &dim);

} // namespace tinsmith::exporter
