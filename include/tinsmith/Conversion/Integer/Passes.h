// The passes that make a quantized graph compute on its integers, for any device with kernels.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace tinsmith::integer {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "tinsmith/Conversion/Integer/Passes.h.inc"

} // namespace tinsmith::integer
