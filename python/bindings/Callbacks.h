// Calls from the runtime into Python.
#pragma once

#include "Conversions.h"

namespace tinsmith::python {

/// No exception may pass through the runtime, so its text goes instead.
template <typename Action>
const char *withGil(Action action) {
  thread_local std::string complaint;
  py::gil_scoped_acquire gil;
  try {
    action();
    return nullptr;
  } catch (const py::error_already_set &error) {
    complaint = py::str(error.value()).attr("encode")("utf-8", "replace").cast<std::string>();
    if (complaint.empty())
      complaint = py::str(error.type().attr("__name__"));
  } catch (const std::exception &error) {
    complaint = error.what();
  }
  return complaint.c_str();
}

} // namespace tinsmith::python
