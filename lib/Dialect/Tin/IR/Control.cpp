// The dimensions that ops define and use, and the functions that they call.
#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;

namespace tinsmith::tin {

SmallVector<func::FuncOp, 2> calleesOf(Operation *op) {
  auto named = [&](FlatSymbolRefAttr name) {
    return op->getParentOfType<ModuleOp>().lookupSymbol<func::FuncOp>(name);
  };
  if (auto choice = dyn_cast<IfOp>(op))
    return {named(choice.getOnTrueAttr()), named(choice.getOnFalseAttr())};
  if (auto loop = dyn_cast<LoopOp>(op))
    return {named(loop.getBodyAttr())};
  return {};
}

SymbolNames symbolsIn(ArrayRef<Dim> dims) {
  SymbolNames names;
  for (const Dim &dim : dims)
    dim.forEachSymbol([&](StringRef name) { names.insert(name.str()); });
  return names;
}

SymbolNames definedSymbols(Operation *op) {
  return isControl(op) ? symbolsIn(op->getAttrOfType<DimsAttr>("defines").getDims())
                       : SymbolNames();
}

SymbolNames definedSymbols(Block &block) {
  SymbolNames names;
  for (Operation &op : block)
    names.merge(definedSymbols(&op));
  return names;
}

SymbolNames usedSymbols(Operation *op) {
  SymbolNames names, own;
  AttrTypeWalker walker;
  walker.addWalk([&](DimsAttr dims) { names.merge(symbolsIn(dims.getDims())); });
  op->walk([&](Operation *inner) {
    walker.walk(inner->getAttrDictionary());
    for (Type type : llvm::concat<Type>(inner->getOperandTypes(), inner->getResultTypes()))
      walker.walk(type);
    for (func::FuncOp callee : calleesOf(inner))
      names.merge(usedSymbols(callee));
    own.merge(definedSymbols(inner));
    if (auto loop = dyn_cast<LoopOp>(inner))
      own.merge(symbolsIn(loop.getLocals()));
  });
  std::erase_if(names, [&](const std::string &name) { return own.contains(name); });
  return names;
}

bool intersect(const SymbolNames &a, const SymbolNames &b) {
  return llvm::any_of(a, [&](const std::string &name) { return b.contains(name); });
}

void removeDeadOps(Block &block, bool keepsChecks) {
  bool hasDefinitions = !definedSymbols(block).empty();
  SymbolNames needed, lost;
  if (keepsChecks)
    for (RequireOp require : block.getOps<RequireOp>())
      needed.merge(symbolsIn(require.getSides()));
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (isa<RequireOp>(op))
      continue;
    bool isNeeded = op.hasTrait<OpTrait::IsTerminator>() || !op.use_empty() ||
                    intersect(definedSymbols(&op), needed);
    if (!isNeeded) {
      lost.merge(definedSymbols(&op));
      op.erase();
    } else if (hasDefinitions) {
      needed.merge(usedSymbols(&op));
    }
  }
  for (RequireOp require : llvm::make_early_inc_range(block.getOps<RequireOp>()))
    if (intersect(symbolsIn(require.getSides()), lost))
      require.erase();
}

void removeDeadFunctions(ModuleOp module) {
  DenseSet<Operation *> called;
  SmallVector<func::FuncOp> dead;
  // Callers come before their callees.
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    if (function.isPrivate() && !called.contains(function))
      dead.push_back(function);
    else
      for (Operation &op : function.getOps())
        called.insert_range(calleesOf(&op));
  }
  for (func::FuncOp function : dead)
    function->dropAllReferences();
  for (func::FuncOp function : dead)
    function.erase();
}

LogicalResult orderAfterDefinitions(Block &block) {
  SymbolNames undefined = definedSymbols(block);
  if (undefined.empty())
    return success();
  llvm::SetVector<Operation *> waiting;
  auto isReady = [&](Operation *op) {
    return !intersect(usedSymbols(op), undefined) && llvm::none_of(op->getOperands(), [&](Value x) {
      return waiting.contains(x.getDefiningOp());
    });
  };
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block.without_terminator()))) {
    if (isa<RequireOp>(op))
      continue;
    if (!isReady(op)) {
      waiting.insert(op);
      continue;
    }
    // What an op defines may free others, which may define more.
    for (Operation *last = op; last;) {
      for (const std::string &name : definedSymbols(last))
        undefined.erase(name);
      auto next = llvm::find_if(waiting, isReady);
      if (next == waiting.end())
        break;
      (*next)->moveAfter(last);
      last = *next;
      waiting.erase(next);
    }
  }
  if (waiting.empty())
    return success();
  return waiting.front()->emitOpError("uses a dimension that is computed from its own result");
}

} // namespace tinsmith::tin
