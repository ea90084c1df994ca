// Dimensions that a model names alike, though nothing says that they are equal.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Dim.h"

#include "mlir/IR/BuiltinOps.h"

namespace tinsmith::tin {

/// The first axis that a model calls `name` has that symbol. Another one that may differ from it
/// has an *alias*, such as `batch#mask[0]`.
std::string aliasOf(llvm::StringRef name, llvm::StringRef input, size_t axis);
/// The name of which `symbol` is an alias, or else `symbol`.
llvm::StringRef declaredName(llvm::StringRef symbol);
/// What an expression is if the model's names tell the truth.
Dim withDeclaredNames(const Dim &dim);

/// In the types and attributes of one op.
void replaceDimensionsOf(mlir::Operation *op, llvm::function_ref<Dim(const Dim &)> rename);

/// Replaces symbols by equal ones in `root`, and erases the views that then change nothing. With
/// `keepsChecks`, the requirements stay as they are, since they are what makes the symbols equal.
void renameDimensions(mlir::Operation *root, llvm::function_ref<Dim(const Dim &)> rename,
                      bool keepsChecks);
/// Leaves one dimension for each name, so that all axes of that name must agree.
void tieAliases(mlir::ModuleOp module);

} // namespace tinsmith::tin
