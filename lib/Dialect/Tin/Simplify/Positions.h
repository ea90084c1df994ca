// Reasons about the element of a tensor at a symbolic index.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

namespace tinsmith::tin {

struct Position {
  mlir::Value tensor;
  Shape index;

  bool operator==(const Position &) const = default;
};

/// A variable for each axis, or 0 for one of extent 1.
Shape anyIndex(llvm::ArrayRef<Dim> shape);
/// Whether an expression has none of those variables.
bool isFixed(const Dim &dim);
/// Follows views back to the first tensor that is not one.
Position sourceOf(Position at);
/// The value of an integer that is computed from indices and extents alone.
std::optional<Dim> integerAt(const Position &at);
/// Whether the op replaces each row by the update with the same number, as an assignment to a slice
/// of everything does.
bool replacesAllRows(ScatterOp op);

} // namespace tinsmith::tin
