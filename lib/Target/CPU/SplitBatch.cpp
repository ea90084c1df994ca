// Makes a graph for a batch of images into one for each image, where the images do not meet.
#include "Passes.h"

#include "tinsmith/Conversion/Kernels/Storage.h"
#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

#define GEN_PASS_DEF_SPLITBATCHPASS
#include "tinsmith/Target/CPU/Passes.h.inc"

namespace {

/// Images with smaller tensors fit in a cache together, and gain by sharing each read of a weight.
constexpr int64_t kSmallestSplitTensor = 512 << 10;

/// For an op whose result has the batch along its first axis: how many of its first operands have
/// it there too. The others are the same for the whole batch. Absent if the op may mix images.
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
      .Case([&](AttentionOp x) { return when(result.size() > (x.hasHeadGroups() ? 3 : 2), all); })
      .Default(std::nullopt);
}

class Splitter {
public:
  Splitter(func::FuncOp function, Dim batch) : function(function), batch(std::move(batch)) {}

  void run() {
    if (!classify())
      return;
    int64_t largest = 0;
    for (ConvOp conv : function.getOps<ConvOp>())
      if (isBatched.lookup(conv) && conv.getWindow().size() > 1)
        largest = std::max(largest, 4 * typicalSize(product(shapeOfImage(conv)), conv));
    if (largest < kSmallestSplitTensor)
      return;
    for (auto [tensor, batched] : isBatched)
      if (batched)
        tensor.setType(tensorType(shapeOfImage(tensor), elementTypeOf(tensor)));
    Block &graph = function.front();
    function.setType(FunctionType::get(function.getContext(), graph.getArgumentTypes(),
                                       graph.getTerminator()->getOperandTypes()));
    kernels::setSplitBatch(function, batch);
  }

private:
  Shape shapeOfImage(Value tensor) const {
    Shape shape = shapeOf(tensor);
    shape[0] =
        batch.isConstant() ? floorDiv(shape[0], batch) : shape[0].substitute(*batch.asSymbol(), 1);
    return shape;
  }

  bool dependsOnBatch(ArrayRef<Dim> dims) const {
    return intersect(symbolsIn(dims), symbolsIn(batch));
  }

  bool demand(Value tensor, bool batched) {
    bool fits = batched
                    ? rankOf(tensor) > 0 && shapeOfImage(tensor)[0] * batch == shapeOf(tensor)[0] &&
                          !dependsOnBatch(shapeOfImage(tensor))
                    : !dependsOnBatch(shapeOf(tensor));
    return fits && isBatched.try_emplace(tensor, batched).first->second == batched;
  }

  /// From the outputs to the inputs, all of which must have the batch.
  bool classify() {
    for (Operation &op : llvm::reverse(function.front())) {
      if (isa<RequireOp>(op))
        continue;
      bool isEnd = op.hasTrait<OpTrait::IsTerminator>();
      if (isBarrier(&op) || (!isEnd && !isBatched.contains(op.getResult(0))))
        return false;
      for (NamedAttribute attribute : op.getAttrDictionary())
        if (auto dims = dyn_cast<DimsAttr>(attribute.getValue());
            dims && dependsOnBatch(dims.getDims()))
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
      return demand(input, true) && shapeOf(input)[0] == batch &&
             !function.getArgAttr(input.getArgNumber(), TinDialect::kStateAttr);
    });
  }

  func::FuncOp function;
  Dim batch;
  DenseMap<Value, bool> isBatched;
};

struct SplitBatchPass : impl::SplitBatchPassBase<SplitBatchPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isPrivate() || function.getNumArguments() == 0 ||
        rankOf(function.getArgument(0)) == 0 || kernels::splitBatchOf(function) != 1 ||
        kernels::isDisabled(function, kernels::Switch::BatchSplitting))
      return;
    Dim batch = shapeOf(function.getArgument(0))[0];
    if (batch.asSymbol() || batch.constant() > 1)
      Splitter(function, batch).run();
  }
};

} // namespace
} // namespace tinsmith::cpu
