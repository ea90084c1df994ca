// The meaning of the primitives that combine many elements into one.
#include "Elements.h"
#include "StridedCopy.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tinsmith::tin::interpreter {
namespace {

template <typename T>
T startOf(ReduceKind kind, Type type) {
  if (kind != ReduceKind::Max && kind != ReduceKind::Min)
    return kind == ReduceKind::Product ? 1 : 0;
  if constexpr (std::is_same_v<T, double>)
    return kind == ReduceKind::Max ? -HUGE_VAL : HUGE_VAL;
  else
    return kind == ReduceKind::Max ? lowestInteger(type) : highestInteger(type);
}

template <typename T>
T combine(ReduceKind kind, T total, T element) {
  if (kind == ReduceKind::Max)
    return larger(total, element);
  if (kind == ReduceKind::Min)
    return smaller(total, element);
  return kind == ReduceKind::Product ? times(total, element) : total + element;
}

template <typename T>
void runReductionOp(Step &step, ReduceOp op) {
  const Array &input = step.operands[0];
  ReduceKind kind = op.getKind();
  Sizes strides = stridesOf(step.result.shape());
  for (int64_t axis : op.getAxes())
    strides[axis] = 0;
  std::vector<T> x = loadAll<T>(input);
  std::vector<T> totals(step.result.size(), startOf<T>(kind, input.elementType()));
  int64_t next = 0;
  forEachIndex(input.shape(), [&](ArrayRef<int64_t> index) {
    T &total = totals[mlir::linearize(index, strides)];
    total = combine(kind, total, x[next++]);
  });
  int64_t count = input.size() / step.result.size();
  if (kind == ReduceKind::Mean)
    for (T &total : totals)
      total = over(total, T(count));
  store(step.result, 0, totals);
}

template <typename T>
void runReductionOp(Step &step, ArgReduceOp op) {
  Lines lines(step.operands[0].shape(), op.getAxis());
  std::vector<T> x = loadAll<T>(step.operands[0]);
  bool wantsMax = op.getKind() == ReduceKind::Max, wantsLast = op.getLast();
  auto beats = [&](T a, T b) { return !isNan(b) && (isNan(a) || (wantsMax ? a > b : a < b)); };
  for (int64_t line = 0; line < lines.count; ++line) {
    int64_t best = 0;
    for (int64_t i = 1; i < lines.length; ++i) {
      T candidate = x[lines.position(line, i)], holder = x[lines.position(line, best)];
      if (wantsLast ? !beats(holder, candidate) : beats(candidate, holder))
        best = i;
    }
    step.result.setInteger(line, best);
  }
}

template <typename T>
void runReductionOp(Step &step, ScanOp op) {
  Lines lines(step.result.shape(), op.getAxis());
  std::vector<T> x = loadAll<T>(step.operands[0]);
  for (int64_t line = 0; line < lines.count; ++line) {
    T total = startOf<T>(op.getKind(), step.result.elementType());
    for (int64_t i = 0; i < lines.length; ++i) {
      T &element = x[lines.position(line, op.getReverse() ? lines.length - 1 - i : i)];
      T before = std::exchange(total, combine(op.getKind(), total, element));
      element = op.getExclusive() ? before : total;
    }
  }
  store(step.result, 0, x);
}

template <typename T>
void runReductionOp(Step &step, MatMulOp) {
  ArrayRef<int64_t> shape = step.operands[0].shape();
  int64_t rows = shape[shape.size() - 2], depth = shape.back();
  int64_t columns = step.result.shape().back();
  int64_t batchStride = step.operands[1].shape().size() == 2 ? 0 : depth * columns;
  std::vector<T> lhs = loadAll<T>(step.operands[0]), rhs = loadAll<T>(step.operands[1]);
  for (int64_t row = 0; row < step.result.size() / columns; ++row) {
    std::vector<T> sums(columns, 0);
    for (int64_t k = 0; k < depth; ++k) {
      T left = lhs[row * depth + k];
      const T *right = &rhs[row / rows * batchStride + k * columns];
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += times(left, right[column]);
    }
    store(step.result, row * columns, sums);
  }
}

/// One place of a window, for one image of the batch. Offsets are those of channel 0.
struct Patch {
  int64_t resultOffset;
  /// For each element of the kernel, where it lies in the input, unless it is outside.
  SmallVector<std::optional<int64_t>> taps;
  int64_t tapsInsidePadding;
};

void forEachPatch(Step &step, const Window &window, function_ref<void(const Patch &)> visit) {
  ArrayRef<int64_t> input = step.operands[0].shape();
  Sizes inputStrides = stridesOf(input), resultStrides = stridesOf(step.result.shape());
  Sizes low = step.resolve(window.padsLow), high = step.resolve(window.padsHigh);
  Sizes places(step.result.shape());
  places[window.channelAxis()] = 1;
  forEachIndex(places, [&](ArrayRef<int64_t> place) {
    Patch patch{mlir::linearize(place, resultStrides), {}, 0};
    forEachIndex(window.kernel, [&](ArrayRef<int64_t> tap) {
      int64_t offset = place[0] * inputStrides[0];
      bool inside = true, insidePadding = true;
      for (size_t i = 0; i < window.size(); ++i) {
        size_t axis = window.axis(i);
        int64_t at = place[axis] * window.strides[i] + tap[i] * window.dilations[i] - low[i];
        inside &= at >= 0 && at < input[axis];
        insidePadding &= at < input[axis] + high[i];
        offset += at * inputStrides[axis];
      }
      patch.taps.push_back(inside ? std::optional(offset) : std::nullopt);
      patch.tapsInsidePadding += insidePadding;
    });
    visit(patch);
  });
}

template <typename T>
void runReductionOp(Step &step, ConvOp op) {
  Window window = op.getWindow();
  int64_t inputStride = stridesOf(step.operands[0].shape())[window.channelAxis()];
  int64_t resultStride = stridesOf(step.result.shape())[window.channelAxis()];
  int64_t groups = op.getGroups(), outputs = step.operands[1].shape()[0];
  int64_t inputsInGroup = step.operands[1].shape()[1], outputsInGroup = outputs / groups;
  std::vector<T> x = loadAll<T>(step.operands[0]), weight = loadAll<T>(step.operands[1]);
  std::vector<T> bias = op.getBias() ? loadAll<T>(step.operands[2]) : std::vector<T>(outputs, 0);
  std::vector<T> result(step.result.size()), seen;
  forEachPatch(step, window, [&](const Patch &patch) {
    for (int64_t group = 0; group < groups; ++group) {
      seen.clear();
      for (int64_t input = group * inputsInGroup; input < (group + 1) * inputsInGroup; ++input)
        for (std::optional<int64_t> tap : patch.taps)
          seen.push_back(tap ? x[*tap + input * inputStride] : 0);
      for (int64_t output = group * outputsInGroup; output < (group + 1) * outputsInGroup;
           ++output) {
        T sum = 0;
        for (size_t i = 0; i < seen.size(); ++i)
          sum += times(seen[i], weight[output * seen.size() + i]);
        result[patch.resultOffset + output * resultStride] = sum + bias[output];
      }
    }
  });
  store(step.result, 0, result);
}

template <typename T>
void runReductionOp(Step &step, PoolOp op) {
  Window window = op.getWindow();
  ReduceKind kind = op.getKind();
  int64_t inputStride = stridesOf(step.operands[0].shape())[window.channelAxis()];
  int64_t resultStride = stridesOf(step.result.shape())[window.channelAxis()];
  int64_t channels = step.result.shape()[window.channelAxis()];
  std::vector<T> x = loadAll<T>(step.operands[0]), result(step.result.size());
  T start = startOf<T>(kind, step.result.elementType());
  forEachPatch(step, window, [&](const Patch &patch) {
    int64_t count = op.getCountPadding()
                        ? patch.tapsInsidePadding
                        : patch.taps.size() - llvm::count(patch.taps, std::nullopt);
    for (int64_t channel = 0; channel < channels; ++channel) {
      T total = start;
      for (std::optional<int64_t> tap : patch.taps)
        if (tap)
          total = combine(kind, total, x[*tap + channel * inputStride]);
      result[patch.resultOffset + channel * resultStride] =
          kind == ReduceKind::Mean ? over(total, T(count)) : total;
    }
  });
  store(step.result, 0, result);
}

} // namespace

bool evaluateReduction(Step &step) {
  return TypeSwitch<Operation *, bool>(step.op)
      .Case<ReduceOp, ArgReduceOp, ScanOp, MatMulOp, ConvOp, PoolOp>([&](auto op) {
        withNumberType(step.operands[0],
                       [&](auto zero) { runReductionOp<decltype(zero)>(step, op); });
        return true;
      })
      .Default(false);
}

} // namespace tinsmith::tin::interpreter
