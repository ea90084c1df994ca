// The CPU's own passes.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace tinsmith::cpu {

#define GEN_PASS_DECL
#include "tinsmith/Target/CPU/Passes.h.inc"

} // namespace tinsmith::cpu
