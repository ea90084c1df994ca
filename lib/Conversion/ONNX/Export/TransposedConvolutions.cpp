// Folds scales and biases into a ConvTranspose, which the passes leave as it is.
#include "Writer.h"

#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"
#include "tinsmith/Dialect/Tin/Simplify/Precision.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {

Tensor fuseIntoConvTranspose(Writer &w, Value x, const Tensor &factor, const Tensor &offset) {
  const Node *node = soleProducer<OpaqueOp>(x) || soleProducer<ConvTransposeOp>(x)
                         ? w.compact(x).from("ConvTranspose")
                         : nullptr;
  auto isPerChannel = [&](const Tensor &parameter) {
    return !parameter || (parameter.constant() &&
                          product(parameter.shape) == withRank(parameter.shape, rankOf(x))[1]);
  };
  if (!node || !isPerChannel(factor) || !isPerChannel(offset) ||
      !llvm::all_of(llvm::drop_begin(node->inputs), [](auto &t) { return !t || t.constant(); }))
    return {};
  auto at = [](const Tensor &parameter, int64_t channel, double otherwise) {
    return parameter ? parameter.constant().getFloat(channel % parameter.constant().size())
                     : otherwise;
  };
  // The weight is `[inputs, outputs / groups, kernel...]`.
  const Array &old = node->inputs[1].constant();
  int64_t groups = node->attribute("group") ? node->attribute("group")->i() : 1;
  int64_t perGroup = old.shape()[1], taps = ShapedType::getNumElements(old.shape().drop_front(2));
  Array weight(old.shape(), old.elementType()), bias({groups * perGroup}, old.elementType());
  std::vector<ScaledChannel> scaled(bias.size());
  for (int64_t i = 0; i < weight.size(); ++i) {
    int64_t channel = i / (weight.size() / groups) * perGroup + i / taps % perGroup;
    weight.setFloat(i, old.getFloat(i) * at(factor, channel, 1));
    if (!std::isfinite(weight.getFloat(i)))
      return {};
    double largest = std::max(scaled[channel].before, std::abs(old.getFloat(i)));
    scaled[channel] = {largest, largest * std::abs(at(factor, channel, 1))};
  }
  Tensor oldBias = node->inputs.size() > 2 ? node->inputs[2] : Tensor();
  std::vector<MergedBias> biases;
  for (int64_t i = 0; i < bias.size(); ++i) {
    double own = at(oldBias, i, 0) * at(factor, i, 1);
    bias.setFloat(i, own + at(offset, i, 0));
    biases.push_back({own, at(offset, i, 0), bias.getFloat(i)});
  }
  Value result = x.user_begin()->getResult(0);
  if ((holdsRoundNumbers(x.getDefiningOp()->getOperand(1)) && lastBitMatters(result)) ||
      !canMergeBiases(biases, result) ||
      !canScaleWeights(scaled, old.elementType(), [&] { return channelsAreReadAlone(result); }))
    return {};
  w.origin = node->origin;
  Node fused{.proto = node->proto,
             .inputs = {node->inputs[0], w.constant(weight), w.constant(bias)}};
  return w.insert(std::move(fused), x.getType()).front();
}

} // namespace tinsmith::exporter
