// Builds tin ops from their operands, working out the result types.
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

using namespace mlir;

namespace tinsmith::tin {

static Type withShape(Value like, ArrayRef<Dim> shape) {
  return tensorType(shape, elementTypeOf(like));
}

Value GraphBuilder::insertInferred(const OperationState &state) {
  auto op = mlir::cast<InferShapeOp>(Operation::create(state));
  Value result = op->getResult(0);
  result.setType(tensorType(op.inferShape(), op.inferElementType()));
  // As in `createOrFold`, a listener hears only of an op that stays.
  builder.getInsertionBlock()->getOperations().insert(builder.getInsertionPoint(), op);
  if (SmallVector<Value> folded; succeeded(builder.tryFold(op, folded)) && !folded.empty()) {
    op.erase();
    return folded.front();
  }
  if (OpBuilder::Listener *listener = builder.getListener())
    listener->notifyOperationInserted(op, {});
  return result;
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

Value GraphBuilder::dimValue(const Dim &dim, Type elementType) {
  if (!dim.isConstant())
    return cast(extents(dim, {}), elementType);
  Array array({}, elementType);
  array.setInteger(0, *dim.constant());
  return constant(array);
}

Value GraphBuilder::iota(ArrayRef<Dim> shape, int64_t axis) {
  return create<IotaOp>(tensorType(shape, builder.getI64Type()), axis);
}

Value GraphBuilder::reshape(Value input, ArrayRef<Dim> shape) {
  return create<ReshapeOp>(withShape(input, shape), input);
}

Value GraphBuilder::transpose(Value input, ArrayRef<int64_t> permutation) {
  return infer<TransposeOp>(input, permutation);
}

Value GraphBuilder::swapLastAxes(Value input) {
  return moveAxis(input, rankOf(input) - 1, rankOf(input) - 2);
}

Value GraphBuilder::moveAxis(Value input, int64_t from, int64_t to) {
  SmallVector<int64_t> order = axesFrom(0, input);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(input, order);
}

Value GraphBuilder::dropAxes(Value input, ArrayRef<int64_t> axes) {
  Shape shape;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(input)))
    if (!llvm::is_contained(axes, int64_t(axis)))
      shape.push_back(extent);
  return reshape(input, shape);
}

Value GraphBuilder::repeatEach(Value input, int64_t axis, int64_t count) {
  Shape split = shapeOf(input), merged = split;
  merged[axis] *= count;
  split.insert(split.begin() + axis + 1, 1);
  input = reshape(input, split);
  split[axis + 1] = count;
  return reshape(broadcast(input, split), merged);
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
  return infer<ConcatOp>(inputs, axis);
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
  return infer<GatherOp>(input, indices, axis);
}

Value GraphBuilder::gatherElements(Value input, Value indices, int64_t axis) {
  return infer<GatherElementsOp>(input, indices, axis);
}

Value GraphBuilder::checkedIndices(Value indices, const Dim &extent) {
  return gather(iota(extent, 0), indices, 0);
}

Value GraphBuilder::scatter(Value input, Value indices, Value updates,
                            std::optional<ReduceKind> kind) {
  return infer<ScatterOp>(input, indices, updates,
                          kind ? ReduceKindAttr::get(builder.getContext(), *kind) : nullptr);
}

Value GraphBuilder::argReduce(ReduceKind kind, Value input, int64_t axis, bool last) {
  return infer<ArgReduceOp>(input, kind, axis, last);
}

Value GraphBuilder::argSort(Value input, bool descending) {
  return infer<ArgSortOp>(input, descending, DimsAttr());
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

Value GraphBuilder::widen(Value input) {
  Type type = elementTypeOf(input);
  return type.isF16() || type.isBF16() ? cast(input, builder.getF32Type()) : input;
}

Value GraphBuilder::select(Value condition, Value onTrue, Value onFalse) {
  Shape shape = commonShape({condition, onTrue, onFalse});
  condition = broadcast(condition, shape);
  onTrue = broadcast(onTrue, shape);
  return infer<SelectOp>(condition, onTrue, broadcast(onFalse, shape));
}

Value GraphBuilder::reduce(ReduceKind kind, Value input, ArrayRef<int64_t> axes) {
  return infer<ReduceOp>(input, kind, axes);
}

Value GraphBuilder::matmul(Value lhs, Value rhs) { return infer<MatMulOp>(lhs, rhs); }

Value GraphBuilder::conv(Value input, Value weight, Value bias, const Window &window,
                         int64_t groups) {
  return infer<ConvOp>(input, weight, bias, window.strides, window.dilations, window.padsLow,
                       window.padsHigh, groups, window.channelsLast);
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
