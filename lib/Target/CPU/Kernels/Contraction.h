// Matmul and convolution as one problem, so that one generator serves both.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::cpu {

/// `result[batch, row, column] = sum over taps and k of lhs[batch, row, taps, k] * rhs[batch, taps,
/// k, column]`. A convolution's rows are its pixels, and its groups are the batch.
class Contraction {
public:
  using Dim = tin::Dim;
  using Shape = tin::Shape;

  /// Absent for other ops, other types than f32, and channels-first convolutions.
  static std::optional<Contraction> of(mlir::Operation *op);

  Shape lhsIndex(const Dim &item, const Dim &row, llvm::ArrayRef<Dim> tap, const Dim &k) const;
  Shape rhsIndex(const Dim &item, llvm::ArrayRef<Dim> tap, const Dim &k, const Dim &column) const;
  Shape resultIndex(const Dim &item, const Dim &row, const Dim &column) const;
  /// The axes of `lhs` along which an index may fall into padding.
  llvm::SmallVector<size_t> paddedAxes() const;
  /// The terms of each sum.
  Dim steps() const { return tin::product(taps) * depth; }
  /// How many elements of `lhs` one more row brings in.
  int64_t freshElementsPerRow() const;

  mlir::Value lhs, rhs, bias, result;
  Dim batch, rows, columns, depth;
  Shape taps;

private:
  /// The result's axes that make up the batch, and those that make up the rows.
  Shape batchShape, rowShape;
  std::optional<tin::Window> window;
};

} // namespace tinsmith::cpu
