// Estimates how strong each channel of a tensor is, from the weights alone.
#include "Lanes.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

using Powers = std::vector<float>;

/// How many ops back a norm is looked for. A gated MLP with biases takes about six.
constexpr int kFurthestNorm = 8;
/// The mean square of a gate between 0 and 1.
constexpr float kPowerOfGate = 0.25F;
/// A norm's scale is often small where its input is large, so a channel that seems idle may not be.
constexpr float kLeastImportance = 0.25F;
/// So many of a head's columns for each of its rows show its weak directions well enough.
constexpr int64_t kTokensPerChannel = 32;

Powers squaresOf(Value value, int64_t width) {
  if (std::optional<double> number = uniformValue(value))
    return Powers(width, float(*number * *number));
  std::optional<Array> array = Array::ofConstant(beforeBroadcast(value));
  if (!array || array->size() != width || array->shape().back() != width)
    return {};
  Powers squares;
  for (int64_t i = 0; i < width; ++i)
    squares.push_back(float(array->getFloat(i) * array->getFloat(i)));
  return squares;
}

Powers combined(Powers lhs, const Powers &rhs, bool multiplies) {
  if (lhs.empty() || rhs.empty())
    return {};
  for (auto [left, right] : llvm::zip_equal(lhs, rhs))
    left = multiplies ? left * right : left + right;
  return lhs;
}

/// As if the input's channels were unrelated.
Powers throughWeights(const Powers &inputs, const Array &weight) {
  int64_t width = weight.shape()[1];
  Powers outputs(inputs.empty() ? 0 : width);
  float *__restrict sums = outputs.data();
  const float *__restrict row = weight.values<float>().data();
  for (float power : inputs) {
#pragma clang loop vectorize(enable)
    for (int64_t i = 0; i < width; ++i) {
#pragma clang fp contract(off)
      sums[i] += power * row[i] * row[i];
    }
    row += width;
  }
  return outputs;
}

Powers powersOf(Value tensor, int reach) {
  Operation *op = tensor.getDefiningOp();
  if (!op || reach == 0 || !hasKnownShape(tensor.getType()) || rankOf(tensor) == 0)
    return {};
  int64_t axis = rankOf(tensor) - 1, width = shapeOf(tensor).back().constant().value_or(0);
  if (width == 0)
    return {};
  auto ofOperand = [&](unsigned i) { return powersOf(op->getOperand(i), reach - 1); };
  if (isa<ConstantOp, BroadcastOp>(op))
    return squaresOf(tensor, width);
  if (auto norm = dyn_cast<RmsNormOp>(op); norm && int64_t(norm.getAxis()) == axis)
    return ofOperand(1);
  if (auto norm = dyn_cast<LayerNormOp>(op); norm && int64_t(norm.getAxis()) == axis)
    return combined(ofOperand(1), ofOperand(2), /*multiplies=*/false);
  if (isa<AddOp, SubOp, MulOp>(op))
    return combined(ofOperand(0), ofOperand(1), isa<MulOp>(op));
  if (isa<SigmoidOp, TanhOp>(op))
    return Powers(width, kPowerOfGate);
  if (isa<MatMulOp>(op)) {
    std::optional<Array> weight = Array::ofConstant(op->getOperand(1));
    bool isMatrix = weight && weight->shape().size() == 2 && weight->elementType().isF32();
    return isMatrix ? throughWeights(ofOperand(0), *weight) : Powers();
  }
  if (auto slice = dyn_cast<SliceOp>(op)) {
    std::optional<int64_t> start = slice.getStarts().back().constant();
    Powers all = start && slice.getSteps().back() == 1 ? ofOperand(0) : Powers();
    return all.empty() ? all : ArrayRef(all).slice(*start, width).vec();
  }
  auto gather = dyn_cast<GatherOp>(op);
  bool picksRows = gather && int64_t(gather.getAxis()) + 1 < rankOf(gather.getInput());
  bool isActivation = isa<ElementwiseOp>(op) && op->getNumOperands() == 1;
  Powers same = picksRows || isActivation || isa<ReshapeOp>(op) ? ofOperand(0) : Powers();
  return int64_t(same.size()) == width ? same : Powers();
}

} // namespace

std::vector<float> estimatePowers(Value tensor) { return powersOf(tensor, kFurthestNorm); }

Guidance estimateGuidance(Value input) {
  Powers powers = estimatePowers(input);
  float mean = meanOf(powers);
  if (!std::isnormal(mean))
    return {};
  for (float &power : powers)
    power = kLeastImportance + power / mean;
  return {std::move(powers)};
}

Guidance estimateGuidanceOfHead(Value input, const Array &weight) {
  int64_t depth = weight.shape()[0], tokens = weight.shape()[1];
  int64_t step = llvm::divideCeilSigned(tokens, kTokensPerChannel * depth) * kLaneCount;
  InputMoments moments(depth);
  std::vector<float> columns(kLaneCount * depth);
  for (int64_t first = 0; first + kLaneCount <= tokens; first += step) {
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t i = 0; i < kLaneCount; ++i)
        columns[i * depth + k] = weight.values<float>()[k * tokens + first + i];
    moments.add(columns);
  }
  Guidance guidance = estimateGuidance(input);
  guidance.importance.resize(depth, 1);
  for (auto [importance, share] :
       llvm::zip_equal(guidance.importance, moments.sharesOfWeakDirections()))
    importance += share;
  return guidance;
}

} // namespace tinsmith::quantization
