// Moves cooperative matrices between shared memory and a subgroup's registers.
#pragma once

#include "ShaderBuilder.h"

namespace tinsmith::vulkan {

using MatrixUse = mlir::spirv::CooperativeMatrixUseKHR;
using MatrixLayout = mlir::spirv::CooperativeMatrixLayoutKHR;

/// A matrix and each of its rows start at a multiple of 16 bytes.
constexpr int64_t kAlignedHalves = 8;

/// The multiply-adds that a lane's share of a matrix unit does in the time of an instruction.
constexpr float kMatrixRate = 6;

/// Operands are f16, and accumulators f32.
inline mlir::Type matrixTypeOf(mlir::Builder &b, const Matrices &shape, MatrixUse use) {
  return mlir::spirv::CooperativeMatrixType::get(
      use == MatrixUse::MatrixAcc ? b.getF32Type() : b.getF16Type(),
      use == MatrixUse::MatrixB ? shape.depth : shape.rows,
      use == MatrixUse::MatrixA ? shape.depth : shape.columns, mlir::spirv::Scope::Subgroup, use);
}

inline mlir::spirv::MemoryAccessAttr visibleToWorkgroup(mlir::Builder &b) {
  return b.getAttr<mlir::spirv::MemoryAccessAttr>(mlir::spirv::MemoryAccess::NonPrivatePointer);
}

/// `start` and `stride` count the array's elements, whatever their type.
inline mlir::Value loadMatrix(ShaderBuilder &builder, MatrixUse use, mlir::Value array,
                              const Dim &start, const Dim &stride,
                              MatrixLayout layout = MatrixLayout::RowMajor) {
  mlir::Value pointer = builder.pointerTo(array, start), step = builder.loops.value(stride);
  return mlir::spirv::KHRCooperativeMatrixLoadOp::create(
      builder.b, matrixTypeOf(builder.b, *builder.variant.matrices, use), pointer, layout, step,
      visibleToWorkgroup(builder.b), nullptr);
}

inline void storeMatrix(ShaderBuilder &builder, mlir::Value matrix, mlir::Value array,
                        const Dim &start, const Dim &stride) {
  mlir::Value pointer = builder.pointerTo(array, start), step = builder.loops.value(stride);
  mlir::spirv::KHRCooperativeMatrixStoreOp::create(builder.b, pointer, matrix,
                                                   MatrixLayout::RowMajor, step,
                                                   visibleToWorkgroup(builder.b), nullptr);
}

} // namespace tinsmith::vulkan
