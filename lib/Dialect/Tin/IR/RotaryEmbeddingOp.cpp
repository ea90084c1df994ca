// Rotary position embedding.
#include "Checks.h"

#include "tinsmith/Dialect/Tin/IR/Expr.h"

using namespace mlir;

namespace tinsmith::tin {

LogicalResult RotaryEmbeddingOp::verify() {
  if (failed(expectRankAtLeast(*this, getInput(), 1)) ||
      failed(expectRankAtLeast(*this, getCosine(), 1)))
    return failure();
  Shape angles = shapeOf(getInput());
  Dim width = std::exchange(angles.back(), shapeOf(getCosine()).back());
  if (provablyBelow(width, 2 * angles.back()))
    return emitOpError("cannot rotate ")
           << angles.back().str() << " pairs of " << width.str() << " elements";
  return success(succeeded(expectShape(*this, "cosine", getCosine(), angles)) &&
                 succeeded(expectShape(*this, "sine", getSine(), angles)));
}

SmallVector<Value> RotaryEmbeddingOp::decompose(GraphBuilder &graph) {
  Expr x(graph, graph.widen(getInput()));
  Expr cosine(graph, graph.widen(getCosine())), sine(graph, graph.widen(getSine()));
  int64_t last = rankOf(x) - 1;
  Shape turned = cosine.shape(), side = turned;
  Dim pairs = turned.back();
  turned.back() *= 2;
  if (getInterleaved())
    side.push_back(1);
  auto element = [&](int64_t i) {
    return Expr(graph, getInterleaved() ? graph.sliceAxis(x, last, i, pairs, 2)
                                        : graph.sliceAxis(x, last, i * pairs, pairs));
  };
  auto turn = [&](int64_t i) {
    Expr first = element(0) * (i == 0 ? cosine : sine);
    return (i == 0 ? first - element(1) * sine : first + element(1) * cosine).reshape(side);
  };
  Value both = graph.reshape(graph.concat({turn(0), turn(1)}, int64_t(side.size()) - 1), turned);
  Value rest = x.slice(last, 2 * pairs, x.shape().back() - 2 * pairs);
  return {graph.cast(graph.concat({both, rest}, last), elementTypeOf(*this))};
}

} // namespace tinsmith::tin
