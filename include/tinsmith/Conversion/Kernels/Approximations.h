// Math functions of f32 in terms of arithmetic.
#pragma once

#include "mlir/IR/Builders.h"

namespace tinsmith::kernels {

/// What replaces an exp, expm1, log, log1p, erf or tanh of f32, to a few units in the last place.
/// Null for any other op.
mlir::Value approximate(mlir::ImplicitLocOpBuilder &b, mlir::Operation *op, bool hasNativeExp);

} // namespace tinsmith::kernels
