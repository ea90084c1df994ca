// Arithmetic, comparisons, logic and casts.
#include "NarrowTypes.h"
#include "Operators.h"
#include "RunTimeSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Also for the operators that take any number of inputs.
template <typename Op>
Results importBinary(Node &n) {
  SmallVector<Value> x = n.broadcastTogether(n.inputs);
  Value result = x.front();
  for (Value operand : llvm::drop_begin(x))
    result = n.binary<Op>(result, operand);
  return result;
}

template <typename Op>
Results importSwapped(Node &n) {
  SmallVector<Value> x = n.broadcastTogether(n.inputs);
  return n.binary<Op>(x[1], x[0]);
}

Results importMean(Node &n) {
  // A sum of f16 may overflow where their mean does not.
  SmallVector<Value> terms = llvm::map_to_vector(n.inputs, [&](Value x) { return n.widen(x); });
  Value mean = n.binary<DivOp>(asStandard(n, "Sum", terms), double(terms.size()));
  return n.cast(mean, elementTypeOf(n.input(0)));
}

Results importMod(Node &n) {
  if (n.getInt("fmod"))
    return importBinary<RemOp>(n);
  expect(elementTypeOf(n.input(0)).isInteger(), "floats need fmod=1");
  return importBinary<ModOp>(n);
}

Results importPow(Node &n) {
  Type base = elementTypeOf(n.input(0));
  Type exponent = elementTypeOf(n.input(1)), working = base;
  // The exponent must not be rounded to the base's type.
  if (base.isInteger() ? !exponent.isInteger() : exponent.isF64())
    working = n.builder.getF64Type();
  else if (base != exponent)
    working = elementTypeOf(n.widen(n.input(0)));
  SmallVector<Value> x =
      n.broadcastTogether({n.cast(n.input(0), working), n.cast(n.input(1), working)});
  return n.cast(n.binary<PowOp>(x[0], x[1]), base);
}

Results importBitShift(Node &n) {
  return n.getChoice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}})
             ? importBinary<ShiftLeftOp>(n)
             : importBinary<ShiftRightOp>(n);
}

Results importIsNan(Node &n) {
  Value x = expandNarrow(n, n.input(0));
  return n.create<IsNanOp>(tensorType(shapeOf(x), n.builder.getI1Type()), x);
}

Results importIsInf(Node &n) {
  Value x = expandNarrow(n, n.input(0));
  bool positive = n.getInt("detect_positive"), negative = n.getInt("detect_negative");
  if (!positive && !negative)
    return n.broadcast(n.scalar(0, n.builder.getI1Type()), shapeOf(x));
  return n.binary<EqualOp>(positive && negative ? n.unary<AbsOp>(x) : x,
                           positive ? INFINITY : -INFINITY);
}

Results importWhere(Node &n) {
  SmallVector<Value> x = n.broadcastTogether(n.inputs);
  return n.select(x[0], x[1], x[2]);
}

Results importClip(Node &n) {
  Value x = n.input(0);
  auto bound = [&](StringRef name, size_t i) {
    if (n.attribute(name))
      return n.splat(n.getFloat(name), x);
    return n.hasInput(i) ? n.broadcast(n.scalarInput(i), shapeOf(x)) : Value();
  };
  Value low = bound("min", 1), high = bound("max", 2);
  if (low && high)
    return n.create<ClampOp>(x.getType(), x, low, high);
  return low ? n.binary<MaxOp>(x, low) : high ? n.binary<MinOp>(x, high) : x;
}

Results importCast(Node &n) { return convert(n, n.input(0), n.getElementType("to")); }

Results importBitCast(Node &n) {
  Type from = elementTypeOf(n.input(0)), to = n.getElementType("to");
  auto bits = [](Type type) { return type.isInteger(1) ? 8 : type.getIntOrFloatBitWidth(); };
  expect(bits(from) == bits(to), "the two element types must have one width");
  Value x = isNarrow(from) ? toLowBits(n, n.input(0)) : n.input(0);
  return isNarrow(to) ? fromLowBits(n, x, to) : n.bitCast(x, to);
}

Results importCastLike(Node &n) { return convert(n, n.input(0), elementTypeOf(n.input(1))); }

Results importIdentity(Node &n) { return n.input(0); }

Results importDropout(Node &n) {
  Value x = n.input(0);
  if (n.hasInput(2)) {
    Expr ratio(n, n.hasInput(1) ? n.scalarInput(1) : n.scalar(0.5, n.builder.getF32Type()));
    if (uniformValue(n.input(2)) != 0)
      checkAll(n, (!Expr(n, n.scalarInput(2))) | ratio.equals(0),
               "training mode is not supported; export the model for inference");
  }
  Type mask = n.opset < 10 ? elementTypeOf(x) : n.builder.getI1Type();
  // Before opset 12, ONNX does not define the mask of inference, and ONNX Runtime gives zeros.
  return {x, n.broadcast(n.scalar(n.opset >= 12, mask), shapeOf(x))};
}

} // namespace

Operators elementwiseOperators() {
  return taking(Takes::Anything,
                {
                    {"BitCast", 26, importBitCast},
                    {"Cast", 6, importCast},
                    {"CastLike", 15, importCastLike},
                    {"Identity", 1, importIdentity},
                    {"IsInf", 10, importIsInf},
                    {"IsNaN", 9, importIsNan},
                },
                {
                    {"Abs", 1, importUnary<AbsOp>},
                    {"Acos", 7, importUnary<AcosOp>},
                    {"Acosh", 9, importUnary<AcoshOp>},
                    {"Add", 7, importBinary<AddOp>},
                    {"And", 7, importBinary<AndOp>},
                    {"Asin", 7, importUnary<AsinOp>},
                    {"Asinh", 9, importUnary<AsinhOp>},
                    {"Atan", 7, importUnary<AtanOp>},
                    {"Atanh", 9, importUnary<AtanhOp>},
                    {"BitShift", 11, importBitShift},
                    {"BitwiseAnd", 18, importBinary<AndOp>},
                    {"BitwiseNot", 18, importUnary<NotOp>},
                    {"BitwiseOr", 18, importBinary<OrOp>},
                    {"BitwiseXor", 18, importBinary<XorOp>},
                    {"Ceil", 1, importUnary<CeilOp>},
                    {"Clip", 6, importClip},
                    {"Cos", 7, importUnary<CosOp>},
                    {"Cosh", 9, importUnary<CoshOp>},
                    {"Div", 7, importBinary<DivOp>},
                    {"Dropout", 7, importDropout, "no training mode"},
                    {"Equal", 7, importBinary<EqualOp>},
                    {"Erf", 9, importUnary<ErfOp>},
                    {"Exp", 1, importUnary<ExpOp>},
                    {"Floor", 1, importUnary<FloorOp>},
                    {"Greater", 7, importSwapped<LessOp>},
                    {"GreaterOrEqual", 12, importSwapped<LessEqualOp>},
                    {"Less", 7, importBinary<LessOp>},
                    {"LessOrEqual", 12, importBinary<LessEqualOp>},
                    {"Log", 1, importUnary<LogOp>},
                    {"Max", 1, importBinary<MaxOp>},
                    {"Mean", 1, importMean},
                    {"Min", 1, importBinary<MinOp>},
                    {"Mod", 10, importMod},
                    {"Mul", 7, importBinary<MulOp>},
                    {"Neg", 1, importUnary<NegOp>},
                    {"Not", 1, importUnary<NotOp>},
                    {"Or", 7, importBinary<OrOp>},
                    {"Pow", 7, importPow},
                    {"Reciprocal", 1, importUnary<ReciprocalOp>},
                    {"Round", 11, importUnary<RoundOp>},
                    {"Sign", 9, importUnary<SignOp>},
                    {"Sin", 7, importUnary<SinOp>},
                    {"Sinh", 9, importUnary<SinhOp>},
                    {"Sqrt", 1, importUnary<SqrtOp>},
                    {"Sub", 7, importBinary<SubOp>},
                    {"Sum", 1, importBinary<AddOp>},
                    {"Tan", 7, importUnary<TanOp>},
                    {"Where", 9, importWhere},
                    {"Xor", 7, importBinary<XorOp>},
                });
}

} // namespace tinsmith::importer
