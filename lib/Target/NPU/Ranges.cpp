// What is known of each tensor's values without any data.
#include "Ranges.h"

#include "Resizes.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {
namespace {

constexpr Bounds kFinite{-FLT_MAX, FLT_MAX};
/// A bound as large comes from an input or a product, of which nothing is known.
constexpr double kLeastUnbounded = 0x1p40;

Bounds limitsOf(Value value) {
  Type element = elementTypeOf(value);
  if (!isa<IntegerType>(element))
    return kFinite;
  double count = std::ldexp(1, int(element.getIntOrFloatBitWidth()));
  return element.isUnsignedInteger() || element.isInteger(1) ? Bounds{0, count - 1}
                                                             : Bounds{-count / 2, count / 2 - 1};
}

bool contains(Bounds outer, Bounds inner) {
  return outer.low <= inner.low && inner.high <= outer.high;
}

Bounds hull(Bounds a, Bounds b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
Bounds least(Bounds a, Bounds b) { return {std::min(a.low, b.low), std::min(a.high, b.high)}; }
Bounds most(Bounds a, Bounds b) { return {std::max(a.low, b.low), std::max(a.high, b.high)}; }
Bounds negated(Bounds a) { return {-a.high, -a.low}; }
Bounds sum(Bounds a, Bounds b) { return {a.low + b.low, a.high + b.high}; }
Bounds magnitude(Bounds a) { return most(most(a, negated(a)), {0, 0}); }

Bounds product(Bounds a, Bounds b) {
  auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Bounds reciprocal(Bounds a) {
  return contains(a, {0, 0}) ? Bounds{} : Bounds{1 / a.high, 1 / a.low};
}

Bounds ofConstant(const Array &constant) {
  Bounds bounds{HUGE_VAL, -HUGE_VAL};
  for (int64_t i = 0; i < constant.size(); ++i)
    bounds = hull(bounds, {constant.getFloat(i), constant.getFloat(i)});
  return bounds.low <= bounds.high ? bounds : Bounds{0, 0};
}

/// How far a cubic filter can take a result beyond the largest magnitude of its input.
double gainOf(ResizeOp op) {
  double gain = 1;
  for (int64_t axis : resizedAxes(op)) {
    Resampling one = resamplingAlong(op, axis);
    std::vector<double> rows(one.to);
    for (auto [i, weight] : llvm::enumerate(one.matrix))
      rows[i / one.from] += std::abs(weight);
    gain *= *llvm::max_element(rows);
  }
  return gain;
}

bool isInt64(Value value) { return elementTypeOf(value).isSignlessInteger(64); }

/// Whether a gather takes every element as an index. One outside its axis is an error.
bool isIndex(Value value) {
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<GatherOp, GatherElementsOp, ScatterOp>(user))
      return use.getOperandNumber() == 1 &&
             provablyAtMost(product(shapeOf(user->getOperand(0))), INT32_MAX);
    return (isPermutingView(user) || isa<BroadcastOp, ConcatOp>(user)) &&
           isIndex(user->getResult(0));
  });
}

/// Which of a float's infinities matter.
enum class Demand {
  None,
  /// Those of the model's own making.
  Made,
  /// Also those that come from an input, as a mask does.
  Given,
  /// Also overflows.
  Any
};

bool testsForInfinity(Operation *op) {
  auto isExtreme = [](Value x) {
    std::optional<double> number = uniformValue(x);
    return number && std::abs(*number) >= FLT_MAX;
  };
  return isa<IsNanOp>(op) ||
         (isa<EqualOp, LessOp, LessEqualOp>(op) &&
          (llvm::all_equal(op->getOperands()) || llvm::any_of(op->getOperands(), isExtreme)));
}

Demand demandOnOperands(Operation *op, Demand onResult) {
  if (testsForInfinity(op))
    return Demand::Any;
  if (op->getNumResults() != 1 || !isFloat(op->getResult(0)))
    return Demand::Made;
  // Otherwise one test at its end would slow every layer of a network down.
  if (isa<ConvOp, MatMulOp>(op))
    return Demand::None;
  return onResult;
}

} // namespace

Ranges::Ranges(func::FuncOp function) {
  for (Operation &op : function.front()) {
    if (op.getNumResults() != 1 || isConstant(op.getResult(0)))
      continue;
    Value result = op.getResult(0);
    Bounds bounds = ofResult(&op), limits = limitsOf(result);
    if (std::isnan(bounds.low) || std::isnan(bounds.high))
      bounds = {};
    if (!isFloat(result)) {
      // Integers wrap around.
      known[result] = contains(limits, bounds) ? bounds : limits;
      continue;
    }
    // Doubles are rounded otherwise than floats.
    for (auto [bound, outward] : {std::pair(&bounds.low, -1), std::pair(&bounds.high, 1)})
      if (std::isfinite(*bound))
        *bound = std::clamp(*bound + outward * std::abs(*bound) * 0x1p-23, limits.low, limits.high);
    known[result] = bounds;
  }
}

Bounds Ranges::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  std::optional<Array> constant = isConstant(value) ? compactConstant(value) : std::nullopt;
  return known[value] = constant ? ofConstant(*constant) : limitsOf(value);
}

bool Ranges::mayBeInfinite(Value value) { return !contains(kFinite, of(value)); }

Bounds Ranges::ofArithmetic(Operation *op) {
  auto operand = [&](unsigned i) { return of(op->getOperand(i)); };
  Bounds a = operand(0), positive = most(a, {0, 0});
  bool isInteger = !isFloat(op->getResult(0));
  return llvm::TypeSwitch<Operation *, Bounds>(op)
      .Case([&](AddOp) { return sum(a, operand(1)); })
      .Case([&](SubOp) { return sum(a, negated(operand(1))); })
      .Case([&](MulOp mul) {
        return mul.getLhs() == mul.getRhs() ? product(magnitude(a), magnitude(a))
                                            : product(a, operand(1));
      })
      .Case([&](DivOp) {
        return product(a, isInteger ? Bounds{operand(1).low < 0 ? -1.0 : 0.0, 1}
                                    : reciprocal(operand(1)));
      })
      .Case<RemOp, ModOp>([&](Operation *) {
        bool isPositive = operand(1).low >= 0 && (a.low >= 0 || isa<ModOp>(op));
        return product({isPositive ? 0.0 : -1.0, 1}, operand(1));
      })
      .Case<AndOp, OrOp, XorOp, ShiftRightOp>([&](Operation *) {
        if (a.low < 0 || operand(1).low < 0)
          return kFinite;
        return Bounds{0, isa<OrOp, XorOp>(op) ? a.high + operand(1).high : a.high};
      })
      .Case([&](PowOp) {
        Bounds power = operand(1);
        bool isEven = power.low == power.high && std::fmod(power.low, 2) == 0;
        bool hasPole = power.low < 0 && contains(a, {0, 0});
        double top = hasPole || !contains(kFinite, hull(a, power)) ? HUGE_VAL : kFinite.high;
        return Bounds{isEven || a.low >= 0 ? 0 : -top, top};
      })
      .Case([&](MinOp) { return least(a, operand(1)); })
      .Case([&](MaxOp) { return most(a, operand(1)); })
      .Case([&](ClampOp) { return least(most(a, operand(1)), operand(2)); })
      .Case([&](SelectOp) { return hull(operand(1), operand(2)); })
      .Case([&](ReluOp) { return positive; })
      .Case([&](NegOp) { return negated(a); })
      .Case([&](AbsOp) { return magnitude(a); })
      .Case([&](ReciprocalOp) { return reciprocal(a); })
      .Case([&](SqrtOp) { return Bounds{std::sqrt(positive.low), std::sqrt(positive.high)}; })
      .Case([&](LogOp) { return Bounds{std::log(positive.low), std::log(positive.high)}; })
      .Case([&](ExpOp) {
        // Beyond these, a float underflows or overflows.
        return Bounds{a.low < -87 ? 0 : std::exp(std::min(a.low, 89.0)),
                      std::isinf(a.high) ? HUGE_VAL : std::exp(std::min(a.high, 89.0))};
      })
      .Case<FloorOp, CeilOp, RoundOp>(
          [&](Operation *) { return Bounds{std::floor(a.low), std::ceil(a.high)}; })
      .Case<SignOp, SinOp, CosOp, TanhOp, ErfOp>([](Operation *) { return Bounds{-1, 1}; })
      .Case<SigmoidOp, HardSigmoidOp>([](Operation *) { return Bounds{0, 1}; })
      .Case([&](CastOp cast) {
        // NaN gives 0.
        return isInteger && isFloat(cast.getInput()) ? hull(a, {0, 0}) : a;
      })
      .Default([&](Operation *) { return contains(kFinite, a) ? kFinite : Bounds{}; });
}

Bounds Ranges::ofResult(Operation *op) {
  if (isa<DequantizeOp, QuantizeOp>(op))
    return kFinite;
  if (isa<ElementwiseOp>(op))
    return ofArithmetic(op);
  if (OperandRange selected = selectedOperands(op); !selected.empty()) {
    Bounds bounds = of(selected.front());
    for (Value operand : selected)
      bounds = hull(bounds, of(operand));
    return bounds;
  }
  if (ResizeOp resize = asInterpolation(op)) {
    if (resize.getMode() == Interpolation::Linear)
      return of(resize.getInput());
    double gain = staysWhole(resize) ? gainOf(resize) : HUGE_VAL;
    return product(of(resize.getInput()), {-gain, gain});
  }
  if (auto scatter = dyn_cast<ScatterOp>(op);
      scatter && scatter.getKind() != ReduceKind::Sum && scatter.getKind() != ReduceKind::Product)
    return hull(of(scatter.getInput()), of(scatter.getUpdates()));
  if (isa<ArgSortOp, SuppressOp>(op)) {
    bool suppresses = isa<SuppressOp>(op);
    std::optional<int64_t> length = shapeOf(op->getOperand(suppresses)).back().constant();
    return {-double(suppresses), double(length.value_or(INT32_MAX)) - 1};
  }
  if (!isa<ReduceOp, PoolOp, ScanOp, ArgReduceOp, SoftmaxOp>(op))
    return kFinite;
  Value input = op->getOperand(0);
  auto type = cast<ShapedType>(input.getType());
  double count = type.hasStaticShape() ? double(type.getNumElements()) : 0x1p63;
  if (isa<ArgReduceOp>(op))
    return {0, count - 1};
  Bounds any = mayBeInfinite(input) ? Bounds{} : kFinite;
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    return softmax.getLog() ? Bounds{any.low, 0} : Bounds{0, 1};
  if (op->getAttrOfType<ReduceKindAttr>("kind").getValue() == ReduceKind::Product)
    return any;
  // Only a window or a scan can be without elements.
  bool isMean = op->getAttrOfType<ReduceKindAttr>("kind").getValue() == ReduceKind::Mean;
  return product(of(input), {isa<ReduceOp>(op) ? 1.0 : 0.0, isMean ? 1 : count});
}

DenseSet<Value> findNarrowIntegers(func::FuncOp function, Ranges &ranges) {
  DenseSet<Value> narrow;
  auto consider = [&](Value value, bool copiesNarrow) {
    if (isInt64(value) && (copiesNarrow || value.use_empty() || isIndex(value) ||
                           contains({INT32_MIN, INT32_MAX}, ranges.of(value))))
      narrow.insert(value);
  };
  for (Value input : function.getArguments())
    consider(input, false);
  for (Operation &op : function.front()) {
    OperandRange selected = selectedOperands(&op);
    for (Value result : op.getResults())
      consider(result, !selected.empty() &&
                           llvm::all_of(selected, [&](Value x) { return narrow.contains(x); }));
  }
  return narrow;
}

DenseSet<Value> findInfinities(func::FuncOp function, Ranges &ranges) {
  DenseSet<Value> given(llvm::from_range,
                        llvm::make_filter_range(function.getArguments(), tin::isFloat));
  for (Operation &op : function.front())
    if (op.getNumResults() == 1 && isFloat(op.getResult(0)) && !isa<ConvOp, MatMulOp>(op) &&
        llvm::any_of(op.getOperands(), [&](Value x) { return given.contains(x); }))
      given.insert(op.getResult(0));

  DenseSet<Value> found;
  DenseMap<Value, Demand> demands;
  for (Operation &op : llvm::reverse(function.front())) {
    Value result = op.getNumResults() == 1 ? op.getResult(0) : nullptr;
    Demand demand = demands.lookup(result);
    // What is tested around a softmax is its mask.
    if (demand == Demand::Any && llvm::any_of(op.getUsers(), llvm::IsaPred<SoftmaxOp>))
      demand = Demand::Given;
    if (demand != Demand::None && !isConstant(result) &&
        (ranges.mayBeInfinite(result) || (demand == Demand::Given && given.contains(result)) ||
         (demand == Demand::Any && magnitude(ranges.of(result)).high >= kLeastUnbounded)))
      found.insert(result);
    for (Value operand : llvm::make_filter_range(op.getOperands(), tin::isFloat))
      demands[operand] = std::max(demands.lookup(operand), demandOnOperands(&op, demand));
  }
  return found;
}

} // namespace tinsmith::npu
