// Discrete Fourier transforms in terms of matmuls, so that every target has them.
#pragma once

#include "Node.h"

namespace tinsmith::importer {

/// A transform of `length` points, of which `given` are there. The others are zeros.
struct Fourier {
  Dim length, given;
  /// 1 for real numbers and 2 for complex ones.
  Dim partsIn;
  bool isInverse, isOneSided;

  bool givesReals() const { return isInverse && isOneSided; }
  Dim results() const { return isOneSided && !isInverse ? floorDiv(length, 2) + 1 : length; }
  int64_t partsOut() const { return givesReals() ? 1 : 2; }
};

/// From `[rows, given, partsIn]` to `[rows, results, partsOut]`. A short transform is one matmul
/// with its basis. A long one is an FFT, by Bluestein's method if its length is dynamic or has a
/// large prime factor.
Expr transformRows(Node &n, Expr x, const Fourier &t);

} // namespace tinsmith::importer
