// The passes that put ops and weights in the form that the shader generators want.
#include "Passes.h"
#include "Shaders/Generators.h"

#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::vulkan {

#define GEN_PASS_DEF_SPLITOPSPASS
#define GEN_PASS_DEF_LAYOUTWEIGHTSPASS
#include "tinsmith/Target/Vulkan/Passes.h.inc"

namespace {

/// A reduction with this many results fills a chip, and one with this few terms needs no help.
constexpr int64_t kEnoughResults = 256, kFewTerms = 1 << 14;
constexpr int64_t kMostPieces = 128;
/// A thread of a sort compares its element with all of a run, and then bisects each other run.
constexpr int64_t kShortestRun = 256, kLongestRun = 1024, kCostOfBisection = 8, kRunsAtOnce = 16;

/// Null where one dispatch does it well.
Value reduceInTwoSteps(GraphBuilder &graph, ReduceOp op) {
  Shape input = shapeOf(op.getInput());
  int64_t results = std::max<int64_t>(typicalSize(product(shapeOf(op)), op), 1);
  bool isExact = op.getKind() != ReduceKind::Mean || isa<FloatType>(elementTypeOf(op));
  if (!isExact || results >= kEnoughResults ||
      typicalSize(product(input), op) / results <= kFewTerms)
    return {};
  auto axes = llvm::filter_to_vector(op.getAxes(), [&](int64_t axis) { return input[axis] != 1; });
  if (axes.size() > 1)
    return graph.reduce(op.getKind(), graph.reduce(op.getKind(), op.getInput(), axes.back()),
                        ArrayRef(axes).drop_back());
  int64_t axis = axes.front(), pieces = kMostPieces;
  while (mod(input[axis], pieces) != 0)
    --pieces;
  if (pieces == 1)
    return {};
  input[axis] = floorDiv(input[axis], pieces);
  input.insert(input.begin() + axis, pieces);
  Value partial = graph.reduce(op.getKind(), graph.reshape(op.getInput(), input), axis + 1);
  return graph.reshape(graph.reduce(op.getKind(), partial, axis), shapeOf(op));
}

/// The length of the runs that are sorted first; absent where one dispatch does it well.
std::optional<int64_t> firstRunOf(ArgSortOp op) {
  Dim length = shapeOf(op.getInput()).back(), count = shapeOf(op).back();
  if (provablyAtMost(length, kLongestRun) || count == 0)
    return std::nullopt;
  // Where each merge keeps only one run, it pays to merge a few at a time.
  if (op->hasAttr(kernels::kSortedRunsAttr)) {
    int64_t few = kRunsAtOnce * kernels::sortedRunOf(op);
    bool pays = count * kRunsAtOnce == few && provablyBelow(2 * few, length);
    return pays ? std::optional(few) : std::nullopt;
  }
  if (provablyBelow(count, kShortestRun))
    return kShortestRun;
  auto balanced = uint64_t(std::sqrt(kCostOfBisection * typicalSize(length, op)));
  return std::clamp<int64_t>(llvm::bit_floor(balanced), kShortestRun, kLongestRun);
}

Value sortInSteps(GraphBuilder &graph, ArgSortOp op, int64_t run) {
  Shape rows = shapeOf(op.getInput());
  Dim length = rows.pop_back_val(), count = shapeOf(op).back();
  int64_t kept = std::min(count.constant().value_or(run), run), axis = int64_t(rows.size());
  Dim runs = ceilDiv(length, run);
  auto withRows = [&](const Shape &last) {
    return llvm::to_vector(llvm::concat<const Dim>(rows, last));
  };
  auto sorted = [&](Value input, const Dim &first, int64_t sortedRun) {
    Value order =
        graph.infer<ArgSortOp>(input, op.getDescending(), dimAttribute(op.getContext(), first));
    auto merge = order.getDefiningOp<ArgSortOp>();
    if (!merge || sortedRun == 0)
      return order;
    merge->setAttr(kernels::kSortedRunsAttr, graph.builder.getI64IntegerAttr(sortedRun));
    if (std::optional<int64_t> next = firstRunOf(merge)) {
      order = sortInSteps(graph, merge, *next);
      merge.erase();
    }
    return order;
  };

  // What fills the last run comes after all else, since equal elements keep their order.
  Type type = elementTypeOf(op.getInput());
  double last = op.getDescending() ? -HUGE_VAL : isa<FloatType>(type) ? NAN : HUGE_VAL;
  Shape none(axis + 1, 0), extra = none;
  extra.back() = runs * run - length;
  Value fill = graph.cast(graph.scalar(last, graph.builder.getF64Type()), type);
  Value pieces = graph.reshape(graph.pad(op.getInput(), none, extra, PadMode::Constant, fill),
                               withRows({runs, run}));
  Expr inRuns(graph, sorted(pieces, kept,
                            op->hasAttr(kernels::kSortedRunsAttr) ? kernels::sortedRunOf(op) : 0));
  Shape joined = withRows({runs * kept});
  Value order =
      sorted(graph.reshape(graph.gatherElements(pieces, inRuns, axis + 1), joined), count, kept);
  Expr inRows = inRuns + indicesAlong(graph, runs, axis, axis + 2) * run;
  return graph.gatherElements(inRows.reshape(joined), order, axis);
}

struct SplitOpsPass : impl::SplitOpsPassBase<SplitOpsPass> {
  void runOnOperation() override {
    for (AttentionOp op : llvm::to_vector(getOperation().getOps<AttentionOp>()))
      if (!fitsOneShader(op))
        // Head groups and limits leave the plain form.
        for (Operation *part : replaceByDecomposition(op))
          if (auto plain = dyn_cast<AttentionOp>(part))
            replaceByDecomposition(plain);
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps())) {
      OpBuilder builder(&op);
      GraphBuilder graph(builder, op.getLoc());
      Value split;
      if (auto reduce = dyn_cast<ReduceOp>(op))
        split = reduceInTwoSteps(graph, reduce);
      else if (auto sort = dyn_cast<ArgSortOp>(op))
        if (std::optional<int64_t> run = firstRunOf(sort))
          split = sortInSteps(graph, sort, *run);
      if (split) {
        op.getResult(0).replaceAllUsesWith(split);
        op.erase();
      }
    }
  }
};

/// A view with the values of `weight`, of a constant whose axes have the given order.
Value storedAs(GraphBuilder &graph, Value weight, ArrayRef<int64_t> order) {
  Value constant = graph.constant(*evaluateConstant(graph.transpose(weight, order)));
  return graph.transpose(constant, invertPermutationVector(order));
}

Value laidOut(GraphBuilder &graph, Value weight, bool isConvolution, bool forMatrices) {
  Shape shape = shapeOf(weight), split = shape;
  int64_t inputs = isConvolution ? 1 : 0, outputs = isConvolution ? 0 : 1;
  bool inQuads = (holdsInt8(weight) || forMatrices) && mod(shape[inputs], 4) == 0;
  auto order = llvm::to_vector(llvm::seq<int64_t>(2, shape.size()));
  order.append({inputs, outputs});
  if (!inQuads)
    return isConvolution ? storedAs(graph, weight, order) : weight;
  split[inputs] = floorDiv(shape[inputs], 4);
  split.insert(split.begin() + inputs + 1, 4);
  for (int64_t &axis : order)
    axis += axis > inputs;
  order.push_back(inputs + 1);
  return graph.reshape(storedAs(graph, graph.reshape(weight, split), order), shape);
}

struct LayOutWeightsPass : impl::LayOutWeightsPassBase<LayOutWeightsPass> {
  using Base::Base;

  void runOnOperation() override {
    DenseMap<std::pair<Value, unsigned>, Value> done;
    for (Operation &op : getOperation().getOps()) {
      bool isConvolution = isa<ConvOp>(op);
      if (!isConvolution && !(isa<MatMulOp>(op) && rankOf(op.getOperand(1)) == 2))
        continue;
      auto widen = op.getOperand(1).getDefiningOp<WidenOp>();
      OpOperand &use = widen ? widen.getInputMutable() : op.getOpOperand(1);
      if (!use.get().getDefiningOp<ConstantOp>())
        continue;
      Value &result = done[{use.get(), isConvolution}];
      OpBuilder builder(use.getOwner());
      GraphBuilder graph(builder, use.get().getLoc());
      // A table that a gather reads too would be stored twice.
      bool isOnlyWeight =
          isConvolution || llvm::all_of(use.get().getUsers(), llvm::IsaPred<MatMulOp>);
      if (!result)
        result = laidOut(graph, use.get(), isConvolution, forMatrices && isOnlyWeight);
      use.set(result);
    }
  }
};

} // namespace
} // namespace tinsmith::vulkan
