// The labels and the maps that a classifier's outputs stand for.
#pragma once

#include "Conversions.h"

namespace tinsmith::python {

/// Adds "labels" or "map_keys" to the description of an output that has them.
void describeLabels(const tin_tensor_info *tensor, py::dict &description);
void bindLabels(py::module_ &core);

} // namespace tinsmith::python
