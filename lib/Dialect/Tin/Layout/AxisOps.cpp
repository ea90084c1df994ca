// The ops that work the same under any order of their axes.
#include "AxisOps.h"

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tinsmith::tin {

unsigned countAlignedOperands(Operation *op) {
  if (isa<ElementwiseOp, ConcatOp, GatherElementsOp>(op))
    return op->getNumOperands();
  if (auto gather = dyn_cast<GatherOp>(op))
    return rankOf(gather.getIndices()) == 1;
  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    return rankOf(broadcast.getInput()) == rankOf(broadcast);
  return isa<ReduceOp, ArgReduceOp, ScanOp, SoftmaxOp, BatchNormOp, SliceOp, PadOp, ResizeOp>(op);
}

void permuteAxisAttributes(Operation *op, ArrayRef<int64_t> permutation) {
  SmallVector<int64_t> newAxis = invertPermutationVector(permutation);
  auto permuteDims = [&](ArrayRef<Dim> dims) {
    return DimsAttr::get(op->getContext(), Shape(applyPermutation(dims, permutation)));
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case<ArgReduceOp, ScanOp, SoftmaxOp, BatchNormOp, ConcatOp, GatherOp, GatherElementsOp>(
          [&](auto along) { along.setAxis(newAxis[along.getAxis()]); })
      .Case([&](ReduceOp reduce) {
        auto axes = llvm::map_to_vector(reduce.getAxes(), [&](int64_t a) { return newAxis[a]; });
        llvm::sort(axes);
        reduce.setAxes(axes);
      })
      .Case([&](SliceOp slice) {
        slice.setStartsAttr(permuteDims(slice.getStarts()));
        slice.setSteps(applyPermutation(slice.getSteps(), permutation));
      })
      .Case([&](ResizeOp resize) {
        resize.setSizesAttr(permuteDims(resize.getSizes()));
        if (std::optional<ArrayRef<float>> scales = resize.getScales())
          resize.setScales(applyPermutation(*scales, permutation));
      })
      .Case([&](PadOp pad) { pad.setLowAttr(permuteDims(pad.getLow())); });
}

} // namespace tinsmith::tin
