// What is known of each tensor's values without any data.
#pragma once

#include "tinsmith/Target/NPU/IR/Encoding.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::npu {

/// Interval arithmetic. A float's bound is infinite only where the model itself can make an
/// infinity, from a constant or at a pole. Inputs, products and overflows count as finite.
class Ranges {
public:
  explicit Ranges(mlir::func::FuncOp function);

  Bounds of(mlir::Value value);
  bool mayBeInfinite(mlir::Value value);

private:
  Bounds ofResult(mlir::Operation *op);
  Bounds ofArithmetic(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, Bounds> known;
};

/// The tensors of int64 whose values fit in int32 in every run that is no error.
llvm::DenseSet<mlir::Value> findNarrowIntegers(mlir::func::FuncOp function, Ranges &ranges);

/// The floats in which an infinity must not become the largest float: those that the model tests
/// for one, and those that bring one of its own making to an output or a decision.
llvm::DenseSet<mlir::Value> findInfinities(mlir::func::FuncOp function, Ranges &ranges);

} // namespace tinsmith::npu
