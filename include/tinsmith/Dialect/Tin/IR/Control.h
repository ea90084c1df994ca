// The dimensions that ops define and use, and the functions that they call.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <set>

namespace tinsmith::tin {

using SymbolNames = std::set<std::string>;

/// The most that an input's dynamic dimension or a measured dimension can be.
constexpr int64_t kLargestExtent = INT32_MAX;

inline bool isControl(mlir::Operation *op) {
  return mlir::isa_and_present<MeasureOp, DrawOp, IfOp, LoopOp>(op);
}

/// In the order in which the op names them.
llvm::SmallVector<mlir::func::FuncOp, 2> calleesOf(mlir::Operation *op);
SymbolNames symbolsIn(llvm::ArrayRef<Dim> dims);
/// Empty unless the op is a control op.
SymbolNames definedSymbols(mlir::Operation *op);
/// What the ops of a block define.
SymbolNames definedSymbols(mlir::Block &block);
/// What an op, its regions and its callees need from outside.
SymbolNames usedSymbols(mlir::Operation *op);
bool intersect(const SymbolNames &a, const SymbolNames &b);

/// Erases the ops that the terminator does not need, and the requirements on the dimensions that go
/// with them. With `keepsChecks`, a requirement keeps its dimensions instead.
void removeDeadOps(mlir::Block &block, bool keepsChecks);
/// Finishes functions whose ops still use their caller's values: those are copied inside where that
/// is cheap, and else become further arguments of all of the functions. Gives the values for these.
llvm::SmallVector<mlir::Value> captureOuterValues(llvm::ArrayRef<mlir::func::FuncOp> functions);
/// Erases the private functions that no public one leads to.
void removeDeadFunctions(mlir::ModuleOp module);
/// Moves each op after the definitions of its dimensions, which rewrites do not see.
mlir::LogicalResult orderAfterDefinitions(mlir::Block &block);

} // namespace tinsmith::tin
