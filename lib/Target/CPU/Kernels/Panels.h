// The right operand of a contraction, in panels that are a few vectors wide.
#pragma once

#include "Gemm.h"
#include "KernelBuilder.h"

namespace tinsmith::cpu {

/// Some columns, laid out as `Packing` describes.
struct Panel {
  Dim batchIndex, firstColumn;
  int64_t vectors;
  /// How many of its columns exist.
  Dim columns;
  /// Null where each weight is read where it lies, from `firstStep` on.
  mlir::Value data;
  Dim firstStep;
};

class Panels {
public:
  /// It goes outside the kernel's loops.
  Panels(KernelBuilder &builder, const Gemm &gemm, const Instruction &instruction,
         const LoweringSpec &lowering);

  int64_t stepBytes(const Panel &panel) const {
    return panel.vectors * instruction.m * lanes.count * tin::elementBytes(stored);
  }
  /// The same panel from a later step on.
  Panel from(Panel panel, const Dim &step);
  /// Gives a panel its data, unless the weights are read where they lie.
  void fetch(Panel &panel);
  /// Visits the vectors of a panel that have columns.
  void
  forEachVector(const Panel &panel,
                llvm::function_ref<void(int64_t vector, const Dim &column, const Lanes &)> visit);
  /// The instruction's right operands for a step: M for each vector of columns.
  Values load(const Panel &panel, const Dim &step);
  /// For int8, the first or the second word that follows each column's steps.
  mlir::Value loadTrailer(const Panel &panel, int64_t which, int64_t vector);
  /// Visits each step of a tap at which a vector's bounded weights lack something.
  Values forEachExcess(
      const Panel &panel, int64_t vector, const Dim &tap, mlir::ValueRange initial,
      llvm::function_ref<Values(const Dim &step, mlir::Value weights, mlir::ValueRange)> visit);
  Dim wordsPerColumn() const { return stepWords() + 2 * problem.isInteger(); }

  /// The type of a word, and of an accumulator.
  const mlir::Type word;
  const Lanes lanes;

private:
  Dim stepWords() const { return problem.steps() * instruction.wordsPerStep(); }
  void copyFloats(const Panel &panel);
  void copyInt8(const Panel &panel);
  void store(mlir::Value value, const Panel &panel, const Dim &step, int64_t vector);
  mlir::Value zeros();

  KernelBuilder &builder;
  const Contraction &problem;
  const Instruction &instruction;
  std::optional<PackedOperand> packed;
  mlir::Value buffer;
  mlir::Type stored = word;
};

/// Packs `count` bytes, from one to four, into words. The other bytes are zeros.
mlir::Value composeWords(kernels::LoopBuilder &loops, const Dim &count, const Lanes &lanes,
                         llvm::function_ref<mlir::Value(const Dim &)> byteAt);

} // namespace tinsmith::cpu
