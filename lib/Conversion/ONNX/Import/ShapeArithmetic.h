// Evaluates the small tensors in which models compute their shapes.
#pragma once

#include "Facts.h"

namespace tinsmith::importer {

/// An element that depends on named dimensions only. Integers and booleans have no denominator.
struct Fraction {
  Dim numerator;
  int64_t denominator = 1;
};

struct SymbolicTensor {
  std::vector<Fraction> elements;
  /// Integers that went through floats. The elements are right if these are below `kExactInFloat`.
  Shape viaFloat;

  static constexpr int64_t kExactInFloat = 1 << 24;
  /// The elements, unless one is not whole.
  std::optional<Shape> integers() const;
};

/// Works on tin ops, not on ONNX nodes, so that an operator's importer need not know about it.
class ShapeArithmetic {
public:
  explicit ShapeArithmetic(const Facts &facts) : facts(facts) {}

  /// To be called on each op after those that it uses.
  void evaluate(mlir::Operation *op);
  std::optional<SymbolicTensor> find(mlir::Value value) const;
  /// Before ops are erased, whose addresses others may get.
  void forget(mlir::Block &block);

private:
  const Facts &facts;
  llvm::DenseMap<mlir::Value, SymbolicTensor> known;
};

} // namespace tinsmith::importer
