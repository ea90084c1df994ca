// Any bytes are either read as an array with all of its elements, or refused.
#include "Npy.h"

#include <cstdlib>
#include <stdexcept>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  tinsmith::npy::Array array;
  try {
    array = tinsmith::npy::parse({data, size}, size % 2 == 0 ? 0 : TIN_TYPE_FLOAT8_E4M3FN);
  } catch (const std::runtime_error &) {
    return 0;
  }
  size_t bytes = tin_type_bits(array.type) / 8;
  for (int64_t extent : array.shape)
    bytes *= size_t(extent);
  if (bytes != array.data.size())
    std::abort();
  return 0;
}
