// Artifacts and the sessions that run them, over the runtime's C API.
#pragma once

#include "Conversions.h"
#include "tinsmith/Backend/ArtifactWriter.h"

namespace tinsmith::python {

/// A tinsmith._core.Artifact that owns these bytes.
py::object toArtifact(ArtifactBuffer buffer, bool isLinked = false);

void bindSessions(py::module_ &core);

} // namespace tinsmith::python
