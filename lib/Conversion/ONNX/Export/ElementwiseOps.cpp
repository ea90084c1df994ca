// Arithmetic, logic, casts and activations. Their operands broadcast implicitly.
#include "Runtimes.h"
#include "Writer.h"

#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

/// The ops that are one operator without attributes.
StringRef plainOperator(Operation *op) {
  static const llvm::StringMap<StringRef> operators = {
      {"abs", "Abs"},      {"acos", "Acos"},
      {"acosh", "Acosh"},  {"add", "Add"},
      {"asin", "Asin"},    {"asinh", "Asinh"},
      {"atan", "Atan"},    {"atanh", "Atanh"},
      {"ceil", "Ceil"},    {"cos", "Cos"},
      {"cosh", "Cosh"},    {"div", "Div"},
      {"equal", "Equal"},  {"erf", "Erf"},
      {"exp", "Exp"},      {"floor", "Floor"},
      {"is_nan", "IsNaN"}, {"less", "Less"},
      {"log", "Log"},      {"max", "Max"},
      {"min", "Min"},      {"mod", "Mod"},
      {"mul", "Mul"},      {"neg", "Neg"},
      {"pow", "Pow"},      {"reciprocal", "Reciprocal"},
      {"round", "Round"},  {"sigmoid", "Sigmoid"},
      {"sign", "Sign"},    {"sin", "Sin"},
      {"sinh", "Sinh"},    {"softplus", "Softplus"},
      {"sqrt", "Sqrt"},    {"sub", "Sub"},
      {"tan", "Tan"},      {"tanh", "Tanh"}};
  return operators.lookup(op->getName().stripDialect());
}

Tensor logic(Graph &g, StringRef opType, ArrayRef<Tensor> x) {
  return g.elementwise(x[0].element().isInteger(1) ? opType.str() : "Bitwise" + opType.str(), x);
}

Tensor shift(Graph &g, StringRef direction, ArrayRef<Tensor> x) {
  Type bits = g.types.getIntegerType(x[0].element().getIntOrFloatBitWidth(), /*isSigned=*/false);
  // Runtimes shift no 16-bit integers.
  Type wide = bits.isInteger(16) ? g.types.getIntegerType(32, /*isSigned=*/false) : bits;
  Tensors operands{g.cast(g.cast(x[0], bits), wide), g.cast(g.cast(x[1], bits), wide)};
  return g.cast(g.elementwise("BitShift", operands, {{"direction", direction}}), x[0].element());
}

Tensor lessOrEqual(Graph &g, ArrayRef<Tensor> x) {
  auto compare = [&](StringRef opType) {
    return g.elementwise(opType, x, {}, g.types.getI1Type());
  };
  if (g.opset >= 12)
    return compare("LessOrEqual");
  if (x[0].element().isInteger())
    return g.elementwise("Not", compare("Greater"));
  return g.elementwise("Or", {compare("Less"), compare("Equal")});
}

Tensor clamp(Graph &g, const Tensor &x, const Tensor &low, const Tensor &high) {
  auto isScalar = [&](const Tensor &bound) {
    return bound.constant() ? bound.constant().size() == 1 : bound.rank() == 0 && g.opset >= 11;
  };
  // Before opset 12, runtimes have no Clip of doubles.
  if (!isScalar(low) || !isScalar(high) || (g.opset < 12 && x.element().isF64()))
    return g.elementwise("Min", {g.elementwise("Max", {x, low}), high});
  if (g.opset >= 11)
    return g.add("Clip", {x, reshape(g, low, {}), reshape(g, high, {})}, x.shape);
  auto number = [](const Tensor &bound) { return APFloat(float(bound.constant().getFloat(0))); };
  return g.elementwise("Clip", x, {{"min", number(low)}, {"max", number(high)}});
}

Tensor relu(Graph &g, const Tensor &x) {
  Type element = x.element();
  if (element.isUnsignedInteger())
    return x;
  if (element.isInteger() && g.opset >= 12 && (g.opset < 14 || runtimesLack("Relu", element)))
    return g.withScalar("Max", x, 0);
  return g.elementwise("Relu", x);
}

/// Runtimes select no booleans, and no integers of 64 bits without a sign.
Tensor select(Graph &g, ArrayRef<Tensor> x) {
  Type element = x[1].element(), carrier = element;
  if (element.isInteger(1))
    carrier = g.types.getIntegerType(8, /*isSigned=*/false);
  else if (element.isUnsignedInteger(64))
    carrier = g.types.getI64Type();
  return g.cast(g.elementwise("Where", {x[0], g.cast(x[1], carrier), g.cast(x[2], carrier)}),
                element);
}

/// Runtimes have no activations of doubles, but they do run the long forms.
Tensor hardSigmoid(Graph &g, const Tensor &x, double alpha, double beta) {
  if (x.element().isF64())
    return clamp(g, g.withScalar("Add", g.withScalar("Mul", x, alpha), beta),
                 g.scalar(0, x.element()), g.scalar(1, x.element()));
  return g.elementwise("HardSigmoid", x,
                       {{"alpha", APFloat(float(alpha))}, {"beta", APFloat(float(beta))}});
}

Tensor hardSwish(Graph &g, const Tensor &x) {
  if (g.opset >= 14 && !x.element().isF64())
    return g.elementwise("HardSwish", x);
  return g.elementwise("Mul", {x, hardSigmoid(g, x, 1.0 / 6, 0.5)});
}

Tensor silu(Graph &g, const Tensor &x) {
  // ONNX Runtime's optimiser would make of the product an operator that it has for no doubles.
  if (x.element().isF64())
    return g.elementwise(
        "Div", {x, g.withScalar("Add", g.elementwise("Exp", g.elementwise("Neg", x)), 1)});
  return g.opset >= 24 ? g.elementwise("Swish", x)
                       : g.elementwise("Mul", {x, g.elementwise("Sigmoid", x)});
}

/// The long forms are those that runtimes find and fuse again.
Tensor gelu(Graph &g, const Tensor &x, bool usesTanh) {
  if (g.opset >= 20 && !x.element().isF64())
    return g.elementwise("Gelu", x, {{"approximate", usesTanh ? "tanh" : "none"}});
  Tensor step;
  if (usesTanh) {
    Tensor cubic =
        g.elementwise("Add", {x, g.withScalar("Mul", g.withScalar("Pow", x, 3), 0.044715)});
    step = g.elementwise("Tanh", g.withScalar("Mul", cubic, std::sqrt(2 / std::numbers::pi)));
  } else {
    step = g.elementwise("Erf", g.withScalar("Div", x, std::numbers::sqrt2));
  }
  return g.withScalar("Mul", g.elementwise("Mul", {x, g.withScalar("Add", step, 1)}), 0.5);
}

/// `x * x * x` as one node.
Tensor fuseIntoCube(Writer &w, Value product, Value x) {
  auto square = soleProducer<MulOp>(product);
  bool isCube = square && square.getLhs() == x && square.getRhs() == x;
  return isCube && isa<FloatType>(elementTypeOf(x)) && !decisionReads(product)
             ? w.withScalar("Pow", w.compact(x), 3)
             : Tensor();
}

/// For an add or a mul.
Tensor fuseWithProducer(Writer &w, Operation *op) {
  bool adds = isa<AddOp>(op);
  for (int side : {0, 1}) {
    Value x = op->getOperand(side), other = op->getOperand(1 - side);
    if (Tensor fused = adds ? fuseIntoGemm(w, x, other) : fuseIntoCube(w, x, other))
      return fused;
    Tensor parameter = w.compact(other);
    if (Tensor fused = adds ? fuseIntoConvTranspose(w, x, {}, parameter)
                            : fuseIntoConvTranspose(w, x, parameter, {}))
      return fused;
  }
  return {};
}

Tensor writeSpecial(Writer &w, Operation *op, ArrayRef<Tensor> x) {
  bool isUnsigned = x[0].element().isUnsignedInteger();
  return TypeSwitch<Operation *, Tensor>(op)
      .Case<AddOp, MulOp>([&](Operation *op) { return fuseWithProducer(w, op); })
      .Case([&](NegOp) {
        return isUnsigned ? w.elementwise("Sub", {w.scalar(0, x[0].element()), x[0]}) : Tensor();
      })
      .Case([&](ReluOp) { return relu(w, x[0]); })
      .Case([&](SelectOp) { return select(w, x); })
      .Case([&](RemOp) { return w.elementwise("Mod", x, {{"fmod", 1}}); })
      .Case([&](NotOp) { return logic(w, "Not", x); })
      .Case([&](AndOp) { return logic(w, "And", x); })
      .Case([&](OrOp) { return logic(w, "Or", x); })
      .Case([&](XorOp) { return logic(w, "Xor", x); })
      .Case([&](ShiftLeftOp) { return shift(w, "LEFT", x); })
      .Case([&](ShiftRightOp) { return shift(w, "RIGHT", x); })
      .Case([&](LessEqualOp) { return lessOrEqual(w, x); })
      .Case([&](ClampOp) { return clamp(w, x[0], x[1], x[2]); })
      .Case([&](CastOp op) { return w.cast(x[0], elementTypeOf(op)); })
      .Case([&](EluOp op) { return w.elementwise("Elu", x, {{"alpha", op.getAlpha()}}); })
      .Case(
          [&](LeakyReluOp op) { return w.elementwise("LeakyRelu", x, {{"alpha", op.getAlpha()}}); })
      .Case([&](HardSigmoidOp op) {
        return hardSigmoid(w, x[0], op.getAlpha().convertToDouble(),
                           op.getBeta().convertToDouble());
      })
      .Case([&](HardSwishOp) { return hardSwish(w, x[0]); })
      .Case([&](SiluOp) { return silu(w, x[0]); })
      .Case([&](GeluOp op) { return gelu(w, x[0], op.getTanh()); })
      .Default(Tensor());
}

} // namespace

Tensor writeElementwise(Writer &w, Operation *op) {
  if (!isa<ElementwiseOp>(op))
    return {};
  // Before opset 8, Min and Max did not broadcast.
  bool needsFull = w.opset < 8 && isa<MinOp, MaxOp>(op);
  Tensors x = llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
    return needsFull ? w.full(operand) : w.compact(operand);
  });
  Tensor result = writeSpecial(w, op, x);
  if (!result && !plainOperator(op).empty())
    result = w.elementwise(plainOperator(op), x, {}, elementTypeOf(op->getResult(0)));
  // Where one operand has a whole extent, so has the result, whatever the others are spelt as.
  Shape shape = shapeOf(op->getResult(0));
  for (const Tensor &operand : x)
    for (auto [extent, own, whole] :
         llvm::zip(llvm::reverse(result.shape), llvm::reverse(operand.shape), llvm::reverse(shape)))
      if (own == whole && extent != 1)
        extent = whole;
  return result;
}

} // namespace tinsmith::exporter
