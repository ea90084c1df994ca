// Turns the ops of a function into nodes. Each family of ops has a file of its own.
#pragma once

#include "Views.h"

namespace tinsmith::exporter {

/// A broadcast makes no node: a value's tensor may be smaller than the value, and is expanded only
/// for a user that cannot broadcast by itself.
class Writer : public Graph {
public:
  Writer(mlir::MLIRContext *context, int64_t opset, int64_t sourceOpset)
      : Graph(context, opset), sourceOpset(sourceOpset) {}

  /// A composite that fits no operator is replaced by its decomposition.
  void write(mlir::Operation *op);
  void define(mlir::Value value, const Tensor &tensor);

  /// A tensor that broadcasts to the value.
  Tensor compact(mlir::Value value);
  /// A tensor of the value's shape. A null value gives an input that is left out.
  Tensor full(mlir::Value value);
  /// A tensor with the value's last two axes, whose other axes broadcast to the value's.
  Tensor matrices(mlir::Value value);

  /// The opset that opaque nodes are written in.
  const int64_t sourceOpset;
  /// That of the domain ai.onnx.ml.
  int64_t mlOpset = 1;
  /// By a matmul's weights: the MatMulNBits that holds them, without its first input.
  llvm::DenseMap<mlir::Value, Node> blockMatMuls;

private:
  Tensor fold(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, Tensor> tensors;
};

/// False for the ops that a node must stay whole to avoid.
bool hasOnnxForm(mlir::Operation *op);

/// Each gives the result of an op of its family, and nothing for any other op, or for a composite
/// that fits no operator.
Tensor writeElementwise(Writer &w, mlir::Operation *op);
Tensor writeLayer(Writer &w, mlir::Operation *op);
Tensor writeMatrix(Writer &w, mlir::Operation *op);
Tensor writeMovement(Writer &w, mlir::Operation *op);
Tensor writeNormalization(Writer &w, mlir::Operation *op);
Tensor writeQuantization(Writer &w, mlir::Operation *op);
Tensor writeReduction(Writer &w, mlir::Operation *op);
Tensor writeWindow(Writer &w, mlir::Operation *op);
Tensor writeSlice(Writer &w, mlir::Operation *op);
Tensor writeTrees(Writer &w, mlir::Operation *op);
void writeOpaque(Writer &w, tin::OpaqueOp op);
void writeRecurrent(Writer &w, tin::RecurrentOp op);
Tensor writeExtents(Writer &w, tin::ExtentsOp op);

/// Each gives one node for an op and the producer of its operand, where there is such a node.
Tensor fuseIntoGather(Writer &w, tin::ReshapeOp op);
Tensor fuseIntoGemm(Writer &w, mlir::Value x, mlir::Value bias);
Tensor fuseIntoReduction(Writer &w, tin::ReshapeOp op);
/// For `x * factor + offset`, of which either may be left out.
Tensor fuseIntoConvTranspose(Writer &w, mlir::Value x, const Tensor &factor, const Tensor &offset);

Tensor softmax(Graph &graph, const Tensor &x, int64_t axis, bool log);
Tensor reduce(Graph &graph, tin::ReduceKind kind, const Tensor &x, llvm::ArrayRef<int64_t> axes,
              bool keepsAxes = true);
/// The op that computes `value` and has no other user, if it is an `Op`.
template <typename Op>
Op soleProducer(mlir::Value value) {
  return value.hasOneUse() ? value.getDefiningOp<Op>() : Op();
}

} // namespace tinsmith::exporter
