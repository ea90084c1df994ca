// Finds the norms that are written out as means, squares and roots.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::quantization {

/// The tensors between their inputs and their results. Squares and variances span too many orders
/// of magnitude for eight bits, and each rounding of the others adds to the result's own.
llvm::DenseSet<mlir::Value> tensorsInsideNorms(mlir::func::FuncOp function);

} // namespace tinsmith::quantization
