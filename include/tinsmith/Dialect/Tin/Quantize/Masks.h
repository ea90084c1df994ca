// Keeps the huge numbers of attention masks out of the ranges.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::quantization {

/// The tensors of a function that only become a softmax's input, by sums, selects and moves.
class Logits {
public:
  explicit Logits(mlir::func::FuncOp function);

  bool contains(mlir::Value value) const { return all.contains(value); }

  /// The tensor with the elements raised that are too low to matter. It is what a range must cover.
  mlir::Value withoutMasks(tin::GraphBuilder &graph, mlir::Value value) const;

  /// Makes the constants that mask moderate, so that they fit integers beside the scores.
  void shrinkMasks() const;

private:
  llvm::SetVector<mlir::Value> all;
};

} // namespace tinsmith::quantization
