// Picks the generator for a kernel.
#include "Generators.h"

using namespace mlir;

namespace tinsmith::cpu {

KernelCode generateKernel(tin::KernelOp kernel, const Target &target, StringRef symbol,
                          bool tuned) {
  KernelBuilder builder(kernel, target, symbol);
  if (tin::product(tin::shapeOf(kernel)) == 0)
    return builder.finish(/*isTuned=*/false);

  Operation *anchor = kernel.getAnchor();
  bool isTuned =
      anchor && (tryRowNormalization(builder, anchor) || tryScan(builder, anchor) ||
                 trySort(builder, anchor) || tryScatter(builder, anchor) ||
                 (tuned && (tryWindow(builder, anchor) || tryContraction(builder, anchor) ||
                            tryRowReduction(builder, anchor))));
  if (!isTuned)
    emitGeneric(builder, anchor);
  return builder.finish(isTuned);
}

} // namespace tinsmith::cpu
