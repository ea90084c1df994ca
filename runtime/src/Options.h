// Reads an options struct from a caller built against any version of the header.
#pragma once

#include "Failure.h"

namespace tinsmith::runtime {

/// Fields that an older caller lacks are zero, the default. A newer caller's must be zero too.
template <typename Options>
tin_status readOptions(const Options *given, Options &options) {
  options = {};
  if (!given)
    return TIN_OK;
  if (given->struct_size < sizeof given->struct_size)
    return Failure(TIN_ERROR_INVALID_ARGUMENT)
           << "the options have no struct_size; start from tin_model_options_init or "
              "tin_session_options_init";
  for (size_t byte = sizeof options; byte < given->struct_size; ++byte)
    if (reinterpret_cast<const unsigned char *>(given)[byte] != 0)
      return Failure(TIN_ERROR_UNSUPPORTED)
             << "an option is set that this runtime does not have; update the runtime";
  memcpy(&options, given,
         given->struct_size < sizeof options ? given->struct_size : sizeof options);
  return TIN_OK;
}

} // namespace tinsmith::runtime
