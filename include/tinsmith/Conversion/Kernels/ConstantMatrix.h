// Matrices of weights as they lie in a constant, and the tables that repeat them.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

namespace tinsmith::kernels {

struct ConstantMatrix {
  /// Absent unless `matrix` is a strided view of a constant, in which each run of `repeats` rows is
  /// provably one row. The result has that row once.
  static std::optional<ConstantMatrix> of(mlir::Value matrix, int64_t repeats = 1);

  int64_t position(int64_t row, int64_t column) const {
    return start + row * rowStride + column * columnStride;
  }
  template <typename T>
  T at(int64_t row, int64_t column) const {
    return source.values<T>()[position(row, column)];
  }

  tin::Array source;
  int64_t rows, columns, start, rowStride, columnStride;
};

/// The gathers of rows from a constant that is this matrix of weights transposed, as a language
/// model's embeddings often are.
llvm::SmallVector<tin::GatherOp> gathersFromTiedTables(mlir::Block &graph,
                                                       const ConstantMatrix &weights);
/// Makes those gathers read `stored`, which has the matrix's values and comes before them.
void readTablesFrom(llvm::ArrayRef<tin::GatherOp> gathers, mlir::Value stored);

/// The matrix in contiguous strips of `width` columns, `[strips, rows, width]`, filled up with
/// zeros.
tin::Array regroupInStrips(const ConstantMatrix &matrix, int64_t width);
/// The view of such strips that is the matrix again.
mlir::Value joinStrips(tin::GraphBuilder &graph, mlir::Value strips, int64_t columns);

} // namespace tinsmith::kernels
