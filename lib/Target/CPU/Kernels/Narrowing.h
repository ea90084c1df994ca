// Quantizing to int8 with a processor's rounding conversions and saturating narrows.
#pragma once

#include "tinsmith/Target/CPU/Target.h"

#include "mlir/IR/Builders.h"

namespace tinsmith::cpu {

/// The result of a quantize or a requantize, with the same bits as its scalar body gives. Null for
/// other ops, and where that body is as fast.
mlir::Value narrowToInt8(mlir::ImplicitLocOpBuilder &b, const Target &target, mlir::Operation *op,
                         mlir::ValueRange operands);

/// How many vectors of floats are best narrowed together.
int64_t vectorsPerNarrowing(const Target &target);

} // namespace tinsmith::cpu
