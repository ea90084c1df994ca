// Whether constants can be merged at the cost of rounding alone.
#pragma once

#include "mlir/IR/Value.h"

namespace tinsmith::tin {

/// The smallest positive normal number of a float type.
double smallestNormal(mlir::Type type);

/// Whether `sum`, which is `other + addend` as `type` rounds it, keeps most of the addend's digits.
/// They are all that is left of `(x + other) + addend` where `x` cancels `other`.
bool keepsAddend(double addend, double other, double sum, mlir::Type type);

/// Whether a term this large, in units of the result, can cancel and leave most digits of `type`.
bool canCancel(double term, mlir::Type type);

/// A bias, the number that is added after it, and their sum as it is stored.
struct MergedBias {
  double bias, shift, sum;
};
/// Whether the sums, one for each channel of `result`, can stand for the two additions.
bool canMergeBiases(llvm::ArrayRef<MergedBias> channels, mlir::Value result);

/// The largest magnitude among the weights of a channel, before and after a scale.
struct ScaledChannel {
  double before = 0, after = 0;
};
/// Whether weights keep their digits in `type`, and also in f16, to which a target may round them
/// later. A channel may be too small for f16 beside larger ones, as a trained network's dead ones
/// are, unless `isReadAlone` says that something relies on each.
bool canScaleWeights(llvm::ArrayRef<ScaledChannel> channels, mlir::Type type,
                     llvm::function_ref<bool()> isReadAlone);
/// Whether a tiny channel of a value would show: it is an output, or a pole reads it.
bool channelsAreReadAlone(mlir::Value value);

} // namespace tinsmith::tin
