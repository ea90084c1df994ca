// Where the phases take up a module that has been through some of them.
#pragma once

#include "tinsmith/Backend/Backend.h"

namespace tinsmith {

/// The last phase whose work stands, given that the module was said to have been through `claimed`.
/// Lowerings that were selected under other options than those given now are forgotten.
mlir::FailureOr<Phase> phaseToResumeAfter(mlir::ModuleOp module, const Backend &backend,
                                          Phase claimed);
/// Records the options under which the lowerings are about to be selected.
void noteOptions(mlir::ModuleOp module, const Backend &backend);

} // namespace tinsmith
