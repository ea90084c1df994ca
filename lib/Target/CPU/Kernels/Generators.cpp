// Runs the generator that a lowering names.
#include "Generators.h"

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

KernelCode generateKernel(tin::KernelOp kernel, tin::LoweringAttr lowering, const Target &target,
                          StringRef symbol, std::optional<Stage> stage) {
  KernelBuilder builder(kernel, target, symbol, std::move(stage));
  if (!kernels::isEmpty(kernel))
    generatorOf(lowering.getMethod())(builder, LoweringSpec::of(lowering));
  return builder.finish();
}

} // namespace tinsmith::cpu
