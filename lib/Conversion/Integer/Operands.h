// The parts of a quantized tensor: its integers, its scale and its zero point.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

namespace tinsmith::integer {

using tin::GraphBuilder;

/// A copy of an op with other operands, whose result has the element type of the first.
mlir::Value cloneOn(GraphBuilder &graph, mlir::Operation *op, mlir::ValueRange operands);

/// A value with an extent of 1 on every axis along which it repeats. It broadcasts to `value`.
mlir::Value withoutRepeats(GraphBuilder &graph, mlir::Value value);
/// The same as a constant, or null if it is none.
mlir::Value constantWithoutRepeats(GraphBuilder &graph, mlir::Value value);
/// A constant with the value of an expression of constants, or null if it is none.
mlir::Value folded(GraphBuilder &graph, mlir::Value value);

/// Signed int8 values as unsigned ones that are 128 higher. Where it can, it makes them so at the
/// source.
class Unsigner {
public:
  mlir::Value operator()(mlir::Value integers);

private:
  mlir::Value build(GraphBuilder &graph, mlir::Value integers);

  llvm::DenseMap<mlir::Value, mlir::Value> made;
};

/// Whether every element of an op's result is one of its operands' elements.
bool onlySelects(mlir::Operation *op);

} // namespace tinsmith::integer
