// Chooses how the CPU computes a kernel, and checks what has been chosen.
#pragma once

#include "../Kernels/Generators.h"

#include "tinsmith/Target/CPU/Tuning.h"

namespace tinsmith::cpu {

struct Selection {
  struct Version {
    Dim size;
    int64_t atMost;
    LoweringSpec lowering;
  };

  LoweringSpec lowering;
  std::optional<Version> version;
  /// Where there was more than one candidate.
  std::vector<Tuning::Decision> decisions;
};

struct SelectOptions {
  /// Without it, ops that have plain loops take them.
  bool tuned = true;
  /// With other entry points, for which their panels must not depend on the number of rows.
  bool sharesWeights = false;
  const Tuning *tuning = nullptr;
};

Selection selectLowering(tin::KernelOp kernel, const Target &target, const SelectOptions &options);
Selection selectGemm(const Gemm &gemm, const Target &target, const SelectOptions &options);
Selection selectBlockGemm(tin::BlockMatMulOp op, const Target &target);
Selection selectAttention(const kernels::Accesses &accesses, const Target &target);
/// The fastest that the target has for a GEMM, among those whose left operand `accepts`.
const Instruction *bestInstruction(const Target &target,
                                   llvm::function_ref<bool(const Instruction &)> accepts);

/// Fails, after a diagnostic, unless the generators can obey each of the kernel's lowerings.
mlir::LogicalResult verifyLowering(tin::KernelOp kernel, const Target &target);
/// The first cast from or to float16, which not every processor can run; or null.
mlir::Operation *float16ConversionIn(tin::KernelOp kernel);

/// Marks the kernels whose results never leave a core's cache.
void chainKernels(mlir::Block &graph);
/// Whether `next` can read the kernel's image from a ring of a few rows.
bool canChain(tin::KernelOp kernel, tin::KernelOp next);

} // namespace tinsmith::cpu
