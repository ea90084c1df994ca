// Moves views across islands: connected ops that can all change their layout together.
#pragma once

#include "mlir/IR/Operation.h"

namespace tinsmith::tin {

/// Gives each island of ops that work under any order of axes the order that needs the fewest
/// transposes around it. Returns whether any changed.
bool chooseAxisOrders(mlir::Operation *root);

/// Gives each island of elementwise ops the shape that needs the fewest views around it. Returns
/// whether any changed.
bool chooseElementwiseShapes(mlir::Operation *root);

} // namespace tinsmith::tin
