// Registration of the dialect and its generated ops.
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

#include "tinsmith/Dialect/Tin/IR/TinDialect.cpp.inc"
#include "tinsmith/Dialect/Tin/IR/TinInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "tinsmith/Dialect/Tin/IR/TinOps.cpp.inc"

using namespace mlir;

namespace tinsmith::tin {

void TinDialect::initialize() {
  registerAttributes();
  registerKernelOps();
  addOperations<
#define GET_OP_LIST
#include "tinsmith/Dialect/Tin/IR/TinOps.cpp.inc"
      >();
}

Operation *TinDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                           Location location) {
  auto elements = dyn_cast<ElementsAttr>(value);
  return elements ? ConstantOp::create(builder, location, type, elements) : nullptr;
}

} // namespace tinsmith::tin
