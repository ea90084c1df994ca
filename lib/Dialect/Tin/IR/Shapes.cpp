// The result types of the primitives, and the work that the anchors among them do.
#include "Checks.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tinsmith::tin {

// These three run before the operands have been counted, so they take the last one at most.

Type SelectOp::inferElementType() { return elementTypeOf(getOperands().back()); }

Type QuantizeOp::inferElementType() { return elementTypeOf(getOperands().back()); }

Type DequantizeOp::inferElementType() { return elementTypeOf(getOperands().take_front(2).back()); }

Shape TransposeOp::inferShape() {
  return Shape(applyPermutation(ArrayRef<Dim>(shapeOf(getInput())), getPermutation()));
}

Shape ConcatOp::inferShape() {
  Shape shape = shapeOf(getInputs().front());
  for (Value input : getInputs().drop_front())
    shape[getAxis()] += shapeOf(input)[getAxis()];
  return shape;
}

Shape GatherOp::inferShape() {
  Shape shape = shapeOf(getInput()), indices = shapeOf(getIndices());
  shape.insert(shape.erase(shape.begin() + getAxis()), indices.begin(), indices.end());
  return shape;
}

Shape GatherElementsOp::inferShape() { return shapeOf(getIndices()); }

Shape ReduceOp::inferShape() {
  Shape shape = shapeOf(getInput());
  for (int64_t axis : getAxes())
    shape[axis] = 1;
  return shape;
}

Shape ArgReduceOp::inferShape() {
  Shape shape = shapeOf(getInput());
  shape[getAxis()] = 1;
  return shape;
}

Type ArgReduceOp::inferElementType() { return IntegerType::get(getContext(), 64); }

Shape ArgSortOp::inferShape() {
  Shape shape = shapeOf(getInput());
  if (getCount())
    shape.back() = getCount()->front();
  return shape;
}

Type ArgSortOp::inferElementType() { return IntegerType::get(getContext(), 64); }

Shape MatMulOp::inferShape() {
  Shape shape = shapeOf(getLhs());
  shape.back() = shapeOf(getRhs()).back();
  return shape;
}

Shape MatMulOp::getOperationFactors() {
  return {2, product(shapeOf(*this)), shapeOf(getLhs()).back()};
}

Shape ConvOp::inferShape() {
  return getWindow().resultShape(shapeOf(getInput()), shapeOf(getWeight()).front());
}

Shape ConvOp::getOperationFactors() {
  return {2, product(shapeOf(*this)), product(ArrayRef<Dim>(shapeOf(getWeight())).drop_front())};
}

Shape PoolOp::inferShape() {
  Window window = getWindow();
  Shape input = shapeOf(getInput());
  return window.resultShape(input, input[window.channelAxis()]);
}

/// An axis may have one window more or fewer than fit.
LogicalResult PoolOp::verifyResultShape() {
  Window window = getWindow();
  Shape result = shapeOf(*this), expected = inferShape();
  if (failed(expectCount(*this, "result axes", result.size(), expected.size())))
    return failure();
  for (size_t i = 0; i < window.size(); ++i) {
    Dim extra = result[window.axis(i)] - expected[window.axis(i)];
    if (!provablyBelow(1, extra) && !provablyBelow(extra, -1))
      expected[window.axis(i)] = result[window.axis(i)];
  }
  return expectResult(*this, expected);
}

Shape PoolOp::getOperationFactors() {
  Shape factors = toShape(getKernel());
  factors.push_back(product(shapeOf(*this)));
  return factors;
}

} // namespace tinsmith::tin
