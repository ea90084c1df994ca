// The control ops: dimensions that come from data, branches and loops.
#include "tinsmith/Dialect/Tin/IR/Control.h"

#include "Step.h"

#include <random>

using namespace mlir;

namespace tinsmith::tin::interpreter {
namespace {

using Arrays = SmallVector<Array>;

/// Gives those extents of `values` that are in `names` the sizes of `arrays`.
void bindExtents(ValueRange values, ArrayRef<Array> arrays, ArrayRef<Dim> names,
                 Bindings &bindings) {
  for (auto [value, array] : llvm::zip_equal(values, arrays))
    for (auto [dim, size] : llvm::zip_equal(shapeOf(value), array.shape()))
      if (llvm::is_contained(names, dim))
        bindings[*dim.asSymbol()] = size;
}

FailureOr<Arrays> measure(MeasureOp op, const Array &values, Bindings &bindings) {
  for (auto [name, value] : llvm::zip_equal(op.getDefines(), values.values<int64_t>())) {
    if (value < 0 || value > kLargestExtent)
      return emitError(op.getLoc())
             << "a size or position is " << value << ", but must be from 0 to " << kLargestExtent;
    bindings[*name.asSymbol()] = value;
  }
  return Arrays();
}

FailureOr<Array> stack(LoopOp op, Value result, ArrayRef<Array> parts, Bindings bindings) {
  for (const Dim &name : op.getDefines())
    bindings[*name.asSymbol()] = 0;
  Step step{op, {}, bindings};
  Sizes shape = step.resolve(shapeOf(result));
  shape.front() = int64_t(parts.size());
  if (!parts.empty())
    llvm::copy(parts.front().shape(), shape.begin() + 1);
  Array stacked(shape, elementTypeOf(result));
  for (auto [i, part] : llvm::enumerate(parts)) {
    if (part.shape() != parts.front().shape())
      return emitError(op.getLoc()) << "the tensors that the loop stacks differ in shape";
    std::copy_n(part.bytes(), part.byteSize(), stacked.mutableBytes() + i * part.byteSize());
  }
  return stacked;
}

FailureOr<Arrays> loop(LoopOp op, Arrays inputs, const Bindings &outer) {
  Block &body = calleesOf(op).front().front();
  size_t carried = op.getCarried();
  SmallVector<Arrays> stacks(op.getNumResults() - carried);
  int64_t limit = Step{op, {}, outer}.resolve(op.getLimit()).front();
  for (int64_t i = 0; i < limit && (!op.getConditional() || inputs[0].getInteger(0)); ++i) {
    Bindings bindings = outer;
    bindings[*op.getLocals().front().asSymbol()] = i;
    bindExtents(body.getArguments(), inputs, op.getLocals().drop_front(), bindings);
    FailureOr<Arrays> results = runBlock(body, inputs, bindings);
    if (failed(results))
      return failure();
    std::copy_n(results->begin(), carried, inputs.begin());
    for (auto [parts, part] : llvm::zip_equal(stacks, llvm::drop_begin(*results, carried)))
      parts.push_back(part);
  }
  inputs.truncate(carried);
  for (auto [parts, result] : llvm::zip_equal(stacks, op.getResults().drop_front(carried))) {
    FailureOr<Array> stacked = stack(op, result, parts, outer);
    if (failed(stacked))
      return failure();
    inputs.push_back(*stacked);
  }
  return inputs;
}

} // namespace

FailureOr<Arrays> runControl(Operation *op, ArrayRef<Array> operands, Bindings &bindings) {
  if (auto measureOp = dyn_cast<MeasureOp>(op))
    return measure(measureOp, operands[0], bindings);
  if (auto draw = dyn_cast<DrawOp>(op)) {
    // A run is a session of its own, whose count of draws is kept under a name that none can have.
    int64_t count = bindings[""]++;
    bindings[*draw.getDefines().front().asSymbol()] =
        draw.getRepeatable() ? count : std::random_device()() & kLargestExtent;
    return Arrays();
  }
  FailureOr<Arrays> results =
      isa<LoopOp>(op) ? loop(cast<LoopOp>(op), Arrays(operands), bindings)
                      : runBlock(calleesOf(op)[operands[0].getInteger(0) ? 0 : 1].front(),
                                 operands.drop_front(), bindings);
  if (succeeded(results))
    bindExtents(op->getResults(), *results, op->getAttrOfType<DimsAttr>("defines").getDims(),
                bindings);
  return results;
}

} // namespace tinsmith::tin::interpreter
