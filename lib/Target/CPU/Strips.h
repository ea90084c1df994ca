// A run of ops whose result can be computed a few rows at a time.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "llvm/ADT/MapVector.h"

namespace tinsmith::cpu {

class Strips {
public:
  struct Rows {
    int64_t begin, end;
    int64_t size() const { return end - begin; }
  };
  /// By tensor.
  using Needs = llvm::DenseMap<mlir::Value, Rows>;

  /// The ops that lead to `last` along its `axis`, as far back as they are `isInside`. Absent if
  /// one of them mixes all rows, or has a reader outside.
  static std::optional<Strips> upTo(mlir::Value last, int64_t axis,
                                    llvm::function_ref<bool(mlir::Operation *)> isInside);

  bool contains(mlir::Value tensor) const { return axes.contains(tensor); }
  int64_t heightOf(mlir::Value tensor) const;
  /// What strip `number` of `count` takes of each tensor. Absent if that is only padding.
  std::optional<Needs> needsOf(int64_t number, int64_t count) const;
  /// Those rows of the last tensor.
  mlir::Value build(tin::GraphBuilder &graph, const Needs &needs) const;

  mlir::Value last;
  /// The axis of the rows of each tensor inside, the last one first.
  llvm::MapVector<mlir::Value, int64_t> axes;
};

} // namespace tinsmith::cpu
