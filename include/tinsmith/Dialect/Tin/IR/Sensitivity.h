// Whether the ops that follow a value could turn a tiny change in it into a large one. The searches
// go into and out of kernels, branches and loops.
#pragma once

#include "mlir/IR/Value.h"

namespace tinsmith::tin {

/// Marks the last ops of a norm that was taken apart. They hide what the norm would have hidden.
constexpr llvm::StringLiteral kPartOfNorm = "tin.part_of_norm";

/// Whether the sign of a zero could reach a divisor or the base of a power.
bool signOfZeroMatters(mlir::Value value);

/// Whether the last bit could reach a floor, a comparison, a cast to integers or a similar jump.
/// A norm, a softmax or a layer with trained weights rounds as it likes, and so hides the bit.
bool decisionReads(mlir::Value value);

/// Whether an element near zero could reach a divisor, a logarithm or a root.
bool poleReads(mlir::Value value);

/// Whether the last bit could reach a decision, a quantize, a function that is steep somewhere,
/// such as a logarithm or a sine, or an op that is not understood.
bool lastBitMatters(mlir::Value value);

/// Whether a method that blurs whole numbers and exact zeros would show: a decision reads the
/// value, or its zeros reach a pole or a test for zero, also through layers that have no bias.
bool exactResultMatters(mlir::Value value);

/// Whether a constant holds only whole numbers or short binary fractions, as a filter written by
/// hand does and trained weights do not. Sums of their products can be exact in any order.
bool holdsRoundNumbers(mlir::Value value);

} // namespace tinsmith::tin
