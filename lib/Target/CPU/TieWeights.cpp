// The pass that stores a float table, and the matmul's weights that are its transpose, once.
#include "Kernels/Gemm.h"
#include "Passes.h"

#include "tinsmith/Conversion/Kernels/ConstantMatrix.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

#define GEN_PASS_DEF_TIEWEIGHTSPASS
#include "tinsmith/Target/CPU/Passes.h.inc"

namespace {

void tieToTables(Value weights, Block &block) {
  std::optional<kernels::ConstantMatrix> matrix = kernels::ConstantMatrix::of(weights);
  if (!matrix || !elementTypeOf(weights).isF32())
    return;
  SmallVector<GatherOp> gathers = kernels::gathersFromTiedTables(block, *matrix);
  if (gathers.empty())
    return;
  auto builder = OpBuilder::atBlockBegin(&block);
  GraphBuilder graph(builder, weights.getLoc());
  Value strips = graph.constant(kernels::regroupInStrips(*matrix, kWeightStripWidth));
  Value stored = kernels::joinStrips(graph, strips, matrix->columns);
  weights.replaceUsesWithIf(stored, [](OpOperand &use) {
    return isa<MatMulOp>(use.getOwner()) && use.getOperandNumber() == 1;
  });
  kernels::readTablesFrom(gathers, stored);
}

struct TieWeightsPass : impl::TieWeightsPassBase<TieWeightsPass> {
  void runOnOperation() override {
    if (getOperation().getOps<GatherOp>().empty())
      return markAllAnalysesPreserved();
    for (MatMulOp op : getOperation().getOps<MatMulOp>())
      tieToTables(op.getRhs(), *op->getBlock());
  }
};

} // namespace
} // namespace tinsmith::cpu
