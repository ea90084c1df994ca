// Picks the generator for a shader, and holds the generic path: a thread for each vector.
#include "Generators.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::vulkan {
namespace {

void emitGeneric(ShaderBuilder &builder, Operation *anchor) {
  Value tensor = anchor ? anchor->getResult(0) : builder.kernel.getYielded();
  // The shape before a final reshape is the one in which indices are simple.
  while (!anchor && tensor.getDefiningOp<ReshapeOp>())
    tensor = tensor.getDefiningOp()->getOperand(0);
  Shape shape = shapeOf(tensor);
  auto scan = dyn_cast_if_present<ScanOp>(anchor);
  if (scan)
    shape[scan.getAxis()] = 1;

  size_t axis = shape.size();
  while (axis > 0 && shape[axis - 1] == 1)
    --axis;
  bool isVectorised = axis > 0 && mod(shape[axis - 1], kLanes) == 0;
  Lanes lanes = isVectorised ? Lanes::full(kLanes) : Lanes();
  if (isVectorised)
    shape[axis - 1] = floorDiv(shape[axis - 1], kLanes);
  builder.forEachItem(product(shape), [&](const Dim &item) {
    Shape index = delinearize(item, shape);
    if (isVectorised)
      index[axis - 1] = index[axis - 1] * kLanes + lanes.variable;
    if (scan)
      kernels::emitScan(builder.emitter, scan, index, lanes);
    else
      builder.emitter.finish(tensor, builder.emitter.element(tensor, index, lanes), index, lanes);
  });
}

} // namespace

ShaderCode generateShader(KernelOp kernel, const Variant &variant, bool tuned) {
  ShaderBuilder builder(kernel, variant);
  if (product(shapeOf(kernel)) == 0)
    return builder.finish();
  Operation *anchor = kernel.getAnchor();
  bool isDone =
      anchor && (tryRowNormalization(builder, anchor) ||
                 (tuned && (tryDepthwise(builder, anchor) || tryContraction(builder, anchor) ||
                            tryAttention(builder, anchor) || tryReduction(builder, anchor))));
  if (!isDone)
    emitGeneric(builder, anchor);
  return builder.finish();
}

} // namespace tinsmith::vulkan
