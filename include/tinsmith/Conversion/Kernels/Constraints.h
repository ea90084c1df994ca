// How a target checks a lowering, which may have been edited, before it generates any code.
#pragma once

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/Codegen.h"

namespace tinsmith::kernels {

/// Runs `check`, which refuses with `expect`, on each of a kernel's lowerings.
mlir::LogicalResult verifyLowerings(tin::KernelOp kernel,
                                    llvm::function_ref<void(const tin::LoweringSpec &)> check);
/// Refuses a lowering that lacks a required field, or has one that its generator would not obey.
void expectFields(const tin::LoweringSpec &lowering, llvm::ArrayRef<llvm::StringRef> required,
                  llvm::ArrayRef<llvm::StringRef> optional = {});
/// Refuses a list that has another length than `meaning`, such as "[rows, columns]", describes.
void expectLength(llvm::StringRef field, llvm::ArrayRef<int64_t> list, llvm::StringRef meaning);

/// Whether an anchor has plain loops, so that the method `generic` can compute it. It may be null.
bool hasPlainLoops(mlir::Operation *anchor);
/// The method that is made for an anchor without plain loops.
tin::LoweringMethod onlyMethodFor(mlir::Operation *anchor);
inline bool isEmpty(tin::KernelOp kernel) { return tin::product(tin::shapeOf(kernel)) == 0; }

} // namespace tinsmith::kernels
