// Circular and hyperbolic functions of f32, and their inverses.
#pragma once

#include "mlir/IR/Builders.h"

namespace tinsmith::vulkan {

/// What replaces such an op, to a few units in the last place. Null for any other op.
mlir::Value expandTrigonometry(mlir::ImplicitLocOpBuilder &b, mlir::Operation *op);

} // namespace tinsmith::vulkan
