// Hands each op to its family, and keeps the tensor of each value.
#include "Writer.h"

#include "tinsmith/Conversion/ONNX/Import.h"
#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {

bool hasOnnxForm(Operation *op) {
  auto scatter = dyn_cast<ScatterOp>(op);
  return !isControl(op) && !isa<ArgSortOp, BitCastOp>(op) && !(scatter && scatter.getKind());
}

void Writer::write(Operation *op) {
  SmallVector<StringRef> names = nodeNames(op->getLoc());
  origin = names.empty() ? "" : names.front();
  if (auto require = dyn_cast<RequireOp>(op)) {
    if (require.getRelation() == Relation::Equal)
      assumeEqual(require.getSides()[0], require.getSides()[1]);
    return;
  }
  if (auto measure = dyn_cast<MeasureOp>(op)) {
    Shape dims(measure.getDefines());
    measures.emplace_back(dims, reshape(*this, full(measure.getInput()), Dim(dims.size())));
    return;
  }
  expect(op->getName().getDialectNamespace() != "quant", op->getName(),
         " has no counterpart in ONNX; run the pass lower-quant-types first");
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return writeOpaque(*this, opaque);
  if (auto layer = dyn_cast<RecurrentOp>(op))
    return writeRecurrent(*this, layer);
  expect(isa<TinDialect>(op->getDialect()) && op->getNumResults() == 1 && op->getNumRegions() == 0,
         op->getName(), " has no counterpart in ONNX; export before the fuse phase");
  // Extents wait for their first user, by when more tensors have them.
  Value result = op->getResult(0);
  if (result.use_empty() || isa<ExtentsOp>(op) || tensors.contains(result))
    return;
  if (Tensor folded = fold(op))
    return define(result, folded);
  for (auto family : {writeMovement, writeSlice, writeQuantization, writeElementwise, writeMatrix,
                      writeWindow, writeReduction, writeNormalization, writeLayer, writeTrees})
    if (Tensor tensor = family(*this, op))
      return define(result, tensor);
  expect(isa<CompositeOp>(op), op->getName(), " has no counterpart in ONNX");
  for (Operation *part : replaceByDecomposition(cast<CompositeOp>(op)))
    write(part);
}

void Writer::define(Value value, const Tensor &tensor) {
  tensors[value] = tensor;
  if (Node *node = tensor.edge->producer; node && node->origin == origin)
    node->isPart = false;
  if (tensor.edge->preferredName.empty() && hasKnownShape(value.getType()) &&
      tensor.shape == shapeOf(value))
    if (SmallVector<StringRef> names = tensorNames(value); !names.empty())
      tensor.edge->preferredName = names.front();
}

/// The passes leave broadcasts of constants and their views, which here would cost nodes.
Tensor Writer::fold(Operation *op) {
  Value result = op->getResult(0);
  if (std::optional<Array> array = Array::ofConstant(result))
    return constant(*array);
  Shape shape = shapeOf(result);
  // Runtimes differ on the shapes of empty results. A dynamic dimension is left to broadcasting.
  if (llvm::is_contained(shape, 0)) {
    // In a subgraph, ONNX Runtime's optimiser takes an empty constant for a zero that it may drop.
    for (Value operand : op->getOperands())
      if (operand.getType() == result.getType())
        return compact(operand);
    auto sizes = llvm::map_to_vector(shape, [](const Dim &x) { return x.constant().value_or(1); });
    return constant(Array(sizes, elementTypeOf(result)));
  }
  auto isSmallConstant = [&](Value operand) {
    return isWorthStoring(shapeOf(operand)) && tensors.contains(operand) &&
           tensors[operand].constant();
  };
  if (isa<BroadcastOp, ReshapeOp, IotaOp, DequantizeOp>(op) || !isWorthStoring(shape) ||
      !llvm::all_of(op->getOperands(), isSmallConstant))
    return {};
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value x) { return full(x).constant(); });
  // An op that fails is written as it is, and fails when the model runs.
  ScopedDiagnosticHandler silence(op->getContext(), [](Diagnostic &) { return success(); });
  FailureOr<Array> array = evaluate(op, operands);
  return succeeded(array) ? constant(*array) : Tensor();
}

Tensor Writer::compact(Value value) {
  if (auto op = value.getDefiningOp<ExtentsOp>(); op && !tensors.contains(value))
    tensors[value] = writeExtents(*this, op);
  return tensors.at(value);
}

Tensor Writer::full(Value value) {
  if (!value)
    return {};
  Tensor x = compact(value);
  return hasKnownShape(value.getType()) ? expand(*this, x, shapeOf(value)) : x;
}

Tensor Writer::matrices(Value value) {
  Tensor x = compact(value);
  Shape shape = withRank(x.shape, std::max<int64_t>(x.rank(), 2));
  llvm::copy(ArrayRef<Dim>(shapeOf(value)).take_back(2), shape.end() - 2);
  return expand(*this, x, shape);
}

} // namespace tinsmith::exporter
