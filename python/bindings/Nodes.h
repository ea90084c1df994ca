// ONNX's nodes as Python sees them: their attributes, building one, and a model's outline.
#pragma once

#include "Conversions.h"
#include "tinsmith/Conversion/ONNX/Nodes.h"

namespace tinsmith::python {

py::dict toPython(const OnnxAttributes &attributes);
/// Messages call it `name`.
OnnxValue toOnnxValue(py::handle value, llvm::StringRef name, mlir::MLIRContext &context);

void bindNodes(py::module_ &core);

} // namespace tinsmith::python
