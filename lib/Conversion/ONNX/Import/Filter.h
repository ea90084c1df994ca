// Reads the operands of a convolution, plain or transposed.
#pragma once

#include "Node.h"

namespace tinsmith::importer {

struct Filter {
  Ints kernel;
  int64_t groups;
  /// The weight's first two extents.
  int64_t outer, inner;
};

Filter readFilter(Node &n, size_t weightInput = 1);
mlir::Value withChannels(Node &n, mlir::Value x, int64_t channels);
/// Null where input `i` is left out.
mlir::Value readBias(Node &n, int64_t channels, size_t i = 2);

} // namespace tinsmith::importer
