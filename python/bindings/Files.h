// The files that the package writes.
#pragma once

#include "Conversions.h"

namespace tinsmith::python {

/// As `writeFile`, but it spares the models that have been loaded, and raises.
void saveBytes(const std::string &path, llvm::StringRef bytes);

void bindFiles(py::module_ &core);

} // namespace tinsmith::python
