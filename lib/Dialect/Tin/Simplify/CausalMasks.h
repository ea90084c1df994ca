// Finds the causal limits in a mask.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/HiddenKeys.h"

namespace tinsmith::tin {

struct CausalMask {
  KeyLimits limits;
  HiddenKeys hidden;
  /// The mask of the keys within the limits, such as their padding, or null. It has the mask's
  /// rank, and broadcasts to it.
  mlir::Value rest;
  /// If not empty, the number of keys and that of the mask's columns, which must be equal.
  Shape columns;

  /// Whoever uses the limits must call this.
  void require(GraphBuilder &graph) const;
};

/// For a mask of floats whose last two axes are the queries and the keys.
std::optional<CausalMask> splitCausalMask(GraphBuilder &graph, mlir::Value mask);
/// A copy of an op that has no limits, with those of its mask. Null if that has none either.
AttentionOp withLimitsOfMask(GraphBuilder &graph, AttentionOp op);

} // namespace tinsmith::tin
