// The plain values that describe the npu dialect's tensors and ops, without the ops themselves.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

#include <cmath>

#include "tinsmith/Target/NPU/IR/NpuEnums.h.inc"

namespace tinsmith::npu {

using Ints = llvm::SmallVector<int64_t>;

/// How a tensor's elements stand for numbers. Integers of 8 and 16 bits always have a scale.
struct Encoding {
  /// Of an element type of the npu dialect. Of scales by channel, it has the first.
  static Encoding of(mlir::Type element);
  /// The inverse of `of`.
  mlir::Type type() const;
  /// The type with one scale for each index of an axis, where there are several.
  mlir::Type type(llvm::ArrayRef<float> scales, int64_t axis) const;

  /// As it is stored: `ui8` for unsigned integers.
  mlir::Type element;
  float scale = 0;
  int64_t zeroPoint = 0;

  bool isQuantized() const { return scale > 0; }
  bool isFloat() const { return element.isF32(); }
  bool is8Bit() const { return element.isInteger(8); }
  int64_t lowest() const;
  int64_t highest() const;
  /// How many levels an element can be from zero.
  int64_t reach() const { return std::max(highest() - zeroPoint, zeroPoint - lowest()); }
  /// The nearest element, which saturates.
  int64_t level(double real) const;
  double real(int64_t level) const { return double(level - zeroPoint) * scale; }
  /// For 8 bits: the same numbers in the other signedness.
  Encoding flipped() const;
  /// The int16 that holds every number of an encoding of 8 bits, or else this encoding.
  Encoding widened() const;
  /// Covers a range and zero, with this element type. Sixteen bits are symmetric.
  Encoding covering(double low, double high) const;

  bool operator==(const Encoding &) const = default;
};

/// A window over the height and the width.
struct Geometry {
  Ints kernel{1, 1}, strides{1, 1}, dilations{1, 1}, low{0, 0}, high{0, 0};

  int64_t span(size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }
  bool isPadded() const { return low[0] + low[1] + high[0] + high[1] > 0; }
  bool operator==(const Geometry &) const = default;
};

struct Bounds {
  double low = -HUGE_VAL, high = HUGE_VAL;
  bool operator==(const Bounds &) const = default;
};

/// The encoding that TFLite demands of an op's result, if it does.
std::optional<Encoding> fixedEncoding(Kind kind, mlir::Type element);

/// Such as "average_pool".
inline llvm::StringRef nameOf(Kind kind) { return stringifyKind(kind); }
/// As NumPy names it, such as "int8".
std::string nameOf(mlir::Type element);

} // namespace tinsmith::npu
