// The passes that fit a graph to the CPU's kernels.
#include "Legalize.h"

#include "tinsmith/Conversion/Integer/Passes.h"
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"
#include "tinsmith/Target/CPU/Compile.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

#define GEN_PASS_DECL
#include "tinsmith/Target/CPU/Passes.h.inc"
#define GEN_PASS_DEF_LEGALIZETYPESPASS
#define GEN_PASS_DEF_PREPAREKERNELSPASS
#define GEN_PASS_REGISTRATION
#include "tinsmith/Target/CPU/Passes.h.inc"

namespace {

constexpr int64_t kMostChannelsToPad = 4;

bool isHalf(Value tensor) {
  auto type = dyn_cast<ShapedType>(tensor.getType());
  return type && (type.getElementType().isF16() || type.getElementType().isBF16());
}

bool computesOnHalves(Operation *op) {
  bool computes = isAnchor(op) || (isa<ElementwiseOp>(op) && !isa<CastOp, SelectOp>(op));
  return computes && llvm::any_of(op->getOperands(), isHalf);
}

bool isAcrossRows(SoftmaxOp softmax) {
  return product(ArrayRef<Dim>(shapeOf(softmax)).drop_front(softmax.getAxis() + 1)) != 1;
}

void computeInSingles(Operation *op) {
  OpBuilder builder(op);
  GraphBuilder graph(builder, op->getLoc());
  Type f32 = builder.getF32Type();
  for (OpOperand &operand : op->getOpOperands())
    if (isHalf(operand.get()))
      operand.set(graph.cast(operand.get(), f32));
  Value result = op->getResult(0);
  if (!isHalf(result))
    return;
  Type half = elementTypeOf(result);
  result.setType(tensorType(shapeOf(result), f32));
  builder.setInsertionPointAfter(op);
  Value rounded = graph.cast(result, half);
  result.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
}

struct LegalizeTypesPass : impl::LegalizeTypesPassBase<LegalizeTypesPass> {
  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps()))
      if (computesOnHalves(&op))
        computeInSingles(&op);
  }
};

void moveAxisLast(SoftmaxOp op) {
  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  auto order = llvm::to_vector(llvm::seq(rankOf(op)));
  std::rotate(order.begin() + op.getAxis(), order.begin() + op.getAxis() + 1, order.end());
  Value rows = graph.transpose(op.getInput(), order);
  rows = graph.create<SoftmaxOp>(rows.getType(), rows, rankOf(op) - 1, op.getLog());
  op.replaceAllUsesWith(graph.transpose(rows, invertPermutationVector(order)));
  op.erase();
}

/// The same for bytes. The channels are filled up to one word, which is what a product reads.
void padBytesExplicitly(ConvOp conv, WidenOp input, WidenOp weight) {
  Window window = conv.getWindow();
  Shape low(rankOf(input), 0), high = low, extra = low, none(window.size(), 0);
  std::optional<double> zeroPoint = uniformValue(input.getZeroPoint());
  std::optional<double> weightZeroPoint = uniformValue(weight.getZeroPoint());
  extra[1] = high[window.channelAxis()] = kMostChannelsToPad - shapeOf(weight)[1];
  if (!zeroPoint || !weightZeroPoint || conv.getGroups() != 1 || !provablyNonNegative(extra[1]))
    return;
  OpBuilder builder(conv);
  GraphBuilder graph(builder, conv.getLoc());
  auto padded = [&](WidenOp op, double fill, ArrayRef<Dim> before, ArrayRef<Dim> after) {
    Value zero = graph.scalar(fill, elementTypeOf(op.getInput()));
    Value bytes = graph.pad(op.getInput(), before, after, PadMode::Constant, zero);
    return graph.create<WidenOp>(tensorType(shapeOf(bytes), elementTypeOf(op)), bytes,
                                 graph.broadcast(zero, shapeOf(bytes)));
  };
  conv.getWeightMutable().assign(padded(weight, *weightZeroPoint, low, extra));
  for (size_t i = 0; i < window.size(); ++i) {
    low[window.axis(i)] = window.padsLow[i];
    high[window.axis(i)] = window.padsHigh[i];
  }
  conv.getInputMutable().assign(padded(input, *zeroPoint, low, high));
  conv.setPadsLowAttr(DimsAttr::get(conv.getContext(), none));
  conv.setPadsHighAttr(conv.getPadsLowAttr());
}

void padExplicitly(ConvOp conv) {
  if (auto bytes = conv.getInput().getDefiningOp<WidenOp>()) {
    if (auto weight = conv.getWeight().getDefiningOp<WidenOp>())
      padBytesExplicitly(conv, bytes, weight);
    return;
  }
  Window window = conv.getWindow();
  Value input = conv.getInput();
  Shape low(rankOf(input), 0), high = low, none(window.size(), 0);
  if (!provablyAtMost(shapeOf(input)[window.channelAxis()], kMostChannelsToPad) ||
      conv.getGroups() != 1 || (window.padsLow == none && window.padsHigh == none))
    return;

  auto order = llvm::to_vector(llvm::seq(rankOf(input)));
  if (auto transpose = input.getDefiningOp<TransposeOp>()) {
    order = llvm::to_vector(transpose.getPermutation());
    input = transpose.getInput();
  }
  for (size_t i = 0; i < window.size(); ++i) {
    low[order[window.axis(i)]] = window.padsLow[i];
    high[order[window.axis(i)]] = window.padsHigh[i];
  }
  OpBuilder builder(conv);
  GraphBuilder graph(builder, conv.getLoc());
  conv.getInputMutable().assign(graph.transpose(graph.pad(input, low, high), order));
  conv.setPadsLowAttr(DimsAttr::get(conv.getContext(), none));
  conv.setPadsHighAttr(conv.getPadsLowAttr());
}

struct PrepareKernelsPass : impl::PrepareKernelsPassBase<PrepareKernelsPass> {
  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps())) {
      if (auto conv = dyn_cast<ConvOp>(op))
        padExplicitly(conv);
      else if (auto softmax = dyn_cast<SoftmaxOp>(op); softmax && isAcrossRows(softmax))
        moveAxisLast(softmax);
    }
  }
};

} // namespace

bool isLegal(Operation *op) {
  auto softmax = dyn_cast<SoftmaxOp>(op);
  return !computesOnHalves(op) && !(softmax && isAcrossRows(softmax));
}

void buildLegalizePipeline(OpPassManager &passes) {
  OpPassManager &functions = passes.nest<func::FuncOp>();
  // Tiles and reorgs are left to the layout phase, which folds them into their neighbours.
  functions.addPass(createDecomposePass(
      {{"softmax", "layer_norm", "rms_norm", "tile", "space_to_depth", "depth_to_space"}}));
  functions.addPass(createLegalizeTypesPass());
  functions.addPass(createFoldConstantsPass());
}

void buildPrepareKernelsPipeline(OpPassManager &passes) {
  OpPassManager &functions = passes.nest<func::FuncOp>();
  functions.addPass(integer::createLowerToIntegersPass());
  functions.addPass(createPrepareKernelsPass());
  functions.addPass(createFoldConstantsPass());
  functions.addPass(integer::createPackWeightsPass());
  functions.addPass(createCSEPass());
}

void registerPasses() { registerCpuPasses(); }

} // namespace tinsmith::cpu
