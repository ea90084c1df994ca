// Follows a state from its input to its output, also through branches.
#pragma once

#include "tinsmith/Conversion/Kernels/States.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::kernels {

/// How one function makes a state's next value.
struct StateStep {
  enum class Kind {
    /// It returns its input.
    Keep,
    /// It returns a concat or a cache update of its input.
    Update,
    /// It leaves that to the two functions of a `tin.if`, whose steps follow.
    Branch,
    Replace
  };
  Kind kind;
  mlir::BlockArgument input;
  mlir::OpOperand *output;

  /// That computes the output, or null.
  mlir::Operation *op() const { return output->get().getDefiningOp(); }
  mlir::func::FuncOp function() const {
    return mlir::cast<mlir::func::FuncOp>(output->getOwner()->getParentOp());
  }
};

struct StateFlow {
  /// The first is that of the model's own function.
  llvm::SmallVector<StateStep> steps;

  bool has(StateStep::Kind kind) const;
  /// The one along which all updates work, if there are any.
  std::optional<int64_t> updatedAxis() const;
  /// Whether some update changes the extent of that axis.
  bool getsLonger() const;
  /// Whether the state can lie in memory with room along that axis.
  bool canHaveRoom() const;
  void setAttribute(llvm::StringRef name, mlir::Attribute value) const;
};

/// May rewrite what a function returns for a state, before that is looked at.
using StatePreparation =
    llvm::function_ref<void(mlir::BlockArgument input, mlir::OpOperand &output)>;

/// Of all states of the module.
llvm::SmallVector<StateFlow> traceStates(mlir::ModuleOp module, StatePreparation prepare = nullptr);

/// Whether a function may be called without the runtime, so that its states are plain buffers.
bool mayStandAlone(mlir::func::FuncOp function);

/// Decomposes the cache updates that are not in `kept`.
void expandCacheUpdates(mlir::ModuleOp module, const llvm::DenseSet<mlir::Operation *> &kept);

} // namespace tinsmith::kernels
