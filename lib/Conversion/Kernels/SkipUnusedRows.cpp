// The pass that moves a choice of rows before the matmuls that would compute all of them.
#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::kernels {

#define GEN_PASS_DEF_SKIPUNUSEDROWSPASS
#include "tinsmith/Conversion/Kernels/Passes.h.inc"

namespace {

/// So many rows take a matmul little longer than one, should a dynamic axis turn out shorter.
constexpr int64_t kMostRowsOfAnyAxis = 8;

/// Some indices of one axis: those of a slice, or else `indices`.
struct RowChoice {
  int64_t axis;
  Dim count, start;
  int64_t step = 1;
  Value indices;

  bool operator==(const RowChoice &) const = default;

  static std::optional<RowChoice> of(SliceOp op) {
    Shape before = shapeOf(op.getInput()), after = shapeOf(op);
    std::optional<RowChoice> choice;
    for (auto [axis, start, step] : llvm::enumerate(op.getStarts(), op.getSteps())) {
      if (before[axis] == after[axis] && start == 0 && step == 1)
        continue;
      if (choice)
        return std::nullopt;
      choice = RowChoice{int64_t(axis), after[axis], start, step};
    }
    return choice;
  }

  static std::optional<RowChoice> of(GatherOp op) {
    Dim count = product(shapeOf(op.getIndices())), extent = shapeOf(op.getInput())[op.getAxis()];
    bool isFewer = provablyBelow(count, extent) ||
                   (!extent.isConstant() && provablyAtMost(count, kMostRowsOfAnyAxis));
    if (!isFewer)
      return std::nullopt;
    return RowChoice{.axis = int64_t(op.getAxis()), .count = count, .indices = op.getIndices()};
  }

  Value apply(GraphBuilder &graph, Value tensor) const {
    return indices ? graph.gather(tensor, graph.reshape(indices, count), axis)
                   : graph.sliceAxis(tensor, axis, start, count, step);
  }
};

/// What an op that only picks rows of its operand picks.
std::optional<RowChoice> choiceMadeBy(OpOperand &use) {
  if (auto slice = dyn_cast<SliceOp>(use.getOwner()))
    return RowChoice::of(slice);
  auto gather = dyn_cast<GatherOp>(use.getOwner());
  return gather && use.getOperandNumber() == 0 ? RowChoice::of(gather) : std::nullopt;
}

/// Whether each index of an axis of the result comes from the same index of the operands alone.
bool treatsRowsAlone(Operation *op, int64_t axis) {
  return TypeSwitch<Operation *, bool>(op)
      .Case([](ElementwiseOp) { return true; })
      .Case([&](MatMulOp x) { return axis < rankOf(x) - 1 && rankOf(x.getRhs()) == 2; })
      .Case<LayerNormOp, RmsNormOp>([&](auto x) { return axis < int64_t(x.getAxis()); })
      .Case([&](SoftmaxOp x) { return axis != int64_t(x.getAxis()); })
      .Case([&](ReduceOp x) { return !llvm::is_contained(x.getAxes(), axis); })
      .Case<BroadcastOp, ReshapeOp>([&](auto x) {
        Shape before = shapeOf(x.getInput()), after = shapeOf(x);
        return (isa<ReshapeOp>(op) || before.size() == after.size()) &&
               ArrayRef(before).take_front(axis + 1) == ArrayRef(after).take_front(axis + 1);
      })
      .Default([](Operation *) { return false; });
}

bool hasRows(OpOperand &operand) {
  return operand.getOperandNumber() == 0 || isa<ElementwiseOp>(operand.getOwner());
}

class RowSkipper {
public:
  explicit RowSkipper(Block &graph) : graph(graph), fromData(definedSymbols(graph)) {}

  void run() {
    for (Operation &op : llvm::reverse(graph))
      if (std::optional<RowChoice> choice = commonChoice(&op);
          choice && treatsRowsAlone(&op, choice->axis))
        choices[&op] = *choice;
    for (Operation &op : graph)
      if (choices.contains(&op) && savesWork(&op))
        narrow(&op);
    if (!narrowed.empty())
      removeDeadOps(graph, /*keepsChecks=*/true);
  }

private:
  /// The rows of an op's result that are used, if all users agree and they are known before it.
  std::optional<RowChoice> commonChoice(Operation *op) const {
    std::optional<RowChoice> common;
    for (OpOperand &use : op->getUses()) {
      auto passed = choices.find(use.getOwner());
      std::optional<RowChoice> choice =
          passed != choices.end() && hasRows(use) ? passed->second : choiceMadeBy(use);
      if (!choice || (common && common != choice))
        return std::nullopt;
      common = choice;
    }
    if (!common || intersect(symbolsIn({common->count, common->start}), fromData))
      return std::nullopt;
    Operation *source = common->indices ? common->indices.getDefiningOp() : nullptr;
    return !source || isa<ConstantOp>(source) || source->isBeforeInBlock(op) ? common
                                                                             : std::nullopt;
  }

  /// Before the first matmul, the choice is a free view.
  bool savesWork(Operation *op) const {
    return isa<MatMulOp>(op) ||
           llvm::any_of(op->getOperands(), [&](Value x) { return narrowed.contains(x); });
  }

  void narrow(Operation *op) {
    const RowChoice &choice = choices.at(op);
    if (auto constant = choice.indices ? choice.indices.getDefiningOp<ConstantOp>() : nullptr;
        constant && op->isBeforeInBlock(constant))
      constant->moveBefore(op);
    OpBuilder builder(op);
    GraphBuilder build(builder, op->getLoc());
    auto operands = llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &operand) {
      Value known = narrowed.lookup(operand.get());
      return !hasRows(operand) ? operand.get() : known ? known : choice.apply(build, operand.get());
    });
    Value whole = op->getResult(0);
    Shape shape = shapeOf(whole);
    shape[choice.axis] = choice.count;
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    Value rows = narrowed[whole] = copy->getResult(0);
    rows.setType(tensorType(shape, elementTypeOf(whole)));
    for (OpOperand &use : whole.getUses())
      if (choiceMadeBy(use)) {
        Value chosen = use.getOwner()->getResult(0);
        chosen.replaceAllUsesWith(build.reshape(rows, shapeOf(chosen)));
      }
  }

  Block &graph;
  SymbolNames fromData;
  DenseMap<Operation *, RowChoice> choices;
  DenseMap<Value, Value> narrowed;
};

struct SkipUnusedRowsPass : impl::SkipUnusedRowsPassBase<SkipUnusedRowsPass> {
  void runOnOperation() override {
    for (Block &graph : getOperation())
      RowSkipper(graph).run();
  }
};

} // namespace
} // namespace tinsmith::kernels
