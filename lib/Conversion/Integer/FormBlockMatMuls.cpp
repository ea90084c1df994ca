// The pass that makes a `tin.block_matmul` of the matmuls that may round their input.
#include "BlockLayers.h"

#include "tinsmith/Conversion/Integer/Passes.h"
#include "tinsmith/Dialect/Tin/IR/BlockWeights.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::integer {

#define GEN_PASS_DEF_FORMBLOCKMATMULSPASS
#include "tinsmith/Conversion/Integer/Passes.h.inc"

namespace {

/// Matmuls of one input, in the graph's order, that become one op.
struct Projections {
  SmallVector<MatMulOp> ops;
  SmallVector<BlockLayer, 1> layers;
};

/// A part of a merged result would have to be copied to its output.
bool isReturned(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isa<func::ReturnOp>(user) || (isa<ReshapeOp>(user) && isReturned(user->getResult(0)));
  });
}

std::vector<Projections> findProjections(Block &graph) {
  std::vector<Projections> found;
  DenseMap<Value, SmallVector<size_t>> readersOf;
  for (MatMulOp op : graph.getOps<MatMulOp>()) {
    if (!allowsInt8Inputs(op.getRhs()))
      continue;
    std::optional<BlockLayer> layer = BlockLayer::of(op.getRhs().getDefiningOp<DequantizeOp>());
    if (!layer)
      continue;
    size_t position = found.size();
    // Weights that several matmuls share are stored once if they stay apart.
    if (!isReturned(op) && op.getRhs().hasOneUse()) {
      SmallVector<size_t> &readers = readersOf[op.getLhs()];
      auto *alike = llvm::find_if(
          readers, [&](size_t i) { return found[i].layers.front().format == layer->format; });
      position = alike != readers.end() ? *alike : readers.emplace_back(position);
    }
    found.resize(std::max(found.size(), position + 1));
    found[position].ops.push_back(op);
    found[position].layers.push_back(*layer);
  }
  return found;
}

class BlockMatMulBuilder {
public:
  explicit BlockMatMulBuilder(Block &block) : block(block), builder(block.getParentOp()) {}

  void replace(Projections &projections) {
    MatMulOp first = projections.ops.front();
    Constants &constants = made[first.getRhs()];
    if (!constants.weights)
      constants = store(projections);
    builder.setInsertionPoint(first);
    GraphBuilder graph(builder, builder.getFusedLoc(llvm::map_to_vector(
                                    projections.ops, [](MatMulOp op) { return op.getLoc(); })));
    const BlockFormat &format = projections.layers.front().format;
    Value all = graph.infer<BlockMatMulOp>(first.getLhs(), constants.weights, constants.scales,
                                           constants.zeroPoints, format.bits, constants.columns,
                                           format.blocksPerScale);
    for (auto [op, column] : llvm::zip_equal(projections.ops, constants.firstColumns))
      op.replaceAllUsesWith(GraphBuilder(builder, op.getLoc())
                                .sliceAxis(all, rankOf(all) - 1, column, shapeOf(op).back()));
  }

private:
  struct Constants {
    Value weights, scales, zeroPoints;
    SmallVector<int64_t> firstColumns;
    int64_t columns = 0;
  };

  Constants store(Projections &projections) {
    BlockOperands packed = BlockOperands::pack(projections.layers);
    builder.setInsertionPointToStart(&block);
    GraphBuilder graph(builder, projections.ops.front().getRhs().getLoc());
    Constants constants{graph.constant(packed.weights), graph.constant(packed.scales),
                        packed.zeroPoints ? graph.constant(packed.zeroPoints) : Value(),
                        packed.firstColumns, packed.columns};
    for (auto [layer, column] : llvm::zip_equal(projections.layers, packed.firstColumns)) {
      SmallVector<GatherOp> gathers = kernels::gathersFromTiedTables(block, layer.integers);
      if (gathers.empty())
        continue;
      Expr levels(graph, unpackLevels(graph, constants.weights, layer.format.bits, packed.columns));
      Expr integers = levels.slice(1, column, layer.integers.columns) - uint8_t(layer.offset);
      kernels::readTablesFrom(gathers, integers.as(layer.integers.source.elementType()));
    }
    return constants;
  }

  Block &block;
  OpBuilder builder;
  /// By the first matmul's weights.
  DenseMap<Value, Constants> made;
};

struct FormBlockMatMulsPass : impl::FormBlockMatMulsPassBase<FormBlockMatMulsPass> {
  void runOnOperation() override {
    for (Block &graph : getOperation()) {
      std::vector<Projections> found = findProjections(graph);
      BlockMatMulBuilder builder(graph);
      for (Projections &projections : found)
        builder.replace(projections);
      if (!found.empty())
        removeDeadOps(graph, /*keepsChecks=*/true);
    }
  }
};

} // namespace
} // namespace tinsmith::integer
