// Lets the host compute a decoder's lengths and conditions, so that it need not wait for them.
#include "Passes.h"

#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Conversion/Kernels/States.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::vulkan {

#define GEN_PASS_DEF_KEEPLENGTHSONHOSTPASS
#include "tinsmith/Target/Vulkan/Passes.h.inc"

namespace {

/// The host goes through so many in less time than a round trip to the device takes.
constexpr int64_t kFewIntegers = 1 << 16;

bool isCheapOnHost(Operation *op) {
  auto isFewIntegers = [&](Value tensor) {
    return elementTypeOf(tensor).isInteger() &&
           typicalSize(product(shapeOf(tensor)), op) <= kFewIntegers;
  };
  return isa<ConstantOp, MeasureOp, KernelOp, ConcatOp>(op) &&
         llvm::all_of(llvm::concat<Value>(op->getOperands(), op->getResults()), isFewIntegers);
}

/// Null unless the host itself reads an operand.
Value readByHost(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([](CacheUpdateOp update) { return update.getOffsets(); })
      .Case([](IfOp choice) { return choice.getCondition(); })
      .Case([](MeasureOp measure) { return measure.getInput(); })
      .Default(Value());
}

/// `known` are the arguments that the host has.
void keepLengthsOnHost(func::FuncOp function, DenseSet<Value> known) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(function.getOps()));
  DenseSet<Operation *> early;
  SymbolNames lateSymbols;
  for (Operation *op : ops) {
    auto isKnown = [&](Value tensor) { return known.contains(tensor); };
    if (isCheapOnHost(op) && llvm::all_of(op->getOperands(), isKnown) &&
        !intersect(usedSymbols(op), lateSymbols)) {
      early.insert(op);
      known.insert_range(op->getResults());
    } else {
      lateSymbols.merge(definedSymbols(op));
    }
  }

  // They go first, since the host would wait for any copy that is queued before them.
  DenseSet<Value> wanted;
  for (Operation *op : llvm::reverse(ops)) {
    if (Value operand = readByHost(op))
      wanted.insert(operand);
    if (!early.contains(op) || (!isa<MeasureOp>(op) && !wanted.contains(op->getResult(0))))
      continue;
    wanted.insert_range(op->getOperands());
    op->moveBefore(&function.front(), function.front().begin());
    if (auto kernel = dyn_cast<KernelOp>(op))
      kernels::moveToHost(kernel, "it computes a length or a condition that the host needs first");
  }

  for (IfOp choice : function.getOps<IfOp>())
    for (func::FuncOp callee : calleesOf(choice)) {
      DenseSet<Value> passed;
      for (auto [input, argument] : llvm::zip(choice.getInputs(), callee.getArguments()))
        if (isa<BlockArgument>(input) && known.contains(input))
          passed.insert(argument);
      keepLengthsOnHost(callee, std::move(passed));
    }
}

struct KeepLengthsOnHostPass : impl::KeepLengthsOnHostPassBase<KeepLengthsOnHostPass> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      DenseSet<Value> inputs;
      for (BlockArgument input : function.getArguments())
        if (!function.getArgAttr(input.getArgNumber(), TinDialect::kStateAttr))
          inputs.insert(input);
      if (inputs.size() < function.getNumArguments())
        keepLengthsOnHost(function, std::move(inputs));
    }
  }
};

} // namespace
} // namespace tinsmith::vulkan
