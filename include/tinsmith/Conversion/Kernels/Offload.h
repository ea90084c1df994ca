// What the host's code has to know about the kernels that run on another device.
#pragma once

#include "tinsmith/Conversion/Kernels/Storage.h"

namespace tinsmith::kernels {

/// How to run one kernel's shader. It binds the buffer of the result, and then of each operand.
struct Dispatch {
  int64_t shader = 0;
  tin::Dim groups;
  std::vector<std::string> symbols;

  /// A device takes few groups along an axis, so they are numbered in rows.
  static constexpr int64_t kGroupsPerRow = 1 << 15;
  /// Shaders index in 32 bits, with room to round up.
  static constexpr int64_t kMostElements = 1 << 30;
  tin::Shape grid() const {
    return {min(groups, kGroupsPerRow), ceilDiv(groups, kGroupsPerRow), 1};
  }
};

struct Placement {
  /// The kernels that are not here run on the CPU.
  llvm::DenseMap<mlir::Operation *, Dispatch> dispatches;
  /// Why they do.
  llvm::DenseMap<mlir::Operation *, std::string> reasons;
};

/// The tensor that owns the bytes of another: the outermost concat that it is written into.
mlir::Value bufferOf(mlir::Value tensor);
/// In elements.
tin::Dim offsetInBuffer(mlir::Value tensor);
tin::Dim bytesOf(mlir::Value tensor);
/// The bytes that a shader binds for a buffer.
tin::Dim boundBytesOf(mlir::Value buffer);
/// Every count that a kernel's indices reach.
tin::Shape elementCounts(tin::KernelOp kernel);

/// A device's arena: the first of the memory plan, then the inputs, the outputs and the results of
/// control ops. It has no tensor whose size depends on data.
class DeviceArena {
public:
  explicit DeviceArena(mlir::func::FuncOp function);
  tin::Dim offsetOf(mlir::Value buffer) const;

  tin::Dim bytes;

private:
  llvm::DenseMap<mlir::Value, tin::Dim> appended;
};

} // namespace tinsmith::kernels
