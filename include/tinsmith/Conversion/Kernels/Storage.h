// Where the memory plan puts each tensor of a fused function.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Codegen.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::kernels {

struct Storage {
  /// The result of a control op is borrowed from the function that computed it.
  enum class Buffer { Input, Output, Constant, Arena, Borrowed };
  Buffer buffer;
  /// Of the input, output or arena.
  int64_t number = 0;
  /// In bytes, from the buffer's start.
  tin::Dim offset;
};

/// Absent for a kernel's result before the memory plan has run.
std::optional<Storage> storageOf(mlir::Value tensor);
/// In elements. They follow from fusion alone: a part of a concat has the strides of the whole.
tin::Shape stridesOf(mlir::Value tensor);
/// The tensor that owns the bytes of another: the outermost concat that it is written into.
mlir::Value bufferOf(mlir::Value tensor);
tin::Dim bytesOf(mlir::Value tensor);
/// Null before the memory plan has run.
tin::MemoryPlanAttr memoryPlanOf(mlir::func::FuncOp function);
/// Refuses a function whose memory plan is missing, or is of other ops than it now has.
mlir::LogicalResult verifyPlanned(mlir::func::FuncOp function);

/// After batch splitting, a function runs so many times, each on the next rows of its inputs and
/// outputs. Otherwise it is 1.
tin::Dim splitBatchOf(mlir::func::FuncOp function);
void setSplitBatch(mlir::func::FuncOp function, const tin::Dim &batch);
/// The type of one of its inputs or outputs, as the caller sees it.
mlir::Type typeOfWholeBatch(mlir::func::FuncOp function, mlir::Type type);

} // namespace tinsmith::kernels
