// Minima and maxima of floats, for processors whose instructions pass NaN on.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace tinsmith::cpu {

/// Replaces the selects with which `ScalarMath` spells `min` and `max` by single ops. Only the sign
/// of a zero can change.
void formExtremes(mlir::ModuleOp module);

} // namespace tinsmith::cpu
