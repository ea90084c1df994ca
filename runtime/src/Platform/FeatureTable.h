// Turns a table of ProcessorFeatures.h into sets, with a bit for each row.
#pragma once

#include "Platform/Platform.h"

#include <cstring>

namespace tinsmith::runtime::platform {

template <typename Row, size_t rows, typename Test>
Features featuresWhere(const Row (&table)[rows], Test test) {
  static_assert(rows <= 8 * sizeof(Features));
  Features found = 0;
  for (size_t row = 0; row < rows; ++row)
    if (test(table[row]))
      found |= Features{1} << row;
  return found;
}

template <typename Row, size_t rows>
Features featureIn(const Row (&table)[rows], const char *name) {
  return featuresWhere(table, [&](const Row &row) { return strcmp(row.name, name) == 0; });
}

} // namespace tinsmith::runtime::platform
