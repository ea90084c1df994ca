// The loops with which the generic path covers a kernel's tensor.
#pragma once

#include "tinsmith/Conversion/Kernels/Accesses.h"

namespace tinsmith::cpu {

using tin::Dim;
using tin::Shape;

/// How the elements of a vector lie in memory, from the cheapest to the dearest.
enum class Spacing { Uniform, Consecutive, Strided, Irregular };
/// Along the variable `step`.
Spacing spacingOf(const Dim &position, const Dim &step);
/// The dearest of all that an element is computed from.
Spacing spacingOfReads(const kernels::Accesses &accesses, const kernels::Element &element,
                       const Dim &step);

/// One loop goes in vectors along a run of adjacent axes, and the others go around it.
struct Traversal {
  /// The anchor's result, or else the kernel's before any final reshape, where indices are simple.
  static mlir::Value tensorOf(tin::KernelOp kernel);
  /// For a last axis that is too short for vectors: each of its elements gets a vector along the
  /// axis before it, and those are interleaved. Absent unless the result lies in memory that way.
  static std::optional<Traversal> interleaved(const kernels::Accesses &accesses);

  llvm::ArrayRef<Dim> runShape() const {
    return llvm::ArrayRef(shape).slice(runBegin, runEnd - runBegin);
  }
  Dim runLength() const { return tin::product(runShape()); }
  Shape outerShape() const;
  Shape index(Shape outer, const Dim &position) const;
  /// Whether every access moves by a fixed stride along the run, and nothing else depends on it.
  bool isStrided(const kernels::Accesses &accesses) const;
  /// Adds axes to the front of the run, from `firstAxis` on, for as long as it stays strided.
  void grow(const kernels::Accesses &accesses, size_t firstAxis = 0);

  Shape shape;
  size_t runBegin = 0, runEnd = 0;
  /// Whether the last axis follows the run, and is stored with it.
  bool interleaves = false;
};

} // namespace tinsmith::cpu
