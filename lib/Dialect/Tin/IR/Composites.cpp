// Replaces a composite op by its decomposition.
#include "tinsmith/Dialect/Tin/IR/Composites.h"

using namespace mlir;

namespace tinsmith::tin {

SmallVector<Operation *> replaceByDecomposition(CompositeOp op) {
  // A node's location also holds the names of its result, which no part should take.
  Location whole = op.getLoc(), part = whole;
  if (auto node = dyn_cast<NameLoc>(whole))
    part = NameLoc::get(node.getName());
  Operation *previous = op->getPrevNode();
  OpBuilder builder(op);
  GraphBuilder graph(builder, part);
  SmallVector<Value> results = op.decompose(graph);
  op->replaceAllUsesWith(results);

  SmallVector<Operation *> parts;
  while (Operation *made = parts.empty() ? op->getPrevNode() : parts.back()->getPrevNode()) {
    if (made == previous)
      break;
    if (isOpTriviallyDead(made))
      made->erase();
    else
      parts.push_back(made);
  }
  if (results.size() == 1 && llvm::is_contained(parts, results.front().getDefiningOp()))
    results.front().setLoc(whole);
  op.erase();
  std::ranges::reverse(parts);
  return parts;
}

} // namespace tinsmith::tin
