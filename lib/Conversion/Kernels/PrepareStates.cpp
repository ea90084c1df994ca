// Brings a decoder's caches into the forms that can stay in place, and chooses their type.
#include "StateFlow.h"

#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Dialect/Tin/IR/BlockWeights.h"
#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

#define GEN_PASS_DEF_PREPARESTATESPASS
#include "tinsmith/Conversion/Kernels/Passes.h.inc"

namespace {

template <typename Op>
Value inputBefore(Value tensor) {
  while (auto op = tensor.getDefiningOp<Op>())
    tensor = op.getInput();
  return tensor;
}

Value uncast(Value tensor) {
  auto op = tensor.getDefiningOp<CastOp>();
  return op ? op.getInput() : tensor;
}

/// What a rewrite leaves behind would count as readers of a state.
void eraseUnused(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op) && !isa<RequireOp>(op))
      op.erase();
}

/// The concat that appends rows to item `number` of `stack`, if `part` is one.
ConcatOp appendsToItem(Value part, Value stack, int64_t number) {
  auto concat = inputBefore<ReshapeOp>(part).getDefiningOp<ConcatOp>();
  if (!concat || concat.getInputs().size() != 2)
    return {};
  Shape item = shapeOf(stack), starts(item.size(), 0), old = shapeOf(concat.getInputs().front());
  item.front() = 1;
  starts.front() = number;
  bool dropsAxis = old.size() < item.size();
  old.insert(old.begin(), dropsAxis, 1);
  auto slice = inputBefore<ReshapeOp>(concat.getInputs().front()).getDefiningOp<SliceOp>();
  bool fits = slice && slice.getInput() == stack && old == item && shapeOf(slice) == item &&
              slice.getStarts() == ArrayRef(starts) &&
              llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; });
  return fits && (dropsAxis || concat.getAxis() > 0) ? concat : ConcatOp();
}

/// Keys and values may share one tensor, which the model splits, extends and stacks again:
/// `stack(concat(x[0], a), concat(x[1], b)) = concat(x, stack(a, b))`.
void appendToStack(BlockArgument input, OpOperand &output) {
  Value present = uncast(output.get());
  auto stack = inputBefore<ReshapeOp>(present).getDefiningOp<ConcatOp>();
  if (!stack || stack.getAxis() != 0 || !input.getNumUses() || rankOf(input) < 2 ||
      shapeOf(input).front() != int64_t(stack.getInputs().size()))
    return;
  Operation *reader = *input.user_begin();
  Value past = isa<CastOp>(reader) ? Value(reader->getResult(0)) : input;
  SmallVector<ConcatOp> items;
  for (auto [number, part] : llvm::enumerate(stack.getInputs())) {
    ConcatOp item = items.emplace_back(appendsToItem(part, past, int64_t(number)));
    if (!item || item.getType() != items.front().getType() ||
        item.getAxis() != items.front().getAxis())
      return;
  }
  int64_t axis = int64_t(items.front().getAxis()) + rankOf(past) - rankOf(items.front());
  Shape whole = shapeOf(past), one = whole;
  one.front() = 1;
  one[axis] = shapeOf(items.front().getInputs().back())[items.front().getAxis()];
  whole[axis] += one[axis];
  if (whole != shapeOf(present))
    return;

  // What reads an early item must wait for the last one's rows, which therefore must not need it.
  auto isBefore = [](ConcatOp a, ConcatOp b) { return a->isBeforeInBlock(b); };
  Operation *first = *llvm::min_element(items, isBefore),
            *last = *llvm::max_element(items, isBefore);
  llvm::SetVector<Operation *> waiting;
  auto isWaiting = [&](Value x) { return waiting.contains(x.getDefiningOp()); };
  for (Operation *op = first; op != last->getNextNode(); op = op->getNextNode())
    if (llvm::is_contained(items, op) || llvm::any_of(op->getOperands(), isWaiting))
      waiting.insert(op);
  if (llvm::any_of(waiting, isControl) ||
      llvm::any_of(items, [&](ConcatOp item) { return isWaiting(item.getInputs().back()); }))
    return;

  Operation *next = last->getNextNode();
  OpBuilder builder(next);
  GraphBuilder graph(builder, stack.getLoc());
  auto rows = llvm::map_to_vector(
      items, [&](ConcatOp item) { return graph.reshape(item.getInputs().back(), one); });
  Value grown = graph.concat({past, graph.concat(rows, 0)}, axis);
  present.replaceAllUsesWith(grown);
  for (auto [number, item] : llvm::enumerate(items))
    item.replaceAllUsesWith(
        graph.reshape(graph.sliceAxis(grown, 0, int64_t(number), 1), shapeOf(item)));
  for (Operation *op : waiting)
    op->moveBefore(next);
  eraseUnused(*input.getOwner());
}

/// Gives a tensor of f32 a narrower type. Its readers, but for those that `staysNarrow`, widen it.
void narrowTensor(Value tensor, Type narrow, function_ref<bool(OpOperand &)> staysNarrow) {
  auto uses = llvm::to_vector(llvm::make_pointer_range(tensor.getUses()));
  llvm::erase_if(uses, [&](OpOperand *use) { return staysNarrow(*use); });
  tensor.setType(tensorType(shapeOf(tensor), narrow));
  if (uses.empty())
    return;
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  Value wide = GraphBuilder(builder, builder.getUnknownLoc()).widen(tensor);
  for (OpOperand *use : uses)
    use->set(wide);
}

void narrowOperand(OpOperand &use, Type narrow) {
  OpBuilder builder(use.getOwner());
  Value source = uncast(use.get());
  bool wasNarrow = elementTypeOf(source) == narrow;
  use.set(wasNarrow ? source : GraphBuilder(builder, use.get().getLoc()).cast(use.get(), narrow));
}

/// The attention operators of a model in 16 bits are imported in f32:
/// `narrow(concat(widen(x), rows)) = concat(x, narrow(rows))`.
void updateInOwnType(BlockArgument input, OpOperand &output) {
  Value narrowed = output.get(), wide = uncast(narrowed);
  Operation *update = wide.getDefiningOp();
  Type type = elementTypeOf(input);
  if (!(type.isF16() || type.isBF16()) || !elementTypeOf(wide).isF32() || partsOf(update).empty() ||
      uncast(update->getOperand(0)) != input)
    return;
  for (OpOperand &part : partsOf(update))
    narrowOperand(part, type);
  narrowTensor(wide, type, [](OpOperand &) { return false; });
  narrowed.replaceAllUsesWith(wide);
  eraseUnused(*input.getOwner());
}

void updateFunctionType(func::FuncOp function) {
  Block &body = function.front();
  function.setType(FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
}

/// A merged decoder computes its cross-attention cache in one branch. The other reads it, and
/// returns an empty tensor, which tells the caller to keep what it has.
void keepWhereEmpty(StateFlow &flow) {
  auto isStandIn = [](const StateStep &step) {
    return step.kind == StateStep::Kind::Replace && !step.input.use_empty() &&
           product(shapeOf(step.output->get())) == 0;
  };
  auto isComputed = [&](const StateStep &step) {
    return step.kind == StateStep::Kind::Replace && step.input.use_empty() &&
           product(shapeOf(step.output->get())) != 0;
  };
  auto takesInputShape = [](const StateStep &step) {
    return step.kind != StateStep::Kind::Branch ||
           llvm::all_of_zip(shapeOf(step.input), shapeOf(step.output->get()),
                            [&](const Dim &taken, const Dim &given) {
                              return taken == given ||
                                     llvm::is_contained(cast<IfOp>(step.op()).getDefines(), given);
                            });
  };
  if (flow.has(StateStep::Kind::Update) || llvm::none_of(flow.steps, isComputed) ||
      !llvm::all_of(flow.steps, takesInputShape))
    return;
  for (StateStep &step : llvm::make_filter_range(flow.steps, isStandIn)) {
    step.output->set(step.input);
    step.kind = StateStep::Kind::Keep;
    updateFunctionType(step.function());
  }
}

/// Counts the uses of a tensor as keys or values, through views, and all other uses but a return.
void countReaders(Value tensor, Operation *update, int &attentions, int &others) {
  for (OpOperand &use : tensor.getUses()) {
    Operation *user = use.getOwner();
    auto attention = dyn_cast<AttentionOp>(user);
    if (attention && (&use == &attention.getKeyMutable() || &use == &attention.getValueMutable()))
      ++attentions;
    else if (isView(user) || user == update)
      countReaders(user->getResult(0), nullptr, attentions, others);
    else if (!isa<func::ReturnOp>(user))
      ++others;
  }
}

/// Other kernels would read a copy in f32, and their tensors may be sums, masks or positions.
bool holdsKeysOrValues(const StateFlow &flow) {
  int attentions = 0, others = 0;
  for (const StateStep &step : flow.steps)
    if (step.kind != StateStep::Kind::Branch)
      countReaders(step.input, step.kind == StateStep::Kind::Update ? step.op() : nullptr,
                   attentions, others);
  return attentions > 0 && others == 0;
}

void narrowState(const StateFlow &flow) {
  Builder builder(flow.steps.front().input.getContext());
  Type f16 = builder.getF16Type();
  for (const StateStep &step : flow.steps) {
    bool isReplaced = step.kind == StateStep::Kind::Replace;
    Operation *op = isReplaced ? nullptr : step.op();
    narrowTensor(step.input, f16,
                 [&](OpOperand &use) { return use.getOwner() == op || &use == step.output; });
    if (isReplaced)
      narrowOperand(*step.output, f16);
    for (OpOperand &part : partsOf(op))
      narrowOperand(part, f16);
    if (op)
      narrowTensor(step.output->get(), f16, [&](OpOperand &use) { return &use == step.output; });
    updateFunctionType(step.function());
  }
  flow.setAttribute(kNarrowedAttr, builder.getUnitAttr());
}

bool isQuantizedModel(ModuleOp module) {
  auto findIntegerLayer = [](DequantizeOp op) { return WalkResult(failure(allowsInt8Inputs(op))); };
  return module->hasAttr(kQuantizedAttr) || module.walk(findIntegerLayer).wasInterrupted();
}

struct PrepareStatesPass : impl::PrepareStatesPassBase<PrepareStatesPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      for (CacheUpdateOp op : llvm::to_vector(function.getOps<CacheUpdateOp>()))
        if (!op.getOffsets())
          replaceByDecomposition(op);
    SmallVector<StateFlow> flows = traceStates(module, [](BlockArgument input, OpOperand &output) {
      appendToStack(input, output);
      updateInOwnType(input, output);
    });

    bool narrowsKeys = cacheType == "auto" && (prefersF16 || isQuantizedModel(module));
    DenseSet<Operation *> keptWhole;
    for (StateFlow &flow : flows) {
      keepWhereEmpty(flow);
      if (flow.getsLonger())
        flow.setAttribute(kLengthAxisAttr, Builder(module).getI64IntegerAttr(*flow.updatedAxis()));
      if (!inPlace || mayStandAlone(flow.steps.front().function()))
        continue;
      bool hasRoom = flow.canHaveRoom();
      for (const StateStep &step : flow.steps)
        if (hasRoom && step.kind == StateStep::Kind::Update)
          keptWhole.insert(step.op());
      bool isCache = hasRoom || flow.has(StateStep::Kind::Keep);
      if (isCache && elementTypeOf(flow.steps.front().input).isF32() &&
          (cacheType == "f16" || (narrowsKeys && holdsKeysOrValues(flow))))
        narrowState(flow);
    }
    if (inPlace)
      expandCacheUpdates(module, keptWhole);
  }
};

} // namespace
} // namespace tinsmith::kernels
