// The tiles with which the method `transpose` covers a kernel's tensor.
#pragma once

#include "Traversal.h"

#include "llvm/ADT/SetVector.h"

namespace tinsmith::cpu {

/// A wider square would not fit the registers.
constexpr int64_t kWidestTransposedTile = 16;

/// Of n vectors with n lanes.
kernels::Values transposeSquare(mlir::ImplicitLocOpBuilder &b, kernels::Values vectors);

/// The result lies along a run of last axes, and some operands lie along an earlier run. What is
/// computed from those is computed along their run, and then transposed.
struct Transposition {
  /// For operands that lie along these axes. Absent if none does.
  static std::optional<Transposition> of(const kernels::Accesses &accesses, size_t first,
                                         size_t end);

  Shape outerShape() const;
  Shape index(Shape outer, const Dim &row, const Dim &column) const;
  /// The elements of the `transposed` tensors from which the result's at `index` is computed.
  llvm::SmallVector<kernels::Element> partsOf(llvm::ArrayRef<Dim> index) const;

  mlir::Value tensor;
  /// The operands' run, which goes down a tile, and the result's, which goes across it.
  Traversal rows, columns;
  llvm::SetVector<mlir::Value> transposed;
};

} // namespace tinsmith::cpu
