// Chooses the kernels whose results never leave a core's cache.
#include "Select.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

/// A smaller tensor stays in most L2 caches anyway.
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
  Window window = windowOf(anchor);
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

/// Of one image of the batch.
bool isLarge(KernelOp kernel) {
  Dim elements = product(ArrayRef<Dim>(shapeOf(kernel)).drop_front());
  return typicalSize(elements, kernel) * elementBytes(elementTypeOf(kernel)) >=
         kSmallestChainedImage;
}

/// The next op that is no constant, if it is a kernel.
KernelOp kernelAfter(Operation *op) {
  do
    op = op->getNextNode();
  while (isa<ConstantOp>(op));
  return dyn_cast<KernelOp>(op);
}

} // namespace

/// Each chain is a window, with the convolution before it, the one after it, or both.
bool canChain(KernelOp kernel, KernelOp next) {
  Role role = roleOf(kernel), nextRole = roleOf(next);
  bool startsChain = role != Role::None && nextRole == Role::Window && chainOf(kernel).size() == 1;
  bool joins = role == Role::Window ? nextRole == Role::Pointwise : startsChain;
  return joins && next == kernelAfter(kernel) && kernel.getDevice() == next.getDevice() &&
         feeds(kernel, next);
}

void chainKernels(Block &graph) {
  for (KernelOp kernel : graph.getOps<KernelOp>()) {
    KernelOp next = kernelAfter(kernel);
    bool isUndecided = next && !kernel.getLoweringAttr() && !next.getLoweringAttr();
    if (isUndecided && canChain(kernel, next) && (isInChain(kernel) || isLarge(kernel)))
      kernel.setChained(true);
  }
}

} // namespace tinsmith::cpu
