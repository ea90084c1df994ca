// A finished shader's accesses to its buffers and to shared memory, for passes that redirect them.
#pragma once

#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"

namespace tinsmith::vulkan {

/// An element of a global array.
struct ArrayElement {
  /// Absent for a pointer to anything else.
  static std::optional<ArrayElement> of(mlir::Value pointer);

  bool isInBuffer() { return array.getBinding().has_value(); }
  mlir::Value pointer(mlir::ImplicitLocOpBuilder &b);

  mlir::spirv::GlobalVariableOp array;
  mlir::Value index;
};

/// Another array like `original`, of `element`. A buffer keeps its binding. It is made once for
/// each `suffix` of its name.
mlir::spirv::GlobalVariableOp arrayLike(mlir::spirv::GlobalVariableOp original, mlir::Type element,
                                        const llvm::Twine &suffix);

/// Erases the ops and the globals that nothing uses.
void eraseUnusedCode(mlir::spirv::FuncOp function);

} // namespace tinsmith::vulkan
