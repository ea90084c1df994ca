// What makes each primitive well formed. Symbolic relations are refused only where they are
// disproved. The result of an op that infers its shape is checked by that interface.
#include "Checks.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tinsmith::tin {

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

static LogicalResult expectKind(Operation *op, ReduceKind kind, ArrayRef<ReduceKind> allowed) {
  if (llvm::is_contained(allowed, kind))
    return success();
  return op->emitOpError("does not take the kind ") << stringifyReduceKind(kind);
}

bool anyNegative(ArrayRef<Dim> dims) {
  return llvm::any_of(dims, [](const Dim &dim) { return provablyBelow(dim, 0); });
}

static LogicalResult expectPads(Operation *op, ArrayRef<Dim> pads) {
  return anyNegative(pads) ? op->emitOpError("expects pads that are not negative") : success();
}

LogicalResult verifyWindow(Operation *op, const Window &window) {
  int64_t size = rankOf(op->getOperand(0)) - 2;
  if (failed(expectRankAtLeast(op, op->getOperand(0), 3)) ||
      failed(expectCount(op, "kernel extents", window.kernel.size(), size)) ||
      failed(expectCount(op, "strides", window.strides.size(), size)) ||
      failed(expectCount(op, "dilations", window.dilations.size(), size)) ||
      failed(expectCount(op, "low pads", window.padsLow.size(), size)) ||
      failed(expectCount(op, "high pads", window.padsHigh.size(), size)))
    return failure();
  if (llvm::any_of(llvm::concat<const int64_t>(window.kernel, window.strides, window.dilations),
                   [](int64_t value) { return value < 1; }))
    return op->emitOpError("expects static, positive kernel extents, strides and dilations");
  return expectPads(op, window.padsLow);
}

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
    return emitOpError("expects a static shape");
  auto resource = dyn_cast<DenseResourceElementsAttr>(getValue());
  if (!resource)
    return isa<DenseElementsAttr>(getValue()) ? success() : emitOpError("expects dense elements");
  int64_t bytes = getType().getNumElements() * elementBytes(getType().getElementType());
  return expectCount(*this, "bytes of data", resource.getData().size(), bytes);
}

LogicalResult ExtentsOp::verify() {
  if (!getType().hasStaticShape())
    return emitOpError("expects a static shape");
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
  return success();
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
  if (getInputs().empty())
    return emitOpError("expects an operand");
  if (failed(expectAxis(*this, getAxis(), getInputs().front())))
    return failure();
  Shape expected = shapeOf(getInputs().front());
  for (Value input : getInputs()) {
    if (failed(expectCount(*this, "axes in each operand", rankOf(input), expected.size())))
      return failure();
    expected[getAxis()] = shapeOf(input)[getAxis()];
    if (failed(expectShape(*this, "operand", input, expected)))
      return failure();
  }
  return success();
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

LogicalResult GatherOp::verify() { return expectAxis(*this, getAxis(), getInput()); }

LogicalResult GatherElementsOp::verify() {
  if (failed(expectAxis(*this, getAxis(), getInput())) ||
      failed(expectCount(*this, "axes in the indices", rankOf(getIndices()), rankOf(getInput()))))
    return failure();
  for (auto [axis, extent, count] : llvm::enumerate(shapeOf(getInput()), shapeOf(getIndices())))
    if (axis != getAxis() && provablyBelow(extent, count))
      return emitOpError("has more indices than elements on axis ") << axis;
  return success();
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
  if (getCount() && failed(expectCount(*this, "count", getCount()->size(), 1)))
    return failure();
  if (failed(expectRankAtLeast(*this, getInput(), 1)))
    return failure();
  if (Dim extent = shapeOf(getInput()).back();
      getCount() && provablyBelow(extent, getCount()->front()))
    return emitOpError("cannot take ")
           << getCount()->front().str() << " of " << extent.str() << " elements";
  return success();
}

LogicalResult BitCastOp::verify() {
  return expectCount(*this, "bytes in each element", elementBytes(elementTypeOf(*this)),
                     elementBytes(elementTypeOf(getInput())));
}

LogicalResult ReduceOp::verify() {
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (failed(expectAxis(*this, axis, getInput())))
      return failure();
    if (axis <= std::exchange(previous, axis))
      return emitOpError("expects ascending axes");
  }
  return success();
}

LogicalResult ArgReduceOp::verify() {
  return success(succeeded(expectAxis(*this, getAxis(), getInput())) &&
                 succeeded(expectKind(*this, getKind(), {ReduceKind::Max, ReduceKind::Min})));
}

LogicalResult ScanOp::verify() {
  return success(succeeded(expectAxis(*this, getAxis(), getInput())) &&
                 succeeded(expectKind(*this, getKind(), {ReduceKind::Sum, ReduceKind::Product})));
}

LogicalResult MatMulOp::verify() {
  if (failed(expectRankAtLeast(*this, getLhs(), 2)) ||
      failed(expectRankAtLeast(*this, getRhs(), 2)))
    return failure();
  Shape lhs = shapeOf(getLhs()), rhs = shapeOf(getRhs());
  Shape expected(rhs.size() == 2 ? ArrayRef<Dim>() : ArrayRef(lhs).drop_back(2));
  expected.append({lhs.back(), rhs.back()});
  return expectShape(*this, "right operand", getRhs(), expected);
}

LogicalResult ConvOp::verify() {
  if (failed(expectRankAtLeast(*this, getWeight(), 3)) ||
      failed(verifyWindow(*this, getWindow())) || failed(expectPads(*this, getPadsHigh())))
    return failure();
  Window window = getWindow();
  Shape input = shapeOf(getInput()), weight = shapeOf(getWeight());
  int64_t groups = getGroups();
  if (groups < 1 || mod(weight[0], groups) != 0 ||
      weight[1] * groups != input[window.channelAxis()])
    return emitOpError("cannot apply a weight of shape ")
           << str(weight) << " to " << input[window.channelAxis()].str() << " channels in "
           << groups << " groups";
  return getBias() ? expectShape(*this, "bias", getBias(), {weight[0]}) : success();
}

LogicalResult PoolOp::verify() {
  if (failed(verifyWindow(*this, getWindow())) || failed(expectPads(*this, getPadsHigh())))
    return failure();
  return expectKind(*this, getKind(), {ReduceKind::Max, ReduceKind::Mean, ReduceKind::Sum});
}

} // namespace tinsmith::tin
