// A generator for each method. It obeys a lowering, which must have passed `verifyLowering`.
#pragma once

#include "Gemm.h"
#include "KernelBuilder.h"

namespace tinsmith::cpu {

KernelCode generateKernel(tin::KernelOp kernel, tin::LoweringAttr lowering, const Target &target,
                          llvm::StringRef symbol, std::optional<Stage> stage = std::nullopt);
/// Each stage has its own lowering.
KernelCode generateChain(llvm::ArrayRef<tin::KernelOp> chain, const Target &target,
                         llvm::StringRef symbol);

using Generator = void(KernelBuilder &builder, const LoweringSpec &lowering);
/// Parallel, vectorised loops over the elements of any kernel.
Generator emitGeneric, emitInterleave, emitTranspose;
/// Matmul, and convolution that mixes channels, of f32 or of int8. `emitGemm` also serves `gemv`.
Generator emitGemm, emitWinograd, emitIntegerWinograd, emitRowWinograd, emitGrouped;
Generator emitBlockGemm, emitMatrixGemm, emitDotGemm;
/// Pooling, and depthwise convolution of f32 or of int8.
Generator emitWindow;
Generator emitAttention, emitDecodeAttention;
/// Reductions, softmax and norms along the innermost axes.
Generator emitRowReduction, emitNormalization;
Generator emitScan, emitSort, emitTopK, emitScatter;
Generator emitTrees;

/// The rows of the tiles that follow the whole ones, where their number is dynamic.
int64_t remainderTileRows(const Instruction &instruction, int64_t tileRows);
/// Of a convolution or a pool.
tin::Window windowOf(mlir::Operation *anchor);
/// The anchor may be null.
bool fitsWindowKernel(mlir::Operation *anchor);
std::optional<PackedOperand> planDepthwisePacking(const kernels::Accesses &accesses,
                                                  const Target &target);
bool fitsGroupedKernel(const kernels::Accesses &accesses, const Gemm &gemm,
                       const Instruction &instruction, const Target &target);
bool fitsBlockGemm(tin::BlockMatMulOp op, const Instruction &instruction);
bool fitsAttentionKernel(tin::AttentionOp op);
/// The queries in a register tile of attention's result.
constexpr int64_t kAttentionResultRows = 4;
/// The keys in a register tile of `decode_attention`'s scores.
constexpr int64_t kDecodeTileKeys = 4;

} // namespace tinsmith::cpu
