// Lets a program that handles Ctrl-C itself, as Python does, stop long work.
#pragma once

#include "mlir/IR/Location.h"

namespace tinsmith {

/// The function is called often, on the thread that started the work. Once it has said yes, it must
/// go on saying so until that work has returned.
void setInterruptionTest(bool (*isInterrupted)());
/// Fails, after a diagnostic, if the work is to stop.
mlir::LogicalResult checkInterruption(mlir::Location location);

} // namespace tinsmith
