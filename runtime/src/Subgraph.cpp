// Hands the parts of a model that are for an NPU to the caller's drivers.
#include "Subgraph.h"

namespace tinsmith::runtime {

static tin_status blameDriver(tin_status status, const format::Kernel &kernel, const char *action,
                              const char *complaint) {
  Failure failure(status);
  failure << "the '" << kernel.subgraph()->format()->c_str() << "' driver could not " << action
          << " the subgraph";
  return locate(failure, kernel) << ": " << complaint;
}

Subgraph::~Subgraph() {
  if (kernel && driver.release)
    driver.release(state);
}

tin_status Subgraph::prepare(const tin_model &model, const format::Kernel &owner,
                             const tin_session_options &options) {
  const format::Subgraph &subgraph = *owner.subgraph();
  const char *wanted = subgraph.format()->c_str();
  for (size_t index = 0; index < options.driver_count; ++index) {
    const tin_driver *given = options.drivers ? options.drivers + index : nullptr;
    if (!given || !given->format || !given->prepare || !given->run)
      return Failure(TIN_ERROR_INVALID_ARGUMENT) << "a driver needs a format, prepare and run";
    if (strcmp(given->format, wanted) != 0)
      continue;
    const unsigned char *program =
        model.bytes + model.variant->weights()->offset() + subgraph.offset();
    if (const char *complaint =
            given->prepare(given->user, reinterpret_cast<const tin_subgraph *>(&subgraph), program,
                           subgraph.size(), &state))
      return blameDriver(TIN_ERROR_UNSUPPORTED, owner, "load", complaint);
    driver = *given;
    kernel = &owner;
    return TIN_OK;
  }
  return Failure(TIN_ERROR_UNSUPPORTED)
         << "part of the model is for '" << owner.device()->c_str()
         << "', and needs a driver of the format '" << wanted
         << "'; give one in the session's options, or compile the model for 'cpu'";
}

tin_status Subgraph::run(void *const *buffers) const {
  const char *complaint =
      driver.run(state, buffers, buffers + kernel->subgraph()->inputs()->size());
  return complaint ? blameDriver(TIN_ERROR_RUN_FAILED, *kernel, "run", complaint) : TIN_OK;
}

} // namespace tinsmith::runtime
