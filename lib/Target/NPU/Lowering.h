// Lowers one layer: the op that computes a tensor, with the ops before it that it can take in.
#pragma once

#include "Patterns.h"

#include "tinsmith/Target/NPU/Layers.h"

namespace tinsmith::npu {

/// See `npu.small`.
constexpr int64_t kLargestSmall = 1 << 22;

inline Kind kindOf(tin::ReduceKind kind) {
  constexpr Kind kKinds[] = {Kind::Sum, Kind::Mean, Kind::Product, Kind::Largest, Kind::Smallest};
  return kKinds[int(kind)];
}

/// Of a quantize or dequantize. It refuses one that no NPU takes.
Encoding expectEncoding(mlir::Operation *op);

/// Each of its ways to lower appends ops of the npu dialect to the layer's body, which may yet be
/// illegal. It throws a `Refusal` if the dialect cannot say what the layer does.
class Lowering {
public:
  Lowering(Layer &layer, const Target &target, const Encodings &encodings)
      : layer(layer), encodings(encodings), builder(layer.result.getContext()),
        b(builder, layer.result.getLoc(), target,
          {.isRobust = true, .isOnCpu = layer.isInterpreted}) {
    builder.setInsertionPointToEnd(layer.body.get());
  }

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
  void finish(Tensor result);
  /// A tensor as it is held.
  Tensor read(mlir::Value value);
  /// A tensor of floats, or in integers the one that it is dequantized from.
  Tensor operand(mlir::Value value, Encoding like);
  /// The same, but it may have an extent of 1 where it is broadcast.
  Tensor compactOperand(mlir::Value value, Encoding like, bool mustMatch = false);
  /// The input of a dequantize, or what that is broadcast from, in the layer's width.
  Tensor levelsOf(tin::DequantizeOp op, mlir::Value levels);
  Tensor constant(mlir::Value value, const tin::Array &data, Encoding like, bool mustMatch);
  /// An operand in the encoding `out`. In integers, its op becomes part of the layer.
  Tensor inner(mlir::Value value, Encoding out);
  /// Bytes as the whole numbers that they are.
  Tensor unscaled(Tensor x, mlir::Value value);

  Tensor compute(mlir::Operation *op, Encoding out);
  /// Each of these gives null for other ops.
  Tensor move(mlir::Operation *op, Encoding out);
  Tensor elementwise(mlir::Operation *op, Encoding out);
  Tensor group(mlir::Operation *op, Encoding out);
  Tensor reduction(mlir::Operation *op, Encoding out);

  Tensor conversion(mlir::Operation *op, Encoding out);
  Tensor ordering(mlir::Operation *op, Encoding out);
  /// As `tin.cast` does it, for integers that fit.
  Tensor castTo(Tensor x, Encoding out);
  /// The integers of a cast's input, wrapped around into the range of its result.
  Tensor wrapAround(Tensor x, tin::CastOp op);
  /// Floats of 32 bits, rounded to those that a type of 16 bits holds.
  Tensor roundTo(Tensor x, mlir::FloatType type);
  Tensor gather(tin::GatherOp op, Encoding out);
  /// As a vector without negative elements.
  Tensor indicesInto(int64_t extent, mlir::Value indices);
  Tensor gatherElements(tin::GatherElementsOp op, Encoding out);
  Tensor scatter(tin::ScatterOp op, Encoding out);
  /// The first `count` indices that sort each row of a matrix.
  Tensor sortRows(Tensor rows, int64_t count, bool descends);
  Tensor suppress(tin::SuppressOp op);
  Tensor layerNorm(tin::LayerNormOp op, Encoding out);
  Tensor nearest(tin::ResizeOp op, Encoding out);
  /// Null for a result of other ops.
  Tensor affine(const Affine &run, Encoding out);
  Tensor interpolation(mlir::Value result, Encoding out);
  Tensor pool(tin::PoolOp op, Encoding out);
  Tensor contraction(mlir::Operation *op, ArrayRef<double> offsets, Encoding out);
  Filter filterOf(mlir::Operation *op, ArrayRef<double> offsets);

  Layer &layer;
  const Encodings &encodings;
  mlir::OpBuilder builder;
  Builder b;
  bool isInIntegers = false, isWide = false;
  llvm::DenseMap<mlir::Value, Tensor> placeholders;
};

} // namespace tinsmith::npu
