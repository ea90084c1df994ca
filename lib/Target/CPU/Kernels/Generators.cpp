// Picks the generator for a kernel.
#include "Generators.h"

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/Float16Range.h"

using namespace mlir;

namespace tinsmith::cpu {

bool hasHugeWeights(tin::KernelOp kernel) {
  return llvm::any_of(kernel.getInputs(), [](Value input) {
    auto constant = input.getDefiningOp<tin::ConstantOp>();
    if (!constant || !tin::elementTypeOf(input).isF32())
      return false;
    tin::Array weights = tin::Array::fromAttribute(constant.getValue());
    // Biases are not narrowed, so they may be tiny.
    return (tin::rankOf(input) > 1 && !tin::fitsFloat16(weights)) ||
           !llvm::all_of(weights.values<float>(),
                         [](float x) { return std::abs(x) <= tin::kLargestFloat16; });
  });
}

KernelCode generateKernel(tin::KernelOp kernel, const Settings &settings, StringRef symbol,
                          std::optional<Stage> stage) {
  KernelBuilder builder(kernel, settings, symbol, std::move(stage));
  if (tin::product(tin::shapeOf(kernel)) == 0)
    return builder.finish(/*isTuned=*/false);

  Operation *anchor = kernel.getAnchor();
  bool isTuned =
      anchor &&
      (tryRowNormalization(builder, anchor) || tryScan(builder, anchor) ||
       trySort(builder, anchor) || tryScatter(builder, anchor) ||
       (settings.tuned && (tryAttention(builder, anchor) || tryWindow(builder, anchor) ||
                           tryContraction(builder, anchor) || tryRowReduction(builder, anchor))));
  if (!isTuned)
    emitGeneric(builder, anchor);
  return builder.finish(isTuned);
}

} // namespace tinsmith::cpu
