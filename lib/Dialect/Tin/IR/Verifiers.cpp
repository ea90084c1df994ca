// What makes each op well formed. Symbolic relations are refused only where they are disproved.
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

LogicalResult expectShape(Operation *op, StringRef what, Value value, ArrayRef<Dim> expected) {
  Shape actual = shapeOf(value);
  if (ArrayRef<Dim>(actual) == expected)
    return success();
  return op->emitOpError("expects the ")
         << what << " to have shape " << str(expected) << ", but it has " << str(actual);
}

LogicalResult expectResult(Operation *op, ArrayRef<Dim> expected) {
  return expectShape(op, "result", op->getResult(0), expected);
}

LogicalResult expectAxis(Operation *op, int64_t axis, Value value) {
  if (axis >= 0 && axis < rankOf(value))
    return success();
  return op->emitOpError("has axis ") << axis << ", but the rank is " << rankOf(value);
}

LogicalResult expectCount(Operation *op, StringRef what, int64_t actual, int64_t expected) {
  if (actual == expected)
    return success();
  return op->emitOpError("expects ") << expected << " " << what << ", but has " << actual;
}

LogicalResult expectRankAtLeast(Operation *op, Value value, int64_t least) {
  if (rankOf(value) >= least)
    return success();
  return op->emitOpError("expects a rank of at least ") << least << ", but has " << rankOf(value);
}

LogicalResult expectKind(Operation *op, ReduceKind kind, ArrayRef<ReduceKind> allowed) {
  if (llvm::is_contained(allowed, kind))
    return success();
  return op->emitOpError("does not take the kind ") << stringifyReduceKind(kind);
}

bool anyNegative(ArrayRef<Dim> dims) {
  return llvm::any_of(dims, [](const Dim &dim) { return provablyBelow(dim, 0); });
}

LogicalResult verifyWindow(Operation *op, const Window &window) {
  int64_t size = rankOf(op->getOperand(0)) - 2;
  if (failed(expectRankAtLeast(op, op->getOperand(0), 3)) ||
      failed(expectCount(op, "kernel extents", window.kernel.size(), size)) ||
      failed(expectCount(op, "strides", window.strides.size(), size)) ||
      failed(expectCount(op, "dilations", window.dilations.size(), size)) ||
      failed(expectCount(op, "low pads", window.padsLow.size(), size)) ||
      failed(expectCount(op, "high pads", window.padsHigh.size(), size)) ||
      failed(expectCount(op, "result axes", rankOf(op->getResult(0)), size + 2)))
    return failure();
  if (llvm::any_of(llvm::concat<const int64_t>(window.kernel, window.strides, window.dilations),
                   [](int64_t value) { return value < 1; }))
    return op->emitOpError("expects fixed, positive kernel extents, strides and dilations");
  if (anyNegative(window.padsLow) || anyNegative(window.padsHigh))
    return op->emitOpError("expects pads that are not negative");
  return success();
}

/// `deep` is the side with more channels.
LogicalResult verifyReorg(Operation *op, Value wide, Value deep, int64_t block) {
  if (failed(expectCount(op, "axes", rankOf(wide), 4)) ||
      failed(expectCount(op, "axes", rankOf(deep), 4)))
    return failure();
  if (block < 1)
    return op->emitOpError("expects a positive block size, but has ") << block;
  Shape w = shapeOf(wide), d = shapeOf(deep);
  if (w[0] != d[0] || provablyDifferent(w[1] * block * block, d[1]) ||
      provablyDifferent(w[2], d[2] * block) || provablyDifferent(w[3], d[3] * block))
    return op->emitOpError("cannot exchange ")
           << str(w) << " and " << str(d) << " in blocks of " << block;
  return success();
}

LogicalResult verifyNorm(Operation *op, int64_t axis) {
  if (failed(expectAxis(op, axis, op->getOperand(0))))
    return failure();
  Shape input = shapeOf(op->getOperand(0));
  for (Value parameter : op->getOperands().drop_front())
    if (failed(expectShape(op, "parameter", parameter, ArrayRef(input).drop_front(axis))))
      return failure();
  return success();
}

} // namespace

LogicalResult verifyElementwise(Operation *op) {
  if (op->getNumResults() != 1 || !hasKnownShape(op->getResult(0).getType()))
    return success(); // The op's own constraints report this.
  for (Value operand : op->getOperands())
    if (hasKnownShape(operand.getType()) &&
        failed(expectShape(op, "operand", operand, shapeOf(op->getResult(0)))))
      return failure();
  return success();
}

LogicalResult ConstantOp::verify() {
  if (!getType().hasStaticShape())
    return emitOpError("expects a fixed shape");
  auto resource = dyn_cast<DenseResourceElementsAttr>(getValue());
  if (!resource)
    return isa<DenseElementsAttr>(getValue()) ? success() : emitOpError("expects dense elements");
  int64_t bytes = getType().getNumElements() * elementBytes(getType().getElementType());
  return expectCount(*this, "bytes of data", resource.getData().size(), bytes);
}

LogicalResult ExtentsOp::verify() {
  if (!getType().hasStaticShape())
    return emitOpError("expects a fixed shape");
  return expectCount(*this, "values", getValues().size(), getType().getNumElements());
}

LogicalResult IotaOp::verify() { return expectAxis(*this, getAxis(), getResult()); }

LogicalResult RequireOp::verify() { return expectCount(*this, "sides", getSides().size(), 2); }

LogicalResult ReshapeOp::verify() {
  Dim before = product(shapeOf(getInput())), after = product(shapeOf(getResult()));
  if (provablyDifferent(before, after))
    return emitOpError("changes the number of elements from ")
           << before.str() << " to " << after.str();
  return success();
}

LogicalResult TransposeOp::verify() {
  int64_t rank = rankOf(getInput());
  if (failed(expectCount(*this, "axes in the permutation", getPermutation().size(), rank)))
    return failure();
  if (!isPermutationVector(getPermutation()))
    return emitOpError("expects each axis once in the permutation");
  return expectResult(*this,
                      applyPermutation(ArrayRef<Dim>(shapeOf(getInput())), getPermutation()));
}

LogicalResult BroadcastOp::verify() {
  Shape input = shapeOf(getInput()), result = shapeOf(getResult());
  bool fits = input.size() <= result.size();
  for (auto [from, to] : llvm::zip(llvm::reverse(input), llvm::reverse(result)))
    fits &= RequireOp::decide(Relation::BroadcastsTo, from, to).value_or(true);
  return fits ? success() : emitOpError("cannot broadcast ") << str(input) << " to " << str(result);
}

LogicalResult SliceOp::verify() {
  Shape input = shapeOf(getInput()), result = shapeOf(getResult());
  if (failed(expectCount(*this, "starts", getStarts().size(), input.size())) ||
      failed(expectCount(*this, "steps", getSteps().size(), input.size())) ||
      failed(expectCount(*this, "result axes", result.size(), input.size())))
    return failure();
  for (auto [axis, extent, count, start, step] :
       llvm::enumerate(input, result, getStarts(), getSteps())) {
    if (step == 0)
      return emitOpError("has a step of 0 on axis ") << axis;
    if (!provablyBelow(0, count))
      continue;
    for (const Dim &end : {start, start + (count - 1) * step})
      if (provablyBelow(end, 0) || provablyAtMost(extent, end))
        return emitOpError("reads index ")
               << end.str() << " of axis " << axis << ", whose extent is " << extent.str();
  }
  return success();
}

LogicalResult ConcatOp::verify() {
  if (failed(expectAxis(*this, getAxis(), getResult())))
    return failure();
  Shape expected = shapeOf(getResult());
  Dim total = 0;
  for (Value input : getInputs()) {
    if (failed(expectCount(*this, "axes in each operand", rankOf(input), expected.size())))
      return failure();
    expected[getAxis()] = shapeOf(input)[getAxis()];
    total += expected[getAxis()];
    if (failed(expectShape(*this, "operand", input, expected)))
      return failure();
  }
  expected[getAxis()] = total;
  return expectResult(*this, expected);
}

LogicalResult PadOp::verify() {
  if (failed(expectShape(*this, "fill value", getFill(), {})) ||
      failed(expectCount(*this, "low amounts", getLow().size(), rankOf(getInput()))) ||
      failed(expectCount(*this, "result axes", rankOf(getResult()), rankOf(getInput()))))
    return failure();
  if (anyNegative(getLow()) || anyNegative(getHigh()))
    return emitOpError("expects amounts that are not negative, but has ")
           << str(getLow()) << " and " << str(getHigh());
  if (getMode() != PadMode::Constant && product(shapeOf(getInput())) == 0 &&
      provablyBelow(0, product(shapeOf(getResult()))))
    return emitOpError("cannot repeat the elements of an empty tensor");
  return success();
}

LogicalResult GatherOp::verify() {
  if (failed(expectAxis(*this, getAxis(), getInput())))
    return failure();
  Shape expected = shapeOf(getInput()), indices = shapeOf(getIndices());
  expected.insert(expected.erase(expected.begin() + getAxis()), indices.begin(), indices.end());
  return expectResult(*this, expected);
}

LogicalResult GatherElementsOp::verify() {
  if (failed(expectAxis(*this, getAxis(), getInput())) ||
      failed(expectCount(*this, "axes in the indices", rankOf(getIndices()), rankOf(getInput()))))
    return failure();
  for (auto [axis, extent, count] : llvm::enumerate(shapeOf(getInput()), shapeOf(getIndices())))
    if (axis != getAxis() && provablyBelow(extent, count))
      return emitOpError("has more indices than elements on axis ") << axis;
  return expectResult(*this, shapeOf(getIndices()));
}

LogicalResult ScatterOp::verify() {
  if (failed(expectCount(*this, "axes", rankOf(getInput()), 2)) ||
      failed(expectCount(*this, "axes in the indices", rankOf(getIndices()), 1)) ||
      (getKind() && failed(expectKind(
                        *this, *getKind(),
                        {ReduceKind::Sum, ReduceKind::Product, ReduceKind::Max, ReduceKind::Min}))))
    return failure();
  if (getKind() && elementTypeOf(*this).isInteger(1))
    return emitOpError("cannot combine booleans");
  return expectShape(*this, "updates", getUpdates(),
                     {shapeOf(getIndices())[0], shapeOf(getInput())[1]});
}

LogicalResult ArgSortOp::verify() {
  if (failed(expectRankAtLeast(*this, getInput(), 1)))
    return failure();
  return expectResult(*this, shapeOf(getInput()));
}

LogicalResult BitCastOp::verify() {
  return expectCount(*this, "bytes in each element", elementBytes(elementTypeOf(*this)),
                     elementBytes(elementTypeOf(getInput())));
}

LogicalResult ReduceOp::verify() {
  Shape expected = shapeOf(getInput());
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (failed(expectAxis(*this, axis, getInput())))
      return failure();
    if (axis <= std::exchange(previous, axis))
      return emitOpError("expects ascending axes");
    expected[axis] = 1;
  }
  return expectResult(*this, expected);
}

LogicalResult ArgReduceOp::verify() {
  if (failed(expectAxis(*this, getAxis(), getInput())) ||
      failed(expectKind(*this, getKind(), {ReduceKind::Max, ReduceKind::Min})))
    return failure();
  Shape expected = shapeOf(getInput());
  expected[getAxis()] = 1;
  return expectResult(*this, expected);
}

LogicalResult ScanOp::verify() {
  return success(succeeded(expectAxis(*this, getAxis(), getInput())) &&
                 succeeded(expectKind(*this, getKind(), {ReduceKind::Sum, ReduceKind::Product})) &&
                 succeeded(expectResult(*this, shapeOf(getInput()))));
}

LogicalResult MatMulOp::verify() {
  if (failed(expectRankAtLeast(*this, getLhs(), 2)) ||
      failed(expectRankAtLeast(*this, getRhs(), 2)))
    return failure();
  Shape lhs = shapeOf(getLhs()), rhs = shapeOf(getRhs());
  Shape expected(rhs.size() == 2 ? ArrayRef<Dim>() : ArrayRef(lhs).drop_back(2));
  expected.append({lhs.back(), rhs.back()});
  lhs.back() = rhs.back();
  return success(succeeded(expectShape(*this, "right operand", getRhs(), expected)) &&
                 succeeded(expectResult(*this, lhs)));
}

LogicalResult ConvOp::verify() {
  if (failed(expectRankAtLeast(*this, getWeight(), 3)) || failed(verifyWindow(*this, getWindow())))
    return failure();
  Window window = getWindow();
  Shape input = shapeOf(getInput()), weight = shapeOf(getWeight());
  int64_t groups = getGroups();
  if (groups < 1 || mod(weight[0], groups) != 0 ||
      weight[1] * groups != input[window.channelAxis()])
    return emitOpError("cannot apply a weight of shape ")
           << str(weight) << " to " << input[window.channelAxis()].str() << " channels in "
           << groups << " groups";
  if (getBias() && failed(expectShape(*this, "bias", getBias(), {weight[0]})))
    return failure();
  return expectResult(*this, window.resultShape(input, weight[0]));
}

LogicalResult PoolOp::verify() {
  Window window = getWindow();
  if (failed(verifyWindow(*this, window)) ||
      failed(expectKind(*this, getKind(), {ReduceKind::Max, ReduceKind::Mean, ReduceKind::Sum})))
    return failure();
  Shape input = shapeOf(getInput()), result = shapeOf(getResult());
  Shape expected = window.resultShape(input, input[window.channelAxis()]);
  for (size_t i = 0; i < window.size(); ++i) {
    Dim extra = result[window.axis(i)] - expected[window.axis(i)];
    if (!provablyBelow(1, extra) && !provablyBelow(extra, -1))
      expected[window.axis(i)] = result[window.axis(i)];
  }
  return expectResult(*this, expected);
}

LogicalResult SoftmaxOp::verify() { return expectAxis(*this, getAxis(), getInput()); }

LogicalResult LayerNormOp::verify() { return verifyNorm(*this, getAxis()); }

LogicalResult RmsNormOp::verify() { return verifyNorm(*this, getAxis()); }

LogicalResult BatchNormOp::verify() {
  if (failed(expectAxis(*this, getAxis(), getInput())))
    return failure();
  for (Value parameter : getOperands().drop_front())
    if (failed(expectShape(*this, "parameter", parameter, {shapeOf(getInput())[getAxis()]})))
      return failure();
  return success();
}

LogicalResult AttentionOp::verify() {
  for (Value operand : getOperands())
    if (failed(expectRankAtLeast(*this, operand, 2)))
      return failure();
  Shape query = shapeOf(getQuery()), value = shapeOf(getValue());
  auto batched = [&](const Dim &rows, const Dim &columns) {
    Shape shape(ArrayRef(query).drop_back(2));
    shape.append({rows, columns});
    return shape;
  };
  Dim queries = query[query.size() - 2], keys = value[value.size() - 2];
  return success(
      succeeded(expectShape(*this, "key", getKey(), batched(keys, query.back()))) &&
      succeeded(expectShape(*this, "value", getValue(), batched(keys, value.back()))) &&
      (!getMask() || succeeded(expectShape(*this, "mask", getMask(), batched(queries, keys)))) &&
      succeeded(expectResult(*this, batched(queries, value.back()))));
}

LogicalResult TileOp::verify() {
  if (anyNegative(getRepeats()))
    return emitOpError("expects repeats that are not negative, but has ") << str(getRepeats());
  return expectResult(*this, resultShape(shapeOf(getInput()), getRepeats()));
}

LogicalResult SpaceToDepthOp::verify() {
  return verifyReorg(*this, getInput(), getResult(), getBlock());
}

LogicalResult DepthToSpaceOp::verify() {
  return verifyReorg(*this, getResult(), getInput(), getBlock());
}

} // namespace tinsmith::tin
