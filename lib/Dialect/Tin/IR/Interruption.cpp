// Holds the process's test for an interruption.
#include "tinsmith/Dialect/Tin/IR/Interruption.h"

#include "mlir/IR/Diagnostics.h"

namespace tinsmith {

static bool (*interruptionTest)() = nullptr;

void setInterruptionTest(bool (*isInterrupted)()) { interruptionTest = isInterrupted; }

mlir::LogicalResult checkInterruption(mlir::Location location) {
  if (interruptionTest && interruptionTest())
    return mlir::emitError(location, "the work was interrupted");
  return mlir::success();
}

} // namespace tinsmith
