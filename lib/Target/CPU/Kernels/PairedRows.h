// An int8 GEMM on a processor that has no instruction for it, and without saturation.
//
// Winograd's inner product needs one multiplication for two terms:
//   x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1
// The sums fit 16 bits, and the last two products are summed once for each row and each column.
#pragma once

#include "PackedRows.h"

namespace tinsmith::cpu {

/// A block of a contraction's rows, widened to 16 bits in a thread's scratch memory.
class PairedRows {
public:
  /// It goes outside the kernel's loops. With `joinsTaps`, the last axis of taps is contiguous.
  PairedRows(KernelBuilder &builder, const Contraction &problem, const Instruction &instruction,
             int64_t mostRows, bool joinsTaps);

  /// Does nothing if the thread's latest block has the same number.
  void fill(const Dim &block, const Dim &firstRow, const Dim &endRow, RowSource source);
  /// The sum of a row's x0 x1, in every lane.
  mlir::Value pairProducts(const Dim &row);
  /// There is an accumulator for each row and each vector of `weights`, which are words of int8.
  Values addStep(llvm::ArrayRef<Dim> rows, const Dim &step, mlir::ValueRange weights,
                 Values accumulators);

private:
  void fillRow(const Dim &row, RowSource source);
  /// Of a row's even bytes; then come its odd ones, and the sum.
  Dim startOf(const Dim &row) const { return (row - first) * (2 * steps + 1); }
  mlir::Value wordAt(const Dim &position);

  KernelBuilder &builder;
  const Instruction &instruction;
  Lanes lanes;
  Shape taps;
  /// The contiguous bytes of a tap.
  int64_t length;
  Dim steps, first;
  mlir::Value words;
};

} // namespace tinsmith::cpu
