// The activations, norms and matmuls that ONNX Runtime's optimizers fuse.
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

Expr floatExpr(Node &n, size_t i) { return {n, floatInput(n, i)}; }

/// With input `i` added, if there is one.
Expr plus(Node &n, Expr x, size_t i) {
  return n.hasInput(i) ? x + n.broadcastTo(floatExpr(n, i).as(x.type()), x.shape()) : x;
}

Value like(Node &n, Value x, size_t i = 0) { return n.cast(x, elementTypeOf(n.input(i))); }

template <bool Tanh>
Results importBiasGelu(Node &n) {
  return like(n, n.unary<GeluOp>(plus(n, floatExpr(n, 0), 1), Tanh));
}

Results importBiasGelu(Node &n) {
  n.input(1);
  return importBiasGelu<false>(n);
}

Results importQuickGelu(Node &n) {
  Expr x = floatExpr(n, 0);
  return like(n, x * (x * n.getFloat("alpha", 1.702F)).apply<SigmoidOp>());
}

Value lastAxisParameter(Node &n, Expr x, size_t i) {
  Dim width = x.shape().back();
  return n.hasInput(i) ? n.conform(floatExpr(n, i).as(x.type()), width, "a scale or a bias")
                       : Value(x.like(0).broadcast(width));
}

APFloat epsilonOrDefault(Node &n) { return APFloat(n.getFloat("epsilon", 1e-12F)); }

/// The bias follows the scale.
Value lastAxisNorm(Node &n, Expr x, size_t scale) {
  n.input(scale);
  Value factors = lastAxisParameter(n, x, scale);
  return n.create<LayerNormOp>(Value(x).getType(), x, factors, lastAxisParameter(n, x, scale + 1),
                               rankOf(x) - 1, epsilonOrDefault(n));
}

Expr withSkip(Node &n, size_t bias) {
  n.inputOfRank(0, 1);
  n.input(1);
  return plus(n, plus(n, floatExpr(n, 0), 1), bias);
}

Results importSkipLayerNorm(Node &n) {
  Expr sum = withSkip(n, 4);
  return {like(n, lastAxisNorm(n, sum, 2)), Value(), Value(), like(n, sum)};
}

Results importSkipRmsNorm(Node &n) {
  Expr sum = withSkip(n, 3);
  n.input(2);
  Value y = n.create<RmsNormOp>(Value(sum).getType(), sum, lastAxisParameter(n, sum, 2),
                                rankOf(sum) - 1, epsilonOrDefault(n));
  return {like(n, y), Value(), Value(), like(n, sum)};
}

Results importSimplifiedLayerNorm(Node &n) {
  Expr x = floatExpr(n, 0);
  return like(n, asStandard(n, "RMSNormalization", {x, floatExpr(n, 1).as(x.type())}, 23), 1);
}

Results importEarlyLayerNorm(Node &n) {
  Expr x = floatExpr(n, 0);
  Value bias = n.hasInput(2) ? floatExpr(n, 2).as(x.type()) : Value();
  return like(n, asStandard(n, "LayerNormalization", {x, floatExpr(n, 1).as(x.type()), bias}), 1);
}

Results importEmbedLayerNorm(Node &n) {
  Shape shape = shapeOf(n.inputOfRank(0, 2, 2));
  Dim width = shapeOf(n.inputOfRank(2, 2, 2))[1];
  auto embedded = [&](size_t table, Value ids) {
    Dim rows = shapeOf(n.inputOfRank(table, 2, 2))[0];
    return Expr(n, n.conform(floatExpr(n, table), {rows, width}, "an embedding"))
        .gather(n.broadcastTo(ids, shape));
  };
  Expr sum = embedded(2, indexInput(n, 0)) +
             embedded(3, n.hasInput(8) ? indexInput(n, 8) : n.iota(shape[1], 0));
  if (n.hasInput(1) || n.hasInput(4))
    sum = sum + embedded(4, indexInput(n, 1));
  Expr kept = n.hasInput(7) ? Expr(n, n.conform(indexInput(n, 7), shape, "the mask"))
                                  .equals(1)
                                  .asIndex()
                                  .sum(1)
                                  .flat()
                            : Expr(n, n.extents(Dim(0), {})).broadcast(shape[0]);
  return {like(n, lastAxisNorm(n, sum, 5), 2), kept.as(n.builder.getI32Type()), like(n, sum, 2)};
}

Results importFusedMatMul(Node &n) {
  auto operand = [&](size_t i, StringRef side) {
    Value x = floatExpr(n, i);
    if (n.getInt(("transBatch" + side).str()))
      x = n.moveAxis(x, 0, rankOf(n.inputOfRank(i, 3)) - 2);
    return rankOf(x) >= 2 && n.getInt(("trans" + side).str()) ? n.swapLastAxes(x) : x;
  };
  return like(n, Expr(n, asStandard(n, "MatMul", {operand(0, "A"), operand(1, "B")})) *
                     n.getFloat("alpha", 1));
}

} // namespace

Operators fusedOperators() {
  Operators operators = inMicrosoftDomain({
      {"BiasGelu", 1, importBiasGelu},
      {"EmbedLayerNormalization", 1, importEmbedLayerNorm},
      {"FastGelu", 1, importBiasGelu<true>},
      {"FusedMatMul", 1, importFusedMatMul},
      {"Gelu", 1, importBiasGelu<false>},
      {"QuickGelu", 1, importQuickGelu},
      {"SkipLayerNormalization", 1, importSkipLayerNorm, "no statistics"},
      {"SkipSimplifiedLayerNormalization", 1, importSkipRmsNorm, "no statistics"},
  });
  // It writes these two into ONNX's own domain.
  operators.push_back({"LayerNormalization", 1, importEarlyLayerNorm});
  operators.push_back(
      {"SimplifiedLayerNormalization", 1, importSimplifiedLayerNorm, "no statistics"});
  return operators;
}

} // namespace tinsmith::importer
