// What ONNX allows and runtimes lack.
#pragma once

#include "mlir/IR/Types.h"

namespace tinsmith::exporter {

/// Whether ONNX Runtime's CPU provider has no kernel for a standard operator on one of these
/// integer types. Null types are ignored.
bool runtimesLack(llvm::StringRef opType, llvm::ArrayRef<mlir::Type> inputs);

} // namespace tinsmith::exporter
