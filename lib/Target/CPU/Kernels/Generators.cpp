// Runs the generator that a lowering names.
#include "Generators.h"

#include "Epilogues.h"

#include "tinsmith/Conversion/Kernels/Approximations.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include "tinsmith/Conversion/Kernels/Constraints.h"

using namespace mlir;
using tinsmith::tin::LoweringMethod;

namespace tinsmith::cpu {

static Generator *generatorOf(LoweringMethod method) {
  switch (method) {
  case LoweringMethod::Generic:
    return emitGeneric;
  case LoweringMethod::Interleave:
    return emitInterleave;
  case LoweringMethod::Transpose:
    return emitTranspose;
  case LoweringMethod::Gemm:
  case LoweringMethod::Gemv:
    return emitGemm;
  case LoweringMethod::MatrixGemm:
    return emitMatrixGemm;
  case LoweringMethod::BlockGemm:
    return emitBlockGemm;
  case LoweringMethod::Winograd:
    return emitWinograd;
  case LoweringMethod::Grouped:
    return emitGrouped;
  case LoweringMethod::Window:
    return emitWindow;
  case LoweringMethod::Attention:
    return emitAttention;
  case LoweringMethod::DecodeAttention:
    return emitDecodeAttention;
  case LoweringMethod::Reduction:
    return emitRowReduction;
  case LoweringMethod::Normalization:
    return emitNormalization;
  case LoweringMethod::Scan:
    return emitScan;
  case LoweringMethod::Sort:
    return emitSort;
  case LoweringMethod::TopK:
    return emitTopK;
  case LoweringMethod::Scatter:
    return emitScatter;
  case LoweringMethod::Trees:
    return emitTrees;
  }
}

/// Whether its only exponential is that of a SiLU, whose result is scaled and rounded to 8 bits.
static bool endsInQuantizedSilu(tin::KernelOp kernel) {
  auto silus = kernel.getBody()->getOps<tin::SiluOp>();
  if (!llvm::hasSingleElement(silus) || llvm::count_if(*kernel.getBody(), isLongFunction) != 1 ||
      !llvm::isa_and_present<tin::ConvOp, tin::MatMulOp>(kernel.getAnchor()))
    return false;
  mlir::Operation *op = *silus.begin();
  while (op->hasOneUse() && llvm::isa<tin::SiluOp, tin::MulOp>(op))
    op = *op->user_begin();
  return llvm::isa<tin::RequantizeOp>(op) && tin::holdsInt8(op->getResult(0));
}

KernelCode generateKernel(tin::KernelOp kernel, tin::LoweringAttr lowering, const Target &target,
                          StringRef symbol, std::optional<Stage> stage) {
  KernelBuilder builder(kernel, target, symbol, std::move(stage));
  if (!kernels::isEmpty(kernel))
    generatorOf(lowering.getMethod())(builder, LoweringSpec::of(lowering));
  if (endsInQuantizedSilu(kernel))
    builder.b.getBlock()->getParentOp()->walk(
        [](mlir::math::ExpOp exp) { exp.setFastmath(kernels::kCoarseExp); });
  return builder.finish();
}

} // namespace tinsmith::cpu
