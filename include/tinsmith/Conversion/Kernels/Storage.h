// Where the memory plan puts each tensor of a fused function.
#pragma once

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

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
  /// In elements.
  tin::Shape strides;
};

/// Absent for a kernel's result before the memory plan has run.
std::optional<Storage> storageOf(mlir::Value tensor);
void setStorage(mlir::OpResult tensor, const Storage &storage);

/// A chained kernel runs in the launch of its one user, and its result has no place in an arena.
bool isChained(mlir::Operation *kernel);
void setChained(mlir::Operation *kernel);
/// The kernels of a launch, which is that of the last.
llvm::SmallVector<tin::KernelOp> chainOf(tin::KernelOp last);

/// A concat that is a state, and whose first part is that state's input, which stays where it is.
bool growsInPlace(mlir::Operation *concat);
void setGrowsInPlace(mlir::Operation *concat);
/// The stride of such a concat's axis before the one that grows. The runtime chooses it.
tin::Dim pitchOfOutput(int64_t number);
/// For the input of such a state.
void setStrides(mlir::BlockArgument input, llvm::ArrayRef<tin::Dim> strides);

/// A function runs so many times, each on the next rows of its inputs and outputs. Mostly 1.
tin::Dim itemsOf(mlir::func::FuncOp function);
void setItems(mlir::func::FuncOp function, const tin::Dim &items);
/// The type of one of its inputs or outputs, with all items.
mlir::Type typeOfAllItems(mlir::func::FuncOp function, mlir::Type type);

struct ArenaSize {
  tin::Dim bytes;
  /// The most that is alive at once, which no plan can beat. Symbolic dimensions count as 1.
  int64_t peakLiveBytes = 0;
  /// One more arena for each op that defines dimensions, with the tensors whose sizes wait for it.
  tin::Shape later;
};

std::optional<ArenaSize> arenaOf(mlir::func::FuncOp function);
void setArena(mlir::func::FuncOp function, const ArenaSize &arena);
/// The value of an expression when every symbolic dimension is 1.
int64_t atUnitSizes(const tin::Dim &dim);

} // namespace tinsmith::kernels
