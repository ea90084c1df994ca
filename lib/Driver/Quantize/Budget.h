// Meets the error budget by raising stages, or says why that cannot be done.
#pragma once

#include "Trials.h"

namespace tinsmith::quantization {

double defaultBudget(const Scheme &scheme);

/// For a model whose `report.verdict` is above `report.budget`. Records what it raised, and the new
/// verdict, in the report.
llvm::Expected<Module> meetBudget(Trials &trials, Report &report, bool isDefaultBudget);

} // namespace tinsmith::quantization
