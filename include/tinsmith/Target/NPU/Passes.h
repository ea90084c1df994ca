// The passes that fit a graph to NPUs, and the orders in which they run.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace tinsmith::npu {

struct Target;

#define GEN_PASS_DECL
#include "tinsmith/Target/NPU/Passes.h.inc"

/// The composites that `buildSimplifyPipeline` leaves whole.
llvm::SmallVector<std::string> keptComposites(const Target &target, bool keepsNorms);
/// Simplifies, and decomposes what NPUs lack. It comes before quantization, too. Norms lose much in
/// eight bits, so they can be kept whole for a device that has floats.
void buildSimplifyPipeline(mlir::OpPassManager &modulePasses, const Target &target,
                           bool keepsNorms);
/// From there to a channels-last graph whose layers can be lowered one by one.
void buildLayoutPipeline(mlir::OpPassManager &modulePasses, const Target &target);
/// From a function whose ports have their types to an `npu.graph` that can be written.
void buildLowerPipeline(mlir::OpPassManager &modulePasses, const Target &target);

void registerDialects(mlir::DialectRegistry &registry);
void registerPasses();

} // namespace tinsmith::npu
