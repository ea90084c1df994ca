// The ways to generate a kernel. Each `try` emits nothing where it does not apply.
#pragma once

#include "KernelBuilder.h"

namespace tinsmith::cpu {

/// Picks a generator. Without `tuned`, ops that have plain loops take them.
KernelCode generateKernel(tin::KernelOp kernel, const Target &target, llvm::StringRef symbol,
                          bool tuned);

/// Matmul, and convolution that mixes channels, of f32 or of widened bytes.
bool tryContraction(KernelBuilder &builder, mlir::Operation *anchor);
/// Pooling, and depthwise convolution of f32 or of widened bytes.
bool tryWindow(KernelBuilder &builder, mlir::Operation *anchor);
/// Reductions along the innermost axis.
bool tryRowReduction(KernelBuilder &builder, mlir::Operation *anchor);
/// Softmax, layer norm and RMS norm over trailing axes.
bool tryRowNormalization(KernelBuilder &builder, mlir::Operation *anchor);
bool tryScan(KernelBuilder &builder, mlir::Operation *anchor);
bool trySort(KernelBuilder &builder, mlir::Operation *anchor);
bool tryScatter(KernelBuilder &builder, mlir::Operation *anchor);
/// Any other kernel: parallel, vectorised loops over its elements. `anchor` may be null.
void emitGeneric(KernelBuilder &builder, mlir::Operation *anchor);

} // namespace tinsmith::cpu
