// Tells a program from IR that is merely valid.
#pragma once

#include "tinsmith/Driver/Module.h"

namespace tinsmith {

/// Refuses a function that cannot be called, and an op that has no meaning here. Quantized types
/// are lowered first.
llvm::Error checkRunnable(Module &module);

} // namespace tinsmith
