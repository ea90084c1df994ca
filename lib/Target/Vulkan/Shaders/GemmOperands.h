// A GEMM as its loops see it, and a contraction in that form.
#pragma once

#include "Fetcher.h"
#include "Tiling.h"

namespace tinsmith::vulkan {

/// Words past the sum's end are zeros. Both operands' 8-bit integers are signed.
struct GemmOperands {
  static GemmOperands of(ShaderBuilder &builder, const kernels::Contraction &problem,
                         const GemmForm &form);

  Dim batch, rows, vectors;
  Shape taps;
  Dim quadsPerTap;
  /// Its lines are [batch, row].
  Fetcher::Source lhs;
  /// Its lines are [batch, vector of columns, one of four]: see `GemmForm::readsQuads`.
  Fetcher::Source rhs;
  /// Takes the sums at [batch, row, vector of columns].
  std::function<void(mlir::Value, llvm::ArrayRef<Dim>)> store;
  /// Null unless the words hold 8-bit integers.
  const kernels::Contraction *integers = nullptr;
  std::optional<LeftMatrices> leftMatrices;
};

} // namespace tinsmith::vulkan
