// The left operand of a product in 16-bit floats.
#pragma once

#include "WideRows.h"

namespace tinsmith::cpu {

/// A block of a contraction's rows with all of their taps, rounded in a thread's scratch memory.
class ShortRows {
public:
  /// It goes outside the kernel's loops.
  ShortRows(KernelBuilder &builder, const kernels::Contraction &problem, int64_t mostRows);

  /// Does nothing if the thread's latest block has the same number.
  void fill(const Dim &block, const Dim &firstRow, const Dim &endRow, WideRows::Source source);
  mlir::Value word(const Dim &row, const Dim &step);

private:
  KernelBuilder &builder;
  const kernels::Contraction &problem;
  /// In words.
  Dim stride, first;
  mlir::Value words;
};

} // namespace tinsmith::cpu
