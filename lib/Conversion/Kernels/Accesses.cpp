// Where a kernel reads and writes, worked out without emitting any code.
#include "tinsmith/Conversion/Kernels/Accesses.h"

#include "tinsmith/Conversion/Kernels/Storage.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

Accesses::Accesses(KernelOp kernel) : kernel(kernel), resultLayout{stridesOf(kernel)} {
  for (Value input : kernel.getInputs())
    operandLayouts.push_back({stridesOf(input)});
}

Dim Accesses::Layout::position(ArrayRef<Dim> index) const {
  if (ringRows == 0)
    return linearize(index, strides);
  return mod(index[1], ringRows) * strides[1] +
         linearize(index.drop_front(2), ArrayRef(strides).drop_front(2));
}

void Accesses::keepRows(std::optional<unsigned> operand, int64_t count) {
  (operand ? operandLayouts[*operand] : resultLayout).ringRows = count;
}

std::optional<Accesses::Address> Accesses::addressOf(Value tensor, ArrayRef<Dim> index) const {
  Element source = throughViews(tensor, index);
  auto argument = dyn_cast<BlockArgument>(source.tensor);
  if (!argument)
    return std::nullopt;
  unsigned operand = argument.getArgNumber();
  return Address{operand, operandLayouts[operand].position(source.index)};
}

SmallVector<Operation *> Accesses::opsAfter(Value tensor) const {
  llvm::SmallDenseSet<Value> dependent{tensor};
  SmallVector<Operation *> ops;
  for (Operation &op : kernel.getBody()->without_terminator())
    if (llvm::any_of(op.getOperands(),
                     [&](Value operand) { return dependent.contains(operand); })) {
      dependent.insert(op.getResult(0));
      ops.push_back(&op);
    }
  return ops;
}

Dim Accesses::resultPosition(Value tensor, ArrayRef<Dim> index) const {
  Shape at(index);
  for (Operation *op : opsAfter(tensor))
    if (isPermutingView(op))
      at = resultIndex(op, at);
  return resultLayout.position(at);
}

SmallVector<Accesses::Address> Accesses::streamsAfter(Value tensor, ArrayRef<Dim> index) const {
  SmallVector<Address> streams;
  Shape at(index);
  for (Operation *op : opsAfter(tensor)) {
    if (isPermutingView(op)) {
      at = resultIndex(op, at);
      continue;
    }
    for (Value operand : op->getOperands())
      if (std::optional<Address> address = addressOf(operand, at);
          address &&
          product(shapeOf(kernel.getInputs()[address->operand])) == product(shapeOf(tensor)))
        streams.push_back(*address);
  }
  return streams;
}

void Accesses::forEachRead(Value tensor, ArrayRef<Dim> index,
                           function_ref<void(const Element &)> visit) const {
  SmallVector<Element> pending{{tensor, Shape(index)}};
  llvm::SmallDenseSet<Value> seen;
  while (!pending.empty()) {
    Element next = pending.pop_back_val();
    if (!seen.insert(next.tensor).second)
      continue;
    Element source = throughViews(next.tensor, next.index);
    visit(source);
    Operation *op = source.tensor.getDefiningOp();
    if (isa_and_present<ElementwiseOp>(op)) {
      for (Value operand : op->getOperands())
        pending.push_back({operand, source.index});
    } else if (auto pad = dyn_cast_if_present<PadOp>(op)) {
      for (auto [position, low] : llvm::zip_equal(source.index, pad.getLow()))
        position = position - low;
      pending.push_back({pad.getInput(), source.index});
    } else if (auto concat = dyn_cast_if_present<ConcatOp>(op)) {
      for (Value part : concat.getInputs()) {
        pending.push_back({part, source.index});
        source.index[concat.getAxis()] += -shapeOf(part)[concat.getAxis()];
      }
    }
  }
}

} // namespace tinsmith::kernels
