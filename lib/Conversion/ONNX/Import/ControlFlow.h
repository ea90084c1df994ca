// Builds branches and loops, for ONNX's own and for the operators that are written with them.
#pragma once

#include "Containers.h"

namespace tinsmith::importer {

/// Absent unless the flag is known now. Null stands for true.
std::optional<bool> knownTruth(Node &n, mlir::Value flag);

struct BranchOptions {
  /// What the condition says, for messages, where it is not an If's.
  llvm::StringRef question;
  /// Gives a result an open rank where the sides' ranks differ, instead of throwing `RanksDiffer`.
  bool mixesRanks = false;
};

/// The results of `side(true)` or `side(false)`, whichever the condition picks. `side` may be
/// called more than once. One that refuses becomes an error for the runs that would take it.
Values branch(Node &n, mlir::Value condition, llvm::function_ref<Values(bool)> side,
              const BranchOptions &options = {});

/// A loop's body gives a carried tensor another rank than it got.
struct RankChanges : Refusal {
  using Refusal::Refusal;
};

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
                 mlir::Value starts = {}, bool mixesRanks = false);

} // namespace tinsmith::importer
