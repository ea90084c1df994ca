// Kernels, and the roles that ops play in them.
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

#include "tinsmith/Dialect/Tin/IR/Codegen.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/TreeOps.h"

#define GET_OP_CLASSES
#include "tinsmith/Dialect/Tin/IR/KernelOps.cpp.inc"

using namespace mlir;

namespace tinsmith::tin {

void TinDialect::registerKernelOps() {
  addOperations<
#define GET_OP_LIST
#include "tinsmith/Dialect/Tin/IR/KernelOps.cpp.inc"
      >();
  addOperations<TreesOp>();
}

bool isAnchor(Operation *op) { return isa<AnchorOp>(op); }

bool isBarrier(Operation *op) { return isControl(op) || isa_and_present<SubgraphOp, CustomOp>(op); }

bool isView(Operation *op) { return isa<ViewOp>(op); }

bool isPermutingView(Operation *op) { return isa<PermutingViewOp>(op); }

bool isConstantView(Operation *op) {
  while (op && isView(op))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<ConstantOp>(op);
}

bool isDepthwise(ConvOp conv) {
  Shape weight = shapeOf(conv.getWeight());
  return conv.getGroups() > 1 && weight[0] == int64_t(conv.getGroups()) && weight[1] == 1;
}

bool holdsInt8(Value tensor) { return elementTypeOf(tensor).isInteger(8); }

bool isWidening(Operation *op) {
  return isa_and_present<WidenOp, DequantizeOp>(op) && holdsInt8(op->getOperand(0));
}

bool isChained(Operation *op) {
  auto kernel = dyn_cast_if_present<KernelOp>(op);
  return kernel && kernel.getChained();
}

SmallVector<KernelOp> chainOf(KernelOp last) {
  SmallVector<KernelOp> chain;
  for (Value input : last.getInputs())
    if (isChained(input.getDefiningOp()))
      chain = chainOf(input.getDefiningOp<KernelOp>());
  chain.push_back(last);
  return chain;
}

Value KernelOp::getYielded() { return cast<YieldOp>(getBody()->getTerminator()).getValue(); }

Operation *KernelOp::getAnchor() {
  auto anchor = llvm::find_if(*getBody(), [](Operation &op) { return isAnchor(&op); });
  return anchor == getBody()->end() ? nullptr : &*anchor;
}

LogicalResult SubgraphOp::verify() {
  if (!getProgram().getDefiningOp<ConstantOp>())
    return emitOpError("expects its program to be a constant");
  for (Value tensor : llvm::concat<Value>(getInputs(), getOutputs()))
    if (!constantShape(shapeOf(tensor)))
      return emitOpError("expects fixed shapes, but has ") << tensor.getType();
  return success();
}

LogicalResult CustomOp::verify() {
  for (NamedAttribute setting : getSettings())
    if (!isa<StringAttr, DenseI64ArrayAttr, DenseF32ArrayAttr>(setting.getValue()))
      return emitOpError("expects the setting ")
             << setting.getName() << " to be a string, or an array of i64 or f32";
  if (getInPlace() && (getNumResults() != 1 || getNumOperands() == 0 ||
                       getResult(0).getType() != getOperand(0).getType()))
    return emitOpError("is in place, and so expects one result of its first operand's type");
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getInputs().getTypes()))
    return emitOpError("expects its body's arguments to have the types of its operands");
  if (getBody()->empty() || !isa<YieldOp>(getBody()->back()) || getYielded().getType() != getType())
    return emitOpError("expects its body to yield ") << getType();
  auto anchors = llvm::count_if(*getBody(), [](Operation &op) { return isAnchor(&op); });
  if (anchors > 1)
    return emitOpError("expects at most one anchor, but has ") << anchors;
  return verifyCodegen(*this);
}

} // namespace tinsmith::tin
