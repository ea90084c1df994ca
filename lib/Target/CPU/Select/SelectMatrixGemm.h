// Chooses the GEMMs that a matrix unit computes, and checks what has been chosen.
#pragma once

#include "Select.h"

namespace tinsmith::cpu {

/// Absent if the target has no unit for the GEMM, or its vector instructions do about as well.
std::optional<Selection> selectMatrixGemm(const Gemm &gemm, const Target &target,
                                          const SelectOptions &options);
/// Refuses with `expect`.
void checkMatrixGemm(const Gemm &gemm, const Target &target, const LoweringSpec &lowering);

/// The targets to make variants for, best first. One whose matrix unit no kernel would use does not
/// need it. One that needs it is followed by the same without, unless a later target stands in for
/// that: a system may withhold the unit.
std::vector<Target> variantsFor(llvm::ArrayRef<Target> targets,
                                llvm::ArrayRef<tin::KernelOp> kernels, bool sharesWeights);

} // namespace tinsmith::cpu
