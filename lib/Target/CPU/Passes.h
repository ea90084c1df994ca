// The CPU's own passes.
#pragma once

#include "tinsmith/Target/CPU/Tuning.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace tinsmith::cpu {

#define GEN_PASS_DECL
#include "tinsmith/Target/CPU/Passes.h.inc"

/// `tuning` overrides the cost model.
std::unique_ptr<mlir::Pass> createSelectLoweringPass(SelectLoweringPassOptions options,
                                                     Tuning tuning);
} // namespace tinsmith::cpu
