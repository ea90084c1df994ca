// Spells what an NPU's file computes as tin ops, so that its error can be measured on the CPU.
#pragma once

#include "tinsmith/Target/NPU/Capabilities.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::npu {

/// Replaces each integer layer by the ops that the NPU is given for it, with all of their
/// roundings: of constants, of the steps of a formula, and in tables. The function is as `Layers`
/// takes it.
void replayLayers(mlir::func::FuncOp function, const Target &target);

} // namespace tinsmith::npu
