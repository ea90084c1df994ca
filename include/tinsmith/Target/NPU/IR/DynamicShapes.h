// The shapes of a graph that serves for more sizes than those in its types.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/Dim.h"
#include "tinsmith/Target/NPU/IR/NpuOps.h"

namespace tinsmith::npu {

/// On each op of such a graph, and as a list for the inputs on the graph itself. Each extent is a
/// number times symbols.
constexpr llvm::StringLiteral kExtentsAttr = "npu.extents";

bool isDynamic(ops::GraphOp graph);
/// Throws a `Refusal` for an op that was added to a dynamic graph without its extents.
tin::Shape dynamicShapeOf(Tensor tensor);
/// With each symbol at 1.
Ints leastShapeOf(llvm::ArrayRef<tin::Dim> shape);
/// One for each time that it is a factor.
llvm::SmallVector<std::string> symbolsOf(const tin::Dim &extent);

/// The array in another shape: each axis is cut short, or repeated if it has one element.
tin::Array cutOrRepeated(const tin::Array &array, llvm::ArrayRef<int64_t> shape);
bool haveSameBytes(const tin::Array &a, const tin::Array &b);
bool repeatsAlong(Tensor constant, int64_t axis);

} // namespace tinsmith::npu
