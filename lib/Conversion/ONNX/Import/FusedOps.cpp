// The activations, norms, convolutions and matmuls that ONNX Runtime's optimizers fuse.
#include "Containers.h"
#include "Operators.h"

#include "onnx/onnx_pb.h"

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

/// The statistics are for training, and ONNX Runtime leaves them out: each is an empty optional.
Results withoutStatistics(Node &n, Value y, Value sum) {
  auto absent = [&](size_t i) {
    return n.hasOutput(i) ? makeList(n, {}, n.builder.getF32Type(), Form::Kind::OptionalTensor)
                          : Value();
  };
  return {like(n, y), absent(1), absent(2), like(n, sum)};
}

Results importSkipLayerNorm(Node &n) {
  Expr sum = withSkip(n, 4);
  return withoutStatistics(n, lastAxisNorm(n, sum, 2), sum);
}

Results importSkipRmsNorm(Node &n) {
  Expr sum = withSkip(n, 3);
  n.input(2);
  Value y = n.create<RmsNormOp>(Value(sum).getType(), sum, lastAxisParameter(n, sum, 2),
                                rankOf(sum) - 1, epsilonOrDefault(n));
  return withoutStatistics(n, y, sum);
}

Results importSimplifiedLayerNorm(Node &n) {
  Expr x = floatExpr(n, 0);
  Results results =
      like(n, asStandard(n, "RMSNormalization", {x, floatExpr(n, 1).as(x.type())}, 23), 1);
  if (n.hasOutput(1)) {
    Ints axes = axisRange(normalizeAxis(n.getInt("axis", -1), rankOf(x)), rankOf(x));
    Expr squares = (x * x).reduce(ReduceKind::Mean, axes) + n.getFloat("epsilon", 1e-5F);
    results.push_back(squares.apply<SqrtOp>().apply<ReciprocalOp>());
  }
  return results;
}

Results importEarlyLayerNorm(Node &n) {
  Expr x = floatExpr(n, 0);
  Value bias = n.hasInput(2) ? floatExpr(n, 2).as(x.type()) : Value();
  Results results = allAsStandard(n, "LayerNormalization", {x, floatExpr(n, 1).as(x.type()), bias});
  results.front() = like(n, results.front(), 1);
  return results;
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

using Parameters = SmallVector<std::pair<StringRef, double>, 3>;

/// The node's attribute `activation` names a standard operator, whose attributes these are.
Value applyFusedActivation(Node &n, Value x, const Parameters &parameters) {
  StringRef name = n.getString("activation");
  if (name.empty())
    return like(n, x);
  onnx::NodeProto proto;
  proto.set_op_type(name.str());
  proto.add_output("activated");
  for (auto [key, value] : parameters) {
    onnx::AttributeProto &attribute = *proto.add_attribute();
    attribute.set_name(key.str());
    attribute.set_type(onnx::AttributeProto::FLOAT);
    attribute.set_f(float(value));
  }
  Node activation(n.importer, n.scope, proto, nullptr, 0, {});
  // In opset 10, Clip's bounds are still attributes.
  return like(n, asStandard(activation, name, x, name == "Clip" ? 10 : 19));
}

/// The first three inputs, in one type.
SmallVector<Value> layerOperands(Node &n) {
  Expr x = floatExpr(n, 0);
  return {x, floatExpr(n, 1).as(x.type()), n.hasInput(2) ? floatExpr(n, 2).as(x.type()) : Value()};
}

Results importFusedConv(Node &n) {
  StringRef name = n.getString("activation");
  SmallVector<StringRef> keys;
  if (name == "Clip")
    keys = {"min", "max"};
  else if (name == "HardSigmoid")
    keys = {"alpha", "beta"};
  else if (name == "LeakyRelu")
    keys = {"alpha"};
  SmallVector<double> values = n.getFloats("activation_params");
  expect(keys.empty() || values.size() == keys.size(), name, " needs ", keys.size(),
         " activation_params");
  Parameters parameters;
  for (auto [key, value] : llvm::zip(keys, values))
    parameters.emplace_back(key, value);
  return applyFusedActivation(n, plus(n, {n, asStandard(n, "Conv", layerOperands(n))}, 3),
                              parameters);
}

Results importFusedGemm(Node &n) {
  Parameters parameters;
  for (StringRef key : {"alpha", "beta", "gamma"})
    if (std::string name = sentence("activation_", key); n.attribute(name))
      parameters.emplace_back(key, n.getFloat(name));
  return applyFusedActivation(n, asStandard(n, "Gemm", layerOperands(n)), parameters);
}

} // namespace

Operators fusedOperators() {
  constexpr StringLiteral kEmptyStatistics = "the statistics are empty optionals";
  Operators operators = inMicrosoftDomain({
      {"BiasGelu", 1, importBiasGelu},
      {"EmbedLayerNormalization", 1, importEmbedLayerNorm},
      {"FastGelu", 1, importBiasGelu<true>},
      {"FusedConv", 1, importFusedConv},
      {"FusedGemm", 1, importFusedGemm},
      {"FusedMatMul", 1, importFusedMatMul},
      {"Gelu", 1, importBiasGelu<false>},
      {"QuickGelu", 1, importQuickGelu},
      {"SkipLayerNormalization", 1, importSkipLayerNorm, kEmptyStatistics},
      {"SkipSimplifiedLayerNormalization", 1, importSkipRmsNorm, kEmptyStatistics},
      {"TransposeMatMul", 1, importFusedMatMul},
  });
  // It writes these two into ONNX's own domain.
  operators.push_back({"LayerNormalization", 1, importEarlyLayerNorm});
  operators.push_back({"SimplifiedLayerNormalization", 1, importSimplifiedLayerNorm});
  return operators;
}

} // namespace tinsmith::importer
