// Tells the user why the reshapes and transposes of a graph are there.
#include "Explain.h"

#include "AxisOps.h"
#include "Views.h"

#include "tinsmith/Dialect/Tin/Layout/Passes.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_EXPLAINRESHAPESPASS
#include "tinsmith/Dialect/Tin/Layout/Passes.h.inc"

namespace {

/// Such as "conv 'stem'".
std::string describe(Operation *op) {
  auto opaque = dyn_cast<OpaqueOp>(op);
  std::string text = (opaque ? opaque.getOpType() : op->getName().stripDialect()).str();
  SmallVector<StringRef> names = nodeNames(op->getLoc());
  return names.empty() ? text : text + " '" + names.front().str() + "'";
}

std::string describeSource(Value source) {
  return isa<BlockArgument>(source) ? "an input" : describe(source.getDefiningOp());
}

/// The first use that is not a further view. Null where nothing reads the result.
OpOperand *findReader(Operation *view) {
  while (!view->use_empty()) {
    for (OpOperand &use : view->getUses())
      if (!isPermutingView(use.getOwner()))
        return &use;
    view = *view->user_begin();
  }
  return nullptr;
}

std::string reason(OpOperand &use, const ViewChain &chain) {
  Operation *user = use.getOwner();
  if (user->hasTrait<OpTrait::IsTerminator>())
    return "an output has this shape and order";
  std::string reader = describe(user);
  if (isa<OpaqueOp>(user))
    return "nothing is known about " + reader;
  if (auto matmul = dyn_cast<MatMulOp>(user); matmul && !chain.map.isReshape()) {
    if (!isConstantExpression(matmul.getRhs()))
      return reader + " needs this order, and has no constant matrix to fold it into";
    return reader + " needs this order, and its matrix can only take in a reordering within rows";
  }
  bool keepsAxes = chain.map.storageOrder() && use.getOperandNumber() < countAlignedOperands(user);
  if (isa<ElementwiseOp>(user) || keepsAxes)
    return "moving it past " + reader + " would save nothing";
  return reader + " depends on the axes of its operand";
}

StringRef cost(Operation *view) {
  Rearrangement map = rearrangementOf(view);
  if (map.isReshape())
    return "it is a free view of the same bytes";
  Shape shape = map.from();
  ArrayRef<int64_t> permutation = cast<TransposeOp>(view).getPermutation();
  auto moved = llvm::filter_to_vector(permutation, [&](int64_t axis) { return shape[axis] != 1; });
  if (moved.back() == *llvm::max_element(moved))
    return "it is not a free view, but its rows stay contiguous";
  return "it is not a free view, and moves one element at a time";
}

struct ExplainReshapes : impl::ExplainReshapesPassBase<ExplainReshapes> {
  void runOnOperation() override {
    explainViews(getOperation());
    markAllAnalysesPreserved();
  }
};

} // namespace

void explainViews(Operation *root) {
  root->walk([](Operation *op) {
    OpOperand *use = isPermutingView(op) ? findReader(op) : nullptr;
    // The views of constants are gone once constants are folded.
    if (!use || isConstantExpression(op->getResult(0)))
      return;
    ViewChain chain = traceViews(use->get());
    emitRemark(op->getLoc()) << op->getName().stripDialect() << " to "
                             << str(shapeOf(op->getResult(0))) << " stays after "
                             << describeSource(chain.source) << ": " << reason(*use, chain) << "; "
                             << cost(op);
  });
}

} // namespace tinsmith::tin
