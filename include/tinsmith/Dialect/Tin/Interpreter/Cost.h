// What it may cost to compute a constant while compiling.
#pragma once

#include "mlir/IR/Operation.h"

namespace tinsmith::tin {

/// The limits on the elements that one fold expands to, and on its arithmetic. They keep it to
/// about a second; the compiled model does more than that faster.
constexpr double kMostExpandedElements = 1 << 24, kMostOperations = 0x1p31;

/// Infinite for a symbolic shape.
double sizeOf(mlir::Value value);
/// A multiply-add counts as two. Infinite for a symbolic shape.
double operationsOf(mlir::Operation *op);

} // namespace tinsmith::tin
