// A generator for each method. It obeys a lowering, which must have passed `verifyLowering`.
#pragma once

#include "ShaderBuilder.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

namespace tinsmith::vulkan {

using tin::LoweringSpec;

/// On a kernel whose GEMM may round its operands to f16.
constexpr llvm::StringLiteral kMultipliesF16 = "tin.multiplies_f16";

ShaderCode generateShader(tin::KernelOp kernel, tin::LoweringAttr lowering, const Variant &variant,
                          llvm::StringRef name);

using Generator = void(ShaderBuilder &builder, const LoweringSpec &lowering);
/// Matmul, and convolution that mixes channels, of f32 or of int8.
Generator emitGemm;
Generator emitDepthwise, emitAttention, emitMatrixAttention, emitDecodeAttention;
Generator emitBlockGemm, emitSort, emitScatter;
/// These share the terms of each result among a workgroup's threads.
Generator emitWorkgroupReduction, emitNormalization;

/// The anchor may be null.
bool fitsGemmShader(mlir::Operation *anchor);
bool fitsDepthwiseShader(mlir::Operation *anchor);
/// Of one that fits: whether it has 8-bit operands, and weights that are centred on zero.
bool depthwiseTakesDots(tin::ConvOp conv);
bool fitsOneShader(tin::AttentionOp attention);

} // namespace tinsmith::vulkan
