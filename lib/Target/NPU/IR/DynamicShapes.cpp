// The shapes of a graph that serves for more sizes than those in its types.
#include "tinsmith/Target/NPU/IR/DynamicShapes.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using tinsmith::tin::Array;

namespace tinsmith::npu {

bool isDynamic(ops::GraphOp graph) { return graph->hasAttr(kExtentsAttr); }

tin::Shape dynamicShapeOf(Tensor tensor) {
  auto graph = cast<ops::GraphOp>(tensor.getParentBlock()->getParentOp());
  if (!isDynamic(graph))
    return tin::toShape(tensor.shape());
  Attribute given;
  if (Operation *op = tensor.getDefiningOp()) {
    given = op->getAttr(kExtentsAttr);
  } else if (auto all = graph->getAttrOfType<ArrayAttr>(kExtentsAttr);
             all && all.size() == graph.inputValues().size()) {
    given = all[cast<BlockArgument>(Value(tensor)).getArgNumber()];
  }
  auto extents = dyn_cast_if_present<tin::DimsAttr>(given);
  expect(extents && int64_t(extents.getDims().size()) == tensor.rank(), "a tensor lacks its ",
         kExtentsAttr, "; edit a graph only if it was lowered with --shape");
  return tin::Shape(extents.getDims());
}

Ints leastShapeOf(ArrayRef<tin::Dim> shape) {
  return Ints(llvm::map_range(shape, [](const tin::Dim &extent) {
    return *extent.substitute([](StringRef) { return tin::Dim(1); }).constant();
  }));
}

SmallVector<std::string> symbolsOf(const tin::Dim &extent) {
  SmallVector<std::string> names;
  for (const tin::Dim::Term &term : extent.terms())
    for (const tin::Dim::AtomRef &factor : term.factors)
      names.push_back(factor->name);
  return names;
}

Array cutOrRepeated(const Array &array, ArrayRef<int64_t> shape) {
  Array result(shape, array.elementType());
  int64_t bytes = tin::elementBytes(array.elementType());
  SmallVector<int64_t> from = computeStrides(array.shape()), to = computeStrides(shape);
  std::byte *next = result.mutableBytes();
  for (int64_t i = 0; i < result.size(); ++i) {
    int64_t source = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      source += i / to[axis] % shape[axis] % array.shape()[axis] * from[axis];
    next = std::copy_n(array.bytes() + source * bytes, bytes, next);
  }
  return result;
}

bool haveSameBytes(const Array &a, const Array &b) {
  return a.shape() == b.shape() && std::equal(a.bytes(), a.bytes() + a.byteSize(), b.bytes());
}

bool repeatsAlong(Tensor constant, int64_t axis) {
  Ints once(constant.shape());
  once[axis] = 1;
  return haveSameBytes(cutOrRepeated(cutOrRepeated(constant.data(), once), constant.shape()),
                       constant.data());
}

} // namespace tinsmith::npu
