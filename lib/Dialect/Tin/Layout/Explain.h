// Tells the user why the reshapes and transposes of a graph are there.
#pragma once

#include "mlir/IR/Operation.h"

namespace tinsmith::tin {

/// Emits a remark for each reshape and transpose: what holds it in place, and what it costs.
void explainViews(mlir::Operation *root);

} // namespace tinsmith::tin
