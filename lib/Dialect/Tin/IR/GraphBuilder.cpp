// Builds tin ops from their operands, working out the result types.
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tinsmith::tin {

static Type withShape(Value like, ArrayRef<Dim> shape) {
  return tensorType(shape, elementTypeOf(like));
}

Value GraphBuilder::constant(const Array &array) {
  return ConstantOp::create(builder, location, array.type(), array.toAttribute());
}

Value GraphBuilder::scalar(double value, Type elementType) {
  Array array({}, elementType);
  array.setFloat(0, value);
  return constant(array);
}

Value GraphBuilder::splat(double value, Value like) {
  return broadcast(scalar(value, elementTypeOf(like)), shapeOf(like));
}

Value GraphBuilder::extents(ArrayRef<Dim> values, ArrayRef<int64_t> shape) {
  return create<ExtentsOp>(RankedTensorType::get(shape, builder.getI64Type()), values);
}

Value GraphBuilder::iota(ArrayRef<Dim> shape, int64_t axis) {
  return create<IotaOp>(tensorType(shape, builder.getI64Type()), axis);
}

Value GraphBuilder::reshape(Value input, ArrayRef<Dim> shape) {
  return create<ReshapeOp>(withShape(input, shape), input);
}

Value GraphBuilder::transpose(Value input, ArrayRef<int64_t> permutation) {
  auto shape = applyPermutation(ArrayRef<Dim>(shapeOf(input)), permutation);
  return create<TransposeOp>(withShape(input, shape), input, permutation);
}

Value GraphBuilder::broadcast(Value input, ArrayRef<Dim> shape) {
  return create<BroadcastOp>(withShape(input, shape), input);
}

Value GraphBuilder::broadcastAlong(Value vector, int64_t axis, ArrayRef<Dim> shape) {
  Shape column(shape.size() - axis, 1);
  column.front() = product(shapeOf(vector));
  return broadcast(reshape(vector, column), shape);
}

Value GraphBuilder::slice(Value input, ArrayRef<Dim> starts, ArrayRef<Dim> sizes,
                          ArrayRef<int64_t> steps) {
  return create<SliceOp>(withShape(input, sizes), input, starts, steps);
}

Value GraphBuilder::sliceAxis(Value input, int64_t axis, const Dim &start, const Dim &size,
                              int64_t step) {
  Shape sizes = shapeOf(input), starts(sizes.size(), 0);
  SmallVector<int64_t> steps(sizes.size(), 1);
  starts[axis] = start;
  sizes[axis] = size;
  steps[axis] = step;
  return slice(input, starts, sizes, steps);
}

Value GraphBuilder::concat(ValueRange inputs, int64_t axis) {
  Shape shape = shapeOf(inputs.front());
  for (Value input : inputs.drop_front())
    shape[axis] += shapeOf(input)[axis];
  return create<ConcatOp>(withShape(inputs.front(), shape), inputs, axis);
}

Value GraphBuilder::pad(Value input, ArrayRef<Dim> low, ArrayRef<Dim> high, PadMode mode,
                        Value fill) {
  Shape shape = shapeOf(input);
  for (auto [extent, before, after] : llvm::zip_equal(shape, low, high))
    extent += before + after;
  if (shape == shapeOf(input))
    return input;
  return create<PadOp>(withShape(input, shape), input,
                       fill ? fill : scalar(0, elementTypeOf(input)), low, mode);
}

Value GraphBuilder::gather(Value input, Value indices, int64_t axis) {
  Shape shape = shapeOf(input), inner = shapeOf(indices);
  shape.insert(shape.erase(shape.begin() + axis), inner.begin(), inner.end());
  return create<GatherOp>(withShape(input, shape), input, indices, axis);
}

Value GraphBuilder::scatter(Value input, Value indices, Value updates,
                            std::optional<ReduceKind> kind) {
  return create<ScatterOp>(input.getType(), input, indices, updates,
                           kind ? ReduceKindAttr::get(builder.getContext(), *kind) : nullptr);
}

Value GraphBuilder::argSort(Value input, bool descending) {
  return create<ArgSortOp>(tensorType(shapeOf(input), builder.getI64Type()), input, descending);
}

Value GraphBuilder::bitCast(Value input, Type elementType) {
  if (elementTypeOf(input).isInteger() == elementType.isInteger() &&
      (elementType.isInteger() || elementTypeOf(input) == elementType))
    return cast(input, elementType);
  return create<BitCastOp>(tensorType(shapeOf(input), elementType), input);
}

Value GraphBuilder::cast(Value input, Type elementType) {
  return create<CastOp>(tensorType(shapeOf(input), elementType), input);
}

Value GraphBuilder::select(Value condition, Value onTrue, Value onFalse) {
  Shape shape = commonShape({condition, onTrue, onFalse});
  condition = broadcast(condition, shape);
  onTrue = broadcast(onTrue, shape);
  return create<SelectOp>(onTrue.getType(), condition, onTrue, broadcast(onFalse, shape));
}

Value GraphBuilder::reduce(ReduceKind kind, Value input, ArrayRef<int64_t> axes) {
  Shape shape = shapeOf(input);
  for (int64_t axis : axes)
    shape[axis] = 1;
  return create<ReduceOp>(withShape(input, shape), input, kind, axes);
}

Value GraphBuilder::matmul(Value lhs, Value rhs) {
  Shape shape = shapeOf(lhs);
  shape.back() = shapeOf(rhs).back();
  return create<MatMulOp>(withShape(lhs, shape), lhs, rhs);
}

Value GraphBuilder::conv(Value input, Value weight, Value bias, const Window &window,
                         int64_t groups) {
  Shape shape = window.resultShape(shapeOf(input), shapeOf(weight).front());
  return create<ConvOp>(withShape(input, shape), input, weight, bias, window.strides,
                        window.dilations, window.padsLow, window.padsHigh, groups,
                        window.channelsLast);
}

Value GraphBuilder::pool(ReduceKind kind, Value input, const Window &window, bool countPadding,
                         ArrayRef<Dim> resultShape) {
  return create<PoolOp>(withShape(input, resultShape), input, kind, window.kernel, window.strides,
                        window.dilations, window.padsLow, window.padsHigh, countPadding,
                        window.channelsLast);
}

Shape GraphBuilder::commonShape(ValueRange values) {
  Shape common;
  for (Value value : values) {
    Shape shape = shapeOf(value);
    if (shape.size() > common.size())
      common.insert(common.begin(), shape.size() - common.size(), 1);
    for (auto [extent, other] : llvm::zip(llvm::reverse(common), llvm::reverse(shape)))
      extent = tin::broadcast(extent, other);
  }
  return common;
}

} // namespace tinsmith::tin
