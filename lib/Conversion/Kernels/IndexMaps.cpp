// Views as maps between indices.
#include "tinsmith/Conversion/Kernels/IndexMaps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

constexpr StringLiteral kVariablePrefix = "\x7f";

/// Maps an index between two shapes of one tensor. Runs of axes with equal products map apart,
/// which keeps the divisions few and small.
static Shape reshapeIndex(ArrayRef<Dim> index, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  Shape result;
  while (!to.empty()) {
    size_t fromCount = from.size(), toCount = to.size();
    for (size_t i = 1; i <= from.size() && fromCount == from.size(); ++i) {
      Dim elements = product(from.take_front(i));
      for (size_t j = 1; j < to.size(); ++j)
        if (product(to.take_front(j)) == elements && i < from.size()) {
          fromCount = i;
          toCount = j;
          break;
        }
    }
    Dim position = linearize(index.take_front(fromCount), denseStrides(from.take_front(fromCount)));
    result.append(delinearize(position, to.take_front(toCount)));
    index = index.drop_front(fromCount);
    from = from.drop_front(fromCount);
    to = to.drop_front(toCount);
  }
  return result;
}

Dim indexVariable(const Twine &name, const Dim &extent) {
  return Dim::index((kVariablePrefix + name).str(), extent);
}

bool isIndexVariable(StringRef name) { return name.starts_with(kVariablePrefix); }

Shape indexVariables(ArrayRef<Dim> shape) {
  Shape index;
  for (auto [axis, extent] : llvm::enumerate(shape))
    index.push_back(indexVariable("axis" + Twine(axis), extent));
  return index;
}

std::optional<Dim> strideAlong(const Dim &position, const Dim &variable) {
  std::optional<StringRef> name = variable.asSymbol();
  return name ? position.linearCoefficient(*name) : Dim(0);
}

bool dependsOn(ArrayRef<Dim> index, const Dim &variable) {
  std::optional<StringRef> name = variable.asSymbol();
  return name && llvm::any_of(index, [&](const Dim &dim) { return dim.dependsOn(*name); });
}

Shape operandIndex(Operation *view, ArrayRef<Dim> index) {
  Shape input = shapeOf(view->getOperand(0)), result = shapeOf(view->getResult(0));
  if (isa<ReshapeOp>(view))
    return reshapeIndex(index, result, input);
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return Shape(applyPermutation(index, invertPermutationVector(transpose.getPermutation())));
  Shape mapped(index.take_back(input.size()));
  if (auto slice = dyn_cast<SliceOp>(view)) {
    for (auto [at, start, step] : llvm::zip_equal(mapped, slice.getStarts(), slice.getSteps()))
      at = start + at * step;
    return mapped;
  }
  for (auto [at, from, to] :
       llvm::zip_equal(mapped, input, ArrayRef(result).take_back(input.size())))
    if (from != to)
      at *= min(from - 1, 1); // 0 where the extent is 1, and 1 where it is the result's.
  return mapped;
}

Shape resultIndex(Operation *view, ArrayRef<Dim> index) {
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return Shape(applyPermutation(index, transpose.getPermutation()));
  return reshapeIndex(index, shapeOf(view->getOperand(0)), shapeOf(view->getResult(0)));
}

Element throughViews(Value tensor, ArrayRef<Dim> index, function_ref<bool(Value)> stop) {
  Element element{tensor, Shape(index)};
  while (Operation *op = element.tensor.getDefiningOp()) {
    if (!isView(op) || (stop && stop(element.tensor)))
      break;
    element = {op->getOperand(0), operandIndex(op, element.index)};
  }
  return element;
}

Interval tapsInside(const Window &window, size_t axis, const Dim &output, const Dim &extent) {
  Dim first = window.position(axis, output, 0);
  int64_t dilation = window.dilations[axis];
  return {max(0, ceilDiv(-first, dilation)),
          min(window.kernel[axis], ceilDiv(extent - first, dilation))};
}

Dim meanDivisor(PoolOp pool, ArrayRef<Dim> index) {
  Window window = pool.getWindow();
  Shape input = shapeOf(pool.getInput());
  bool padded = pool.getCountPadding();
  Dim count = 1;
  for (size_t i = 0; i < window.size(); ++i) {
    Dim extent = input[window.axis(i)] + (padded ? window.padsHigh[i] : 0);
    Interval taps = tapsInside(window, i, index[window.axis(i)], extent);
    count *= max(taps.end - (padded ? 0 : taps.begin), 0);
  }
  return count;
}

} // namespace tinsmith::kernels
