// Loads cooperative matrices of a GEMM's left operand straight from its buffer.
#include "LeftMatrices.h"

#include "CooperativeMatrices.h"

#include "tinsmith/Conversion/Kernels/Offload.h"

#include <numeric>

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {

static std::optional<Accesses::Address> addressOfHalf(const Accesses &accesses,
                                                      const Contraction &problem, const Dim &batch,
                                                      const Dim &row, const Dim &term) {
  Element widened =
      throughViews(problem.lhs, problem.lhsIndex(batch, row, Shape(problem.taps.size(), 0), term));
  auto cast = widened.tensor.getDefiningOp<CastOp>();
  if (!cast || !elementTypeOf(cast.getInput()).isF16())
    return std::nullopt;
  return accesses.addressOf(cast.getInput(), widened.index);
}

std::optional<LeftMatrices> LeftMatrices::of(const Accesses &accesses, const Contraction &problem,
                                             const Matrices &shape) {
  // Any rows at all are then enough for a matrix.
  int64_t rowsAtOnce = problem.rows.constantTerm();
  for (const Dim::Term &term : problem.rows.terms())
    rowsAtOnce = std::gcd(rowsAtOnce, term.coefficient);
  if (product(problem.taps) != 1 || !problem.paddedAxes().empty() || rowsAtOnce < shape.rows ||
      mod(problem.depth, shape.depth) != 0 || shape.depth % kAlignedHalves != 0)
    return std::nullopt;
  Dim batch = indexVariable("batch", problem.batch), row = indexVariable("row", problem.rows),
      term = indexVariable("k", problem.depth);
  std::optional<Accesses::Address> any = addressOfHalf(accesses, problem, batch, row, term);
  if (!any)
    return std::nullopt;
  Dim first = addressOfHalf(accesses, problem, batch, 0, 0)->position;
  std::optional<Dim> stride = strideAlong(any->position, row);
  Dim offset = offsetInBuffer(accesses.kernel.getInputs()[any->operand]);
  if (!stride || any->position != first + row * *stride + term || dependsOn(*stride, batch) ||
      dependsOn(*stride, term) || !provablyAtMost(problem.depth, *stride) ||
      mod(*stride, kAlignedHalves) != 0 || mod(first + offset, kAlignedHalves) != 0)
    return std::nullopt;
  return LeftMatrices(problem, *stride);
}

Value LeftMatrices::load(ShaderBuilder &builder, const Dim &batchIndex, const Dim &firstRow,
                         const Dim &firstTerm) const {
  Accesses::Address first = *addressOfHalf(builder.emitter, *problem, batchIndex, 0, 0);
  // In quads, as the staged tilings see the buffer. The validation layer takes a variable that has
  // no plain load for one that is written.
  Value pointer =
      builder.pointerToWords(first.operand, first.position + firstRow * stride + firstTerm, 2);
  Value step = builder.loops.value(floorDiv(stride, kLanes));
  return spirv::KHRCooperativeMatrixLoadOp::create(
      builder.b, matrixTypeOf(builder.b, *builder.variant.matrices, MatrixUse::MatrixA), pointer,
      MatrixLayout::RowMajor, step, nullptr, nullptr);
}

} // namespace tinsmith::vulkan
