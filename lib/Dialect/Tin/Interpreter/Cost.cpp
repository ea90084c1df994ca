// Estimates the work of an op.
#include "tinsmith/Dialect/Tin/Interpreter/Cost.h"

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

using namespace mlir;

namespace tinsmith::tin {

double sizeOf(Value value) {
  auto type = cast<ShapedType>(value.getType());
  if (!type.hasStaticShape())
    return HUGE_VAL;
  double size = 1;
  for (int64_t extent : type.getShape())
    size *= double(extent);
  return size;
}

/// How many terms each element of the result has.
static double termsOf(Operation *op) {
  if (auto matmul = dyn_cast<MatMulOp>(op))
    return double(matmul.getLhs().getType().getShape().back());
  if (auto conv = dyn_cast<ConvOp>(op))
    return double(llvm::product_of(conv.getWeight().getType().getShape().drop_front()));
  if (auto pool = dyn_cast<PoolOp>(op))
    return llvm::product_of(pool.getKernel(), 1.0);
  if (auto attention = dyn_cast<AttentionOp>(op))
    return double(attention.getKey().getType().getShape().take_back(2)[0]);
  return 1;
}

double productsOf(Operation *op) { return sizeOf(op->getResult(0)) * termsOf(op); }

} // namespace tinsmith::tin
