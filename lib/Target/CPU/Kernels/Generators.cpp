// Runs the generator that a lowering names.
#include "Generators.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"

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
  case LoweringMethod::DotGemm:
    return emitDotGemm;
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

/// A Cortex-M takes two registers and two instructions for an index of 64 bits.
static bool hasShortIndices(tin::KernelOp kernel, LoweringMethod method, const Target &target) {
  constexpr int64_t kMostElements = 1 << 28;
  auto isSmall = [&](mlir::Value x) {
    return provablyAtMost(product(tin::shapeOf(x)), kMostElements);
  };
  return target.family == Target::Family::CortexM &&
         llvm::is_contained(
             {LoweringMethod::DotGemm, LoweringMethod::Window, LoweringMethod::Generic}, method) &&
         tin::usedSymbols(kernel).empty() && llvm::all_of(kernel.getInputs(), isSmall) &&
         llvm::all_of(*kernel.getBody(), [&](mlir::Operation &op) {
           return !llvm::isa<tin::ExtentsOp>(op) && llvm::all_of(op.getResults(), isSmall);
         });
}

KernelCode generateKernel(tin::KernelOp kernel, tin::LoweringAttr lowering, const Target &target,
                          StringRef symbol, std::optional<Stage> stage) {
  unsigned indexBits = !stage && hasShortIndices(kernel, lowering.getMethod(), target) ? 32 : 64;
  KernelBuilder builder(kernel, target, symbol, std::move(stage), indexBits);
  if (!kernels::isEmpty(kernel))
    generatorOf(lowering.getMethod())(builder, LoweringSpec::of(lowering));
  if (endsInQuantizedSilu(kernel))
    builder.b.getBlock()->getParentOp()->walk(
        [](mlir::math::ExpOp exp) { exp.setFastmath(kernels::kCoarseExp); });
  return builder.finish();
}

} // namespace tinsmith::cpu
