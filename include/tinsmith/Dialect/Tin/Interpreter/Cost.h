// What it may cost to compute a constant while compiling.
#pragma once

#include "mlir/IR/Operation.h"

namespace tinsmith::tin {

/// The limits on the elements that one fold expands to, and on its multiplications. They keep it to
/// about a second; the compiled model does more than that faster.
constexpr double kMostExpandedElements = 1 << 24, kMostProducts = 1 << 30;

/// Infinite for a symbolic shape.
double sizeOf(mlir::Value value);
/// The terms of all of the elements of its result.
double productsOf(mlir::Operation *op);

} // namespace tinsmith::tin
