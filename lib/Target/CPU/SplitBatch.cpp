// Makes a graph for a batch of images into one for each item, where the items do not meet.
#include "Passes.h"

#include "tinsmith/Conversion/Kernels/Storage.h"
#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

#define GEN_PASS_DEF_SPLITBATCHPASS
#include "tinsmith/Target/CPU/Passes.h.inc"

namespace {

/// Items with smaller tensors fit in a cache together, and gain by sharing each read of a weight.
constexpr int64_t kSmallestSplitTensor = 512 << 10;

/// For an op whose result has the items along its first axis: how many of its first operands have
/// them there too. The others are the same for all items. Absent if the op may mix items.
std::optional<unsigned> batchedOperands(Operation *op) {
  using Count = std::optional<unsigned>;
  auto when = [](bool holds, unsigned count = 1) { return holds ? Count(count) : std::nullopt; };
  if (op->getNumOperands() == 0 || op->getNumResults() != 1)
    return std::nullopt;
  Shape first = shapeOf(op->getOperand(0)), result = shapeOf(op->getResult(0));
  bool keepsAxis = first.size() == result.size() && first[0] == result[0];
  unsigned all = op->getNumOperands();
  return TypeSwitch<Operation *, Count>(op)
      .Case([&](ElementwiseOp) { return all; })
      .Case([&](BroadcastOp) { return unsigned(keepsAxis); })
      .Case<ReshapeOp, ConvOp, PoolOp, SpaceToDepthOp, DepthToSpaceOp>([](auto) { return 1U; })
      .Case([&](TileOp) { return when(keepsAxis); })
      .Case([&](TransposeOp x) { return when(x.getPermutation()[0] == 0); })
      .Case([&](SliceOp x) {
        return when(keepsAxis && x.getStarts()[0] == 0 && x.getSteps()[0] == 1);
      })
      .Case([&](PadOp x) { return when(keepsAxis && x.getLow()[0] == 0); })
      .Case([&](ConcatOp x) { return when(x.getAxis() != 0, all); })
      .Case([&](ReduceOp x) { return when(!llvm::is_contained(x.getAxes(), 0)); })
      .Case<GatherOp, ArgReduceOp, ScanOp, SoftmaxOp, LayerNormOp, RmsNormOp>(
          [&](auto x) { return when(x.getAxis() != 0); })
      .Case([&](MatMulOp x) {
        return rankOf(x.getRhs()) == 2
                   ? Count(1)
                   : when(keepsAxis && shapeOf(x.getRhs()).size() == result.size(), 2);
      })
      .Case([&](AttentionOp) { return when(result.size() > 2, all); })
      .Default(std::nullopt);
}

class Splitter {
public:
  Splitter(func::FuncOp function, Dim items) : function(function), items(std::move(items)) {}

  void run() {
    if (!classify())
      return;
    int64_t largest = 0;
    for (ConvOp conv : function.getOps<ConvOp>())
      if (isBatched.lookup(conv) && conv.getWindow().size() > 1)
        largest = std::max(largest, 4 * estimate(product(shapeOfItem(conv))));
    if (largest < kSmallestSplitTensor)
      return;
    for (auto [tensor, batched] : isBatched)
      if (batched)
        tensor.setType(tensorType(shapeOfItem(tensor), elementTypeOf(tensor)));
    Block &graph = function.front();
    function.setType(FunctionType::get(function.getContext(), graph.getArgumentTypes(),
                                       graph.getTerminator()->getOperandTypes()));
    kernels::setItems(function, items);
  }

private:
  Shape shapeOfItem(Value tensor) const {
    Shape shape = shapeOf(tensor);
    shape[0] =
        items.isConstant() ? floorDiv(shape[0], items) : shape[0].substitute(*items.asSymbol(), 1);
    return shape;
  }

  bool countsItems(ArrayRef<Dim> dims) const {
    return intersect(symbolsIn(dims), symbolsIn(items));
  }

  bool demand(Value tensor, bool batched) {
    bool fits = batched
                    ? rankOf(tensor) > 0 && shapeOfItem(tensor)[0] * items == shapeOf(tensor)[0] &&
                          !countsItems(shapeOfItem(tensor))
                    : !countsItems(shapeOf(tensor));
    return fits && isBatched.try_emplace(tensor, batched).first->second == batched;
  }

  /// From the outputs to the inputs, all of which must have the items.
  bool classify() {
    for (Operation &op : llvm::reverse(function.front())) {
      if (isa<RequireOp>(op))
        continue;
      bool isEnd = op.hasTrait<OpTrait::IsTerminator>();
      if (isBarrier(&op) || (!isEnd && !isBatched.contains(op.getResult(0))))
        return false;
      for (NamedAttribute attribute : op.getAttrDictionary())
        if (auto dims = dyn_cast<DimsAttr>(attribute.getValue());
            dims && countsItems(dims.getDims()))
          return false;
      std::optional<unsigned> count = isEnd                        ? op.getNumOperands()
                                      : isBatched[op.getResult(0)] ? batchedOperands(&op)
                                                                   : 0;
      if (!count || !llvm::all_of(op.getOpOperands(), [&](OpOperand &operand) {
            return demand(operand.get(), operand.getOperandNumber() < *count);
          }))
        return false;
    }
    return llvm::all_of(function.getArguments(), [&](BlockArgument input) {
      return demand(input, true) && shapeOf(input)[0] == items &&
             !function.getArgAttr(input.getArgNumber(), TinDialect::kStateAttr);
    });
  }

  func::FuncOp function;
  Dim items;
  DenseMap<Value, bool> isBatched;
};

struct SplitBatchPass : impl::SplitBatchPassBase<SplitBatchPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isPrivate() || function.getNumArguments() == 0 ||
        rankOf(function.getArgument(0)) == 0 || kernels::itemsOf(function) != 1 ||
        kernels::isDisabled(function, kernels::Switch::Items))
      return;
    Dim items = shapeOf(function.getArgument(0))[0];
    if (items.asSymbol() || items.constant() > 1)
      Splitter(function, items).run();
  }
};

} // namespace
} // namespace tinsmith::cpu
