// Runs the generator that a lowering names, and holds the generic path: a thread for each vector.
#include "Generators.h"

#include "Workgroup.h"

#include "tinsmith/Conversion/Kernels/Constraints.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::vulkan {
namespace {

void emitGeneric(ShaderBuilder &builder, const LoweringSpec &) {
  Operation *anchor = builder.kernel.getAnchor();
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
  emitItems(builder, product(shape), [&](const Dim &item) {
    Shape index = delinearize(item, shape);
    if (isVectorised)
      index[axis - 1] = index[axis - 1] * kLanes + lanes.variable;
    if (scan)
      kernels::emitScan(builder.emitter, scan, index, lanes);
    else
      builder.emitter.finish(tensor, builder.emitter.element(tensor, index, lanes), index, lanes);
  });
}

Generator *generatorOf(LoweringAttr lowering) {
  switch (lowering.getMethod()) {
  case LoweringMethod::Gemm:
    return emitGemm;
  case LoweringMethod::Window:
    return emitDepthwise;
  case LoweringMethod::Attention:
    return lowering.getInstruction() ? emitMatrixAttention : emitAttention;
  case LoweringMethod::DecodeAttention:
    return emitDecodeAttention;
  case LoweringMethod::BlockGemm:
    return emitBlockGemm;
  case LoweringMethod::Sort:
    return emitSort;
  case LoweringMethod::Scatter:
    return emitScatter;
  case LoweringMethod::Reduction:
    return emitWorkgroupReduction;
  case LoweringMethod::Normalization:
    return emitNormalization;
  default:
    return emitGeneric;
  }
}

/// Whether one thread may have tens of thousands of terms.
bool mayLoopForLong(Operation *anchor) {
  constexpr int64_t kFewTerms = 1 << 12;
  if (auto scatter = dyn_cast_if_present<ScatterOp>(anchor))
    return !provablyAtMost(shapeOf(scatter.getIndices())[0], kFewTerms);
  if (auto scan = dyn_cast_if_present<ScanOp>(anchor))
    return !provablyAtMost(shapeOf(scan)[scan.getAxis()], kFewTerms);
  if (auto sort = dyn_cast_if_present<ArgSortOp>(anchor))
    return !provablyAtMost(shapeOf(sort.getInput()).back(), kFewTerms);
  if (!anchor)
    return false;
  Shape result = shapeOf(anchor->getResult(0));
  std::optional<int64_t> rowAxis =
      llvm::TypeSwitch<Operation *, std::optional<int64_t>>(anchor)
          .Case<SoftmaxOp, LayerNormOp, RmsNormOp>([](auto norm) { return norm.getAxis(); })
          .Default(std::nullopt);
  if (rowAxis)
    return !provablyAtMost(product(ArrayRef<Dim>(result).drop_front(*rowAxis)), kFewTerms);
  // A contraction has two operations for each term, and only a few loops around them.
  int64_t fewOperations = isa<ConvOp, MatMulOp, BlockMatMulOp>(anchor) ? 8 * kFewTerms : kFewTerms;
  return !provablyAtMost(cast<AnchorOp>(anchor).countOperations(), fewOperations * product(result));
}

} // namespace

ShaderCode generateShader(KernelOp kernel, LoweringAttr lowering, const Variant &variant,
                          StringRef name) {
  ShaderBuilder builder(kernel, variant, name);
  if (!kernels::isEmpty(kernel))
    generatorOf(lowering)(builder, LoweringSpec::of(lowering));
  if (!kernels::isEmpty(kernel) && mayLoopForLong(kernel.getAnchor()))
    builder.checkLoopsFinished();
  return builder.finish();
}

} // namespace tinsmith::vulkan
