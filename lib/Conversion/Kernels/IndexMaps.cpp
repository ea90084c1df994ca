// Views as maps between indices.
#include "tinsmith/Conversion/Kernels/IndexMaps.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

constexpr StringLiteral kVariablePrefix = "\x7f";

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
  return cast<ViewOp>(view).getOperandIndex(index);
}

Shape resultIndex(Operation *view, ArrayRef<Dim> index) {
  return cast<PermutingViewOp>(view).getResultIndex(index);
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
