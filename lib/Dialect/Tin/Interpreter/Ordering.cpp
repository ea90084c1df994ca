// The ops in which the order of elements decides: scatter and sort.
#include "Elements.h"
#include "Step.h"

#include <numeric>

using namespace mlir;

namespace tinsmith::tin::interpreter {
namespace {

template <typename Number>
Number combineUpdate(ReduceKind kind, Number old, Number update) {
  if (kind == ReduceKind::Sum)
    return old + update;
  if (kind == ReduceKind::Product)
    return times(old, update);
  return kind == ReduceKind::Max ? larger(old, update) : smaller(old, update);
}

template <typename Number>
void scatter(Step &step, ScatterOp op) {
  std::vector<Number> result = loadAll<Number>(step.operands[0]);
  std::vector<Number> updates = loadAll<Number>(step.operands[2]);
  int64_t rows = step.result.shape()[0], width = step.result.shape()[1];
  for (int64_t i = 0; i < step.operands[1].size(); ++i) {
    int64_t row = step.operands[1].getInteger(i);
    if (row < 0 || row >= rows)
      return step.fail("has the index " + Twine(row) + ", outside an axis of extent " +
                       Twine(rows));
    for (int64_t column = 0; column < width; ++column) {
      Number &old = result[row * width + column], update = updates[i * width + column];
      old = op.getKind() ? combineUpdate(*op.getKind(), old, update) : update;
    }
  }
  store(step.result, 0, result);
}

template <typename Number>
void sort(Step &step, ArgSortOp op) {
  std::vector<Number> keys = loadAll<Number>(step.operands[0]);
  auto isBelow = [](Number x, Number y) { return x < y || (isNan(y) && !isNan(x)); };
  int64_t length = step.operands[0].shape().back(), count = step.result.shape().back();
  if (count > length)
    return step.fail("cannot take " + Twine(count) + " of " + Twine(length) + " elements");
  std::vector<int64_t> order(length);
  for (int64_t row = 0; row * count < step.result.size(); ++row) {
    int64_t start = row * length;
    std::iota(order.begin(), order.end(), 0);
    llvm::stable_sort(order, [&](int64_t i, int64_t j) {
      return op.getDescending() ? isBelow(keys[start + j], keys[start + i])
                                : isBelow(keys[start + i], keys[start + j]);
    });
    std::copy_n(order.begin(), count, step.result.mutableValues<int64_t>().begin() + row * count);
  }
}

} // namespace

bool evaluateOrdering(Step &step) {
  if (auto op = dyn_cast<ScatterOp>(step.op))
    withNumberType(step.result, [&](auto zero) { scatter<decltype(zero)>(step, op); });
  else if (auto op = dyn_cast<ArgSortOp>(step.op))
    withNumberType(step.operands[0], [&](auto zero) { sort<decltype(zero)>(step, op); });
  else
    return false;
  return true;
}

} // namespace tinsmith::tin::interpreter
