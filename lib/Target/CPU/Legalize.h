// The form in which the CPU's generators take ops.
#pragma once

#include "mlir/IR/Operation.h"

namespace tinsmith::cpu {

/// False for an op that the CPU's passes would still rewrite, and that has no kernel until they do.
bool isLegal(mlir::Operation *op);

} // namespace tinsmith::cpu
