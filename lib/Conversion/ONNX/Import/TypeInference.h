// Runs ONNX's own inference, for the results of nodes that the importer only carries along.
#pragma once

#include "Model.h"

namespace tinsmith::importer {

/// Replaces the model's annotations, which may be stale, with what ONNX can infer. Those of custom
/// operators stay, since nothing else describes their results.
void inferTypesAfresh(Model &model);

} // namespace tinsmith::importer
