// Decides which tensors of a graph are held in eight bits, and which of them share a range.
#include "tinsmith/Dialect/Tin/Quantize/Plan.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/Quantize/Norms.h"
#include "tinsmith/Dialect/Tin/Quantize/Ties.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

#include <set>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// The operands of which each element of the result is a copy, or else zero.
OperandRange movedOperands(Operation *op) {
  auto pool = dyn_cast<PoolOp>(op);
  auto pad = dyn_cast<PadOp>(op);
  auto resize = dyn_cast<ResizeOp>(op);
  bool moves = isView(op) || isa<TileOp, SpaceToDepthOp, DepthToSpaceOp, GatherOp>(op) ||
               (resize && resize.getMode() == Interpolation::Nearest) ||
               (pool && pool.getKind() == ReduceKind::Max) ||
               (pad && uniformValue(pad.getFill()) == 0);
  return op->getOperands().take_front(isa<ConcatOp>(op) ? op->getNumOperands() : moves);
}

bool isMoved(OpOperand &use) {
  return use.getOperandNumber() < movedOperands(use.getOwner()).size();
}

bool needsFloats(Operation *op) { return op && (op->hasTrait<Normalizes>() || isa<OpaqueOp>(op)); }

bool isReal(Value value) { return hasKnownShape(value.getType()) && elementTypeOf(value).isF32(); }

} // namespace

class Placer {
public:
  explicit Placer(Plan &plan) : plan(plan) {}

  void run() {
    for (auto [i, layer] : llvm::enumerate(plan.layers))
      if (!layer.isTable() && !plan.unreachable.contains(layer.input().get()))
        mark(layer.input().get(), i);
    if (plan.scheme.everyOp)
      markEveryResult();
    else
      markResultsOfKernels();
    for (func::FuncOp function : withBodies(plan.function)) {
      for (Value input : function.getArguments())
        addSite(input);
      for (Operation &op : function.front())
        for (Value result : op.getResults())
          addSite(result);
    }
    for (Site &site : plan.sites)
      site.isObserved = llvm::any_of(site.value.getUses(), [&](OpOperand &use) {
        return plan.readsQuantized(site, use) && !movesToSite(use);
      });
    if (plan.scheme.hasInt16)
      widenNorms();
    for (Operation *join : joins.keys()) {
      SmallVector<size_t> &groups = plan.joins.emplace_back();
      for (Value x : llvm::concat<Value>(join->getResults(), join->getOperands()))
        if (const Site *site = plan.siteOf(x))
          groups.push_back(site->group);
    }
  }

private:
  void widenNorms() {
    DenseSet<size_t> groups;
    for (Value tensor : tensorsInsideNorms(plan.function))
      if (const Site *site = plan.siteOf(tensor))
        groups.insert(site->group);
    for (Site &site : plan.sites)
      site.isWide = groups.contains(site.group);
  }

  bool movesToSite(OpOperand &use) const {
    return isMoved(use) && owners.contains(use.getOwner()->getResult(0)) &&
           !joins.contains(use.getOwner());
  }

  /// The tensors that `value` is moved from are quantized with it.
  void mark(Value value, size_t owner) {
    for (SmallVector<Value> waiting{value}; !waiting.empty();) {
      Value next = waiting.pop_back_val();
      together.unionSets(value.getAsOpaquePointer(), next.getAsOpaquePointer());
      Operation *op = next.getDefiningOp();
      // The rows of a constant table are no activations until they are looked up.
      if (owners[next].insert(owner) && op && !joins.contains(op) &&
          llvm::any_of(movedOperands(op), [&](Value x) { return plan.names.contains(x); }))
        llvm::append_range(waiting, movedOperands(op));
    }
  }

  /// Marks the last tensor of each convolution's epilogue, where more layers follow.
  void markResultsOfKernels() {
    for (const Layer &layer : plan.layers)
      if (!layer.isTable() && !plan.unreachable.contains(layer.input().get()))
        beforeLayers.insert(layer.input().get());
    for (size_t i = 0; i < beforeLayers.size(); ++i)
      if (Operation *op = beforeLayers[i].getDefiningOp())
        beforeLayers.insert_range(op->getOperands());
    for (auto [i, layer] : llvm::enumerate(plan.layers))
      if (layer.isConv())
        markWhereWorthwhile(endOfEpilogue(layer.op), i);
  }

  /// Claims the elementwise ops that follow, as far as a point where one tensor holds everything.
  Value endOfEpilogue(Operation *anchor) {
    auto before = [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); };
    std::set<Operation *, decltype(before)> waiting(anchor->user_begin(), anchor->user_end());
    SmallVector<Operation *> chain;
    Operation *last = anchor;
    while (!waiting.empty()) {
      Operation *op = waiting.extract(waiting.begin()).value();
      if (!isa<ElementwiseOp>(op) || claimed.contains(op) || owners.contains(last->getResult(0)))
        break;
      chain.push_back(op);
      if (waiting.empty()) {
        last = op;
        claimed.insert_range(std::exchange(chain, {}));
      }
      waiting.insert(op->user_begin(), op->user_end());
    }
    return last->getResult(0);
  }

  /// A gate that is broadcast, or a tensor that is only averaged, is read too little to gain.
  void markWhereWorthwhile(Value value, size_t owner) {
    if (!isReal(value) || !beforeLayers.contains(value) || owners.contains(value) ||
        llvm::all_of(value.getUsers(), llvm::IsaPred<BroadcastOp, ReduceOp>) ||
        llvm::any_of(value.getUsers(), needsFloats))
      return;
    mark(value, owner);
    for (OpOperand &use : value.getUses())
      if (isMoved(use))
        markWhereWorthwhile(use.getOwner()->getResult(0), owner);
  }

  /// The concats from which only moves lead to an output, with the first such output.
  void findJoins() {
    DenseMap<Value, unsigned> outputs;
    for (OpOperand &output : plan.function.front().getTerminator()->getOpOperands())
      outputs.try_emplace(output.get(), output.getOperandNumber());
    for (Operation &op : llvm::reverse(plan.function.front())) {
      auto output = op.getNumResults() == 1 ? outputs.find(op.getResult(0)) : outputs.end();
      if (output == outputs.end() || !op.hasOneUse() || !isReal(op.getResult(0)))
        continue;
      unsigned number = output->second;
      bool hasParts = isa<ConcatOp>(op) && llvm::all_of(op.getOperands(), [&](Value x) {
                        return plan.names.contains(x) && !isa<BlockArgument>(x);
                      });
      if (hasParts)
        joins[&op] = number;
      if (hasParts || isView(&op))
        for (Value x : op.getOperands())
          outputs.try_emplace(x, number);
    }
  }

  void markEveryResult() {
    if (plan.scheme.isForNpu())
      findJoins();
    findStages();
    DenseSet<Operation *> biasOps;
    for (const Layer &layer : plan.layers)
      biasOps.insert(layer.biasOp);
    for (Value input : plan.function.getArguments())
      markUnlessAbsorbed(input, biasOps);
    for (Operation &op : plan.function.front())
      if (op.getNumResults() == 1 && !isa<BroadcastOp>(op) && plan.names.contains(op.getResult(0)))
        markUnlessAbsorbed(op.getResult(0), biasOps);
  }

  /// Each tensor is in the stage of the latest layer that it is computed from, or else of an input.
  void findStages() {
    size_t layerCount = plan.layers.size(), next = 0;
    for (Value input : plan.function.getArguments()) {
      plan.stagePositions[input] = plan.stages.size();
      plan.stages.push_back("input " + plan.names.lookup(input));
    }
    for (unsigned i : llvm::seq(plan.function.getNumResults())) {
      auto name = plan.function.getResultAttrOfType<StringAttr>(i, TinDialect::kNameAttr);
      plan.stages.push_back("output " + (name ? asText(name) : std::to_string(i)));
    }
    size_t firstOutput = plan.stages.size() - plan.function.getNumResults();
    auto lateness = [&](size_t stage) {
      return stage < layerCount || stage >= firstOutput ? stage + 1 : 0;
    };
    for (Operation &op : plan.function.front()) {
      std::optional<size_t> latest;
      if (next < layerCount && plan.layers[next].op == &op)
        latest = next++;
      for (Value operand : op.getOperands())
        if (auto found = plan.stagePositions.find(operand); found != plan.stagePositions.end())
          latest = std::ranges::max(latest.value_or(found->second), found->second, {}, lateness);
      // So raising the output leaves the parts as they are.
      if (joins.contains(&op))
        latest = firstOutput + joins[&op];
      for (Value result : op.getResults())
        if (latest)
          plan.stagePositions[result] = *latest;
    }
  }

  /// A bias is added to the accumulators, and the saturation of a quantize does the work of a ReLU.
  void markUnlessAbsorbed(Value value, const DenseSet<Operation *> &biasOps) {
    if (!isReal(value) || value.use_empty() || plan.unreachable.contains(value))
      return;
    Operation *producer = value.getDefiningOp(), *user = *value.user_begin();
    bool sums = isa_and_present<ConvOp, MatMulOp, AddOp, ResizeOp>(producer) &&
                movedOperands(producer).empty();
    bool absorbs =
        sums && value.hasOneUse() && (isa<ReluOp, ClampOp>(user) || biasOps.contains(user));
    if (!absorbs && !(plan.scheme.isInsideLayer && plan.scheme.isInsideLayer(value)))
      mark(value, plan.stagePositions.lookup(value));
  }

  void addSite(Value value) {
    auto found = owners.find(value);
    if (found == owners.end())
      return;
    auto [group, isNew] =
        groupOf.try_emplace(together.getLeaderValue(value.getAsOpaquePointer()), groupOf.size());
    if (isNew)
      plan.groups.emplace_back();
    if (plan.groups[group->second].empty())
      plan.groups[group->second] = plan.names.lookup(value);
    Site site{value, group->second};
    if (plan.scheme.everyOp) {
      // A constant that is concatenated is in the stage that reads it.
      site.owners = {plan.stagePositions.lookup_or(value, found->second.front())};
    } else {
      site.owners = llvm::to_vector(found->second);
      // Beside a matmul's weights its input is small, so a second copy costs little.
      bool isLarge = llvm::any_of(site.owners, [&](size_t i) { return plan.layers[i].isConv(); });
      site.keepsFloats = !isLarge || isa<BlockArgument>(value) ||
                         needsFloats(value.getDefiningOp()) ||
                         llvm::any_of(value.getUsers(), needsFloats);
    }
    plan.sitePositions[value] = plan.sites.size();
    plan.sites.push_back(std::move(site));
  }

  Plan &plan;
  DenseMap<Value, llvm::SmallSetVector<size_t, 2>> owners;
  llvm::EquivalenceClasses<void *> together;
  DenseMap<void *, size_t> groupOf;
  SetVector<Value> beforeLayers;
  DenseSet<Operation *> claimed;
  /// With the number of the output that each leads to.
  llvm::MapVector<Operation *, unsigned> joins;
};

Plan::Plan(func::FuncOp function, const Scheme &scheme)
    : function(function), scheme(scheme), layers(findLayers(function)),
      unreachable(behindUnknownOps(function)), names(nameTensors(function)) {
  if (scheme.everyOp)
    llvm::erase_if(layers,
                   [&](const Layer &layer) { return isInBodyOf(function, layer.result()); });
  weightOwners = findWeightOwners(layers);
  fourBitChannels.resize(layers.size());
  if (scheme.weightBits < 8)
    chooseWidths();
  for (const Layer &layer : layers) {
    layerInputs.insert(&layer.input());
    stages.push_back(layer.name);
  }
  if (scheme.precision == Precision::Static && (!layers.empty() || scheme.isInsideLayer))
    Placer(*this).run();
}

const Site *Plan::siteOf(Value value) const {
  auto found = sitePositions.find(value);
  return found == sitePositions.end() ? nullptr : &sites[found->second];
}

const Site *Plan::inputSite(size_t layer) const { return siteOf(layers[layer].input().get()); }

size_t Plan::stageOf(OpOperand &use) const {
  Operation *user = use.getOwner();
  if (isa<func::ReturnOp>(user))
    return stages.size() - user->getNumOperands() + use.getOperandNumber();
  // A broadcast is a part of the op that reads it.
  if (isa<BroadcastOp>(user) && !user->use_empty() && !siteOf(user->getResult(0)))
    return stageOf(*user->use_begin());
  size_t own = stagePositions.lookup(use.get());
  return user->getNumResults() > 0 ? stagePositions.lookup_or(user->getResult(0), own) : own;
}

bool Plan::readsQuantized(const Site &site, OpOperand &use) const {
  if (scheme.everyOp || layerInputs.contains(&use) ||
      (isMoved(use) && siteOf(use.getOwner()->getResult(0))))
    return true;
  return !site.keepsFloats && !isa<func::ReturnOp>(use.getOwner());
}

} // namespace tinsmith::quantization
