// Convolutions and matmuls of quantized operands, as ones of widened int8.
#include "Rules.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::integer {
namespace {

/// `(integers - zeroPoint) * scale`. The two parameters have no repeats.
struct Operand {
  Value integers, zeroPoint;
  /// Null for an operand of integers.
  Value scale;
};

Value zeroLike(GraphBuilder &graph, Value integers) {
  return graph.reshape(graph.scalar(0, elementTypeOf(integers)), Shape(rankOf(integers), 1));
}

/// The integers of which `value` is a cast, under the same views.
Value beforeCast(GraphBuilder &graph, Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<CastOp>(op) && holdsInt8(op->getOperand(0)))
    return op->getOperand(0);
  Value inner = op && isView(op) ? beforeCast(graph, op->getOperand(0)) : Value();
  return inner ? cloneOn(graph, op, inner) : Value();
}

/// A constant of i32, without repeats, in the type of `integers`. Null if it does not fit.
Value narrowedLike(GraphBuilder &graph, Value integers, Value wide) {
  Value constant = constantWithoutRepeats(graph, wide);
  if (!constant)
    return {};
  Value narrow = folded(graph, graph.cast(constant, elementTypeOf(integers)));
  Array before = *Array::ofConstant(constant), after = *Array::ofConstant(narrow);
  auto isKept = [&](int64_t i) { return before.getInteger(i) == after.getInteger(i); };
  return llvm::all_of(llvm::seq(before.size()), isKept) ? narrow : Value();
}

/// Constant folding leaves `weight - zeroPoint` as one tensor of i32. This parts them again.
std::optional<Operand> splitConstant(GraphBuilder &graph, const Array &wide, size_t outputAxis) {
  int64_t outputs = wide.shape()[outputAxis];
  int64_t stride = llvm::product_of(wide.shape().drop_front(outputAxis + 1));
  ArrayRef<int32_t> values = wide.values<int32_t>();
  bool isSigned = llvm::all_of(values, llvm::isInt<8>);
  std::vector<int64_t> zeroPoints(outputs);
  for (auto [i, value] : llvm::enumerate(values)) {
    int64_t &zeroPoint = zeroPoints[i / stride % outputs];
    zeroPoint = isSigned ? 0 : std::max(zeroPoint, -int64_t(value));
  }

  Type type = isSigned ? graph.builder.getI8Type() : graph.builder.getIntegerType(8, false);
  SmallVector<int64_t> narrow(wide.shape().size(), 1);
  narrow[outputAxis] = outputs;
  Array integers(wide.shape(), type), zeroPoint(narrow, type);
  for (auto [i, value] : llvm::enumerate(values)) {
    int64_t offset = zeroPoints[i / stride % outputs];
    if (std::max(value + offset, offset) > UINT8_MAX)
      return std::nullopt;
    integers.mutableValues<uint8_t>()[i] = value + offset;
  }
  llvm::copy(zeroPoints, zeroPoint.mutableValues<uint8_t>().begin());
  return Operand{graph.constant(integers), withoutRepeats(graph, graph.constant(zeroPoint))};
}

std::optional<Operand> splitIntegers(GraphBuilder &graph, Value value, size_t outputAxis) {
  if (std::optional<Array> constant = Array::ofConstant(value))
    return splitConstant(graph, *constant, outputAxis);
  if (Value integers = beforeCast(graph, value))
    return Operand{integers, zeroLike(graph, integers)};
  Operation *op = value.getDefiningOp();
  if (op && isView(op)) {
    std::optional<Operand> inner =
        op->getOperand(0).getDefiningOp<ConstantOp>()
            ? splitConstant(graph, *Array::ofConstant(op->getOperand(0)), 0)
            : splitIntegers(graph, op->getOperand(0), 0);
    if (!inner)
      return std::nullopt;
    Value zeroPoint =
        cloneOn(graph, op, graph.broadcast(inner->zeroPoint, shapeOf(inner->integers)));
    return Operand{cloneOn(graph, op, inner->integers), withoutRepeats(graph, zeroPoint)};
  }
  if (!isa_and_present<SubOp>(op))
    return std::nullopt;
  Value integers = beforeCast(graph, op->getOperand(0)),
        zeroPoint = beforeCast(graph, op->getOperand(1));
  if (integers && !zeroPoint)
    zeroPoint = narrowedLike(graph, integers, op->getOperand(1));
  if (zeroPoint && !integers)
    integers = narrowedLike(graph, zeroPoint, op->getOperand(0));
  if (!integers || !zeroPoint || elementTypeOf(zeroPoint) != elementTypeOf(integers))
    return std::nullopt;
  return Operand{graph.broadcast(integers, shapeOf(value)), withoutRepeats(graph, zeroPoint)};
}

std::optional<Operand> split(GraphBuilder &graph, Value value, size_t outputAxis) {
  if (elementTypeOf(value).isSignlessInteger(32))
    return splitIntegers(graph, value, outputAxis);
  auto op = value.getDefiningOp<DequantizeOp>();
  if (!isWidening(op) || !elementTypeOf(value).isF32())
    return std::nullopt;
  return Operand{op.getInput(), withoutRepeats(graph, op.getZeroPoint()),
                 withoutRepeats(graph, op.getScale())};
}

/// Whether the parameters are the same along the axes from `first` up to `end`.
bool isUniform(const Operand &operand, size_t first, size_t end) {
  return llvm::all_of(
      ValueRange{operand.zeroPoint, operand.scale ? operand.scale : operand.zeroPoint},
      [&](Value parameter) {
        return product(ArrayRef<Dim>(shapeOf(parameter)).slice(first, end - first)) == 1;
      });
}

/// The most that a widened element can be in size.
int64_t largest(const Operand &operand) {
  std::optional<double> zeroPoint = uniformValue(operand.zeroPoint);
  if (!zeroPoint)
    return UINT8_MAX;
  int64_t aboveLowest =
      int64_t(*zeroPoint) + (elementTypeOf(operand.integers).isSignlessInteger() ? 128 : 0);
  return std::max(aboveLowest, UINT8_MAX - aboveLowest);
}

Value widen(GraphBuilder &graph, Value integers, Value zeroPoint) {
  Shape shape = shapeOf(integers);
  return graph.create<WidenOp>(tensorType(shape, graph.builder.getI32Type()), integers,
                               graph.broadcast(zeroPoint, shape));
}

/// Scales that are known only at run time are multiplied where they are used, to need no kernel.
Value productOfScales(GraphBuilder &graph, Value left, Value right, ArrayRef<Dim> shape) {
  Value a = constantWithoutRepeats(graph, left), b = constantWithoutRepeats(graph, right);
  if (a && b)
    return graph.broadcast(folded(graph, graph.binary<MulOp>(a, b)), shape);
  return graph.binary<MulOp>(graph.broadcast(left, shape), right);
}

} // namespace

Value multiplyIntegers(GraphBuilder &graph, Operation *op) {
  if (!isa<ConvOp, MatMulOp>(op) || product(shapeOf(op->getOperand(0))) == 0 ||
      product(shapeOf(op->getOperand(1))) == 0)
    return {};
  auto conv = dyn_cast<ConvOp>(op);
  Shape shape = shapeOf(op->getResult(0)), weights = shapeOf(op->getOperand(1));
  size_t rank = shape.size(), last = weights.size() - 1;
  std::optional<Operand> lhs = split(graph, op->getOperand(0), conv ? 0 : rank - 2);
  std::optional<Operand> rhs =
      lhs ? split(graph, op->getOperand(1), conv ? 0 : last) : std::nullopt;
  if (!rhs)
    return {};
  bool separates = conv ? isUniform(*lhs, 1, rank) && isUniform(*rhs, 1, rank) &&
                              product(shapeOf(lhs->zeroPoint)) == 1
                        : isUniform(*lhs, rank - 1, rank) && isUniform(*rhs, last - 1, last);
  Dim terms = conv ? product(ArrayRef(weights).drop_front()) : weights[last - 1];
  // Integers wrap in any order of summing, but floats do not.
  if (!separates ||
      (lhs->scale && !provablyAtMost(terms * largest(*lhs) * largest(*rhs), INT32_MAX)))
    return {};

  Unsigner unsign;
  Value left = widen(graph, unsign(lhs->integers), unsign(lhs->zeroPoint));
  Value right = widen(graph, rhs->integers, rhs->zeroPoint);
  Value bias = conv ? Value(conv.getBias()) : Value();
  Value accumulators = conv ? graph.conv(left, right, lhs->scale ? Value() : bias, conv.getWindow(),
                                         conv.getGroups())
                            : graph.matmul(left, right);
  if (!lhs->scale)
    return accumulators;

  size_t channelAxis = conv ? conv.getWindow().channelAxis() : 0;
  if (conv) {
    Shape perChannel(rank, 1);
    perChannel[channelAxis] = shapeOf(rhs->scale).front();
    rhs->scale = graph.reshape(rhs->scale, perChannel);
  }
  Value scale = productOfScales(graph, lhs->scale, rhs->scale, shape);
  Value result = graph.create<DequantizeOp>(scale.getType(), accumulators, scale,
                                            graph.splat(0, accumulators));
  return bias ? graph.binary<AddOp>(result, graph.broadcastAlong(bias, channelAxis, shape))
              : result;
}

} // namespace tinsmith::integer
