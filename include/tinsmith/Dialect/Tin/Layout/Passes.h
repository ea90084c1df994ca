// The passes that choose layouts, and remove the ops that only move data.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace tinsmith::tin {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "tinsmith/Dialect/Tin/Layout/Passes.h.inc"

/// Removes shape plumbing for any target, or for export. Convolutions and pools keep their layout,
/// and tiles and reorgs that do not fold stay whole.
void buildShapeCleanupPipeline(mlir::OpPassManager &modulePasses);

/// Makes convolutions and pools channels-last, and turns tiles and reorgs into indexing.
void buildLayoutPipeline(mlir::OpPassManager &modulePasses);

} // namespace tinsmith::tin
