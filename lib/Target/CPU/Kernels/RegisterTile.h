// The innermost loop of every product: sums in registers, a word of each row times a few vectors.
#pragma once

#include "KernelBuilder.h"

namespace tinsmith::cpu {

struct RegisterTile {
  /// What a 32-bit word holds: one float, four bytes, two bfloat16 or two float16.
  enum class Words { Floats, Bytes, BrainFloats, ShortFloats };
  /// The steps in one round of the loop.
  static constexpr int64_t kUnroll = 4;

  /// `sums` has each row's vectors in turn.
  Values addStep(const Dim &step, Values sums) const;
  Values addSteps(const Dim &count, Values sums) const;
  /// A tile of floats before its first step.
  Values zeros(int64_t vectors) const;

  KernelBuilder &builder;
  int64_t rows;
  std::function<mlir::Value(int64_t row, const Dim &step)> left;
  std::function<Values(const Dim &step)> right;
  Words words = Words::Floats;
  /// Is called with the first step of each round.
  std::function<void(const Dim &step)> prefetch;
  /// A round's words of a row as one vector, if they lie together.
  std::function<mlir::Value(int64_t row, const Dim &step)> leftRun;
};

/// Lets each of `tiles` ask for its share of the panel that follows `panel`, which has `steps`, a
/// little with the round at `step`.
void prefetchNextPanel(KernelBuilder &builder, mlir::Value panel, const Dim &steps,
                       int64_t stepBytes, const Dim &tile, int64_t tiles, const Dim &step,
                       int64_t count = RegisterTile::kUnroll);

} // namespace tinsmith::cpu
