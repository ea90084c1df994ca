// Reads chains of reshapes and transposes from the IR, and writes them back in their shortest form.
#include "Views.h"

#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// How far any search goes up the graph, which keeps the passes linear. A merged chain has at most
/// three ops.
constexpr int kLookBack = 8;

bool isConstantWithin(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0)
    return false;
  if (isa<ConstantOp>(op))
    return true;
  return (isView(op) || isa<CastOp, QuantizeOp, DequantizeOp>(op)) &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return isConstantWithin(operand, depth - 1); });
}

/// The chain that leads to `value` and goes on with `map`.
ViewChain traceThrough(Value value, const Rearrangement &map) {
  ViewChain chain(value);
  chain.map = map;
  while (chain.extend()) {
  }
  return chain;
}

/// What the chain does to the input of the broadcast that is its source, if it can go before it.
std::optional<Rearrangement> beforeItsBroadcast(const ViewChain &chain) {
  auto broadcast = chain.source.getDefiningOp<BroadcastOp>();
  if (!broadcast)
    return std::nullopt;
  Shape input = shapeOf(broadcast.getInput());
  std::optional<Rearrangement> map = chain.map.beforeBroadcast(input);
  if (!map || !map->isReshape())
    return map;
  // A broadcast adds leading unit axes by itself, so a shape that is at hand may do.
  auto isUnit = [](const Dim &extent) { return extent == 1; };
  auto significant = [&](ArrayRef<Dim> shape) { return shape.drop_while(isUnit); };
  for (const Shape &shape : {shapeOf(traceViews(broadcast.getInput()).source), input})
    if (shape.size() <= map->to().size() && significant(shape) == significant(map->to()))
      return Rearrangement::reshape(input, shape);
  return map;
}

Value spell(GraphBuilder &graph, Value value, const Rearrangement &map) {
  auto [shape, permutation] = map.spelling();
  return graph.reshape(graph.transpose(graph.reshape(value, shape), permutation), map.to());
}

Value build(OpBuilder &builder, const ViewChain &chain, Location location) {
  if (chain.map.isIdentity())
    return chain.source;
  GraphBuilder graph(builder, location);
  std::optional<Rearrangement> inner = beforeItsBroadcast(chain);
  if (!inner)
    return spell(graph, chain.source, chain.map);
  auto broadcast = chain.source.getDefiningOp<BroadcastOp>();
  ViewChain before = traceThrough(broadcast.getInput(), *inner);
  Value input = build(builder, before, before.location(broadcast.getLoc()));
  return GraphBuilder(builder, broadcast.getLoc()).broadcast(input, chain.map.to());
}

bool canBeShorter(const ViewChain &chain) {
  if (chain.map.opCount() < int64_t(chain.ops.size()))
    return true;
  if (llvm::count_if(chain.ops, llvm::IsaPred<TransposeOp>) > !chain.map.isReshape())
    return true;
  std::optional<Rearrangement> inner = beforeItsBroadcast(chain);
  return inner && (inner->isIdentity() || isConstantExpression(chain.source) ||
                   (inner->isReshape() && !chain.map.isReshape()));
}

} // namespace

ViewChain::ViewChain(Value value) : source(value), map(Rearrangement::identity(shapeOf(value))) {}

bool ViewChain::extend() {
  if (!isMadeByView(source) || ops.size() == kLookBack)
    return false;
  Operation *op = source.getDefiningOp();
  std::optional<Rearrangement> longer = rearrangementOf(op).then(map);
  if (!longer)
    return false;
  map = std::move(*longer);
  source = op->getOperand(0);
  ops.push_back(op);
  return true;
}

Location ViewChain::location(ArrayRef<Location> others) const {
  SmallVector<Location> all;
  for (Operation *op : llvm::reverse(ops))
    all.push_back(op->getLoc());
  llvm::append_range(all, others);
  return FusedLoc::get(source.getContext(), all);
}

ViewChain traceViews(Value value) {
  return traceThrough(value, Rearrangement::identity(shapeOf(value)));
}

bool isMadeByView(Value value) {
  return value.getDefiningOp() && isPermutingView(value.getDefiningOp());
}

Rearrangement rearrangementOf(Operation *view) {
  Shape input = shapeOf(view->getOperand(0));
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return Rearrangement::transpose(input, transpose.getPermutation());
  return Rearrangement::reshape(input, shapeOf(view->getResult(0)));
}

bool isConstantExpression(Value value) { return isConstantWithin(value, kLookBack); }

ViewCost ViewCost::of(const Rearrangement &map) {
  if (map.isReshape())
    return {.ops = map.opCount()};
  double elements = 1;
  for (const Dim &extent : map.from())
    elements *= typicalSize(extent, nullptr);
  return {.transposes = 1, .elementsMoved = elements, .ops = map.opCount()};
}

ViewCost &ViewCost::operator+=(const ViewCost &other) {
  transposes += other.transposes;
  elementsMoved += other.elementsMoved;
  ops += other.ops;
  separations += other.separations;
  return *this;
}

std::optional<ViewCost> costOfRearranging(Value value, const Rearrangement &map) {
  ViewChain chain = traceThrough(value, map);
  if (auto broadcast = chain.source.getDefiningOp<BroadcastOp>()) {
    if (std::optional<Rearrangement> inner = beforeItsBroadcast(chain)) {
      ViewCost cost =
          costOfRearranging(broadcast.getInput(), *inner).value_or(ViewCost::of(*inner));
      cost.separations = 0;
      return cost;
    }
    // One that is scrambled already gets no worse.
    return chain.ops.empty() ? std::nullopt : std::optional(ViewCost::of(chain.map));
  }
  if (chain.source.getDefiningOp<ConstantOp>())
    return ViewCost();
  ViewCost cost = ViewCost::of(chain.map);
  cost.separations = !chain.map.isIdentity() && isa<OpResult>(chain.source);
  // The views that do not compose stay as they are.
  Value rest = chain.source;
  for (size_t seen = chain.ops.size(); seen < kLookBack && isMadeByView(rest); ++seen) {
    cost += ViewCost::of(rearrangementOf(rest.getDefiningOp()));
    rest = rest.getDefiningOp()->getOperand(0);
  }
  return cost;
}

Value rearrange(Value value, const Rearrangement &map, Location origin) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  ViewChain chain = traceThrough(value, map);
  return build(builder, chain, chain.location(origin));
}

void mergeViews(Operation *view) {
  ViewChain chain = traceViews(view->getResult(0));
  if (!canBeShorter(chain))
    return;
  OpBuilder builder(view);
  view->getResult(0).replaceAllUsesWith(build(builder, chain, chain.location()));
}

void eraseUnusedViews(ArrayRef<Operation *> ops) {
  DenseSet<Operation *> erased;
  for (Operation *op : ops)
    while (op && !erased.contains(op) && isa<ReshapeOp, TransposeOp, BroadcastOp>(op) &&
           op->use_empty()) {
      Operation *producer = op->getOperand(0).getDefiningOp();
      erased.insert(op);
      std::exchange(op, producer)->erase();
    }
}

void eraseUnusedOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace tinsmith::tin
