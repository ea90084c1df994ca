// Follows a state from its input to its output, also through branches.
#include "StateFlow.h"

#include "tinsmith/Dialect/Tin/IR/Codegen.h"
#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {
namespace {

class StateTracer {
public:
  StateTracer(ModuleOp module, StatePreparation prepare) : prepare(prepare) {
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      for (Operation &op : function.getOps())
        for (func::FuncOp callee : calleesOf(&op))
          ++calls[callee];
  }

  void trace(func::FuncOp function, unsigned inputNumber, unsigned outputNumber,
             StateFlow &flow) const {
    BlockArgument input = function.getArgument(inputNumber);
    OpOperand &output = function.front().getTerminator()->getOpOperand(outputNumber);
    if (prepare)
      prepare(input, output);
    StateStep::Kind kind = kindOf(input, output.get());
    flow.steps.push_back({kind, input, &output});
    if (kind != StateStep::Kind::Branch)
      return;
    auto result = cast<OpResult>(output.get());
    unsigned firstInput = cast<IfOp>(result.getOwner()).getInputs().getBeginOperandIndex();
    for (func::FuncOp callee : calleesOf(result.getOwner()))
      trace(callee, input.use_begin()->getOperandNumber() - firstInput, result.getResultNumber(),
            flow);
  }

private:
  StateStep::Kind kindOf(Value input, Value output) const {
    Operation *op = output.getDefiningOp();
    if (output == input)
      return StateStep::Kind::Keep;
    if (!partsOf(op).empty() && op->getOperand(0) == input)
      return StateStep::Kind::Update;
    auto choice = dyn_cast_if_present<IfOp>(op);
    bool isBranch = choice && output.hasOneUse() && input.hasOneUse() &&
                    llvm::is_contained(choice.getInputs(), input) &&
                    llvm::all_of(calleesOf(op), [&](auto callee) { return calls.at(callee) == 1; });
    return isBranch ? StateStep::Kind::Branch : StateStep::Kind::Replace;
  }

  StatePreparation prepare;
  DenseMap<Operation *, int> calls;
};

/// Kernels can read a tensor with room, but barriers cannot. A function has one place for it.
bool updatesInPlace(const StateStep &step) {
  Operation *op = step.op();
  Value result = op->getResult(0);
  // The input only has an address once the result's size is known, and a cache update overwrites
  // it.
  bool isBoundLate = intersect(symbolsIn(shapeOf(result)), definedSymbols(*op->getBlock()));
  if ((isBoundLate || isa<CacheUpdateOp>(op)) && !step.input.hasOneUse())
    return false;
  return llvm::count(step.output->getOwner()->getOperands(), result) == 1 &&
         llvm::none_of(step.input.getUsers(), isBarrier) &&
         llvm::none_of(op->getUsers(), isBarrier);
}

} // namespace

bool StateFlow::has(StateStep::Kind kind) const {
  return llvm::any_of(steps, [&](const StateStep &step) { return step.kind == kind; });
}

std::optional<int64_t> StateFlow::updatedAxis() const {
  SmallVector<int64_t> axes;
  for (const StateStep &step : steps)
    if (step.kind == StateStep::Kind::Update)
      axes.push_back(axisOfParts(step.op()));
  return !axes.empty() && llvm::all_equal(axes) ? std::optional(axes.front()) : std::nullopt;
}

bool StateFlow::getsLonger() const {
  return updatedAxis() && llvm::any_of(steps, [](const StateStep &step) {
           return step.kind == StateStep::Kind::Update &&
                  step.input.getType() != step.output->get().getType();
         });
}

bool StateFlow::canHaveRoom() const {
  return updatedAxis() && !mayStandAlone(steps.front().function()) &&
         llvm::all_of(steps, [](const StateStep &step) {
           if (step.kind == StateStep::Kind::Update)
             return updatesInPlace(step);
           // Any other step would read it as if it were dense.
           return step.kind == StateStep::Kind::Replace ? step.input.use_empty()
                                                        : step.input.hasOneUse();
         });
}

void StateFlow::setAttribute(StringRef name, Attribute value) const {
  steps.front().function().setArgAttr(steps.front().input.getArgNumber(), name, value);
}

SmallVector<StateFlow> traceStates(ModuleOp module, StatePreparation prepare) {
  StateTracer tracer(module, prepare);
  SmallVector<StateFlow> flows;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (unsigned input = 0; !function.isExternal() && input < function.getNumArguments(); ++input)
      if (auto output = function.getArgAttrOfType<IntegerAttr>(input, TinDialect::kStateAttr))
        tracer.trace(function, input, output.getInt(), flows.emplace_back());
  return flows;
}

bool mayStandAlone(func::FuncOp function) {
  return function->getParentOp()->hasAttr(kLinkedAttr) &&
         llvm::all_of(function.getArgumentTypes(),
                      [](Type type) { return cast<ShapedType>(type).hasStaticShape(); });
}

void expandCacheUpdates(ModuleOp module, const DenseSet<Operation *> &kept) {
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (CacheUpdateOp op : llvm::to_vector(function.getOps<CacheUpdateOp>()))
      if (!kept.contains(op))
        replaceByDecomposition(op);
}

} // namespace tinsmith::kernels
