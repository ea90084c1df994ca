// The typical sizes and the bounds of a module's dynamic dimensions.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/IR/BuiltinOps.h"

namespace tinsmith::tin {

/// On a module: a `DimSizeAttr` for each name.
constexpr llvm::StringLiteral kDimSizesAttr = "tin.dim_sizes";
/// The typical size of a dimension of which nothing is known.
constexpr int64_t kUsualSize = 128;

/// Null if the module around `op` says nothing of that dimension.
DimSizeAttr sizeOfDimension(llvm::StringRef name, mlir::Operation *op);
/// Also makes each public function check the bound, if the dimension is one of its inputs'.
void setSizeOfDimension(mlir::ModuleOp module, llvm::StringRef name, DimSizeAttr size);

/// A size for cost models, in the module around `op`. Without one, each dimension is `kUsualSize`.
int64_t typicalSize(const Dim &dim, mlir::Operation *op);
/// The value of an expression when every dynamic dimension is 1.
int64_t atUnitSizes(const Dim &dim);

} // namespace tinsmith::tin
