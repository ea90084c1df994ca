// Folds scales, biases and batch norms into the weights of convolutions and matmuls.
#include "Formulas.h"
#include "Rules.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"
#include "tinsmith/Dialect/Tin/Simplify/Precision.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// A scale beyond this brings its input into a range for which f16 is fit. Without it, a target
/// that rounds a layer's input to f16 would overflow or lose digits.
constexpr double kLargestInputScale = 256;

/// A constant with one value, or one for each index along an axis.
struct Channels {
  std::vector<double> values;
  std::optional<int64_t> axis;

  double operator[](size_t channel) const { return values[values.size() == 1 ? 0 : channel]; }
  bool isAll(double number) const { return size_t(llvm::count(values, number)) == values.size(); }
  bool runsAlong(int64_t wanted) const { return !axis || *axis == wanted; }
};

std::optional<Channels> channelsOf(Value value) {
  if (std::optional<double> number = uniformValue(value))
    return Channels{{*number}};
  std::optional<Array> array = Array::ofConstant(beforeBroadcast(value));
  if (!array || array->size() == 0)
    return std::nullopt;
  const int64_t *along = llvm::find(array->shape(), array->size());
  if (along == array->shape().end())
    return std::nullopt;
  Channels channels{{}, rankOf(value) - (array->shape().end() - along)};
  if (shapeOf(value)[*channels.axis] != array->size())
    return std::nullopt;
  for (int64_t i = 0; i < array->size(); ++i)
    channels.values.push_back(array->getFloat(i));
  return channels;
}

/// `input * scale + shift`. The axis of both is the scale's.
struct Affine {
  Value input;
  Channels scale{{1}}, shift{{0}};
  /// The value that a fold replaces.
  Value result;
};

std::optional<Affine> affineOf(BatchNormOp op) {
  SmallVector<Channels> parameters;
  for (Value operand : op.getOperands().drop_front()) {
    std::optional<Channels> channels = channelsOf(operand);
    if (!channels)
      return std::nullopt;
    parameters.push_back(*channels);
  }
  const Channels &scale = parameters[0], &bias = parameters[1], &mean = parameters[2];
  Affine affine{op.getInput(), {{}, op.getAxis()}, {}};
  for (int64_t c = 0; c < op.getScale().getType().getDimSize(0); ++c) {
    double factor = scale[c] / std::sqrt(parameters[3][c] + op.getEpsilon().convertToDouble());
    affine.scale.values.push_back(factor);
    affine.shift.values.push_back(bias[c] - mean[c] * factor);
  }
  return affine.scale.values.empty() ? std::nullopt : std::optional(affine);
}

std::optional<Affine> affineOf(Operation *op) {
  if (!isa_and_present<AddOp, SubOp, MulOp, DivOp, BatchNormOp>(op) || !isFloat(op->getResult(0)))
    return std::nullopt;
  if (auto norm = dyn_cast<BatchNormOp>(op))
    return affineOf(norm);
  for (auto [input, other] : bothOrders(op)) {
    bool comesFirst = input == op->getOperand(0);
    std::optional<Channels> constant = channelsOf(other);
    if (!constant || (isa<DivOp>(op) && !comesFirst))
      continue;
    if (isa<DivOp>(op) || (isa<SubOp>(op) && comesFirst))
      for (double &value : constant->values)
        value = isa<DivOp>(op) ? 1 / value : -value;
    if (isa<MulOp, DivOp>(op))
      return Affine{input, *constant};
    return Affine{input, {{isa<SubOp>(op) && !comesFirst ? -1.0 : 1.0}, constant->axis}, *constant};
  }
  return std::nullopt;
}

/// The axis of a view's input that becomes `axis` of its result.
std::optional<int64_t> axisBefore(Operation *view, int64_t axis) {
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return transpose.getPermutation()[axis];
  Shape input = shapeOf(view->getOperand(0)), result = shapeOf(view->getResult(0));
  Dim stride = denseStrides(result)[axis];
  for (auto [before, extent, inputStride] : llvm::enumerate(input, denseStrides(input)))
    if (extent == result[axis] && inputStride == stride)
      return before;
  return std::nullopt;
}

/// The reshapes and transposes that lead to a value and have no other use.
struct Views {
  /// Stops at a view that loses `axis`, which becomes the source's.
  Views(Value value, std::optional<int64_t> &axis) : source(value) {
    while (Operation *op = producer()) {
      if (!isPermutingView(op))
        break;
      std::optional<int64_t> before = axis ? axisBefore(op, *axis) : std::nullopt;
      if (axis && !before)
        break;
      axis = before;
      ops.push_back(op);
      source = op->getOperand(0);
    }
  }

  /// Null if the source has another use.
  Operation *producer() const { return source.hasOneUse() ? source.getDefiningOp() : nullptr; }

  Value applyTo(GraphBuilder &graph, Value value) const {
    for (Operation *op : llvm::reverse(ops)) {
      Operation *copy = graph.builder.clone(*op);
      copy->setOperand(0, value);
      value = copy->getResult(0);
    }
    return value;
  }

  Value source;
  SmallVector<Operation *> ops;
};

/// Scales an array along `axis`, whose indices count on from one group of its first axis to the
/// next. Gives nothing if that costs more than rounding.
std::optional<Array> scaleArray(const Array &old, const Channels &scale, int64_t axis,
                                int64_t groups, function_ref<bool()> isReadAlone) {
  Array scaled(old.shape(), old.elementType());
  int64_t extent = old.shape()[axis], run = llvm::product_of(old.shape().drop_front(axis + 1));
  int64_t lines = llvm::product_of(old.shape().take_front(axis)), next = 0;
  std::vector<ScaledChannel> channels(groups * extent);
  bool isF32 = old.elementType().isF32();
  for (int64_t line = 0; line < lines; ++line)
    for (int64_t first = line / (lines / groups) * extent, c = first; c < first + extent; ++c) {
      double factor = scale[c], most = channels[c].before;
      for (int64_t end = next + run; next < end; ++next) {
        double weight = isF32 ? old.values<float>()[next] : old.getFloat(next);
        most = std::max(most, std::abs(weight));
        if (isF32)
          scaled.mutableValues<float>()[next] = float(weight * factor);
        else
          scaled.setFloat(next, weight * factor);
      }
      channels[c] = {most, most * std::abs(factor)};
    }
  if (!canScaleWeights(channels, old.elementType(), isReadAlone))
    return std::nullopt;
  return scaled;
}

Value scaleWeight(GraphBuilder &graph, Value weight, const Channels &scale, int64_t axis,
                  int64_t groups, function_ref<bool()> isReadAlone) {
  if (scale.isAll(1))
    return weight;
  std::optional<Array> old = Array::ofConstant(weight);
  if (!old || old->size() == 0 || (old->size() > kSmallConstant && !weight.hasOneUse()))
    return {};
  std::optional<Array> scaled = scaleArray(*old, scale, axis, groups, isReadAlone);
  return scaled && isFinite(*scaled) ? graph.constant(*scaled) : Value();
}

/// Whether a layer's result may be exact, as a box filter over a mask is, and what follows relies
/// on that.
bool mustStayExact(Value weight, Value result) {
  return holdsRoundNumbers(weight) && lastBitMatters(result);
}

/// `axis` is that of the result's channels.
Value scaleOutputs(GraphBuilder &graph, Value weight, const Affine &affine, int64_t axis) {
  if (mustStayExact(weight, affine.result))
    return {};
  return scaleWeight(graph, weight, affine.scale, axis, 1,
                     [&] { return channelsAreReadAlone(affine.result); });
}

/// `bias * scale + shift`, as a vector along `axis` of `like`.
Value foldBias(GraphBuilder &graph, const Channels &bias, const Affine &affine, Value like,
               int64_t axis) {
  std::optional<int64_t> count = shapeOf(like)[axis].constant();
  if (!count)
    return {};
  Array folded({*count}, elementTypeOf(like));
  std::vector<MergedBias> channels;
  for (int64_t c = 0; c < *count; ++c) {
    double scaled = bias[c] * affine.scale[c];
    folded.setFloat(c, scaled + affine.shift[c]);
    channels.push_back({scaled, affine.shift[c], folded.getFloat(c)});
  }
  return canMergeBiases(channels, affine.result) ? graph.constant(folded) : Value();
}

Value foldIntoConv(GraphBuilder &graph, ConvOp conv, const Affine &affine) {
  Window window = conv.getWindow();
  std::optional<Channels> old = conv.getBias() ? channelsOf(conv.getBias()) : Channels{{0}};
  if (!old || !affine.scale.runsAlong(window.channelAxis()))
    return {};
  Value bias = foldBias(graph, *old, affine, conv, window.channelAxis());
  Value weight = bias ? scaleOutputs(graph, conv.getWeight(), affine, 0) : Value();
  if (!weight)
    return {};
  return graph.conv(conv.getInput(), weight, uniformValue(bias) == 0 ? Value() : bias, window,
                    conv.getGroups());
}

/// `op` is a matmul, or the addition of its bias.
Value foldIntoMatMul(GraphBuilder &graph, Operation *op, const Affine &affine) {
  Affine biased{op->getResult(0)};
  if (std::optional<Affine> sum = affineOf(op); sum && sum->scale.isAll(1))
    biased = *sum;
  auto matmul = biased.input.getDefiningOp<MatMulOp>();
  // A first bias has nothing to merge with.
  if (!matmul || !matmul->hasOneUse() || (matmul == op && affine.scale.isAll(1)))
    return {};
  int64_t axis = rankOf(matmul) - 1;
  if (!affine.scale.runsAlong(axis) || !biased.scale.runsAlong(axis))
    return {};
  Value bias = foldBias(graph, biased.shift, affine, matmul, axis), weight = matmul.getRhs();
  weight = bias ? scaleOutputs(graph, weight, affine, rankOf(weight) - 1) : Value();
  if (!weight)
    return {};
  Value result = graph.matmul(matmul.getLhs(), weight);
  return uniformValue(bias) == 0 ? result : graph.binary<AddOp>(result, bias);
}

Value foldIntoProducer(GraphBuilder &graph, Affine affine, Value result) {
  affine.result = result;
  Views views(affine.input, affine.scale.axis);
  Operation *op = views.producer();
  if (!isa_and_present<ConvOp, MatMulOp, AddOp, SubOp>(op))
    return {};
  Value folded = isa<ConvOp>(op) ? foldIntoConv(graph, cast<ConvOp>(op), affine)
                                 : foldIntoMatMul(graph, op, affine);
  return folded ? views.applyTo(graph, folded) : Value();
}

Value foldAffine(GraphBuilder &graph, Operation *op) {
  std::optional<Affine> affine = affineOf(op);
  return affine ? foldIntoProducer(graph, *affine, op->getResult(0)) : Value();
}

Value foldInputScale(GraphBuilder &graph, Operation *op) {
  if (!isa<ConvOp, MatMulOp>(op))
    return {};
  auto conv = dyn_cast<ConvOp>(op);
  Value weight = op->getOperand(1);
  std::optional<int64_t> axis =
      conv ? conv.getWindow().channelAxis() : rankOf(op->getResult(0)) - 1;
  Views views(op->getOperand(0), axis);
  std::optional<Affine> affine = affineOf(views.producer());
  if (!affine || !affine->shift.isAll(0) || !affine->scale.runsAlong(*axis))
    return {};
  auto isModerate = [](double scale) {
    return scale == 0 || std::abs(std::log(std::abs(scale))) <= std::log(kLargestInputScale);
  };
  if (!llvm::all_of(affine->scale.values, isModerate) || mustStayExact(weight, op->getResult(0)))
    return {};
  // Where the scales differ, the inputs of the tiny weights are the large ones.
  weight =
      scaleWeight(graph, weight, affine->scale, conv ? 1 : rankOf(weight) - 2,
                  conv ? conv.getGroups() : 1, [&] { return affine->scale.values.size() > 1; });
  if (!weight)
    return {};
  Value input = views.applyTo(graph, affine->input);
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(0, 2, {input, weight});
  return copy->getResult(0);
}

Value foldAttentionScale(GraphBuilder &graph, AttentionOp op) {
  double scale = op.getScale().convertToDouble();
  if (scale == 1)
    return {};
  for (unsigned queryOrKey : {0, 1})
    if (Value scaled = foldIntoProducer(graph, {op->getOperand(queryOrKey), {{scale}}},
                                        op->getOperand(queryOrKey))) {
      auto copy = cast<AttentionOp>(graph.builder.clone(*op));
      copy->setOperand(queryOrKey, scaled);
      copy.setScale(APFloat(1.0F));
      return copy;
    }
  return {};
}

} // namespace

Rules scaleRules() { return {foldAffine, foldInputScale, rule(foldAttentionScale)}; }

} // namespace tinsmith::tin
