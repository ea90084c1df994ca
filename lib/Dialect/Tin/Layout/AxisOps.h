// The ops that work the same under any order of their axes.
#pragma once

#include "mlir/IR/Operation.h"

namespace tinsmith::tin {

/// How many of an op's first operands have the axes of its result. It is 0 for an op that depends
/// on the order of its axes.
unsigned countAlignedOperands(mlir::Operation *op);

/// Renumbers the axes in such an op's attributes, for operands and a result that are transposed by
/// `permutation`.
void permuteAxisAttributes(mlir::Operation *op, llvm::ArrayRef<int64_t> permutation);

} // namespace tinsmith::tin
