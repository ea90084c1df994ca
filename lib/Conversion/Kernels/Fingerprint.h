// What makes kernels share their code, whatever their dynamic dimensions are called.
#pragma once

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace tinsmith::kernels {

/// From the names of dimensions to others. Those that it lacks stay.
using Renaming = llvm::StringMap<std::string>;

mlir::AttrTypeReplacer replacerFor(const Renaming &renaming);

/// A copy of a module's functions, whose dimensions are named by the order of their definitions.
/// An expression sorts its terms by name, so code that is made of the copy has one order for all.
struct AnonymousModule {
  explicit AnonymousModule(mlir::ModuleOp module);

  /// Null if the module has no dynamic dimension.
  mlir::OwningOpRef<mlir::ModuleOp> copy;
  Renaming originalNames;
};

/// Equal for kernels that compute the same. It adds their dimensions to `symbols`, in a matching
/// order.
std::string fingerprint(tin::KernelOp kernel, std::vector<std::string> &symbols);

} // namespace tinsmith::kernels
