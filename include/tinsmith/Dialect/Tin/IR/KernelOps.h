// Kernels, and the roles that ops play in them.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#define GET_OP_CLASSES
#include "tinsmith/Dialect/Tin/IR/KernelOps.h.inc"

namespace tinsmith::tin {

/// An op that reads many elements for each that it writes. A kernel has at most one.
bool isAnchor(mlir::Operation *op);
/// An op that runs between kernels, and whose operands and results are dense tensors in memory.
bool isBarrier(mlir::Operation *op);
/// An op that only changes the index at which its one operand is read.
bool isView(mlir::Operation *op);
/// A view that reads each element exactly once, so that its index map can be inverted.
bool isPermutingView(mlir::Operation *op);
/// A constant or a view of one. Layers share these, so their locations say nothing about any.
bool isConstantView(mlir::Operation *op);
/// Each channel is convolved alone, into one channel.
bool isDepthwise(ConvOp conv);
/// Whether a tensor's elements are 8-bit integers.
bool holdsInt8(mlir::Value tensor);
/// A widen or dequantize of 8-bit integers. It is cheaper to repeat in each reader than to store.
bool isWidening(mlir::Operation *op);

/// Whether an op, which may be null, is a kernel that runs in the launch of its one user.
bool isChained(mlir::Operation *op);
/// The kernels of a launch, which is that of the last.
llvm::SmallVector<KernelOp> chainOf(KernelOp last);

} // namespace tinsmith::tin
