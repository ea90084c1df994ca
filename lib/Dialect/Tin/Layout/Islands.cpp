// Moves views across islands: connected ops that can all change their layout together.
//
// Sinking one view at a time cannot tell whether a fork or a join is worth crossing. So each island
// is visited once, and the views on its whole shore are counted under each layout that one of them
// suggests.
#include "Islands.h"

#include "AxisOps.h"
#include "Views.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// How many layouts an island tries, which keeps the pass linear.
constexpr size_t kMaxCandidates = 8;

/// What happens to a tensor of an island, given its shape.
using Layout = function_ref<Rearrangement(ArrayRef<Dim>)>;

MutableArrayRef<OpOperand> alignedOperands(Operation *op) {
  return op->getOpOperands().take_front(countAlignedOperands(op));
}

/// The tree of views that starts with `op`, each after its producer.
void collectViews(Operation *op, SmallVectorImpl<Operation *> &views) {
  if (!isPermutingView(op))
    return;
  views.push_back(op);
  for (size_t next = views.size() - 1; next < views.size(); ++next)
    llvm::append_range(views, llvm::make_filter_range(views[next]->getUsers(), isPermutingView));
}

class Island {
public:
  /// Looks at the views around the ops as they are now.
  explicit Island(ArrayRef<Operation *> ops) : members(ops.begin(), ops.end()) {
    for (Operation *op : members) {
      for (OpOperand &operand : alignedOperands(op))
        if (!makes(operand.get()))
          entries.insert(operand.get());
      addExits(op->getResult(0));
    }
  }

  /// The distinct layouts that `suggest` finds in the chains on the shore. It gets the map from the
  /// island's tensor to the chain's other end.
  template <typename Choice>
  std::vector<Choice>
  candidates(function_ref<std::optional<Choice>(const Rearrangement &)> suggest) const {
    std::vector<Choice> choices;
    auto consider = [&](const Rearrangement &map) {
      if (map.isIdentity() || choices.size() == kMaxCandidates)
        return;
      if (std::optional<Choice> choice = suggest(map);
          choice && !llvm::is_contained(choices, *choice))
        choices.push_back(std::move(*choice));
    };
    for (Value entry : entries)
      consider(traceViews(entry).map.inverse());
    llvm::for_each(exits, consider);
    return choices;
  }

  /// The choice that costs least, if it beats the present layout.
  template <typename Choice, typename Apply>
  std::optional<Choice> cheapest(const std::vector<Choice> &choices, Apply apply) const {
    std::optional<Choice> best;
    if (choices.empty())
      return best;
    std::optional<ViewCost> least = costUnder(Rearrangement::identity);
    for (const Choice &choice : choices) {
      auto cost = costUnder([&](ArrayRef<Dim> shape) { return apply(shape, choice); });
      if (cost && (!least || *cost < *least)) {
        least = cost;
        best = choice;
      }
    }
    return best;
  }

  /// Changes the types of the ops, and the views around them.
  void adopt(Layout layout) {
    SmallVector<OpOperand *> incoming;
    for (Operation *op : members)
      for (OpOperand &operand : alignedOperands(op))
        if (!makes(operand.get()))
          incoming.push_back(&operand);

    SmallVector<Operation *> touched;
    std::optional<Location> moved = locationOfOnlyEntry();
    for (Operation *op : members)
      retype(op->getResult(0), layout, moved.value_or(op->getLoc()), touched);
    size_t downstream = touched.size();

    DenseMap<Value, Value> replacements;
    for (OpOperand *operand : incoming) {
      Value entry = operand->get(), &replacement = replacements[entry];
      if (!replacement) {
        Location origin = isMadeByView(entry) ? entry.getLoc() : operand->getOwner()->getLoc();
        replacement = rearrange(entry, layout(shapeOf(entry)), origin);
        touched.push_back(entry.getDefiningOp());
      }
      operand->set(replacement);
    }
    llvm::for_each(ArrayRef(touched).take_front(downstream), mergeViews);
    eraseUnusedViews(touched);
  }

private:
  bool makes(Value value) const { return members.contains(value.getDefiningOp()); }
  bool reads(OpOperand &use) const {
    return members.contains(use.getOwner()) &&
           use.getOperandNumber() < countAlignedOperands(use.getOwner());
  }
  bool isReadOutside(Value value) const {
    return llvm::any_of(value.getUses(), [&](OpOperand &use) { return !reads(use); });
  }

  /// Adds the map to each value that is read outside, through any views of `result`.
  void addExits(Value result) {
    SmallVector<std::pair<Value, Rearrangement>, 2> pending;
    pending.emplace_back(result, Rearrangement::identity(shapeOf(result)));
    while (!pending.empty()) {
      auto [value, map] = pending.pop_back_val();
      bool ends = false;
      for (OpOperand &use : value.getUses()) {
        Operation *user = use.getOwner();
        if (auto longer = isPermutingView(user) ? map.then(rearrangementOf(user)) : std::nullopt)
          pending.emplace_back(user->getResult(0), std::move(*longer));
        else
          ends |= !reads(use);
      }
      if (ends)
        exits.push_back(std::move(map));
    }
  }

  std::optional<ViewCost> costUnder(Layout layout) const {
    ViewCost total;
    for (Value entry : entries) {
      Rearrangement map = layout(shapeOf(entry));
      // Views that others read too stay in any case, and so do those from the island to itself.
      if ((map.isIdentity() && isMadeByView(entry) && isReadOutside(entry)) ||
          makes(traceViews(entry).source))
        continue;
      std::optional<ViewCost> cost = costOfRearranging(entry, map);
      if (!cost && !map.isIdentity())
        return std::nullopt;
      total += cost.value_or(ViewCost());
    }
    for (const Rearrangement &exit : exits) {
      Rearrangement back = layout(exit.from()).inverse();
      std::optional<Rearrangement> both = back.then(exit);
      total += ViewCost::of(both.value_or(back));
      if (!both)
        total += ViewCost::of(exit);
    }
    return total;
  }

  /// Where one chain leads in, the views that come to lead out are that chain, moved.
  std::optional<Location> locationOfOnlyEntry() const {
    auto viewed = llvm::filter_to_vector(
        entries, [](Value entry) { return isMadeByView(entry) && !isConstantExpression(entry); });
    return viewed.size() == 1 ? std::optional(traceViews(viewed[0]).location()) : std::nullopt;
  }

  /// Users outside get views that restore the old layout. Those that are views join `views`.
  void retype(Value result, Layout layout, Location location, SmallVectorImpl<Operation *> &views) {
    SmallVector<OpOperand *> outside;
    for (OpOperand &use : result.getUses())
      if (!reads(use))
        outside.push_back(&use);
    Rearrangement map = layout(shapeOf(result));
    result.setType(tensorType(map.to(), elementTypeOf(result)));
    if (outside.empty())
      return;
    Value restored = rearrange(result, map.inverse(), location);
    for (OpOperand *use : outside) {
      use->set(restored);
      collectViews(use->getOwner(), views);
    }
  }

  SetVector<Operation *> members;
  SetVector<Value> entries;
  SmallVector<Rearrangement, 2> exits;
};

/// Ops belong together where one reads another, or where they read the same view.
std::vector<SmallVector<Operation *>> findIslands(Operation *root,
                                                  function_ref<bool(Operation *)> isMember) {
  SmallVector<Operation *> ops;
  DenseMap<Value, unsigned> owners;
  llvm::IntEqClasses classes;
  root->walk([&](Operation *op) {
    if (!isMember(op))
      return;
    // Any other broadcast is rebuilt for each island, so that a shared constant joins nothing.
    if (auto broadcast = dyn_cast<BroadcastOp>(op))
      if (isMadeByView(broadcast.getInput()) || !owners.contains(broadcast.getInput()) ||
          !llvm::all_of(op->getUsers(), llvm::IsaPred<ElementwiseOp, ConcatOp>))
        return;
    unsigned index = ops.size();
    ops.push_back(op);
    classes.grow(ops.size());
    owners[op->getResult(0)] = index;
    for (OpOperand &operand : alignedOperands(op)) {
      if (auto owner = owners.find(operand.get()); owner != owners.end())
        classes.join(owner->second, index);
      else if (isMadeByView(operand.get()))
        owners[operand.get()] = index;
    }
  });
  classes.compress();
  std::vector<SmallVector<Operation *>> islands(classes.getNumClasses());
  for (auto [index, op] : llvm::enumerate(ops))
    islands[classes[index]].push_back(op);
  return islands;
}

} // namespace

bool chooseAxisOrders(Operation *root) {
  bool changed = false;
  for (ArrayRef<Operation *> ops : findIslands(root, countAlignedOperands)) {
    Island island(ops);
    auto orders = island.candidates<Permutation>(
        [](const Rearrangement &map) { return map.inverse().storageOrder(); });
    llvm::erase_if(orders, isIdentityPermutation);
    std::optional<Permutation> order = island.cheapest(orders, Rearrangement::transpose);
    if (!order)
      continue;
    island.adopt([&](ArrayRef<Dim> shape) { return Rearrangement::transpose(shape, *order); });
    for (Operation *op : ops)
      permuteAxisAttributes(op, *order);
    changed = true;
  }
  return changed;
}

bool chooseElementwiseShapes(Operation *root) {
  bool changed = false;
  for (ArrayRef<Operation *> ops : findIslands(root, llvm::IsaPred<ElementwiseOp>)) {
    Island island(ops);
    // All tensors of the island have one shape, so a map serves as it is.
    auto maps = island.candidates<Rearrangement>([](const Rearrangement &map) { return map; });
    auto best = island.cheapest(maps, [](ArrayRef<Dim>, const Rearrangement &map) { return map; });
    if (!best)
      continue;
    island.adopt([&](ArrayRef<Dim>) { return *best; });
    changed = true;
  }
  return changed;
}

} // namespace tinsmith::tin
