// The files of NPUs, and what a target cannot run.
#pragma once

#include "Conversions.h"
#include "tinsmith/Driver/Npu.h"

namespace tinsmith::python {

/// The bytes, the scales of the inputs and outputs, and what is left to the interpreter's CPU.
py::tuple toPython(const NpuFile &file);

void bindNpus(py::module_ &core);

} // namespace tinsmith::python
