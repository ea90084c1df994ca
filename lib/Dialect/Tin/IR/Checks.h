// The checks that verifiers share. Each fails after a diagnostic.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::tin {

mlir::LogicalResult expectShape(mlir::Operation *op, llvm::StringRef what, mlir::Value value,
                                llvm::ArrayRef<Dim> expected);
mlir::LogicalResult expectAxis(mlir::Operation *op, int64_t axis, mlir::Value value);
mlir::LogicalResult expectCount(mlir::Operation *op, llvm::StringRef what, int64_t actual,
                                int64_t expected);
mlir::LogicalResult expectRankAtLeast(mlir::Operation *op, mlir::Value value, int64_t least);
/// Of a window over the first operand. It leaves the sign of the high pads to the caller.
mlir::LogicalResult verifyWindow(mlir::Operation *op, const Window &window);

/// Whether one provably is.
bool anyNegative(llvm::ArrayRef<Dim> dims);

} // namespace tinsmith::tin
