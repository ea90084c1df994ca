// Ensembles of decision trees.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#define GET_OP_CLASSES
#include "tinsmith/Dialect/Tin/IR/TreeOps.h.inc"

namespace tinsmith::tin {

/// What combining with it leaves as it is: 0 for a sum, and else an infinity.
double neutralLeaf(ReduceKind kind);
double combineLeaves(ReduceKind kind, double total, double leaf);

} // namespace tinsmith::tin
