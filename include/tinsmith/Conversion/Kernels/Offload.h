// What the host's code has to know about the kernels that run on another device.
#pragma once

#include "tinsmith/Conversion/Kernels/Storage.h"

#include "llvm/ADT/SetVector.h"

namespace tinsmith::kernels {

/// The device of the kernels that the entry function's own processor runs.
constexpr llvm::StringLiteral kHostDevice = "cpu";

inline bool runsOnHost(tin::KernelOp kernel) { return kernel.getDevice() == kHostDevice; }
/// Whether an op is a kernel that has a shader. That binds the buffer of the result, and then of
/// each operand, and takes its launch's arguments as push constants.
bool isOffloaded(mlir::Operation *op);
/// Whether an op is such a kernel, or has one in its body or in a function that it calls.
bool usesDevice(mlir::Operation *op);
/// Also forgets how it was to be lowered.
void moveToHost(tin::KernelOp kernel, llvm::StringRef reason);
/// The code of the offloaded kernels, each once, in the order in which a dispatch numbers it.
llvm::SetVector<mlir::StringAttr> shadersOf(llvm::ArrayRef<mlir::func::FuncOp> functions);

/// A device takes few workgroups along an axis, so they are numbered in rows.
constexpr int64_t kWorkgroupsPerRow = 1 << 15;
/// Shaders index in 32 bits, with room to round up.
constexpr int64_t kMostShaderElements = 1 << 30;
/// The workgroups along each of three axes.
tin::Shape gridOf(tin::LaunchAttr launch);

/// On a sort whose rows are made of runs of this length, each of which is in order already.
constexpr llvm::StringLiteral kSortedRunsAttr = "tin.sorted_runs";
/// 1 without that mark.
int64_t sortedRunOf(tin::ArgSortOp sort);
/// The elements of a scatter's result that one workgroup holds.
constexpr int64_t kScatterTile = 1024;
/// What a shader does to find the places of a sort's or a scatter's elements, which grows with the
/// square of their number. It is 0 for other kernels.
tin::Dim searchOperationsOf(tin::KernelOp kernel);

/// In elements.
tin::Dim offsetInBuffer(mlir::Value tensor);
/// The bytes that a shader binds for a buffer.
tin::Dim boundBytesOf(mlir::Value buffer);
/// Every count that a kernel's indices reach.
tin::Shape elementCounts(tin::KernelOp kernel);

/// A function's arenas on a device. Each is that of one stage of the memory plan, followed by the
/// inputs, the outputs and the results of control ops whose sizes are known from that stage on.
class DeviceArena {
public:
  /// Of those that follow, only the tensors that `needsRoom` get any; by default all.
  explicit DeviceArena(mlir::func::FuncOp function,
                       llvm::function_ref<bool(mlir::Value)> needsRoom = nullptr);
  size_t stageOf(mlir::Value buffer) const;
  tin::Dim offsetOf(mlir::Value buffer) const;

  /// In bytes: of each stage's arena, and of the first.
  tin::Shape sizes;
  tin::Dim bytes;

private:
  llvm::DenseMap<mlir::Value, std::pair<size_t, tin::Dim>> appended;
};

} // namespace tinsmith::kernels
