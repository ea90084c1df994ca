// Merges the scales, sums and clamps before a quantize into it.
#include "Rules.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::integer {
namespace {

/// With factors under this, no sum of a few products with 32-bit integers overflows.
constexpr float kLargestFactor = 1e25;
/// An int8's product with such a factor is rounded by under a tenth of a unit. A larger one, as a
/// mask's, would leave its error where it cancels the zero point's.
constexpr float kLargestInt8Factor = 0x1p12;
constexpr size_t kMostTerms = 8;
constexpr int kDeepestSearch = 8;

bool isInteger(Value value) {
  return holdsInt8(value) || elementTypeOf(value).isSignlessInteger(32);
}

/// Only such a value was rounded before, so that a quotient's last bit says nothing about it.
bool comesFromIntegers(Value value, int depth = kDeepestSearch) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<ElementwiseOp>(op) || depth == 0)
    return false;
  return isa<DequantizeOp>(op) || (isa<CastOp>(op) && isInteger(op->getOperand(0))) ||
         llvm::any_of(op->getOperands(), [&](Value x) { return comesFromIntegers(x, depth - 1); });
}

bool isBelow(Value constant, float bound) {
  Array array = *Array::ofConstant(constant);
  return llvm::all_of(array.values<float>(), [&](float x) { return std::abs(x) < bound; });
}

bool isAbove(Value constant, float bound) {
  Array array = *Array::ofConstant(constant);
  return llvm::all_of(array.values<float>(), [&](float x) { return x > bound; });
}

/// A sum of integer tensors times constants, plus a constant. The constants have no repeats.
class Sum {
public:
  struct Term {
    Value integers, factor;
  };

  explicit Sum(GraphBuilder &graph)
      : offset(graph.scalar(0, graph.builder.getF32Type())), graph(graph) {}

  /// Adds `value * factor`, unless that is no such sum.
  bool add(Value value, Value factor) {
    if (Value constant = constantWithoutRepeats(graph, value)) {
      offset = fold<AddOp>(offset, fold<MulOp>(constant, factor));
      return true;
    }
    Operation *op = value.getDefiningOp();
    // What has another user is computed anyway.
    if (!op || terms.size() >= kMostTerms || !(value.hasOneUse() || isWidening(op)))
      return false;
    if (isa<AddOp>(op))
      return add(op->getOperand(0), factor) && add(op->getOperand(1), factor);
    if (isa<MulOp>(op)) {
      for (unsigned side : {0, 1})
        if (Value constant = constantWithoutRepeats(graph, op->getOperand(side)))
          return add(op->getOperand(1 - side), fold<MulOp>(constant, factor));
      return false;
    }
    if (!isa<CastOp, DequantizeOp>(op) || !isInteger(op->getOperand(0)))
      return false;
    if (auto dequantize = dyn_cast<DequantizeOp>(op))
      return addDequantized(dequantize, factor);
    terms.push_back({op->getOperand(0), factor});
    return true;
  }

  /// The same, unless that has no integers or could overflow.
  bool take(Value value, Value factor) {
    return add(value, factor) && !terms.empty() && isModerate();
  }

  SmallVector<Term> terms;
  Value offset;

private:
  bool isModerate() const {
    return isBelow(offset, kLargestFactor) && llvm::all_of(terms, [](const Term &term) {
             return isBelow(term.factor,
                            holdsInt8(term.integers) ? kLargestInt8Factor : kLargestFactor);
           });
  }

  template <typename Op>
  Value fold(Value x, Value y) {
    return folded(graph, graph.binary<Op>(x, y));
  }

  bool addDequantized(DequantizeOp op, Value factor) {
    Value scale = constantWithoutRepeats(graph, op.getScale());
    Value zeroPoint = constantWithoutRepeats(graph, op.getZeroPoint());
    if (!scale || !zeroPoint || (!holdsInt8(zeroPoint) && uniformValue(zeroPoint) != 0.0))
      return false;
    factor = fold<MulOp>(scale, factor);
    terms.push_back({op.getInput(), factor});
    offset = fold<SubOp>(offset, fold<MulOp>(graph.cast(zeroPoint, elementTypeOf(factor)), factor));
    return true;
  }

  GraphBuilder &graph;
};

/// The integers that a quantize can give.
struct Bounds {
  float scale;
  int64_t zeroPoint, low, high;

  int64_t quantized(double x) const {
    return int64_t(
        std::clamp<float>(std::nearbyint(float(x) / scale) + float(zeroPoint), low, high));
  }

  /// Takes in the clamp that makes `value`, and returns its input. Null if there is none.
  Value absorb(Value value) {
    Operation *op = value.getDefiningOp();
    if (!isa_and_present<ReluOp, ClampOp>(op) || !value.hasOneUse())
      return {};
    std::optional<double> least = isa<ReluOp>(op) ? 0 : uniformValue(op->getOperand(1));
    std::optional<double> most = isa<ReluOp>(op) ? HUGE_VAL : uniformValue(op->getOperand(2));
    if (!least || !most || !(*least <= *most))
      return {};
    std::tie(low, high) = std::pair(quantized(*least), quantized(*most));
    return op->getOperand(0);
  }
};

/// Clamps with positive factors between them, as equalizing the channels of a Relu6 leaves.
struct ScaledClamps {
  /// Absent unless a clamp comes before a factor.
  static std::optional<ScaledClamps> before(GraphBuilder &graph, Value value) {
    ScaledClamps found{value, graph.scalar(1, elementTypeOf(value))};
    bool hasClamp = false;
    for (Operation *op; (op = found.input.getDefiningOp()) && op->hasOneUse();) {
      bool isClamp = isa<ReluOp, ClampOp>(op);
      if (!isClamp && !isa<MulOp>(op))
        break;
      Step step{op, !isClamp && constantWithoutRepeats(graph, op->getOperand(0))};
      for (OpOperand &operand : op->getOpOperands())
        if (operand.getOperandNumber() != step.operand)
          step.constants.push_back(constantWithoutRepeats(graph, operand.get()));
      auto isUsable = [&](Value x) { return x && isAbove(x, isClamp ? -INFINITY : 0); };
      if (!llvm::all_of(step.constants, isUsable))
        break;
      if (!isClamp)
        found.factor = folded(graph, graph.binary<MulOp>(found.factor, step.constants.front()));
      hasClamp |= isClamp;
      found.input = op->getOperand(step.operand);
      found.steps.push_back(step);
    }
    return hasClamp ? std::optional(found) : std::nullopt;
  }

  /// What becomes of a number, as a constant without repeats.
  Value applyTo(GraphBuilder &graph, double number) const {
    Value x = graph.scalar(number, elementTypeOf(input));
    for (const Step &step : llvm::reverse(steps))
      if (isa<MulOp>(step.op))
        x = graph.binary<MulOp>(x, step.constants[0]);
      else if (isa<ReluOp>(step.op))
        x = graph.unary<ReluOp>(x);
      else
        x = graph.binary<MinOp>(graph.binary<MaxOp>(x, step.constants[0]), step.constants[1]);
    return folded(graph, x);
  }

  struct Step {
    Operation *op;
    /// The one that is no constant.
    unsigned operand;
    SmallVector<Value, 2> constants;
  };

  Value input, factor;
  /// The last op first.
  SmallVector<Step> steps;
};

/// Quantizes a bound of each channel, and gives null if that leaves them equal. The loosest goes
/// into `shared`.
Value boundOfChannels(GraphBuilder &graph, Value floats, Type stored, const Bounds &outer,
                      bool isUpper, int64_t &shared) {
  Array given = *Array::ofConstant(floats), bytes(given.shape(), stored);
  auto levels =
      llvm::map_to_vector(given.values<float>(), [&](float x) { return outer.quantized(x); });
  llvm::copy(levels, bytes.mutableValues<uint8_t>().begin());
  shared = isUpper ? *llvm::max_element(levels) : *llvm::min_element(levels);
  return llvm::all_equal(levels) ? Value() : graph.constant(bytes);
}

} // namespace

Value requantize(GraphBuilder &graph, QuantizeOp op) {
  Value value = op.getInput();
  std::optional<double> scale = uniformValue(op.getScale());
  std::optional<double> zeroPoint = uniformValue(op.getZeroPoint());
  if (!holdsInt8(op) || !elementTypeOf(value).isF32() || !zeroPoint || !scale ||
      !(*scale > 1 / kLargestFactor && *scale < kLargestFactor) || !comesFromIntegers(value))
    return {};
  int64_t lowest = elementTypeOf(op).isUnsignedInteger() ? 0 : INT8_MIN;
  Bounds bounds{float(*scale), int64_t(*zeroPoint), lowest, lowest + UINT8_MAX};
  while (Value inner = bounds.absorb(value))
    value = inner;

  Shape shape = shapeOf(value);
  Type f32 = elementTypeOf(value);
  Value inverse = graph.scalar(1 / *scale, f32);
  auto finish = [&](Value input, Value multiplier, Value offset) {
    return graph.create<RequantizeOp>(op.getType(), input, graph.broadcast(multiplier, shape),
                                      graph.broadcast(offset, shape), bounds.zeroPoint, bounds.low,
                                      bounds.high);
  };
  auto finishSum = [&](Sum &sum) {
    // The accumulators of a layer go first, so that the rest can be ready before them.
    std::stable_partition(sum.terms.begin(), sum.terms.end(),
                          [](const Sum::Term &term) { return !holdsInt8(term.integers); });
    Value offset = sum.offset;
    for (const Sum::Term &term : llvm::drop_begin(sum.terms))
      offset = graph.binary<AddOp>(graph.binary<MulOp>(graph.cast(term.integers, f32), term.factor),
                                   offset);
    return finish(sum.terms.front().integers, sum.terms.front().factor, offset);
  };
  if (Sum sum(graph); sum.take(value, inverse))
    return finishSum(sum);

  std::optional<ScaledClamps> clamps = ScaledClamps::before(graph, value);
  Sum sum(graph);
  if (!clamps ||
      !sum.take(clamps->input, folded(graph, graph.binary<MulOp>(clamps->factor, inverse))))
    return finish(value, inverse, graph.scalar(-0.0, f32));
  // Every step keeps the order of numbers, so the clamps can follow the rounding.
  Bounds outer = bounds;
  Value lows = boundOfChannels(graph, clamps->applyTo(graph, -HUGE_VAL), elementTypeOf(op), outer,
                               /*isUpper=*/false, bounds.low);
  Value highs = boundOfChannels(graph, clamps->applyTo(graph, HUGE_VAL), elementTypeOf(op), outer,
                                /*isUpper=*/true, bounds.high);
  Value result = finishSum(sum);
  if (lows)
    result = graph.binary<MaxOp>(result, lows);
  return highs ? graph.binary<MinOp>(result, highs) : result;
}

} // namespace tinsmith::integer
