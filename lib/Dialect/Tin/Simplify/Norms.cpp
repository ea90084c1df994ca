// Recognises RMS norms and layer norms. A bare RMS norm is found first, and then takes in the
// centring before it and the scale and the bias after it.
#include "Formulas.h"
#include "Rules.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// Whether `value` is the mean of `x` over all the axes from `axis` on.
bool isMean(Value value, Value x, int64_t axis) {
  auto mean = beforeBroadcast(value).getDefiningOp<ReduceOp>();
  Shape reduced = shapeOf(x);
  std::fill(reduced.begin() + axis, reduced.end(), 1);
  return mean && mean.getKind() == ReduceKind::Mean && mean.getInput() == x &&
         shapeOf(mean) == reduced;
}

/// The `x` of `x - mean(x)`.
Value beforeCentring(Value centred, int64_t axis) {
  auto sub = centred.getDefiningOp<SubOp>();
  return sub && isMean(sub.getRhs(), sub.getLhs(), axis) ? sub.getLhs() : Value();
}

/// Whether a value that broadcasts to `x` is the same for all that comes before `axis`.
bool isParameter(Value value, Value x, int64_t axis) {
  Shape shape = shapeOf(beforeBroadcast(value));
  size_t inner = std::min<size_t>(shape.size(), rankOf(x) - axis);
  return product(ArrayRef(shape).drop_back(inner)) == 1;
}

/// That value with the shape of the normalised axes, or `otherwise` for a null one.
Value asParameter(GraphBuilder &graph, Value value, double otherwise, Value x, int64_t axis) {
  value = value ? beforeBroadcast(value) : graph.scalar(otherwise, elementTypeOf(x));
  Shape shape = shapeOf(value), whole = shapeOf(x);
  ArrayRef<Dim> inner = ArrayRef(whole).drop_front(axis);
  return graph.broadcast(graph.reshape(value, ArrayRef(shape).take_back(inner.size())), inner);
}

/// `1 / sqrt(mean(x^2) + epsilon)`, and the other factors of its product.
struct Normalizer {
  Value x;
  int64_t axis;
  APFloat epsilon;
  SmallVector<Value> others;
};

std::optional<Normalizer> normalizerOf(const Product &product) {
  SmallVector<Value> others;
  Value variance;
  for (auto [base, exponent] : product.factors) {
    if (exponent == 1)
      others.push_back(base);
    else if (exponent != -0.5 || std::exchange(variance, base))
      return std::nullopt;
  }
  if (!variance || product.coefficient != 1)
    return std::nullopt;
  Line line = lineOf(variance);
  auto mean = line.base.getDefiningOp<ReduceOp>();
  std::optional<APFloat> epsilon = asAttribute(line.offset, variance);
  if (!mean || mean.getAxes().empty() || line.slope != 1 || line.offset < 0 || !epsilon)
    return std::nullopt;
  int64_t axis = mean.getAxes().front();
  Product square = productOf(mean.getInput());
  if (!isMean(mean, mean.getInput(), axis) || square.coefficient != 1 ||
      square.factors.size() != 1 || square.factors.front().exponent != 2 ||
      square.factors.front().base.getType() != mean.getInput().getType())
    return std::nullopt;
  return Normalizer{square.factors.front().base, axis, *epsilon, others};
}

Value recognizeRmsNorm(GraphBuilder &graph, Operation *op) {
  if (!isa<MulOp, DivOp>(op) || !isFloat(op->getResult(0)))
    return {};
  std::optional<Normalizer> found = normalizerOf(productOf(op->getResult(0)));
  if (!found)
    return {};
  auto &[x, axis, epsilon, others] = *found;
  if (x.getType() != op->getResult(0).getType() || llvm::count(others, x) != 1 || others.size() > 2)
    return {};
  Value scale = others.size() == 2 ? others[others.front() == x] : Value();
  if ((scale && !isParameter(scale, x, axis)) || !hasNoOutsideUsers(op, others))
    return {};
  return graph.create<RmsNormOp>(x.getType(), x, asParameter(graph, scale, 1, x, axis), axis,
                                 epsilon);
}

Value takeInCentring(GraphBuilder &graph, RmsNormOp op) {
  Value x = beforeCentring(op.getInput(), op.getAxis());
  if (!x || !hasNoOutsideUsers(op, {x, op.getScale()}))
    return {};
  return graph.create<LayerNormOp>(x.getType(), x, op.getScale(),
                                   asParameter(graph, {}, 0, x, op.getAxis()), op.getAxis(),
                                   op.getEpsilon());
}

/// Makes the other operand of `user` the norm's operand `index`, where that and the ones after it
/// have no effect so far.
template <typename Norm>
Value takeInParameter(GraphBuilder &graph, Operation *user, unsigned index) {
  for (auto [normalized, parameter] : bothOrders(user)) {
    auto norm = privateOp<Norm>(normalized);
    if (!norm || parameter == normalized || !isParameter(parameter, norm, norm.getAxis()))
      continue;
    auto hasNoEffect = [&](unsigned i) { return uniformValue(norm->getOperand(i)) == (i == 1); };
    if (!llvm::all_of(llvm::seq(index, norm->getNumOperands()), hasNoEffect))
      continue;
    Value operand = asParameter(graph, parameter, 0, norm, norm.getAxis());
    Operation *copy = graph.builder.clone(*norm);
    copy->setOperand(index, operand);
    return copy->getResult(0);
  }
  return {};
}

template <typename Norm>
Value takeInScale(GraphBuilder &graph, MulOp op) {
  return takeInParameter<Norm>(graph, op, 1);
}

Value takeInBias(GraphBuilder &graph, AddOp op) {
  return takeInParameter<LayerNormOp>(graph, op, 2);
}

/// `x * r + (bias - mean(x) * r)`, as TensorFlow writes it. `sign` is that of `offset` in the sum.
Value buildExpandedLayerNorm(GraphBuilder &graph, Operation *root, MulOp scaled, Value offset,
                             double sign, Value bias) {
  Product moved = productOf(beforeBroadcast(offset));
  if (moved.coefficient * sign != -1 || moved.factors.size() != 2 ||
      llvm::any_of(moved.factors, [](const auto &factor) { return factor.exponent != 1; }))
    return {};
  for (auto [x, r] : bothOrders(scaled)) {
    bool comesFirst = beforeBroadcast(moved.factors[0].base) == beforeBroadcast(r);
    if (beforeBroadcast(moved.factors[!comesFirst].base) != beforeBroadcast(r))
      continue;
    std::optional<Normalizer> found = normalizerOf(productOf(beforeBroadcast(r)));
    if (!found || found->others.size() > 1 || beforeCentring(found->x, found->axis) != x ||
        !isMean(moved.factors[comesFirst].base, x, found->axis))
      continue;
    int64_t axis = found->axis;
    Value scale = found->others.empty() ? Value() : found->others.front();
    if ((scale && !isParameter(scale, x, axis)) || (bias && !isParameter(bias, x, axis)) ||
        !hasNoOutsideUsers(root, {x, scale, bias}))
      continue;
    scale = asParameter(graph, scale, 1, x, axis);
    return graph.create<LayerNormOp>(x.getType(), x, scale, asParameter(graph, bias, 0, x, axis),
                                     axis, found->epsilon);
  }
  return {};
}

Value recognizeExpandedLayerNorm(GraphBuilder &graph, Operation *op) {
  if (!isa<AddOp, SubOp>(op) || !isFloat(op->getResult(0)))
    return {};
  for (auto [first, rest] : bothOrders(op)) {
    auto scaled = privateOp<MulOp>(first);
    if (!scaled || (isa<SubOp>(op) && first != op->getOperand(0)))
      continue;
    auto biased = isa<AddOp>(op) ? beforeBroadcast(rest).getDefiningOp<SubOp>() : SubOp();
    if (Value norm =
            biased ? buildExpandedLayerNorm(graph, op, scaled, biased.getRhs(), -1, biased.getLhs())
                   : buildExpandedLayerNorm(graph, op, scaled, rest, isa<SubOp>(op) ? -1 : 1, {}))
      return norm;
  }
  return {};
}

} // namespace

Rules normRules() {
  return {recognizeRmsNorm,
          rule(takeInCentring),
          rule(takeInScale<RmsNormOp>),
          rule(takeInScale<LayerNormOp>),
          rule(takeInBias),
          recognizeExpandedLayerNorm};
}

} // namespace tinsmith::tin
