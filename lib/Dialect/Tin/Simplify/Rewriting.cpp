// What the simplifying passes share.
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// Weights that a pass makes and drops again are freed once it has made this many bytes.
constexpr int64_t kBytesBetweenReleases = 32 << 20;

/// Holds back the news of the ops that a rule builds, until it is known that they stay.
struct Draft : OpBuilder::Listener {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override { ops.insert(op); }
  SetVector<Operation *> ops;
};

/// An op and the computations that only it needs, which are not `kept`. Users come first.
SmallVector<Operation *> replacedOps(Operation *op, Value kept) {
  SetVector<Operation *, SmallVector<Operation *>> dead;
  dead.insert(op);
  for (size_t next = 0; next < dead.size(); ++next)
    for (Value operand : dead[next]->getOperands())
      if (Operation *producer = operand.getDefiningOp();
          producer && operand != kept && !isa<ConstantOp>(producer) && isPure(producer) &&
          llvm::all_of(producer->getUsers(), [&](Operation *user) { return dead.contains(user); }))
        dead.insert(producer);
  return dead.takeVector();
}

/// A new op that has an old one of its kind takes only that one's node names, so that a layer's
/// name does not spread over all that is rebuilt around it. The other names go to the last new op,
/// and to those of a new kind. `replaced` is in reverse order.
void handDownNames(ArrayRef<Operation *> replaced, ArrayRef<Operation *> built) {
  auto named = llvm::filter_to_vector(llvm::reverse(replaced), [&](Operation *old) {
    return old == replaced.front() || !isConstantView(old);
  });
  DenseMap<Operation *, Operation *> heirs;
  DenseSet<Operation *> hasTwin;
  for (Operation *made : built)
    for (Operation *old : named)
      if (old->getName() == made->getName() && !isConstantView(made) &&
          heirs.try_emplace(old, made).second) {
        hasTwin.insert(made);
        break;
      }
  for (Operation *made : built) {
    SmallVector<Location> names;
    for (Operation *old : named)
      if (Operation *heir = heirs.lookup(old);
          heir ? heir == made : made == built.back() || !hasTwin.contains(made))
        names.push_back(old->getLoc());
    if (!names.empty())
      made->setLoc(FusedLoc::get(made->getContext(), names));
  }
}

class RulePattern : public RewritePattern {
public:
  RulePattern(MLIRContext *context, Operation *root, ArrayRef<Rule> rules)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context), root(root), rules(rules),
        olderWeights(weightCount(context)) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (op->getNumResults() != 1 || !isa_and_present<TinDialect>(op->getDialect()) ||
        isa<ConstantOp, OpaqueOp>(op) || isBarrier(op) || op->getNumRegions() > 0)
      return failure();
    return success(
        llvm::any_of(rules, [&](const Rule &rule) { return apply(rule, op, rewriter); }));
  }

private:
  bool apply(const Rule &rule, Operation *op, PatternRewriter &rewriter) const {
    if (bytesMade > kBytesBetweenReleases) {
      releaseUnusedWeights(root, olderWeights);
      bytesMade = 0;
    }
    Draft draft;
    OpBuilder builder(op, &draft);
    GraphBuilder graph(builder, op->getLoc());
    Value replacement = rule(graph, op);

    SmallVector<Operation *> built;
    for (Operation *made : llvm::reverse(draft.ops)) {
      if (auto constant = dyn_cast<ConstantOp>(made))
        bytesMade += constant.getType().getNumElements() * elementBytes(elementTypeOf(constant));
      if (made->use_empty() && isPure(made) && made->getResult(0) != replacement)
        made->erase();
      else
        built.push_back(made);
    }
    if (!replacement)
      return false;
    SmallVector<Operation *> replaced = replacedOps(op, replacement);
    std::ranges::reverse(built);
    handDownNames(replaced, built);
    for (Operation *made : built)
      rewriter.getListener()->notifyOperationInserted(made, {});
    // They go at once, so that the next rule counts users rightly.
    rewriter.replaceAllUsesWith(op->getResult(0), replacement);
    for (Operation *old : replaced)
      rewriter.eraseOp(old);
    return true;
  }

  Operation *root;
  ArrayRef<Rule> rules;
  /// Those that were there before the pass may be in use outside the root.
  size_t olderWeights;
  mutable int64_t bytesMade = 0;
};

} // namespace

void applyRules(Operation *root, ArrayRef<Rule> rules) {
  RewritePatternSet patterns(root->getContext());
  patterns.add<RulePattern>(root->getContext(), root, rules);
  // Each step keeps the results, so it does no harm if the driver stops early.
  (void)applyPatternsGreedily(
      root, std::move(patterns),
      GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Disabled));
}

Value beforeBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  return broadcast ? broadcast.getInput() : value;
}

Value computeBeforeBroadcasts(GraphBuilder &graph, ElementwiseOp op) {
  Shape full = shapeOf(op->getResult(0)), narrow(full.size(), 1);
  int64_t rank = 0;
  for (Value operand : op->getOperands()) {
    Shape shape = shapeOf(beforeBroadcast(operand));
    rank = std::max<int64_t>(rank, shape.size());
    for (auto [extent, from, to] :
         llvm::zip(llvm::reverse(narrow), llvm::reverse(shape), llvm::reverse(full)))
      if (from != 1)
        extent = to;
  }
  if (narrow == full)
    return {};
  narrow.erase(narrow.begin(), narrow.end() - rank);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return graph.broadcast(beforeBroadcast(operand), narrow);
  });
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(tensorType(narrow, elementTypeOf(op->getResult(0))));
  return copy->getResult(0);
}

bool isFinite(const Array &array) {
  if (array.elementType().isF32())
    return llvm::all_of(array.values<float>(), [](float x) { return std::isfinite(x); });
  return llvm::all_of(llvm::seq(array.size()),
                      [&](int64_t i) { return std::isfinite(array.getFloat(i)); });
}

} // namespace tinsmith::tin
