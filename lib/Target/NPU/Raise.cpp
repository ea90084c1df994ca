// The pass that restores the ops that a model or the importer spells out, and that NPUs have.
#include "Patterns.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"
#include "tinsmith/Target/NPU/Passes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::npu {

#define GEN_PASS_DEF_RAISEPASS
#include "tinsmith/Target/NPU/Passes.h.inc"

namespace {

/// Takes the views off a value, outermost first.
SmallVector<Operation *> peelViews(Value &value) {
  SmallVector<Operation *> views;
  for (; value.getDefiningOp() && isView(value.getDefiningOp());
       value = views.back()->getOperand(0))
    views.push_back(value.getDefiningOp());
  return views;
}

Value underViews(GraphBuilder &graph, Value value, ArrayRef<Operation *> views) {
  for (Operation *view : llvm::reverse(views)) {
    Operation *copy = graph.builder.clone(*view);
    copy->setOperand(0, value);
    Type element = elementTypeOf(value);
    value = copy->getResult(0);
    value.setType(tensorType(shapeOf(value), element));
  }
  return value;
}

/// `cast(bytes) - cast(zero point)` as a dequantize, or null. `axis` is that of the scales.
Value uncentre(GraphBuilder &graph, Value centred, Value scales, int64_t axis) {
  SmallVector<Operation *> views = peelViews(centred);
  auto difference = centred.getDefiningOp<SubOp>();
  auto bytes = difference ? difference.getLhs().getDefiningOp<CastOp>() : nullptr;
  if (!bytes || !holdsInt8(bytes.getInput()))
    return {};
  Value data = underViews(graph, bytes.getInput(), views);
  Value zero = underViews(graph, difference.getRhs(), views);
  Shape shape = shapeOf(data);
  if (product(shapeOf(scales)) != 1 && product(shapeOf(scales)) != shape[axis])
    return {};
  std::optional<Array> zeros = compactConstant(graph.cast(zero, elementTypeOf(data)));
  if (!zeros)
    return {};
  Value scale = graph.broadcastAlong(scales, axis, shape);
  return graph.create<DequantizeOp>(scale.getType(), data, scale,
                                    graph.broadcast(graph.constant(*zeros), shape));
}

Value raiseIntegerProduct(GraphBuilder &graph, QuantizeOp op) {
  auto scaled = op.getInput().getDefiningOp<MulOp>();
  auto sums = scaled ? scaled.getLhs().getDefiningOp<CastOp>() : nullptr;
  auto factor = sums ? beforeBroadcast(scaled.getRhs()).getDefiningOp<DivOp>() : nullptr;
  auto unit = factor ? factor.getLhs().getDefiningOp<MulOp>() : nullptr;
  if (!unit || uniformValue(op.getScale()) != 1 || !elementTypeOf(scaled).isF32())
    return {};
  std::optional<double> inputScale = uniformValue(unit.getLhs());
  std::optional<double> resultScale = uniformValue(factor.getRhs());
  Value integers = sums.getInput();
  SmallVector<Operation *> views = peelViews(integers);
  Operation *layer = integers.getDefiningOp();
  std::optional<Array> weightScales = compactConstant(unit.getRhs());
  if (!inputScale || !resultScale || !weightScales || !isa_and_present<ConvOp, MatMulOp>(layer))
    return {};
  // The scales must run along the result's channels.
  auto conv = dyn_cast<ConvOp>(layer);
  int64_t fromEnd = conv && !conv.getChannelsLast() ? rankOf(conv) - 1 : 1;
  ArrayRef<int64_t> extents = weightScales->shape();
  if (weightScales->size() > 1 && (!views.empty() || int64_t(extents.size()) < fromEnd ||
                                   extents.end()[-fromEnd] != weightScales->size()))
    return {};

  Type f32 = graph.builder.getF32Type();
  Value scales = graph.constant(weightScales->reshaped(weightScales->size()));
  Value input = uncentre(graph, layer->getOperand(0), graph.scalar(*inputScale, f32), 0);
  Value weight =
      uncentre(graph, layer->getOperand(1), scales, conv ? 0 : rankOf(layer->getOperand(1)) - 1);
  if (!input || !weight)
    return {};
  Value bias = conv ? conv.getBias() : nullptr;
  if (bias)
    bias = graph.binary<MulOp>(graph.cast(bias, f32), graph.binary<MulOp>(scales, *inputScale));
  Value real = conv ? graph.conv(input, weight, bias, conv.getWindow(), conv.getGroups())
                    : graph.matmul(input, weight);
  real = underViews(graph, real, views);
  Value scale = graph.splat(*resultScale, real);
  return graph.create<QuantizeOp>(op.getType(), real, scale, op.getZeroPoint());
}

/// Some models upsample with Expand and Reshape, as PyTorch's `repeat_interleave` does. Unlike the
/// reshapes, a gather lets a transpose through.
Value raiseRepeats(GraphBuilder &graph, ReshapeOp op) {
  auto broadcast = op.getInput().getDefiningOp<BroadcastOp>();
  if (!broadcast || !op.getType().hasStaticShape() || !broadcast.getType().hasStaticShape() ||
      rankOf(op) > kHighestRank || rankOf(broadcast) != rankOf(broadcast.getInput()) ||
      isConstant(op))
    return {};
  Ints from = extentsOf(broadcast.getInput()), to = extentsOf(broadcast), whole = extentsOf(op);
  Ints counts(whole.size(), 1), once = whole;
  for (size_t i = 0; i < to.size(); ++i) {
    if (from[i] == to[i])
      continue;
    auto axes = llvm::seq(whole.size());
    auto axis = llvm::find_if(axes, [&](size_t a) {
      return llvm::product_of(ArrayRef(whole).drop_front(a + 1)) ==
             llvm::product_of(ArrayRef(to).drop_front(i + 1));
    });
    if (axis == axes.end() || to[i] == 0 || whole[*axis] % to[i] != 0 || whole[*axis] <= to[i])
      return {};
    counts[*axis] = to[i];
    once[*axis] /= to[i];
  }
  Value result = graph.reshape(broadcast.getInput(), toShape(once));
  for (auto [axis, count] : llvm::enumerate(counts)) {
    if (count == 1)
      continue;
    Array indices({whole[axis]}, graph.builder.getI64Type());
    for (int64_t i = 0; i < indices.size(); ++i)
      indices.setInteger(i, i / count);
    result = graph.gather(result, graph.constant(indices), int64_t(axis));
  }
  return result;
}

struct RaisePass : impl::RaisePassBase<RaisePass> {
  void runOnOperation() override {
    applyRules(getOperation(), {rule(raiseIntegerProduct), rule(raiseRepeats)});
  }
};

} // namespace
} // namespace tinsmith::npu
