// Makes arguments of the values that a new function takes from its caller.
#include "tinsmith/Dialect/Tin/IR/Control.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// For one value.
constexpr int kMostCopiedOps = 64;

/// Weights are copied into a function, whose kernels can then pack them.
bool isWorthCopying(Value value, int &budget) {
  Operation *op = value.getDefiningOp();
  if (!op || --budget < 0)
    return false;
  bool isCheap = isa<ExtentsOp, IotaOp, ViewOp>(op) ||
                 (isa<ConstantOp, ConcatOp, ElementwiseOp>(op) && constantShape(shapeOf(value)));
  return isCheap &&
         llvm::all_of(op->getOperands(), [&](Value x) { return isWorthCopying(x, budget); });
}

Value copyInside(Value value, IRMapping &copies, OpBuilder &builder) {
  if (!copies.contains(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      copyInside(operand, copies, builder);
    builder.clone(*value.getDefiningOp(), copies);
  }
  return copies.lookup(value);
}

} // namespace

SmallVector<Value> captureOuterValues(ArrayRef<func::FuncOp> functions) {
  llvm::SetVector<Value, SmallVector<Value>> captured;
  for (func::FuncOp function : functions) {
    Block &body = function.front();
    removeDeadOps(body, /*keepsChecks=*/true);
    auto builder = OpBuilder::atBlockBegin(&body);
    IRMapping copies;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(body)))
      for (OpOperand &use : op->getOpOperands()) {
        if (use.get().getParentBlock() == &body)
          continue;
        if (int budget = kMostCopiedOps; isWorthCopying(use.get(), budget))
          use.set(copyInside(use.get(), copies, builder));
        else
          captured.insert(use.get());
      }
  }
  for (func::FuncOp function : functions) {
    Block &body = function.front();
    for (Value value : captured)
      value.replaceUsesWithIf(body.addArgument(value.getType(), function.getLoc()),
                              [&](OpOperand &use) { return use.getOwner()->getBlock() == &body; });
    function.setType(FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                       body.getTerminator()->getOperandTypes()));
  }
  return captured.takeVector();
}

} // namespace tinsmith::tin
