// What an artifact says about a fused function and its kernels.
#pragma once

#include "tinsmith/Conversion/Program.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::kernels {

/// The signature and the arena of a function with a memory plan. Launches are left to the target.
EntryPoint describe(mlir::func::FuncOp function);
/// Named by what it computes, as in "conv3x3+add+relu". A kernel that only moves data is a "copy".
LaunchDescription describe(tin::KernelOp kernel);
/// Where its program lies in the weights is left to the target.
LaunchDescription describe(tin::SubgraphOp subgraph);
LaunchDescription describe(tin::CustomOp op);
/// Counts a multiply-add as two.
tin::Dim operationCount(tin::KernelOp kernel);

} // namespace tinsmith::kernels
