// Where the attributes of code generation stand, and how a lowering is built.
#pragma once

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

namespace tinsmith::tin {

/// On a function, and on a nested module of generated code.
constexpr llvm::StringLiteral kCpuAttr = "tin.cpu", kGpuAttr = "tin.gpu";
/// On a function that is a copy for another device: the name of its original.
constexpr llvm::StringLiteral kVariantOfAttr = "tin.variant_of";
/// On a function.
constexpr llvm::StringLiteral kMemoryPlanAttr = "tin.memory_plan", kBatchAttr = "tin.batch";
/// On a module whose code is for a library, and so calls the C library itself instead of the
/// runtime.
constexpr llvm::StringLiteral kLinkedAttr = "tin.linked";
/// On a module that shares its weights with the other entry points of its output.
constexpr llvm::StringLiteral kSharesWeightsAttr = "tin.shares_weights";
/// On an op of a function with a memory plan.
constexpr llvm::StringLiteral kBuffersAttr = "tin.buffers";

/// The fields of a `LoweringAttr`.
struct LoweringSpec {
  LoweringMethod method = LoweringMethod::Generic;
  llvm::StringRef instruction;
  llvm::SmallVector<int64_t, 3> tile;
  int64_t block = 0, kBlocks = 1, outputTile = 0;
  std::optional<PackFormat> packing;
  llvm::SmallVector<int64_t, 2> axes;
  llvm::SmallVector<int64_t, 3> workgroup;
  bool prefetchWeights = false, prefetchResult = false;

  static LoweringSpec of(LoweringAttr lowering);
  LoweringAttr toAttribute(mlir::MLIRContext *context) const;
  /// The names of those besides the method that differ from their defaults.
  llvm::SmallVector<llvm::StringRef> givenFields() const;
};

/// Whether a method is one for this anchor, which may be null. A target may ask for more.
bool suitsAnchor(LoweringMethod method, mlir::Operation *anchor);
/// With its versions and launches.
void forgetLowering(KernelOp kernel);
/// The part of a kernel's verifier that concerns its lowerings and launches.
mlir::LogicalResult verifyCodegen(KernelOp kernel);

inline DimsAttr dimAttribute(mlir::MLIRContext *context, const Dim &dim) {
  return DimsAttr::get(context, {dim});
}
/// Of a list that has one.
inline const Dim &onlyDim(DimsAttr dims) { return dims.getDims().front(); }

} // namespace tinsmith::tin
