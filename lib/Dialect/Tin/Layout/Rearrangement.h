// The algebra of reshapes and transposes.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Dim.h"

namespace tinsmith::tin {

using Permutation = llvm::SmallVector<int64_t>;

/// Splits a tensor into factors, reorders them, and reads the result under a new shape. No factor
/// is 1 and no two stay side by side, so chains of views that move elements alike compare equal.
class Rearrangement {
public:
  /// The result's factor `i` is `factors[order[i]]`.
  Rearrangement(llvm::ArrayRef<Dim> from, llvm::ArrayRef<Dim> factors,
                llvm::ArrayRef<int64_t> order, llvm::ArrayRef<Dim> to);
  static Rearrangement reshape(llvm::ArrayRef<Dim> from, llvm::ArrayRef<Dim> to);
  static Rearrangement identity(llvm::ArrayRef<Dim> shape) { return reshape(shape, shape); }
  static Rearrangement transpose(llvm::ArrayRef<Dim> from, llvm::ArrayRef<int64_t> permutation);

  const Shape &from() const { return source; }
  const Shape &to() const { return target; }
  /// Whether the result holds the same bytes as the source.
  bool isReshape() const { return factors.empty(); }
  bool isIdentity() const { return isReshape() && source == target; }
  bool operator==(const Rearrangement &) const = default;

  Rearrangement inverse() const;
  /// None where the two cut the tensor between them at places that no factors share.
  std::optional<Rearrangement> then(const Rearrangement &next) const;

  /// The permutation, where one transpose does it all.
  std::optional<Permutation> asPermutation() const;
  /// The result's axes, from the outermost to the innermost in the source's memory.
  std::optional<Permutation> storageOrder() const;
  /// What to do to a tensor of shape `input` before broadcasting it to `to()`, in place of doing
  /// this after broadcasting it to `from()`.
  std::optional<Rearrangement> beforeBroadcast(llvm::ArrayRef<Dim> input) const;
  /// What happens to each row, where elements stay in their rows. `shape` is `from()` or `to()`.
  std::optional<Rearrangement> withinRows(llvm::ArrayRef<Dim> shape) const;
  /// Does this to every line along one axis of a tensor.
  Rearrangement along(llvm::ArrayRef<Dim> shape, int64_t axis) const;

  /// Reshape to `shape`, transpose, and reshape to `to()`.
  struct Spelling {
    Shape shape;
    Permutation permutation;
  };
  /// The spelling with the fewest ops that do anything.
  Spelling spelling() const;
  int64_t opCount() const;

private:
  std::optional<Permutation> sourceAxesInResultOrder() const;

  Shape source, factors, target;
  Permutation order;
};

} // namespace tinsmith::tin
