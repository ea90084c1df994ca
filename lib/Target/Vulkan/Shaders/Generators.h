// The ways to generate a shader. Each `try` emits nothing where it does not apply.
#pragma once

#include "ShaderBuilder.h"

namespace tinsmith::vulkan {

/// On a kernel whose products may round their operands to f16.
constexpr llvm::StringLiteral kMultipliesHalves = "tin.multiplies_halves";

/// Picks a generator. Without `tuned`, ops that have plain loops take them.
ShaderCode generateShader(tin::KernelOp kernel, const Variant &variant, bool tuned);

/// Matmul, and convolution that mixes channels, of f32 or of widened bytes.
bool tryContraction(ShaderBuilder &builder, mlir::Operation *anchor);
bool tryDepthwise(ShaderBuilder &builder, mlir::Operation *anchor);
bool fitsOneShader(tin::AttentionOp attention);
bool tryAttention(ShaderBuilder &builder, mlir::Operation *anchor);
/// Reductions with enough terms for several threads.
bool tryReduction(ShaderBuilder &builder, mlir::Operation *anchor);
/// Softmax, layer norm and RMS norm over trailing axes.
bool tryRowNormalization(ShaderBuilder &builder, mlir::Operation *anchor);

} // namespace tinsmith::vulkan
