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

double operationsOf(Operation *op) {
  auto anchor = dyn_cast<AnchorOp>(op);
  if (!anchor)
    return sizeOf(op->getResult(0));
  std::optional<SmallVector<int64_t>> factors = constantShape(anchor.getOperationFactors());
  return factors ? llvm::product_of(*factors, 1.0) : HUGE_VAL;
}

} // namespace tinsmith::tin
