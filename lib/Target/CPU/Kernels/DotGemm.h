// The int8 GEMM of microcontrollers, whose accumulators are general registers.
#pragma once

#include "Gemm.h"

namespace tinsmith::cpu {

/// It adds the products of `depth` bytes to one accumulator.
struct DotInstruction {
  enum class Kind { Vmladava, Smlad, Mla };

  /// The fastest first. There are none but for a Cortex-M.
  static std::vector<DotInstruction> allOn(const Target &target);

  Kind kind;
  llvm::StringLiteral name;
  int64_t depth;
  /// Of the largest tile that fits the registers.
  int64_t rows, columns;
};

bool fitsDotGemm(const Gemm &gemm);

} // namespace tinsmith::cpu
