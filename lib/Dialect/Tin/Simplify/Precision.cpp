// Whether constants can be merged at the cost of rounding alone.
#include "tinsmith/Dialect/Tin/Simplify/Precision.h"

#include "tinsmith/Dialect/Tin/IR/Float16Range.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/Sensitivity.h"

#include <cmath>

using namespace mlir;

namespace tinsmith::tin {
namespace {

/// Most weights are well below the largest, and they too should be normal numbers in f16.
constexpr double kLeastLargestWeight = 8 * kSmallestNormalFloat16;

/// A rewrite may lose a third of the digits where terms cancel: 8 bits in f32.
double mostMagnification(Type type) {
  return std::exp2(APFloat::semanticsPrecision(semanticsOf(type)) / 3.0);
}

bool isOutput(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation *user) {
    return user->hasTrait<OpTrait::ReturnLike>() || (isView(user) && isOutput(user->getResult(0)));
  });
}

} // namespace

double smallestNormal(Type type) {
  return std::ldexp(1.0, APFloat::semanticsMinExponent(semanticsOf(type)));
}

bool keepsAddend(double addend, double other, double sum, Type type) {
  double rounding =
      std::ldexp(std::abs(addend), -int(APFloat::semanticsPrecision(semanticsOf(type))));
  return addend == 0 || std::abs((sum - other) - addend) <= rounding * mostMagnification(type);
}

bool canCancel(double term, Type type) { return std::abs(term) <= mostMagnification(type); }

bool canMergeBiases(ArrayRef<MergedBias> channels, Value result) {
  Type type = elementTypeOf(result);
  bool losesShift = false, isOneShift = true;
  for (auto [bias, shift, sum] : channels) {
    // Adding a huge number and taking it away again is a way to round.
    bool undoesBias = !canCancel(bias, type) && !canCancel(bias / sum, type);
    if (!std::isfinite(sum) || undoesBias)
      return false;
    losesShift |= !keepsAddend(shift, bias, sum, type);
    isOneShift &= shift == channels.front().shift;
  }
  // Among trained shifts, one is small by chance. A single small one is an epsilon.
  return !losesShift || !(isOneShift || poleReads(result));
}

bool canScaleWeights(ArrayRef<ScaledChannel> channels, Type type,
                     function_ref<bool()> isReadAlone) {
  ScaledChannel all;
  bool hasTinyChannel = false;
  for (auto [before, after] : channels) {
    all = {std::max(all.before, before), std::max(all.after, after)};
    if (after == 0 || after >= before)
      continue;
    if (after < smallestNormal(type))
      return false;
    hasTinyChannel |= after < kSmallestNormalFloat16;
  }
  bool underflows = all.after > 0 && all.after < std::min(all.before, kLeastLargestWeight);
  bool overflows = all.after > std::max(all.before, kLargestFloat16);
  return !underflows && !overflows && !(hasTinyChannel && isReadAlone());
}

bool channelsAreReadAlone(Value value) { return isOutput(value) || poleReads(value); }

} // namespace tinsmith::tin
