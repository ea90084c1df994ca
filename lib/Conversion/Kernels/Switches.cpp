// The optimisations that can be switched off, to find out whether one is at fault.
#include "tinsmith/Conversion/Kernels/Switches.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tinsmith::kernels {

/// In the order of `Switch`.
constexpr StringLiteral kNames[] = {"attention", "chains", "concats",  "elementwise",
                                    "epilogues", "items",  "winograd", "strips"};

static std::string attributeFor(StringRef name) { return ("tin.no_" + name).str(); }

llvm::Error disable(ModuleOp module, ArrayRef<std::string> names) {
  for (const std::string &name : names) {
    if (!llvm::is_contained(kNames, name))
      return llvm::createStringError("cannot disable '" + name +
                                     "'; the choices are: " + llvm::join(ArrayRef(kNames), ", "));
    module->setAttr(attributeFor(name), UnitAttr::get(module.getContext()));
  }
  return llvm::Error::success();
}

bool isDisabled(Operation *op, Switch which) {
  return op->getParentOfType<ModuleOp>()->hasAttr(attributeFor(kNames[size_t(which)]));
}

} // namespace tinsmith::kernels
