// Reads and writes elements of any type as one of two kinds of number.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"

#include <cmath>
#include <vector>

namespace tinsmith::tin::interpreter {

/// Holds every signed and unsigned element exactly. Storing it wraps.
using Integer = __int128;

/// Floats are read and written as `double`, and all else as `Integer`.
void load(const Array &array, int64_t begin, llvm::MutableArrayRef<double> numbers);
void load(const Array &array, int64_t begin, llvm::MutableArrayRef<Integer> numbers);
void store(Array &array, int64_t begin, llvm::ArrayRef<double> numbers);
void store(Array &array, int64_t begin, llvm::ArrayRef<Integer> numbers);

template <typename Number>
std::vector<Number> loadAll(const Array &array) {
  std::vector<Number> numbers(array.size());
  load(array, 0, numbers);
  return numbers;
}

/// Calls `body` with a zero of the kind of number that holds the array's elements.
template <typename Body>
void withNumberType(const Array &array, Body body) {
  if (mlir::isa<mlir::FloatType>(array.elementType()))
    body(0.0);
  else
    body(Integer(0));
}

/// The range of an integer type.
Integer lowestInteger(mlir::Type type);
Integer highestInteger(mlir::Type type);

inline bool isNan(double x) { return std::isnan(x); }
inline bool isNan(Integer) { return false; }
inline double times(double x, double y) { return x * y; }
/// Right in the 64 bits that can be stored.
inline Integer times(Integer x, Integer y) { return uint64_t(x) * uint64_t(y); }
inline double over(double x, double y) { return x / y; }
inline Integer over(Integer x, Integer y) { return y == 0 ? 0 : x / y; }

template <typename Number>
Number smaller(Number x, Number y) {
  return y < x || isNan(y) ? y : x;
}
template <typename Number>
Number larger(Number x, Number y) {
  return y > x || isNan(y) ? y : x;
}

} // namespace tinsmith::tin::interpreter
