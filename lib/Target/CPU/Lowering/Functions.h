// The trigonometric and hyperbolic functions, powers and remainders of f32, on whole vectors.
#pragma once

#include "mlir/IR/Builders.h"

namespace tinsmith::cpu {

/// What replaces such an op, to a few units in the last place and for arguments of any size. Null
/// for any other op. It may hold an exp or a log1p, and a remainder keeps a copy of the op for
/// enormous quotients. A lane's result never depends on the other lanes.
mlir::Value expandFunction(mlir::ImplicitLocOpBuilder &b, mlir::Operation *op);

} // namespace tinsmith::cpu
