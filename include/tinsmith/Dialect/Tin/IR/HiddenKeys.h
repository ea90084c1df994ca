// What attention's limits add to the scores of the keys that they hide.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include <cmath>

namespace tinsmith::tin {

/// Exporters often hide a key with the lowest float, not with minus infinity. That shows in a row
/// whose other keys are masked too, which then averages the hidden values as well.
struct HiddenKeys {
  /// The number takes the mask's place, or is added to it.
  static constexpr llvm::StringLiteral kMaskAttr = "tin.hidden_mask", kBiasAttr = "tin.hidden_bias";
  /// Up to here, a number leaves nothing of a score or a bias that is added to it.
  static constexpr double kAbsorbing = -1e30;

  static HiddenKeys of(AttentionOp op);
  /// Whether a mask's number is so low that its key can be skipped beside one that is not masked.
  static bool hides(double number, mlir::Type element);
  void setOn(AttentionOp op) const;
  bool isFinite() const { return std::isfinite(number); }

  double number = -HUGE_VAL;
  bool addsToMask = false;
};

} // namespace tinsmith::tin
