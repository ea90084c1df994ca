// What a session needs of an ONNX model beside its graph.
#pragma once

#include "Conversions.h"

namespace tinsmith::python {

void bindOnnxInterface(py::module_ &core);

} // namespace tinsmith::python
