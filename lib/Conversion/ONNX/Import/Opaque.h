// What a model that is written back needs kept.
#pragma once

#include "Model.h"

namespace tinsmith::importer {

/// The serialised model without its graph's nodes, initializers and value_info.
std::string serializeSkeleton(Model &model);

} // namespace tinsmith::importer
