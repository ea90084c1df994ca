// Whether the ops that follow a value could turn a tiny change in it into a large one.
#pragma once

#include "mlir/IR/Value.h"

namespace tinsmith::tin {

/// Whether the sign of a zero could reach a divisor or the base of a power.
bool signOfZeroMatters(mlir::Value value);

/// Whether the last bit could reach a floor, a comparison, a cast to integers or a similar step.
bool lastBitMatters(mlir::Value value);

} // namespace tinsmith::tin
