// Copies elements between two arrays along any strides.
#pragma once

#include "Step.h"

namespace tinsmith::tin::interpreter {

/// Element `index` lies at `offset + index . strides`.
struct Placement {
  Sizes strides;
  int64_t offset = 0;
};

/// Row-major strides.
Sizes stridesOf(llvm::ArrayRef<int64_t> shape);

/// Copies the element at each index of `shape`. Both placements must stay inside their arrays.
void copyStrided(llvm::ArrayRef<int64_t> shape, const Array &source, const Placement &from,
                 Array &target, const Placement &to);

} // namespace tinsmith::tin::interpreter
