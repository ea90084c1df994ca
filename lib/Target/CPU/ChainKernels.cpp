// Chooses the kernels whose results never leave a core's cache.
#include "Passes.h"

#include "tinsmith/Conversion/Kernels/Storage.h"
#include "tinsmith/Conversion/Kernels/Switches.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

#define GEN_PASS_DEF_CHAINKERNELSPASS
#include "tinsmith/Target/CPU/Passes.h.inc"

namespace {

/// A smaller tensor stays in the second level of most caches anyway.
constexpr int64_t kSmallestChainedImage = 512 << 10;
/// Weights are read again for each row.
constexpr int64_t kMostWeights = 64 << 10;
constexpr int64_t kFewestChannels = 8, kTallestWindow = 8;

enum class Role { None, Pointwise, FewChannels, Window };

/// A kernel that can compute its image row by row.
Role roleOf(KernelOp kernel) {
  Operation *anchor = kernel ? kernel.getAnchor() : nullptr;
  if (!isa_and_present<ConvOp, PoolOp>(anchor))
    return Role::None;
  auto conv = dyn_cast<ConvOp>(anchor);
  Window window = conv ? conv.getWindow() : cast<PoolOp>(anchor).getWindow();
  SmallVector<Value> after{anchor->getResult(0)};
  bool isPermuted = false;
  for (Operation &op : kernel.getBody()->without_terminator())
    if (llvm::any_of(op.getOperands(), [&](Value x) { return llvm::is_contained(after, x); })) {
      after.push_back(op.getResult(0));
      isPermuted |= isView(&op);
    }
  if (window.size() != 2 || !window.channelsLast || isPermuted || window.span(0) > kTallestWindow ||
      !window.padsLow[0].isConstant() || !provablyAtMost(kFewestChannels, shapeOf(kernel).back()))
    return Role::None;
  if (!conv || isDepthwise(conv))
    return Role::Window;
  Shape weight = shapeOf(conv.getWeight());
  if (conv.getGroups() != 1 || !provablyAtMost(product(weight), kMostWeights))
    return Role::None;
  return weight[2] * weight[3] == 1                  ? Role::Pointwise
         : provablyBelow(weight[1], kFewestChannels) ? Role::FewChannels
                                                     : Role::None;
}

/// Whether `next` alone reads the result, and only as the input of its anchor.
bool feeds(KernelOp kernel, KernelOp next) {
  if (!kernel->hasOneUse() || *kernel->user_begin() != next)
    return false;
  Value input = next.getBody()->getArgument(kernel->use_begin()->getOperandNumber());
  if (input.hasOneUse() && isWidening(*input.user_begin()))
    input = input.user_begin()->getResult(0);
  return input.hasOneUse() && next.getAnchor()->getOperand(0) == input;
}

/// Of one item. An image of a free size is taken to be large.
bool isLarge(Value tensor) {
  Dim bytes =
      product(ArrayRef<Dim>(shapeOf(tensor)).drop_front()) * elementBytes(elementTypeOf(tensor));
  return bytes.isConstant() ? *bytes.constant() >= kSmallestChainedImage
                            : 16 * estimate(bytes) >= kSmallestChainedImage;
}

struct ChainKernelsPass : impl::ChainKernelsPassBase<ChainKernelsPass> {
  void runOnOperation() override {
    if (kernels::isDisabled(getOperation(), kernels::Switch::Chains))
      return;
    auto all = llvm::filter_to_vector(llvm::make_pointer_range(getOperation().getOps()),
                                      [](Operation *op) { return !isa<ConstantOp>(op); });
    // Each chain is a window, with the convolution before it, the one after it, or both.
    bool isTaken = false;
    for (auto [first, second] : llvm::zip(all, llvm::drop_begin(all))) {
      auto kernel = dyn_cast<KernelOp>(first), next = dyn_cast<KernelOp>(second);
      Role role = roleOf(kernel), nextRole = roleOf(next);
      bool joins = role == Role::Window
                       ? nextRole == Role::Pointwise
                       : role != Role::None && nextRole == Role::Window && !isTaken;
      isTaken = joins && feeds(kernel, next) && (isTaken || isLarge(kernel));
      if (isTaken)
        kernels::setChained(kernel);
    }
  }
};

} // namespace
} // namespace tinsmith::cpu
