// Quantization, with samples that come from Python.
#pragma once

#include "Conversions.h"

namespace tinsmith::python {

void bindQuantization(py::module_ &core);

} // namespace tinsmith::python
