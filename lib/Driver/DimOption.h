// Puts the sizes that `--dim` gives into modules.
#pragma once

#include "tinsmith/Backend/Options.h"
#include "tinsmith/Driver/Module.h"

namespace tinsmith {

/// Each dimension must be one of the inputs' in at least one of the modules.
llvm::Error declareDimSizes(llvm::ArrayRef<Module> modules, const Options &options);

} // namespace tinsmith
