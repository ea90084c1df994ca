// Replaces the math ops that processors have no instruction for.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace tinsmith::cpu {

/// In f32, the common functions become vector arithmetic that is right to a few units in the last
/// place. The others call the host, a lane at a time. The module holds kernels.
void expandMath(mlir::ModuleOp module);

} // namespace tinsmith::cpu
