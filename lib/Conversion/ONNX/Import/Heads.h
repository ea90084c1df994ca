// What the attention operators share. Heads are `[batch, head, position, size]` throughout.
#pragma once

#include "Node.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"

namespace tinsmith::importer {

/// The keys and values may have fewer heads than the queries.
struct Heads {
  Expr query, key, value;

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
  std::optional<Expr> bias;
  tin::KeyLimits limits;
};

int64_t headCount(Node &n, llvm::StringRef attribute);
/// From `[batch, position, head * size]`.
Expr splitHeads(Node &n, Expr x, const Dim &count);
/// Back to that, with the element type of input 0.
mlir::Value mergeHeads(Node &n, Expr x);
/// Requires that `x` has the shape of `other`, apart from one axis, and gives it its element type.
Expr alike(Node &n, Expr x, Expr other, int64_t ownAxis, llvm::StringRef what);
Expr afterPast(Node &n, Expr past, Expr x);
/// Requires that the keys and values fit the queries.
Heads conformHeads(Node &n, const Heads &heads);

/// The bias with the limits in it. It broadcasts to the scores, and is null without either.
mlir::Value maskOf(Node &n, const Heads &heads, const Scoring &scoring);
/// The scaled products, then those after the cap, after the bias, and after the softmax.
llvm::SmallVector<Expr, 4> scoreStages(Node &n, const Heads &heads, const Scoring &scoring);
Expr attend(Node &n, const Heads &heads, const Scoring &scoring);
/// `cosine` and `sine` broadcast to `x`, but for their last axis.
Expr rotatePairs(Node &n, Expr x, Expr cosine, Expr sine, bool isInterleaved);

} // namespace tinsmith::importer
