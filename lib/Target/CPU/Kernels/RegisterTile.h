// The inner loop of every GEMM: accumulators in registers, a few rows by a few vectors of columns.
#pragma once

#include "Instructions.h"
#include "KernelBuilder.h"

namespace tinsmith::cpu {

/// Accumulators are given and returned as each row's vectors in turn.
struct RegisterTile {
  /// The steps in one round of the loop.
  static constexpr int64_t kUnroll = 4;

  /// For an instruction whose M is 1.
  Values addStep(const Dim &step, Values accumulators) const;
  Values addSteps(const Dim &count, Values accumulators) const;
  /// A tile of floats before its first step.
  Values zeros(int64_t vectors) const;

  KernelBuilder &builder;
  const Instruction &instruction;
  int64_t rows;
  /// A row's word; or if the instruction takes M rows, the vector of those from `row` on.
  std::function<mlir::Value(int64_t row, const Dim &step)> left;
  /// M vectors for each vector of columns.
  std::function<Values(const Dim &step)> right;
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
