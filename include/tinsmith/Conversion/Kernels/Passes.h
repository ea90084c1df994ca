// The passes that turn a graph into kernels and buffers, for any device.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace tinsmith::kernels {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "tinsmith/Conversion/Kernels/Passes.h.inc"

/// Whether kernels can compute an op as it is, without widen-halves and move-softmax-last.
bool isLegal(mlir::Operation *op);

} // namespace tinsmith::kernels
