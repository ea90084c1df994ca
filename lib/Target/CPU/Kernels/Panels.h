// The right operand of a contraction, in panels that are a few vectors wide.
#pragma once

#include "KernelBuilder.h"
#include "tinsmith/Conversion/Kernels/Contraction.h"

namespace tinsmith::cpu {

using kernels::Contraction;

/// Some columns, laid out as `Packing` describes.
struct Panel {
  Dim item, firstColumn;
  int64_t vectors;
  /// How many of its columns exist.
  Dim columns;
  /// Null where each weight is dequantized as it is used, from `firstStep` on.
  mlir::Value data;
  Dim firstStep;
};

class Panels {
public:
  Panels(KernelBuilder &builder, const Contraction &problem);

  /// A constant is packed at compile time, and anything else for each block of rows.
  bool arePackedAhead() const { return packed.has_value(); }
  /// Whether they are a matmul's weights that stay quantized in memory.
  bool areQuantizedWeights() const;
  const KernelBuilder::PackedOperand &packedOperand() const { return *packed; }
  /// For weights that are packed ahead. It comes before `setWidth`.
  void setFormat(Packing::Format format);
  int64_t stepBytes(const Panel &panel) const {
    return panel.vectors * lanes.count * tin::elementBytes(stored);
  }
  /// The same panel from a later step on.
  Panel from(Panel panel, const Dim &step);
  /// Call it once, outside the kernel's loops.
  void setWidth(int64_t vectors);
  /// Gives a panel its data.
  void fetch(Panel &panel);
  /// Visits the vectors of a panel that have columns.
  void
  forEachVector(const Panel &panel,
                llvm::function_ref<void(int64_t vector, const Dim &column, const Lanes &)> visit);
  mlir::Value load(const Panel &panel, const Dim &step, int64_t vector);
  Dim wordsPerColumn() const { return problem.steps() + 2 * problem.isInteger(); }

  /// The type of a word, and of a sum.
  const mlir::Type word;
  const Lanes lanes;

private:
  void copyFloats(const Panel &panel);
  void copyQuads(const Panel &panel);
  void store(mlir::Value value, const Panel &panel, const Dim &step, int64_t vector);
  mlir::Value zeros();

  KernelBuilder &builder;
  const Contraction &problem;
  std::optional<KernelBuilder::PackedOperand> packed;
  mlir::Value buffer;
  mlir::Type stored = word;
};

/// Packs `count` bytes, from one to four, into words. The other bytes are zeros.
mlir::Value composeWords(kernels::LoopBuilder &loops, const Dim &count, const Lanes &lanes,
                         llvm::function_ref<mlir::Value(const Dim &)> byteAt);

} // namespace tinsmith::cpu
