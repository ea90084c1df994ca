// The meaning of softmax, the norms and attention, apart from their decompositions.
#include "Elements.h"
#include "Step.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/HiddenKeys.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;

namespace tinsmith::tin::interpreter {
namespace {

void softmax(MutableArrayRef<double> line, bool logarithm) {
  double largest = std::accumulate(line.begin(), line.end(), -HUGE_VAL, larger<double>), sum = 0;
  for (double x : line)
    sum += std::exp(x - largest);
  for (double &x : line)
    x = logarithm ? x - largest - std::log(sum) : std::exp(x - largest) / sum;
}

void runCompositeOp(Step &step, SoftmaxOp op) {
  Lines lines(step.result.shape(), op.getAxis());
  std::vector<double> x = loadAll<double>(step.operands[0]), values(lines.length);
  for (int64_t line = 0; line < lines.count; ++line) {
    for (int64_t i = 0; i < lines.length; ++i)
      values[i] = x[lines.position(line, i)];
    softmax(values, op.getLog());
    for (int64_t i = 0; i < lines.length; ++i)
      x[lines.position(line, i)] = values[i];
  }
  store(step.result, 0, x);
}

template <typename Op>
void normalize(Step &step, Op op) {
  constexpr bool centers = std::is_same_v<Op, LayerNormOp>;
  std::vector<double> scale = loadAll<double>(step.operands[1]), row(scale.size()), bias;
  if (centers)
    bias = loadAll<double>(step.operands[2]);
  auto size = double(row.size());
  for (int64_t begin = 0; begin < step.result.size(); begin += row.size()) {
    load(step.operands[0], begin, row);
    double mean = centers ? llvm::sum_of(row) / size : 0, squares = 0;
    for (double x : row)
      squares += (x - mean) * (x - mean);
    double deviation = std::sqrt(squares / size + op.getEpsilon().convertToDouble());
    for (auto [i, x] : llvm::enumerate(row))
      x = (x - mean) / deviation * scale[i] + (centers ? bias[i] : -0.0);
    store(step.result, begin, row);
  }
}

void runCompositeOp(Step &step, BatchNormOp op) {
  Lines lines(step.result.shape(), op.getAxis());
  auto operand = [&](int i) { return loadAll<double>(step.operands[i]); };
  std::vector<double> x = operand(0), scale = operand(1), bias = operand(2), mean = operand(3),
                      variance = operand(4);
  double epsilon = op.getEpsilon().convertToDouble();
  for (auto [position, value] : llvm::enumerate(x)) {
    int64_t c = position / lines.stride % lines.length;
    value = (value - mean[c]) / std::sqrt(variance[c] + epsilon) * scale[c] + bias[c];
  }
  store(step.result, 0, x);
}

/// Changes the mask of the keys that a query of a batch item does not see.
void hideKeys(Step &step, AttentionOp op, int64_t item, int64_t query,
              MutableArrayRef<double> mask) {
  KeyLimits limits = KeyLimits::of(op);
  auto ofItem = [&](const MutableOperandRange &vector) {
    return step.operands[vector[0].getOperandNumber()].getInteger(item);
  };
  Integer last = limits.lengths ? Integer(ofItem(op.getLengthsMutable())) - 1 : INT64_MAX;
  if (limits.isCausal)
    last = std::min(last, Integer(query) + step.resolve(limits.offset).front() +
                              (limits.offsets ? ofItem(op.getOffsetsMutable()) : 0));
  HiddenKeys hidden = HiddenKeys::of(op);
  for (auto [key, element] : llvm::enumerate(mask))
    if (Integer distance = last - key;
        distance < 0 || (limits.window && distance >= *limits.window))
      element = hidden.number + (hidden.addsToMask ? element : 0);
}

void runCompositeOp(Step &step, AttentionOp op) {
  int64_t queries = step.result.shape().take_back(2)[0], depth = step.operands[0].shape().back();
  int64_t keys = step.operands[1].shape().take_back(2)[0], width = step.result.shape().back();
  std::vector<double> query(depth), key = loadAll<double>(step.operands[1]);
  std::vector<double> value = loadAll<double>(step.operands[2]);
  double scale = op.getScale().convertToDouble();
  std::optional<double> cap = softcapOf(op);
  int64_t rows = step.result.size() / width;
  int64_t keyHeads = countOf(step.operands[1].shape().drop_back(2));
  if (keyHeads == 0 || rows / queries % keyHeads != 0)
    return step.fail("has heads of keys that do not divide those of the queries");
  for (int64_t row = 0; row < rows; ++row) {
    int64_t firstKey = row / (rows / keyHeads) * keys;
    std::vector<double> weights(keys, 0), sums(width, 0);
    load(step.operands[0], row * depth, query);
    if (op.getMask())
      load(step.operands[3], row * keys, weights);
    hideKeys(step, op, row / (rows / step.result.shape().front()), row % queries, weights);
    for (int64_t k = 0; k < keys; ++k) {
      double score = scale * std::inner_product(query.begin(), query.end(),
                                                key.begin() + (firstKey + k) * depth, 0.0);
      weights[k] += cap ? *cap * std::tanh(score / *cap) : score;
    }
    softmax(weights, /*logarithm=*/false);
    if (op.getZeroNans())
      std::ranges::replace_if(weights, [](double weight) { return std::isnan(weight); }, 0);
    for (int64_t k = 0; k < keys; ++k)
      for (int64_t i = 0; i < width; ++i)
        sums[i] += weights[k] * value[(firstKey + k) * width + i];
    store(step.result, row * width, sums);
  }
}

} // namespace

bool evaluateComposite(Step &step) {
  return TypeSwitch<Operation *, bool>(step.op)
      .Case<SoftmaxOp, BatchNormOp, AttentionOp>(
          [&](auto op) { return runCompositeOp(step, op), true; })
      .Case<LayerNormOp, RmsNormOp>([&](auto op) { return normalize(step, op), true; })
      .Default(false);
}

} // namespace tinsmith::tin::interpreter
