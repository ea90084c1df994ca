// Removes identities, and merges chains of casts, clamps and constants.
#include "Formulas.h"
#include "Rules.h"

#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Simplify/Precision.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// Whether every value of the type `from` is one of the type `to`.
bool holds(Type to, Type from) {
  if (to == from || from.isInteger(1))
    return true;
  auto wide = dyn_cast<FloatType>(to);
  if (auto narrow = dyn_cast<FloatType>(from))
    return wide && APFloat::isRepresentableBy(narrow.getFloatSemantics(), wide.getFloatSemantics());
  unsigned digits = from.getIntOrFloatBitWidth() - from.isSignlessInteger();
  if (wide)
    return digits <= APFloat::semanticsPrecision(wide.getFloatSemantics());
  return (to.isSignlessInteger() || from.isUnsignedInteger()) &&
         digits <= to.getIntOrFloatBitWidth() - to.isSignlessInteger();
}

bool canSkipCast(Type from, Type middle, Type to) {
  auto isNumeral = [](Type type) { return type.isInteger() && !type.isInteger(1); };
  if (isNumeral(from) && isNumeral(to)) {
    // Integers wrap, but a float on the way saturates.
    if (isa<FloatType>(middle))
      return holds(middle, from) && holds(to, from);
    if (middle.getIntOrFloatBitWidth() >= to.getIntOrFloatBitWidth())
      return true;
  }
  return holds(middle, from);
}

Value mergeCasts(GraphBuilder &graph, CastOp op) {
  auto first = op.getInput().getDefiningOp<CastOp>();
  if (!first ||
      !canSkipCast(elementTypeOf(first.getInput()), elementTypeOf(first), elementTypeOf(op)))
    return {};
  return graph.cast(first.getInput(), elementTypeOf(op));
}

Value removeIdentity(GraphBuilder &, Operation *op) {
  if (!isa<AddOp, SubOp, MulOp, DivOp, PowOp>(op))
    return {};
  for (auto [x, other] : bothOrders(op)) {
    std::optional<double> number = uniformValue(other);
    if (!number || (x != op->getOperand(0) && !isa<AddOp, MulOp>(op)))
      continue;
    if (!isa<AddOp, SubOp>(op) && number == 1)
      return x;
    bool keepsSign = !isFloat(x) || std::signbit(*number) == isa<AddOp>(op);
    if (isa<AddOp, SubOp>(op) && number == 0 && (keepsSign || !signOfZeroMatters(op->getResult(0))))
      return x;
  }
  return {};
}

Value removeZeroMask(GraphBuilder &graph, AttentionOp op) {
  if (!op.getMask() || uniformValue(op.getMask()) != 0)
    return {};
  auto copy = cast<AttentionOp>(graph.builder.clone(*op));
  copy.getMaskMutable().clear();
  return copy;
}

/// Whether no element is negative or -0, as far as a short search shows.
bool hasPlusSign(Value value, int depth = 4) {
  if (std::optional<double> number = uniformValue(value))
    return !std::signbit(*number);
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0)
    return false;
  if (isa<AbsOp, ExpOp, SigmoidOp, SoftplusOp>(op) ||
      (isa<MulOp>(op) && llvm::all_equal(op->getOperands())) ||
      (isa<PowOp>(op) && uniformValue(op->getOperand(1)) == 2))
    return true;
  // The maximum of no elements is negative.
  auto reduce = dyn_cast<ReduceOp>(op);
  return (reduce ? reduce.getKind() != ReduceKind::Max
                 : isa<AddOp, MulOp, DivOp, BroadcastOp, ReshapeOp, TransposeOp>(op)) &&
         llvm::all_of(op->getOperands(), [&](Value x) { return hasPlusSign(x, depth - 1); });
}

Value expandPower(GraphBuilder &graph, PowOp op) {
  Value x = op.getLhs();
  std::optional<double> exponent = uniformValue(op.getRhs());
  if (exponent == 2)
    return graph.binary<MulOp>(x, x);
  if (exponent == 3 && (!isFloat(x) || !lastBitMatters(op)))
    return graph.binary<MulOp>(graph.binary<MulOp>(x, x), x);
  if (exponent == -1 && isFloat(x))
    return graph.unary<ReciprocalOp>(x);
  return exponent == 0.5 && hasPlusSign(x) ? graph.unary<SqrtOp>(x) : Value();
}

/// A small constant, from before its broadcast.
Value smallConstantOf(Value value) {
  auto constant = beforeBroadcast(value).getDefiningOp<ConstantOp>();
  return constant && constant.getType().getNumElements() <= kSmallConstant ? constant : Value();
}

bool isNormal(double number, Type type) {
  return std::isfinite(number) && std::abs(number) >= smallestNormal(type);
}

Value multiplyByReciprocal(GraphBuilder &graph, DivOp op) {
  Value divisor = smallConstantOf(op.getRhs());
  if (!divisor || !isFloat(op))
    return {};
  Array old = *Array::ofConstant(divisor), reciprocal(old.shape(), old.elementType());
  bool isExact = true;
  for (int64_t i = 0; i < old.size(); ++i) {
    reciprocal.setFloat(i, 1 / old.getFloat(i));
    if (!isNormal(reciprocal.getFloat(i), old.elementType()))
      return {};
    int exponent = 0;
    isExact &= std::abs(std::frexp(old.getFloat(i), &exponent)) == 0.5;
  }
  if (!isExact && lastBitMatters(op))
    return {};
  return graph.binary<MulOp>(op.getLhs(), graph.broadcast(graph.constant(reciprocal), shapeOf(op)));
}

/// Whether neither step undoes the other, which would hide an overflow or a loss of digits, and the
/// second is no epsilon that the first would swallow.
template <typename Op>
bool canRegroup(double a, double b, double merged, Type type) {
  if (std::is_same_v<Op, AddOp>)
    return std::isfinite(merged) && ((a >= 0 && b >= 0) || (a <= 0 && b <= 0)) &&
           keepsAddend(b, a, merged, type);
  return isNormal(merged, type) && (std::abs(a) - 1) * (std::abs(b) - 1) >= 0;
}

/// `a op b`, for two constants of which the smaller broadcasts to the larger.
template <typename Op>
Value mergeConstants(GraphBuilder &graph, Value a, Value b) {
  Shape first = shapeOf(a), second = shapeOf(b), shape = GraphBuilder::commonShape({a, b});
  for (auto [left, right] : llvm::zip(llvm::reverse(first), llvm::reverse(second)))
    if (left != right && left != 1 && right != 1)
      return {};
  if (product(shape) != product(first) && product(shape) != product(second))
    return {};
  a = graph.broadcast(a, shape);
  b = graph.broadcast(b, shape);
  Array left = *evaluateConstant(a), right = *evaluateConstant(b);
  Array merged = *evaluateConstant(graph.binary<Op>(a, b));
  for (int64_t i = 0; isFloat(a) && i < merged.size(); ++i)
    if (!canRegroup<Op>(left.getFloat(i), right.getFloat(i), merged.getFloat(i), elementTypeOf(a)))
      return {};
  return graph.constant(merged);
}

template <typename Op>
Value regroupConstants(GraphBuilder &graph, Op op) {
  for (auto [partial, last] : bothOrders(op)) {
    auto inner = privateOp<Op>(partial);
    Value b = smallConstantOf(last);
    if (!inner || !b)
      continue;
    for (auto [x, first] : bothOrders(inner))
      if (Value a = smallConstantOf(first); a && (!isFloat(x) || !lastBitMatters(op)))
        if (Value merged = mergeConstants<Op>(graph, a, b))
          return graph.binary<Op>(x, graph.broadcast(merged, shapeOf(x)));
  }
  return {};
}

Value mergeBounds(GraphBuilder &graph, Operation *op) {
  auto [x, low, high, ops] = boundsOf(op->getResult(0));
  bool hasLow = low != -HUGE_VAL, hasHigh = high != HUGE_VAL, isRelu = low == 0 && !hasHigh;
  if (ops == 0)
    return {};
  if (!hasLow && !hasHigh)
    return x;
  if (ops == 1 && (!isRelu || isa<ReluOp>(op)))
    return {};
  if (isRelu)
    return graph.unary<ReluOp>(x);
  if (!hasLow || !hasHigh)
    return hasLow ? graph.binary<MaxOp>(x, low) : graph.binary<MinOp>(x, high);
  Value lowest = graph.splat(low, x);
  return graph.unary<ClampOp>(x, lowest, graph.splat(high, x));
}

Value broadcastLast(GraphBuilder &graph, ElementwiseOp op) {
  Value narrow = computeBeforeBroadcasts(graph, op);
  return narrow ? graph.broadcast(narrow, shapeOf(op->getResult(0))) : Value();
}

} // namespace

Rules arithmeticRules() {
  return {rule(mergeCasts),
          removeIdentity,
          rule(removeZeroMask),
          rule(broadcastLast),
          rule(expandPower),
          rule(multiplyByReciprocal),
          rule(regroupConstants<AddOp>),
          rule(regroupConstants<MulOp>),
          mergeBounds};
}

} // namespace tinsmith::tin
