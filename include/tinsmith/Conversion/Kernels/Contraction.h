// Matmul and convolution as one problem, so that one generator serves both.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::kernels {

/// Whether the zero point of a tensor of 8-bit integers is the middle of their range throughout.
bool isSymmetric(mlir::Value tensor, mlir::Value zeroPoint);

/// `result[batch, row, column] = sum over taps and k of lhs[batch, row, taps, k] * rhs[batch, taps,
/// k, column]`. A convolution's rows are its pixels, and its groups are the batch.
class Contraction {
public:
  using Dim = tin::Dim;
  using Shape = tin::Shape;

  /// Absent for other ops, for channels-first convolutions, and unless the operands are f32 or
  /// widened int8, the left ones unsigned, whose zero points are the same along a sum.
  static std::optional<Contraction> of(mlir::Operation *op);

  Shape lhsIndex(const Dim &batchIndex, const Dim &row, llvm::ArrayRef<Dim> tap,
                 const Dim &k) const;
  Shape rhsIndex(const Dim &batchIndex, llvm::ArrayRef<Dim> tap, const Dim &k,
                 const Dim &column) const;
  Shape resultIndex(const Dim &batchIndex, const Dim &row, const Dim &column) const;
  /// The axes of `lhs` along which an index may fall into padding.
  llvm::SmallVector<size_t> paddedAxes() const;
  bool isInteger() const { return bool(lhsZeroPoint); }
  Dim stepsPerTap() const { return ceilDiv(depth, depthPerStep); }
  Dim steps() const { return tin::product(taps) * stepsPerTap(); }
  /// How many of a row's taps the rows before it have not read.
  int64_t freshTapsPerRow() const;
  /// Whether the rows are dynamic and may well be one, as a decoder's are, unlike an image's
  /// pixels.
  bool mayHaveOneRow() const;
  /// Unless the right operand's zero point is the middle of its range, the sums of the left
  /// operand's rows are part of the result.
  bool needsRowSums() const;
  /// In a convolution of one channel, makes the taps along the last axis the depth, so that a step
  /// can take several. Does nothing if they are padded or dilated.
  void takeTapsAsDepth();

  /// For integers, `lhs` and `rhs` are the 8-bit tensors.
  mlir::Value lhs, rhs, bias, result, lhsZeroPoint, rhsZeroPoint;
  Dim batch, rows, columns, depth;
  Shape taps;
  /// The terms that one step adds to an accumulator. By default, as many as a 32-bit word holds.
  int64_t depthPerStep = 1;

private:
  bool hasUniformZeroPoints() const;

  /// The result's axes that make up the batch, and those that make up the rows.
  Shape batchShape, rowShape;
  std::optional<tin::Window> window;
  bool hasTapsAsDepth = false;
};

} // namespace tinsmith::kernels
