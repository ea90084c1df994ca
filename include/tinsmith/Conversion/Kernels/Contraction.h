// Matmul and convolution as one problem, so that one generator serves both.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::kernels {

/// `result[batch, row, column] = sum over taps and k of lhs[batch, row, taps, k] * rhs[batch, taps,
/// k, column]`. A convolution's rows are its pixels, and its groups are the batch.
class Contraction {
public:
  using Dim = tin::Dim;
  using Shape = tin::Shape;

  /// Absent for other ops, for channels-first convolutions, and unless the operands are f32 or
  /// widened bytes, the left ones unsigned, whose zero points are the same along a sum.
  static std::optional<Contraction> of(mlir::Operation *op);

  Shape lhsIndex(const Dim &item, const Dim &row, llvm::ArrayRef<Dim> tap, const Dim &k) const;
  Shape rhsIndex(const Dim &item, llvm::ArrayRef<Dim> tap, const Dim &k, const Dim &column) const;
  Shape resultIndex(const Dim &item, const Dim &row, const Dim &column) const;
  /// The axes of `lhs` along which an index may fall into padding.
  llvm::SmallVector<size_t> paddedAxes() const;
  bool isInteger() const { return bool(lhsZeroPoint); }
  /// A step multiplies one 32-bit word of each operand, which is one float, two of 16 bits or four
  /// bytes.
  int64_t elementsPerWord() const { return isInteger() ? 4 : 1 + roundsToShortFloats; }
  Dim wordsPerTap() const { return ceilDiv(depth, elementsPerWord()); }
  Dim steps() const { return tin::product(taps) * wordsPerTap(); }
  /// How many words of `lhs` one more row brings in.
  int64_t freshWordsPerRow() const;
  /// Unless the right operand's zero point is the middle of its range, the sums of the left
  /// operand's rows are part of the result.
  bool needsRowSums() const;

  /// For integers, `lhs` and `rhs` are the bytes.
  mlir::Value lhs, rhs, bias, result, lhsZeroPoint, rhsZeroPoint;
  Dim batch, rows, columns, depth;
  Shape taps;
  bool roundsToShortFloats = false;

private:
  bool hasUniformZeroPoints() const;

  /// The result's axes that make up the batch, and those that make up the rows.
  Shape batchShape, rowShape;
  std::optional<tin::Window> window;
};

} // namespace tinsmith::kernels
