// What causal attention may do to its scores: those of the keys that it hides, and a cap on all.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include <cmath>

namespace tinsmith::tin {

/// Exporters often hide a key with the lowest float, not with minus infinity. That shows in a row
/// whose other keys are masked too, which then averages the hidden values as well.
struct HiddenKeys {
  /// Up to here, a number leaves nothing of a score or a bias that is added to it.
  static constexpr double kAbsorbing = -1e30;

  static HiddenKeys of(AttentionOp op);
  /// Whether a mask's number is so low that its key can be skipped beside one that is not masked.
  static bool hides(double number, mlir::Type element);
  void setOn(AttentionOp op) const;
  bool isFinite() const { return std::isfinite(number); }

  double number = -HUGE_VAL;
  /// Otherwise it takes the mask's place.
  bool addsToMask = false;
};

inline std::optional<double> softcapOf(AttentionOp op) {
  auto cap = op.getSoftcapAttr();
  return cap ? std::optional(cap.getValueAsDouble()) : std::nullopt;
}

} // namespace tinsmith::tin
