// Back ends and their options, and compiling with them.
#pragma once

#include "Conversions.h"

namespace tinsmith::python {

void bindCompiler(py::module_ &core);

} // namespace tinsmith::python
