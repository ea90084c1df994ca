// What makes the control ops well formed.
#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

LogicalResult expectNames(Operation *op, ArrayRef<Dim> dims) {
  if (llvm::all_of(dims, [](const Dim &dim) { return dim.asSymbol(); }) &&
      symbolsIn(dims).size() == dims.size())
    return success();
  return op->emitOpError("expects distinct names, but has ") << str(dims);
}

/// A second value for a dimension would resize the tensors that already have it.
LogicalResult expectNewNames(Operation *op, ArrayRef<Dim> defines) {
  SymbolNames taken;
  if (Block *block = op->getBlock(); block && !defines.empty()) {
    for (Type type : block->getArgumentTypes())
      if (hasKnownShape(type))
        taken.merge(symbolsIn(shapeOf(type)));
    for (Operation &earlier : llvm::make_range(block->begin(), op->getIterator()))
      if (isControl(&earlier))
        taken.merge(definedSymbols(&earlier));
  }
  for (const std::string &name : symbolsIn(defines))
    if (taken.contains(name))
      return op->emitOpError("defines ") << name << ", which already has a value";
  return expectNames(op, defines);
}

LogicalResult verifyDefinedByResults(Operation *op, ArrayRef<Dim> defines) {
  for (const Dim &name : defines)
    if (llvm::none_of(op->getResults(),
                      [&](Value result) { return llvm::is_contained(shapeOf(result), name); }))
      return op->emitOpError("defines ") << name.str() << ", which is no extent of a result";
  return expectNewNames(op, defines);
}

/// `outer` may have one more axis, at its start.
bool mayAgree(Type outer, Type inner, size_t extraAxes = 0) {
  if (!hasKnownShape(inner) ||
      cast<ShapedType>(outer).getElementType() != cast<ShapedType>(inner).getElementType())
    return false;
  Shape shape = shapeOf(outer);
  return shape.size() >= extraAxes &&
         llvm::all_of_zip(ArrayRef(shape).drop_front(extraAxes), shapeOf(inner),
                          [](const Dim &a, const Dim &b) { return !provablyDifferent(a, b); });
}

/// The results from `firstStacked` on are stacks of the callee's.
LogicalResult verifyCallees(Operation *op, ValueRange inputs, size_t firstStacked) {
  for (func::FuncOp callee : calleesOf(op)) {
    if (!callee || callee.isExternal() || !callee.isPrivate() ||
        !op->getParentOfType<func::FuncOp>()->isBeforeInBlock(callee))
      return op->emitOpError("expects to call private functions that come after its own");
    bool fits = llvm::all_of_zip(inputs.getTypes(), callee.getArgumentTypes(),
                                 [](Type a, Type b) { return mayAgree(a, b); }) &&
                op->getNumResults() == callee.getNumResults();
    for (auto [i, type] : llvm::enumerate(callee.getResultTypes()))
      fits = fits && mayAgree(op->getResult(i).getType(), type, i >= firstStacked);
    if (!fits)
      return op->emitOpError("cannot call a function of type ") << callee.getFunctionType();
  }
  return success();
}

bool isFlag(Value value) { return rankOf(value) == 0 && elementTypeOf(value).isInteger(1); }

} // namespace

LogicalResult MeasureOp::verify() {
  if (product(shapeOf(getInput())) != int64_t(getDefines().size()))
    return emitOpError("expects one name for each element");
  return expectNewNames(*this, getDefines());
}

LogicalResult DrawOp::verify() {
  if (getDefines().size() != 1)
    return emitOpError("expects one name");
  return expectNewNames(*this, getDefines());
}

LogicalResult IfOp::verify() {
  if (!isFlag(getCondition()))
    return emitOpError("expects a condition of rank 0");
  return verifyDefinedByResults(*this, getDefines());
}

LogicalResult IfOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyCallees(*this, getInputs(), getNumResults());
}

LogicalResult LoopOp::verify() {
  if (getLimit().size() != 1 || getLocals().empty())
    return emitOpError("expects one limit, and a name for its index");
  if (getCarried() > std::min<size_t>(getInputs().size(), getNumResults()))
    return emitOpError("carries more tensors than it has");
  if (getConditional() && (getCarried() == 0 || !isFlag(getInputs().front())))
    return emitOpError("expects to carry a condition of rank 0 first");
  return success(succeeded(expectNames(*this, getLocals())) &&
                 succeeded(verifyDefinedByResults(*this, getDefines())));
}

LogicalResult LoopOp::verifySymbolUses(SymbolTableCollection &) {
  if (failed(verifyCallees(*this, getInputs(), getCarried())))
    return failure();
  for (size_t i = 0; i < getCarried(); ++i)
    if (rankOf(getInputs()[i]) != rankOf(getResult(i)) ||
        elementTypeOf(getInputs()[i]) != elementTypeOf(getResult(i)))
      return emitOpError("expects carried tensor ") << i << " to keep its rank and element type";
  return success();
}

} // namespace tinsmith::tin
