// The inputs and outputs of a module's graph: naming them, adding them, and cutting at new ones.
#pragma once

#include "tinsmith/Driver/Module.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith {

/// The function `main`, or else the first. Its body is one block.
llvm::Expected<mlir::func::FuncOp> mainFunction(const Module &module);
/// Adds a function `main` without inputs or outputs.
void addMainFunction(Module &module);

/// Those without a name in the model are called input0, output0 and so on.
std::vector<std::string> inputNames(mlir::func::FuncOp function);
std::vector<std::string> outputNames(mlir::func::FuncOp function);

mlir::Value addInput(mlir::func::FuncOp function, llvm::StringRef name, mlir::Type type);
void addOutput(mlir::func::FuncOp function, llvm::StringRef name, mlir::Value value);

/// The input, output or inner tensor that has this name in the model.
llvm::Expected<mlir::Value> findNamedTensor(const Module &module, llvm::StringRef name);

/// The named dimensions that the function uses, but that are no extent of any of its inputs.
std::set<std::string> unboundDimensions(mlir::func::FuncOp function);

/// Erases the ops whose results reach no output.
void removeDeadOps(mlir::func::FuncOp function);

/// Erases the ops that were not understood. Their operands become outputs, and their results
/// inputs.
void cutOutUnknownOps(mlir::func::FuncOp function);

/// The part of a model from `inputs` to `outputs`, which default to the model's own. Inputs of the
/// model that it still needs follow the new ones.
llvm::Expected<Module> cut(const Module &module, llvm::ArrayRef<std::string> inputs,
                           llvm::ArrayRef<std::string> outputs);

} // namespace tinsmith
