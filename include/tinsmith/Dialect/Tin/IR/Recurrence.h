// The expansion of a recurrent layer whose matmuls round their inputs.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Expr.h"

namespace tinsmith::tin {

/// The results of `op` from simpler ops. `round` is applied to the whole input, and to the hidden
/// state of each step, before they meet the weights.
llvm::SmallVector<mlir::Value> expandWithRounding(GraphBuilder &graph, RecurrentOp op,
                                                  llvm::function_ref<Expr(Expr)> round);

} // namespace tinsmith::tin
