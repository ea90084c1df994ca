// Math functions of f32 in terms of arithmetic.
#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace tinsmith::kernels {

/// The flags of a `math.exp` whose result only has to be good for eight bits.
inline constexpr auto kCoarseExp =
    mlir::arith::FastMathFlags::afn | mlir::arith::FastMathFlags::reassoc;

/// What replaces an exp, expm1, log, log1p, erf or tanh of f32, to a few units in the last place.
/// Null for any other op. An exp with the flag `afn` is the device's own where there is one, and
/// elsewhere has no subnormal results.
mlir::Value approximate(mlir::ImplicitLocOpBuilder &b, mlir::Operation *op, bool hasNativeExp);

/// An exp with that flag, for a term of a sum that is at least 1.
mlir::Value softmaxTerm(mlir::ImplicitLocOpBuilder &b, mlir::Value x);

} // namespace tinsmith::kernels
