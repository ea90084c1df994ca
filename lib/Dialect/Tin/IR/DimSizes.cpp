// The typical sizes and the bounds of a module's dynamic dimensions.
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;

namespace tinsmith::tin {

static DictionaryAttr dimSizesAround(Operation *op) {
  while (op && !isa<ModuleOp>(op))
    op = op->getParentOp();
  return op ? op->getAttrOfType<DictionaryAttr>(kDimSizesAttr) : nullptr;
}

DimSizeAttr sizeOfDimension(StringRef name, Operation *op) {
  DictionaryAttr sizes = dimSizesAround(op);
  return sizes ? sizes.getAs<DimSizeAttr>(name) : nullptr;
}

void setSizeOfDimension(ModuleOp module, StringRef name, DimSizeAttr size) {
  NamedAttrList sizes(dimSizesAround(module));
  bool isNew = sizes.set(name, size) != size;
  module->setAttr(kDimSizesAttr, sizes.getDictionary(module.getContext()));
  if (!isNew || size.getBound() == 0)
    return;
  Dim dimension = Dim::symbol(name);
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    bool isInput = llvm::any_of(function.getArgumentTypes(), [&](Type type) {
      return hasKnownShape(type) && llvm::is_contained(shapeOf(type), dimension);
    });
    if (!isInput || function.isPrivate() || function.isExternal())
      continue;
    auto builder = OpBuilder::atBlockBegin(&function.front());
    RequireOp::create(
        builder, builder.getUnknownLoc(), Relation::AtMost, Shape{dimension, size.getBound()},
        ("the dimension '" + name +
         "' is {0}, but the model was compiled for at most {1}; raise the bound of --dim")
            .str());
  }
}

int64_t typicalSize(const Dim &dim, Operation *op) {
  // Cost models multiply these again, and must not overflow.
  constexpr int64_t kLargest = int64_t(1) << 44;
  if (std::optional<int64_t> size = dim.constant())
    return *size;
  Dim value = dim.substitute([&](StringRef name) {
    DimSizeAttr size = sizeOfDimension(name, op);
    return std::optional<Dim>(size ? size.getTypical() : kUsualSize);
  });
  return std::clamp<int64_t>(value.constantTerm(), 0, kLargest);
}

int64_t atUnitSizes(const Dim &dim) {
  Dim value = dim.substitute([](StringRef) { return std::optional<Dim>(1); });
  return std::max<int64_t>(*value.constant(), 0);
}

LogicalResult DimSizeAttr::verify(function_ref<InFlightDiagnostic()> error, int64_t typical,
                                  int64_t bound) {
  if (typical < 1 || std::max(typical, bound) > kLargestExtent)
    return error() << "expects sizes from 1 to " << kLargestExtent;
  if (bound != 0 && bound < typical)
    return error() << "expects the bound " << bound << " to be at least the typical size";
  return success();
}

} // namespace tinsmith::tin
