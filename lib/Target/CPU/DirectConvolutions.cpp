// Chooses the convolutions that must not take Winograd's method.
#include "Kernels/Generators.h"
#include "Passes.h"

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

#define GEN_PASS_DEF_MARKDIRECTCONVOLUTIONSPASS
#include "tinsmith/Target/CPU/Passes.h.inc"

namespace {

/// With the largest input that the kernel transforms, a larger weight could overflow.
constexpr float kLargestWeight = 0x1p40F;
/// A weight is an outlier if it is this many times larger than all but a small share of them.
constexpr float kOutlierRatio = 4096;
constexpr double kSmallShare = 0.02;

/// The transform mixes a filter's taps, so such a weight would reach the results for which it lies
/// in the padding.
bool hasOutlier(ArrayRef<float> weights) {
  float largest = 0;
  for (float weight : weights) {
    if (!(std::abs(weight) <= kLargestWeight))
      return true;
    largest = std::max(largest, std::abs(weight));
  }
  auto countAbove = [&](float size) {
    return double(llvm::count_if(weights, [=](float x) { return std::abs(x) > size; }));
  };
  return countAbove(largest / kOutlierRatio) < kSmallShare * countAbove(0);
}

/// The constant that a weight is a view of.
std::optional<Array> storedWeights(Value weight) {
  Operation *op = weight.getDefiningOp();
  return op && isView(op) ? storedWeights(op->getOperand(0)) : Array::ofConstant(weight);
}

bool isTrained(Operation *op) {
  auto conv = dyn_cast<ConvOp>(op);
  return conv && !holdsRoundNumbers(conv.getWeight());
}

/// Whether `user` is the sum in `stream + layers(stream)`.
bool endsResidualBlock(Operation *user, Value stream) {
  auto comesThroughLayer = [&](Value branch) {
    bool hasLayer = false;
    while (branch != stream) {
      Operation *op = branch.getDefiningOp();
      if (!op || op->getNumOperands() == 0)
        return false;
      hasLayer |= isTrained(op);
      branch = op->getOperand(0);
    }
    return hasLayer;
  };
  return isa<AddOp>(user) && llvm::any_of(user->getOperands(), comesThroughLayer);
}

bool isFloatStep(Operation *op) {
  return isa<ElementwiseOp>(op) && isa<FloatType>(elementTypeOf(op->getResult(0))) &&
         !isa<FloorOp, CeilOp, RoundOp, SignOp, RemOp>(op);
}

bool isReadClosely(Value value) { return decisionReads(value) || poleReads(value); }

/// The kernel keeps a window of zeros exact, and trained weights have no other exact results. So
/// of a trained network, only the layers count that no later one has added its own rounding to.
bool needsExactResult(ConvOp conv) {
  if (!isTrained(conv))
    return exactResultMatters(conv);
  if (!isReadClosely(conv))
    return false;
  Value stream = conv;
  while (stream.hasOneUse() && isFloatStep(*stream.user_begin()))
    stream = stream.user_begin()->getResult(0);
  auto endsBlock = [&](Operation *user) { return endsResidualBlock(user, stream); };
  auto isHarmless = [&](Operation *user) {
    return isTrained(user) || endsBlock(user) ||
           (isFloatStep(user) && !isReadClosely(user->getResult(0)));
  };
  return llvm::none_of(stream.getUsers(), endsBlock) ||
         !llvm::all_of(stream.getUsers(), isHarmless);
}

struct MarkDirectConvolutionsPass
    : impl::MarkDirectConvolutionsPassBase<MarkDirectConvolutionsPass> {
  void runOnOperation() override {
    getOperation().walk([](ConvOp conv) {
      if (!elementTypeOf(conv).isF32() || isDepthwise(conv) || conv.getWindow().kernel.back() < 3)
        return;
      std::optional<Array> weights = storedWeights(conv.getWeight());
      if (weights && (hasOutlier(weights->values<float>()) || needsExactResult(conv)))
        conv->setAttr(kDirect, UnitAttr::get(conv.getContext()));
    });
  }
};

} // namespace
} // namespace tinsmith::cpu
