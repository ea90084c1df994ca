// The left operand of a GEMM, converted and laid out for its instruction.
#pragma once

#include "Gemm.h"
#include "KernelBuilder.h"

namespace tinsmith::cpu {

/// The address of a row's elements for a tap.
using RowSource = llvm::function_ref<mlir::Value(const Dim &row, llvm::ArrayRef<Dim> tap)>;

/// A block of rows with all of their taps, in a thread's scratch memory. Where the instruction
/// loads whole vectors of them, a tile's are consecutive: `[tile][piece][row in tile][words]`,
/// where a piece is a step of M rows, or a round of one.
class PackedRows {
public:
  /// It goes outside the kernel's loops.
  PackedRows(KernelBuilder &builder, const Contraction &problem, const Instruction &instruction,
             int64_t mostRows, int64_t tileRows);

  /// Does nothing if the thread's latest block has the same number. The last row is repeated up to
  /// a multiple of M.
  void fill(const Dim &block, const Dim &firstRow, const Dim &endRow, RowSource source);
  /// The instruction's left operand. `row` is a multiple of M from the block's first.
  mlir::Value load(const Dim &row, const Dim &step);
  /// The words of a row for a round of steps.
  mlir::Value loadRun(const Dim &row, const Dim &step);

private:
  /// In words, of a row of the block.
  Dim positionOf(const Dim &slot, const Dim &step) const;
  /// Of M rows.
  void fillTap(const Dim &slot, llvm::ArrayRef<mlir::Value> rows, const Dim &firstStep);
  mlir::Value convert(mlir::Value vector);

  KernelBuilder &builder;
  const Contraction &problem;
  const Instruction &instruction;
  /// The rows that are interleaved, and the steps of each that lie together.
  int64_t groupRows = 1, pieceSteps = 1;
  /// The words between two groups.
  int64_t stride;
  Dim first;
  mlir::Value words;
};

} // namespace tinsmith::cpu
