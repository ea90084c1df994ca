// Reads the files of NPUs.
#pragma once

#include "Conversions.h"

namespace tinsmith::python {

void bindNpuFiles(py::module_ &core);

} // namespace tinsmith::python
