// Recognises the activation functions that exporters spell out.
#include "Formulas.h"
#include "Rules.h"

#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"
#include "tinsmith/Dialect/Tin/Simplify/Precision.h"

#include <numbers>

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// `coefficient * x * gate^exponent`.
struct Gated {
  double coefficient;
  Value x, gate;
  double exponent;
};

/// The input of `f`, where the gated product is `x * (scale * (1 + f(input)))^exponent`.
template <typename Op>
Value inputOfOnePlus(const Gated &gated, double scale, double exponent) {
  Line line = lineOf(gated.gate);
  auto op = privateOp<Op>(line.base);
  bool fits = op && gated.exponent == exponent && isNear(line.slope, line.offset, gated.x) &&
              isNear(gated.coefficient * std::pow(line.slope, exponent), scale, gated.x);
  return fits ? op.getInput() : Value();
}

bool isSilu(const Gated &gated) {
  if (auto sigmoid = privateOp<SigmoidOp>(gated.gate))
    return gated.coefficient == 1 && gated.exponent == 1 && sigmoid.getInput() == gated.x;
  Value power = inputOfOnePlus<ExpOp>(gated, 1, -1);
  return power && isPolynomial(power, gated.x, {0, -1});
}

bool isGelu(const Gated &gated) {
  Value inner = inputOfOnePlus<ErfOp>(gated, 0.5, 1);
  return inner && isPolynomial(inner, gated.x, {0, 1 / std::numbers::sqrt2});
}

bool isTanhGelu(const Gated &gated) {
  double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  Value inner = inputOfOnePlus<TanhOp>(gated, 0.5, 1);
  return inner && isPolynomial(inner, gated.x, {0, slope, 0, slope * 0.044715});
}

/// The line that `coefficient * value` clamps to the range from 0 to 1.
std::optional<Line> unitClampOf(double coefficient, Value value) {
  if (auto op = value.getDefiningOp<HardSigmoidOp>(); op && coefficient == 1)
    return Line{op.getInput(), op.getAlpha().convertToDouble(), op.getBeta().convertToDouble()};
  Bounds bounds = boundsOf(value);
  if (bounds.low != 0 || !isNear(bounds.high * coefficient, 1, value))
    return std::nullopt;
  Line line = lineOf(bounds.input);
  return Line{line.base, line.slope / bounds.high, line.offset / bounds.high};
}

bool isHardSwish(const Gated &gated) {
  std::optional<Line> line = unitClampOf(gated.coefficient, gated.gate);
  return line && gated.exponent == 1 && gated.gate.hasOneUse() && line->base == gated.x &&
         isNear(line->slope, 1.0 / 6, gated.x) && isNear(line->offset, 0.5, gated.x);
}

Value recognizeGated(GraphBuilder &graph, Operation *op) {
  Value root = op->getResult(0);
  if (!isa<MulOp, DivOp>(op) || !isFloat(root))
    return {};
  Product product = productOf(root);
  if (product.factors.size() != 2)
    return {};
  for (int first : {0, 1}) {
    auto [x, power] = product.factors[first];
    auto [gate, exponent] = product.factors[1 - first];
    if (power != 1 || x.getType() != root.getType())
      continue;
    Gated gated{product.coefficient, x, gate, exponent};
    if (isSilu(gated))
      return graph.unary<SiluOp>(x);
    if (isHardSwish(gated) && !decisionReads(root))
      return graph.unary<HardSwishOp>(x);
    if (bool byTanh = isTanhGelu(gated); byTanh || isGelu(gated))
      return graph.unary<GeluOp>(x, byTanh);
  }
  return {};
}

Value recognizeHardSigmoid(GraphBuilder &graph, Operation *op) {
  Value root = op->getResult(0);
  if (!isa<MulOp, DivOp, ClampOp, MinOp, MaxOp, ReluOp>(op) || !isFloat(root))
    return {};
  Product product = productOf(root);
  if (product.factors.size() != 1)
    return {};
  auto [clamped, exponent] = product.factors.front();
  if (exponent != 1 || (clamped != root && !clamped.hasOneUse()))
    return {};
  std::optional<Line> line = unitClampOf(product.coefficient, clamped);
  if (!line || line->offset == 0 || line->base.getType() != root.getType())
    return {};
  // The op scales first, so its two terms cancel where the spelt-out form is exact.
  if (!canCancel(line->offset, elementTypeOf(root)) || decisionReads(root) || poleReads(root))
    return {};
  std::optional<APFloat> alpha = asAttribute(line->slope, root);
  std::optional<APFloat> beta = asAttribute(line->offset, root);
  return alpha && beta ? graph.create<HardSigmoidOp>(root.getType(), line->base, *alpha, *beta)
                       : Value();
}

} // namespace

Rules activationRules() { return {recognizeGated, recognizeHardSigmoid}; }

} // namespace tinsmith::tin
