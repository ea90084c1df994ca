// What is done to a legal graph as a whole, just before it is written.
#include "Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tinsmith::npu::ops;

namespace tinsmith::npu {
namespace {

bool flipsSignedness(ConvertOp op) {
  Encoding out = Tensor(op.getResult()).encoding();
  return out.is8Bit() && Tensor(op.getInput()).encoding() == out.flipped();
}

Tensor cancelFlips(Builder &, ConvertOp op) {
  auto first = op.getInput().getDefiningOp<ConvertOp>();
  return first && flipsSignedness(op) && flipsSignedness(first) ? first.getInput() : Value();
}

Tensor mergeTransposes(Builder &b, TransposeOp op) {
  if (isIdentityPermutation(op.getPermutation()))
    return op.getInput();
  auto first = op.getInput().getDefiningOp<TransposeOp>();
  if (!first)
    return {};
  Tensor y = op.getResult();
  return b.create<TransposeOp>(y.shape(), y.encoding(), first.getInput(),
                               applyPermutation(first.getPermutation(), op.getPermutation()));
}

Tensor mergeReshapes(Builder &b, ReshapeOp op) {
  Tensor x = op.getInput(), y = op.getResult();
  if (auto first = x.getDefiningOp<ReshapeOp>())
    return b.copy(op, first.getInput());
  return x.shape() == y.shape() && x.encoding() == y.encoding() ? x : Tensor();
}

/// Whether a pad's elements are those that a window puts in place of its own pads.
bool padsAsWindowDoes(PadOp pad, Operation *window) {
  Encoding encoding = dataEncodingOf(pad);
  if (isa<MaxPoolOp>(window))
    return encoding.isQuantized() ? encoding.level(pad.getFill()) == encoding.lowest()
                                  : pad.getFill() == -HUGE_VAL;
  return kindOf(pad) == Kind::Pad && !isa<AveragePoolOp>(window);
}

/// Vela merges a pad into the window after it, even where it then fails on the stride. LiteRT's GPU
/// does so even where that changes the result. So a copy goes between them.
Tensor keepPadApart(Builder &b, Operation *op) {
  auto pad = op->getOperand(0).getDefiningOp<PadOp>();
  if (!pad)
    return {};
  // The reader of the whole file decides, wherever the op runs.
  const Capabilities &npu = b.target.npu;
  Builder copier(b.builder, pad.getLoc(), b.target, Flags::of(pad));
  Tensor padded = pad.getResult(), other;
  if (kindOf(pad) == Kind::Pad && llvm::max_element(windowOf(op).strides)[0] > npu.paddedStride) {
    copier.location = b.builder.getUnknownLoc();
    other = padded;
  } else if (npu.family == Family::Tflite && !padsAsWindowDoes(pad, op)) {
    other = copier.encode(b.floatArray(Ints(4, 1), -HUGE_VAL), padded.encoding());
  } else {
    return {};
  }
  Tensors operands(op->getOperands());
  operands[0] = copier.binary(Kind::Max, padded, other, padded.encoding());
  return b.copy(op, operands);
}

} // namespace

void addPadRules(Rules &rules) {
  rules.addFor<ConvOp, DepthwiseOp, MaxPoolOp, AveragePoolOp>(keepPadApart);
}

void finalize(GraphOp graph) {
  Target target = targetOf(graph);
  Legalizer(graph.getContext(), target, [](Rules &rules) {
    rules.add(cancelFlips);
    rules.add(mergeTransposes);
    rules.add(mergeReshapes);
    addPadRules(rules);
  }).rewrite(*graph.getBody());

  OpBuilder builder(graph.getBody()->getTerminator());
  DenseSet<Value> taken;
  for (OpOperand &output : graph.getBody()->getTerminator()->getOpOperands())
    if (Tensor y = output.get(); !y.getDefiningOp() || y.isConstant() || !taken.insert(y).second)
      output.set(ReshapeOp::create(builder, builder.getUnknownLoc(), y.getType(), y));
  eraseDeadOps(*graph.getBody());
}

} // namespace tinsmith::npu
