// Loads cooperative matrices of a GEMM's left operand straight from its buffer.
//
// Where few subgroups share a row, passing it through shared memory would only add to the work.
#pragma once

#include "ShaderBuilder.h"

#include "tinsmith/Conversion/Kernels/Contraction.h"

namespace tinsmith::vulkan {

class LeftMatrices {
public:
  /// Absent unless the operand is stored as aligned rows of f16, which hold whole matrices.
  static std::optional<LeftMatrices> of(const kernels::Accesses &accesses,
                                        const kernels::Contraction &problem, const Matrices &shape);

  /// The matrix must lie within the operand.
  mlir::Value load(ShaderBuilder &builder, const Dim &batchIndex, const Dim &firstRow,
                   const Dim &firstTerm) const;

private:
  LeftMatrices(const kernels::Contraction &problem, Dim stride)
      : problem(&problem), stride(std::move(stride)) {}

  const kernels::Contraction *problem;
  /// Between rows, in elements.
  Dim stride;
};

} // namespace tinsmith::vulkan
