// The optimisations that can be switched off, to find out whether one is at fault.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace tinsmith::kernels {

enum class Switch {
  Attention,
  Chains,
  Concats,
  Elementwise,
  Epilogues,
  BatchSplitting,
  Winograd,
  Strips
};

/// Notes them in the module, for the passes and generators to see.
llvm::Error disable(mlir::ModuleOp module, llvm::ArrayRef<std::string> names);
/// In the module around `op`.
bool isDisabled(mlir::Operation *op, Switch which);

} // namespace tinsmith::kernels
