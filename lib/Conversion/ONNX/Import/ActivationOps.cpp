// Activation functions, and the softmax family.
#include "Operators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

APFloat floatAttribute(const Node &n, StringRef name) { return APFloat(n.getFloat(name)); }

template <typename Op>
Results importWithAlpha(Node &n) {
  return n.create<Op>(n.input(0).getType(), n.input(0), floatAttribute(n, "alpha"));
}

Results importHardSigmoid(Node &n) {
  return n.create<HardSigmoidOp>(n.input(0).getType(), n.input(0), floatAttribute(n, "alpha"),
                                 floatAttribute(n, "beta"));
}

Results importSelu(Node &n) {
  return n.binary<MulOp>(importWithAlpha<EluOp>(n).front(), n.getFloat("gamma"));
}

Results importGelu(Node &n) {
  return n.unary<GeluOp>(n.input(0),
                         n.getChoice<bool>("approximate", {{"none", false}, {"tanh", true}}));
}

Results importSwish(Node &n) {
  return n.getFloat("alpha") == 1 ? importUnary<SiluOp>(n) : importFunctionBody(n);
}

Results importPRelu(Node &n) {
  Value x = n.input(0);
  Value scaled = n.binary<MulOp>(x, n.broadcastTo(n.input(1), shapeOf(x)));
  return n.select(n.binary<LessOp>(x, 0.0), scaled, x);
}

/// ONNX's function body would truncate the attributes of an integer Shrink, instead of its result.
Results importShrink(Node &n) {
  Expr x(n, n.input(0));
  if (!x.type().isInteger())
    return importFunctionBody(n);
  double bias = n.getFloat("bias"), limit = n.getFloat("lambd");
  expect(std::abs(bias) < 0x1p62, "the bias ", bias, " is out of range");
  Expr real = x.as(n.builder.getF64Type());
  // The sum is taken in integers, since an f64 cannot hold all of them.
  auto plus = [&](double amount) {
    Expr sum = x.asIndex() + std::floor(amount);
    return (amount == std::floor(amount) ? sum : sum.unless(real < -amount, sum + 1)).as(x.type());
  };
  return Value(plus(bias).where(real < -limit, plus(-bias).where(real > limit, 0)));
}

/// Before opset 13, all the axes from `axis` on count as one.
Value alongAxis(Node &n, function_ref<Value(Value, int64_t)> apply) {
  Value x = n.input(0);
  int64_t axis = normalizeAxis(n.getInt("axis"), rankOf(x));
  if (n.opset >= 13)
    return apply(x, axis);
  Shape shape = shapeOf(x), merged(ArrayRef(shape).take_front(axis));
  merged.push_back(product(ArrayRef(shape).drop_front(axis)));
  return n.reshape(apply(n.reshape(x, merged), axis), shape);
}

template <bool IsLog>
Results importSoftmax(Node &n) {
  return alongAxis(n, [&](Value x, int64_t axis) { return n.unary<SoftmaxOp>(x, axis, IsLog); });
}

Results importHardmax(Node &n) {
  return alongAxis(n, [&](Value x, int64_t axis) {
    Value largest = n.argReduce(ReduceKind::Max, x, axis, /*last=*/false);
    return n.cast(n.binary<EqualOp>(n.iota(shapeOf(x), axis), largest), elementTypeOf(x));
  });
}

} // namespace

Operators activationOperators() {
  return {
      {"Celu", 12, importFunctionBody},
      {"Elu", 1, importWithAlpha<EluOp>},
      {"Gelu", 20, importGelu},
      {"HardSigmoid", 1, importHardSigmoid},
      {"HardSwish", 14, importUnary<HardSwishOp>},
      {"Hardmax", 1, importHardmax},
      {"LeakyRelu", 1, importWithAlpha<LeakyReluOp>},
      {"LogSoftmax", 1, importSoftmax<true>},
      {"Mish", 18, importFunctionBody},
      {"PRelu", 7, importPRelu},
      {"Relu", 1, importUnary<ReluOp>},
      {"Selu", 1, importSelu},
      {"Shrink", 9, importShrink},
      {"Sigmoid", 1, importUnary<SigmoidOp>},
      {"Softmax", 1, importSoftmax<false>},
      {"Softplus", 1, importUnary<SoftplusOp>},
      {"Softsign", 1, importFunctionBody},
      {"Swish", 24, importSwish},
      {"Tanh", 1, importUnary<TanhOp>},
      {"ThresholdedRelu", 10, importFunctionBody},
  };
}

} // namespace tinsmith::importer
