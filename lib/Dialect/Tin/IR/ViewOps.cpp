// The index maps of the views.
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tinsmith::tin {

/// Maps an index between two shapes of one tensor. Runs of axes with equal products map apart,
/// which keeps the divisions few and small.
static Shape reshapeIndex(ArrayRef<Dim> index, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  Shape result;
  while (!to.empty()) {
    size_t fromCount = from.size(), toCount = to.size();
    for (size_t i = 1; i <= from.size() && fromCount == from.size(); ++i) {
      Dim elements = product(from.take_front(i));
      for (size_t j = 1; j < to.size(); ++j)
        if (product(to.take_front(j)) == elements && i < from.size()) {
          fromCount = i;
          toCount = j;
          break;
        }
    }
    Dim position = linearize(index.take_front(fromCount), denseStrides(from.take_front(fromCount)));
    result.append(delinearize(position, to.take_front(toCount)));
    index = index.drop_front(fromCount);
    from = from.drop_front(fromCount);
    to = to.drop_front(toCount);
  }
  return result;
}

Shape ReshapeOp::getOperandIndex(ArrayRef<Dim> index) {
  return reshapeIndex(index, shapeOf(*this), shapeOf(getInput()));
}

Shape ReshapeOp::getResultIndex(ArrayRef<Dim> index) {
  return reshapeIndex(index, shapeOf(getInput()), shapeOf(*this));
}

Shape TransposeOp::getOperandIndex(ArrayRef<Dim> index) {
  return Shape(applyPermutation(index, invertPermutationVector(getPermutation())));
}

Shape TransposeOp::getResultIndex(ArrayRef<Dim> index) {
  return Shape(applyPermutation(index, getPermutation()));
}

Shape SliceOp::getOperandIndex(ArrayRef<Dim> index) {
  Shape mapped(index);
  for (auto [at, start, step] : llvm::zip_equal(mapped, getStarts(), getSteps()))
    at = start + at * step;
  return mapped;
}

Shape BroadcastOp::getOperandIndex(ArrayRef<Dim> index) {
  Shape input = shapeOf(getInput()), result = shapeOf(*this), mapped(index.take_back(input.size()));
  for (auto [at, from, to] :
       llvm::zip_equal(mapped, input, ArrayRef(result).take_back(input.size())))
    if (from != to)
      at *= min(from - 1, 1); // 0 where the extent is 1, and 1 where it is the result's.
  return mapped;
}

} // namespace tinsmith::tin
