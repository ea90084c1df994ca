// Reads a mask as a formula in the distance of a key from its query.
#pragma once

#include "Positions.h"

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include <deque>

namespace tinsmith::tin {

/// The mask's last two axes are the queries `i` and the keys `j`. Its comparisons of positions
/// become tests `j - i <= diagonal`, so that it can be simplified for each band between diagonals.
class MaskFormula {
public:
  /// Equal terms have one address.
  struct Term {
    enum class Kind { Number, Tensor, UpToDiagonal, Select, Elementwise };
    Kind kind;
    mlir::Type element;
    double number = 0;
    Position tensor;
    size_t diagonal = 0;
    /// Any op of the kind.
    mlir::Operation *op = nullptr;
    llvm::SmallVector<const Term *, 3> operands;
  };

  /// The mask's last extent must broadcast to `keys`.
  MaskFormula(GraphBuilder &graph, mlir::Value mask, Dim keys);

  /// None where the mask is not understood.
  llvm::ArrayRef<Dim> diagonals() const { return root ? found : llvm::ArrayRef<Dim>(); }
  /// The mask where just the tests whose bits are in `outcomes` hold.
  const Term *where(unsigned outcomes) { return specialize(root, outcomes); }
  /// With the mask's rank, and extents of 1 along the axes that it does not depend on.
  mlir::Value build(const Term *term);

private:
  const Term *read(const Position &at);
  const Term *readComparison(mlir::Operation *op, const Shape &index);
  const Term *readBands(const Array &array, const Shape &index);
  const Term *readWhole(Position at);
  std::optional<size_t> axisOf(const Dim &coordinate, const Dim &extent) const;
  const Term *specialize(const Term *term, unsigned outcomes);

  const Term *intern(Term term);
  const Term *number(double value, mlir::Type element);
  const Term *upTo(const Dim &diagonal, const Term *within, const Term *beyond);
  const Term *simplified(Term term);
  const Term *withNumber(const Term &term, const Term *other, double number);
  mlir::Value apply(const Term &term, mlir::ValueRange operands);

  GraphBuilder &graph;
  Dim keys;
  Shape shape, variables, found;
  std::deque<Term> terms;
  /// It bounds the size of the formula as a tree.
  int steps = 400;
  const Term *root = nullptr;
};

} // namespace tinsmith::tin
