// Views as maps between indices.
#pragma once

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

namespace tinsmith::kernels {

using tin::Dim;
using tin::Shape;

/// A new index variable. Its name cannot be that of a model's dimension.
Dim indexVariable(const llvm::Twine &name, const Dim &extent);
bool isIndexVariable(llvm::StringRef name);
/// One variable for each axis of `shape`.
Shape indexVariables(llvm::ArrayRef<Dim> shape);
/// How far `position` moves for each step of `variable`, where that is the same at every step.
std::optional<Dim> strideAlong(const Dim &position, const Dim &variable);
bool dependsOn(llvm::ArrayRef<Dim> index, const Dim &variable);

/// The element of its operand that a view has at `index`.
Shape operandIndex(mlir::Operation *view, llvm::ArrayRef<Dim> index);
/// Where a permuting view puts its operand's element at `index`.
Shape resultIndex(mlir::Operation *view, llvm::ArrayRef<Dim> index);

struct Element {
  mlir::Value tensor;
  Shape index;
};
/// Follows views back to the first tensor that is not one, or for which `stop` holds.
Element throughViews(mlir::Value tensor, llvm::ArrayRef<Dim> index,
                     llvm::function_ref<bool(mlir::Value)> stop = nullptr);

/// From `begin` up to `end`.
struct Interval {
  Dim begin, end;
};
/// The taps of a window that fall inside the input.
Interval tapsInside(const tin::Window &window, size_t axis, const Dim &output, const Dim &extent);
/// What a mean pool divides its result at `index` by.
Dim meanDivisor(tin::PoolOp pool, llvm::ArrayRef<Dim> index);

} // namespace tinsmith::kernels
