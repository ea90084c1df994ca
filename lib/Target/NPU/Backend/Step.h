// A pass of the NPU's phases that is made of a function, which may run other passes.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"

namespace tinsmith::npu {

/// What the function works on.
struct Step {
  mlir::ModuleOp module;
  /// The module's graph.
  mlir::func::FuncOp function;
  /// Runs the passes that its argument adds. If one fails, it does not return.
  llvm::function_ref<void(llvm::function_ref<void(mlir::OpPassManager &)>)> run;
};

/// A `Refusal` that `action` throws fails the pass. `name` is for printing and tracing.
void addStep(mlir::OpPassManager &passes, llvm::StringLiteral name,
             std::function<void(const Step &)> action);

/// The function `main`, or else the first. Throws a `Refusal` if there is none with a body.
mlir::func::FuncOp graphOf(mlir::ModuleOp module);

/// Throws a `Refusal` for an error.
void must(llvm::Error error);

} // namespace tinsmith::npu
