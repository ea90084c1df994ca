// Reads chains of reshapes and transposes from the IR, and writes them back in their shortest form.
#pragma once

#include "Rearrangement.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

namespace tinsmith::tin {

/// The reshapes and transposes that lead to a value.
struct ViewChain {
  explicit ViewChain(mlir::Value value);
  /// Takes in the op that makes the source, if that is a view which composes with the others.
  bool extend();
  /// Of all the ops, and of any `others` after them.
  mlir::Location location(llvm::ArrayRef<mlir::Location> others = {}) const;

  mlir::Value source;
  Rearrangement map;
  /// The last comes first.
  llvm::SmallVector<mlir::Operation *> ops;
};

/// Follows views back from `value` as far as they compose.
ViewChain traceViews(mlir::Value value);
/// Whether a reshape or a transpose makes this value.
bool isMadeByView(mlir::Value value);
/// What a reshape or a transpose does.
Rearrangement rearrangementOf(mlir::Operation *view);
/// Whether a value is a constant, perhaps behind a few views, casts or a dequantization.
bool isConstantExpression(mlir::Value value);

/// What some views cost, with the worst first.
struct ViewCost {
  int64_t transposes = 0;
  double elementsMoved = 0;
  int64_t ops = 0;
  /// The chains that part an op from its producer.
  int64_t separations = 0;

  static ViewCost of(const Rearrangement &map);
  ViewCost &operator+=(const ViewCost &other);
  auto operator<=>(const ViewCost &) const = default;
};

/// The cost of the views that would lead to `rearrange(value, map)`. None where they would scramble
/// a broadcast, whose reader would then need divisions to index it.
std::optional<ViewCost> costOfRearranging(mlir::Value value, const Rearrangement &map);
/// Builds `map` of `value` just after it, merged with the views and the broadcast that lead to it.
/// `origin` is the location of the ops that `map` stands for.
mlir::Value rearrange(mlir::Value value, const Rearrangement &map, mlir::Location origin);

/// Gives the users of a reshape or a transpose a shorter chain, if there is one. Erases nothing.
void mergeViews(mlir::Operation *view);
/// Erases those of `ops` that are unused views or broadcasts, and any that led only to them.
void eraseUnusedViews(llvm::ArrayRef<mlir::Operation *> ops);
/// Erases every pure op whose results nothing needs.
void eraseUnusedOps(mlir::Operation *root);

} // namespace tinsmith::tin
