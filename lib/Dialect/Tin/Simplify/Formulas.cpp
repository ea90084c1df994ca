// Reads elementwise ops as formulas, whatever the order of their operands.
#include "Formulas.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// No pattern is deeper, and the limit keeps each match cheap.
constexpr int kDeepest = 8;

/// A number that can be regrouped with others: neither 0, infinite nor NaN.
std::optional<double> ordinaryValue(Value value) {
  std::optional<double> number = uniformValue(value);
  return number && std::isnormal(*number) ? number : std::nullopt;
}

/// One multiplication, division or negation.
std::optional<Line> scalingStep(Operation *op) {
  if (isa<NegOp>(op))
    return Line{op->getOperand(0), -1};
  if (auto div = dyn_cast<DivOp>(op))
    if (std::optional<double> divisor = ordinaryValue(div.getRhs()))
      return Line{div.getLhs(), 1 / *divisor};
  if (isa<MulOp>(op))
    for (auto [base, other] : bothOrders(op))
      if (std::optional<double> factor = ordinaryValue(other))
        return Line{base, *factor};
  return std::nullopt;
}

/// One addition or subtraction.
std::optional<Line> shiftingStep(Operation *op) {
  if (!isa<AddOp, SubOp>(op))
    return std::nullopt;
  double sign = isa<SubOp>(op) ? -1 : 1;
  for (auto [base, other] : bothOrders(op))
    if (std::optional<double> number = uniformValue(other); number && std::isfinite(*number))
      return base == op->getOperand(0) ? Line{base, 1, sign * *number} : Line{base, sign, *number};
  return std::nullopt;
}

bool takeStep(Line &line, std::optional<Line> (*stepOf)(Operation *)) {
  auto op = privateOp<ElementwiseOp>(line.base);
  std::optional<Line> step = op ? stepOf(op) : std::nullopt;
  if (step)
    line = {step->base, line.slope * step->slope, line.offset + line.slope * step->offset};
  return step.has_value();
}

void takeScalings(Line &line) {
  for (int depth = 0; depth < kDeepest && takeStep(line, scalingStep); ++depth) {
  }
}

void addFactor(Product &product, Value base, double exponent) {
  for (Product::Factor &factor : product.factors)
    // A power does not cancel a divisor: `x / x` may be NaN.
    if (factor.base == base && factor.exponent * exponent > 0) {
      factor.exponent += exponent;
      return;
    }
  product.factors.push_back({base, exponent});
}

/// `sign` is 1 for a factor and -1 for a divisor.
void multiply(Product &product, Value value, double sign, int depth) {
  if (std::optional<double> number = ordinaryValue(value)) {
    product.coefficient *= std::pow(*number, sign);
    return;
  }
  Operation *op = value.getDefiningOp();
  if (!op || depth == kDeepest || (depth > 0 && !llvm::all_equal(value.getUsers())))
    return addFactor(product, value, sign);
  auto take = [&](int operand, double direction) {
    multiply(product, op->getOperand(operand), sign * direction, depth + 1);
  };
  if (isa<MulOp, DivOp>(op)) {
    take(0, 1);
    take(1, isa<MulOp>(op) ? 1 : -1);
  } else if (isa<BroadcastOp, ReciprocalOp, NegOp>(op)) {
    product.coefficient *= isa<NegOp>(op) ? -1 : 1;
    take(0, isa<ReciprocalOp>(op) ? -1 : 1);
  } else if (isa<SqrtOp>(op)) {
    product.factors.push_back({op->getOperand(0), sign / 2});
  } else if (isa<PowOp>(op) && ordinaryValue(op->getOperand(1))) {
    product.factors.push_back({op->getOperand(0), sign * *ordinaryValue(op->getOperand(1))});
  } else {
    addFactor(product, value, sign);
  }
}

using Polynomial = SmallVector<double, 4>;

Polynomial times(const Polynomial &a, const Polynomial &b) {
  Polynomial result(a.size() + b.size() - 1, 0);
  for (auto [i, left] : llvm::enumerate(a))
    for (auto [j, right] : llvm::enumerate(b))
      result[i + j] += left * right;
  return result;
}

std::optional<Polynomial> polynomialIn(Value x, Value value, int depth) {
  if (value == x)
    return Polynomial{0, 1};
  if (std::optional<double> number = ordinaryValue(value))
    return Polynomial{*number};
  auto op = privateOp<ElementwiseOp>(value);
  if (!op || depth == kDeepest)
    return std::nullopt;
  if (std::optional<Line> step = scalingStep(op)) {
    std::optional<Polynomial> base = polynomialIn(x, step->base, depth + 1);
    return base ? std::optional(times(*base, {step->slope})) : std::nullopt;
  }
  if (!isa<AddOp, MulOp, PowOp>(op.getOperation()))
    return std::nullopt;
  std::optional<Polynomial> a = polynomialIn(x, op->getOperand(0), depth + 1);
  std::optional<Polynomial> b = polynomialIn(x, op->getOperand(1), depth + 1);
  if (!a || !b)
    return std::nullopt;
  if (isa<MulOp>(op.getOperation()))
    return times(*a, *b);
  if (isa<PowOp>(op.getOperation())) {
    if (*b == Polynomial{2})
      return times(*a, *a);
    return *b == Polynomial{3} ? std::optional(times(*a, times(*a, *a))) : std::nullopt;
  }
  a->resize(std::max(a->size(), b->size()), 0);
  for (auto [sum, term] : llvm::zip(*a, *b)) {
    if (sum * term < 0)
      return std::nullopt; // Infinities would cancel to NaN.
    sum += term;
  }
  return a;
}

/// A bound that a `double` holds exactly.
std::optional<double> boundValue(Value value) {
  std::optional<double> bound = uniformValue(value);
  bool isExact = bound && (isFloat(value) ? !std::isnan(*bound) : std::abs(*bound) < 0x1p53);
  return isExact ? bound : std::nullopt;
}

std::optional<Bounds> boundingStep(Operation *op) {
  if (isa<ReluOp>(op))
    return Bounds{op->getOperand(0), 0};
  if (auto clamp = dyn_cast<ClampOp>(op)) {
    std::optional<double> low = boundValue(clamp.getLow()), high = boundValue(clamp.getHigh());
    if (low && high)
      return Bounds{clamp.getInput(), std::min(*low, *high), *high};
  }
  if (isa<MinOp, MaxOp>(op))
    for (auto [input, other] : bothOrders(op))
      if (std::optional<double> bound = boundValue(other))
        return isa<MaxOp>(op) ? Bounds{input, *bound} : Bounds{input, -HUGE_VAL, *bound};
  return std::nullopt;
}

} // namespace

bool isNear(double constant, double exact, Value like) {
  // Two units in the last place allow for a constant that is the product of rounded ones.
  int precision = APFloat::semanticsPrecision(semanticsOf(elementTypeOf(like)));
  return std::abs(constant - exact) <= std::ldexp(std::abs(exact), 2 - precision);
}

std::optional<APFloat> asAttribute(double constant, Value like) {
  auto single = float(constant);
  return isNear(single, constant, like) ? std::optional(APFloat(single)) : std::nullopt;
}

Line multipleOf(Value value) {
  Line line{value};
  takeScalings(line);
  return line;
}

Line lineOf(Value value) {
  Line line = multipleOf(value);
  if (takeStep(line, shiftingStep))
    takeScalings(line);
  return line;
}

Product productOf(Value root) {
  Product product;
  multiply(product, root, 1, 0);
  return product;
}

bool isPolynomial(Value value, Value x, ArrayRef<double> coefficients) {
  std::optional<Polynomial> found = polynomialIn(x, value, 0);
  return found && llvm::all_of_zip(*found, coefficients,
                                   [&](double a, double b) { return isNear(a, b, x); });
}

Bounds boundsOf(Value root) {
  Bounds bounds{root};
  for (auto op = root.getDefiningOp<ElementwiseOp>(); op && bounds.ops < kDeepest;
       op = privateOp<ElementwiseOp>(bounds.input)) {
    std::optional<Bounds> inner = boundingStep(op);
    if (!inner)
      break;
    bounds = {inner->input, std::clamp(inner->low, bounds.low, bounds.high),
              std::clamp(inner->high, bounds.low, bounds.high), bounds.ops + 1};
  }
  return bounds;
}

bool hasNoOutsideUsers(Operation *root, ArrayRef<Value> inputs) {
  SetVector<Operation *> inside;
  inside.insert(root);
  for (size_t next = 0; next < inside.size(); ++next)
    for (Value operand : inside[next]->getOperands())
      if (!llvm::is_contained(inputs, operand) &&
          !llvm::is_contained(inputs, beforeBroadcast(operand)) && !uniformValue(operand))
        if (Operation *producer = operand.getDefiningOp())
          inside.insert(producer);
  return llvm::all_of(llvm::drop_begin(inside), [&](Operation *op) {
    return llvm::all_of(op->getUsers(), [&](Operation *user) { return inside.contains(user); });
  });
}

} // namespace tinsmith::tin
