// Folds the reordering of channels or columns into the weights of a neighbour.
#pragma once

#include "Rearrangement.h"

#include "mlir/IR/Operation.h"

namespace tinsmith::tin {

/// Changes the convolution or matmul that makes `value`, and the elementwise ops after it, so that
/// each line along `axis` comes out as `line` would leave it. Fails, changing nothing, unless the
/// weights are constant and no value on the way has another user.
mlir::LogicalResult reorderInProducer(mlir::Value value, int64_t axis, const Rearrangement &line);

/// Folds the views beside each matmul that keep elements within their rows into its matrix. Returns
/// whether any folded.
bool foldViewsIntoMatrices(mlir::Operation *root);

} // namespace tinsmith::tin
