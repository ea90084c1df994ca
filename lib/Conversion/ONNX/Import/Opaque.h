// What a model that is written back needs kept.
#pragma once

#include "Model.h"

namespace tinsmith::importer {

/// The serialised model without its graph's nodes, initializers and value_info.
std::string serializeSkeleton(Model &model);
/// Replaces the model's annotations, which may be stale, with what ONNX can infer. Those of custom
/// operators stay, since nothing else describes their results.
void inferTypesAfresh(Model &model);

} // namespace tinsmith::importer
