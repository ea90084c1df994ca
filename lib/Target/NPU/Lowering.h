// Lowers one layer: the op that computes a tensor, with the ops before it that it can take in.
#pragma once

#include "Patterns.h"

#include "tinsmith/Target/NPU/Layers.h"

namespace tinsmith::npu {

/// Each of its ways to lower throws a `Refusal` if the NPU cannot take the layer.
class Lowering {
public:
  Lowering(Layer &layer, const Capabilities &npu, const Encodings &encodings)
      : layer(layer), encodings(encodings), b(npu, layer.nodes, layer.result.getLoc()) {}

  /// In the types that its operands have.
  void asItIs();
  /// The layer's result is that of a quantize. All back to the dequantizes is done in integers.
  void inIntegers();
  /// The same in int16, for a layer that mixes widths or that is past the limits of bytes.
  void inWideIntegers();
  /// The same for an elementwise function of one tensor of bytes.
  void asTable();

private:
  void expectFits(mlir::Value value, Encoding encoding) const;
  void finish(Node *result);
  /// A tensor as it is held.
  Node *read(mlir::Value value);
  /// A tensor of floats, or in integers the one that it is dequantized from.
  Node *operand(mlir::Value value, Encoding like);
  /// The same, but it may have an extent of 1 where it is broadcast.
  Node *compactOperand(mlir::Value value, Encoding like, bool mustMatch = false);
  /// The input of a dequantize, or what that is broadcast from, in the layer's width.
  Node *levelsOf(tin::DequantizeOp op, mlir::Value levels);
  Node *constant(mlir::Value value, const tin::Array &data, Encoding like, bool mustMatch);
  /// An operand in the encoding `out`. In integers, its op becomes part of the layer.
  Node *inner(mlir::Value value, Encoding out);
  /// Bytes as the whole numbers that they are.
  Node *unscaled(Node *x, mlir::Value value);

  Node *compute(mlir::Operation *op, Encoding out);
  /// Each of these gives null for other ops.
  Node *move(mlir::Operation *op, Encoding out);
  Node *elementwise(mlir::Operation *op, Encoding out);
  Node *group(mlir::Operation *op, Encoding out);
  Node *reduction(mlir::Operation *op, Encoding out);

  Node *conversion(mlir::Operation *op, Encoding out);
  Node *gather(tin::GatherOp op, Encoding out);
  Node *resize(mlir::Value value, Encoding out);
  Node *pool(tin::PoolOp op, Encoding out);
  Node *product(mlir::Operation *op, ArrayRef<double> offsets, Encoding out);
  Filter filterOf(mlir::Operation *op, ArrayRef<double> offsets);

  Layer &layer;
  const Encodings &encodings;
  Builder b;
  bool isInIntegers = false, isWide = false;
  llvm::DenseMap<mlir::Value, Node *> placeholders;
};

} // namespace tinsmith::npu
