// The passes that make a graph simpler for any target.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace tinsmith::tin {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "tinsmith/Dialect/Tin/Simplify/Passes.h.inc"

/// Runs all of these passes but `decompose` and `recognize-decoders`, so composites stay whole.
/// `buildShapeCleanup` adds passes between two rounds: each side uncovers work for the other.
void buildSimplifyPipeline(mlir::OpPassManager &modulePasses,
                           llvm::function_ref<void(mlir::OpPassManager &)> buildShapeCleanup = {});

/// Fails after a diagnostic unless each is the name of a composite, such as "softmax".
mlir::LogicalResult checkCompositeNames(mlir::ModuleOp module, llvm::ArrayRef<std::string> names);
/// Decomposes the composites that need expansion and are not kept. Says whether there was one.
bool expandComposites(mlir::ModuleOp module, llvm::function_ref<bool(mlir::Operation *)> isKept);

} // namespace tinsmith::tin
