// Builds branches and loops, for ONNX's own and for the operators that are written with them.
#pragma once

#include "Containers.h"

namespace tinsmith::importer {

/// The results of `side(true)` or `side(false)`, whichever the condition picks. `side` may be
/// called more than once. One that refuses becomes an error for the runs that would take it.
Values branch(Node &n, mlir::Value condition, llvm::function_ref<Values(bool)> side);

struct Iteration {
  Values carried;
  /// Each becomes a row of a result.
  Values stacked;
  /// Whether another iteration follows. Null stands for true.
  mlir::Value proceeds;
};

using LoopBody = llvm::function_ref<Iteration(const Dim &index, llvm::ArrayRef<mlir::Value>)>;

/// Runs `body` up to `limit` times, unless `starts` is false. `body` is called until the forms and
/// shapes of the carried values are general enough.
Iteration repeat(Node &n, const Dim &limit, mlir::ValueRange initial, LoopBody body,
                 mlir::Value starts = {});

} // namespace tinsmith::importer
