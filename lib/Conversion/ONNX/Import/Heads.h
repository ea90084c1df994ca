// What the attention operators share. Heads are `[batch, head, position, size]` throughout.
#pragma once

#include "Formula.h"

namespace tinsmith::importer {

struct Heads {
  Term query, key, value;

  Shape scoreShape() const {
    Shape shape = query.shape();
    shape.back() = key.shape()[2];
    return shape;
  }
};

/// How the products of queries and keys become the input of the softmax, in this order.
struct Scoring {
  /// By default, one over the root of the heads' size.
  std::optional<float> scale;
  /// Unless it is 0, a tanh keeps the scores below it.
  float cap = 0;
  /// It broadcasts to the scores.
  std::optional<Term> bias;
};

int64_t headCount(Node &n, llvm::StringRef attribute);
/// From `[batch, position, head * size]`.
Term splitHeads(Node &n, Term x, const Dim &count);
/// Back to that, with the element type of input 0.
mlir::Value mergeHeads(Node &n, Term x);
/// Requires that `x` has the shape of `other`, apart from one axis, and gives it its element type.
Term alike(Node &n, Term x, Term other, int64_t freeAxis, llvm::StringRef what);
Term afterPast(Node &n, Term past, Term x);
/// Requires that the keys and values fit the queries.
Heads conformHeads(Node &n, const Heads &heads);

/// The scaled products, then those after the cap, after the bias, and after the softmax.
llvm::SmallVector<Term, 4> scoreStages(Node &n, const Heads &heads, const Scoring &scoring);
Term attend(Node &n, const Heads &heads, const Scoring &scoring);

} // namespace tinsmith::importer
