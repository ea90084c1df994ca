// The ways to generate a kernel. Each `try` emits nothing where it does not apply.
#pragma once

#include "KernelBuilder.h"

#include "tinsmith/Conversion/Kernels/Contraction.h"

namespace tinsmith::cpu {

/// The columns of quantized weights that lie together: whole vectors on every processor.
constexpr int64_t kWeightStripWidth = 16;

/// On a convolution that must add the products of its own window and no others.
constexpr llvm::StringLiteral kDirect = "tin.direct";

struct WinogradPlan;

/// Picks a generator.
KernelCode generateKernel(tin::KernelOp kernel, const Settings &settings, llvm::StringRef symbol,
                          std::optional<Stage> stage = std::nullopt);
KernelCode generateChain(llvm::ArrayRef<tin::KernelOp> chain, const Settings &settings,
                         llvm::StringRef symbol);

/// Whether a constant operand has floats that 16 bits cannot hold: huge ones, or only tiny ones.
bool hasHugeWeights(tin::KernelOp kernel);
/// Matmul, and convolution that mixes channels, of f32 or of widened bytes.
bool tryContraction(KernelBuilder &builder, mlir::Operation *anchor);
void emitWinograd(KernelBuilder &builder, const kernels::Contraction &problem,
                  const WinogradPlan &plan, const KernelBuilder::PackedOperand &weights);
bool fitsAttentionKernel(tin::AttentionOp op);
bool tryAttention(KernelBuilder &builder, mlir::Operation *anchor);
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
