// Builds and decomposes composite ops. An importer calls the parts of a decomposition directly for
// the rare forms that an op cannot hold.
#pragma once

#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"

namespace tinsmith::tin {

/// False for an op that is no composite. See `CompositeOp::needsExpansion`.
inline bool needsExpansion(mlir::Operation *op) {
  auto composite = mlir::dyn_cast<CompositeOp>(op);
  return composite && composite.needsExpansion();
}

/// Whether the op's decomposition has a `tin.loop`.
inline bool expandsToLoop(mlir::Operation *op) {
  auto layer = mlir::dyn_cast<RecurrentOp>(op);
  return layer && shapeOf(layer.getInput()).front() != 1;
}

/// Replaces an op by its decomposition, which may add a function to the module. Gives the new ops
/// in order.
llvm::SmallVector<mlir::Operation *> replaceByDecomposition(CompositeOp op);

/// Which keys a query sees, as `tin.attention` describes it. By default it sees all.
struct KeyLimits {
  static KeyLimits of(AttentionOp op);

  bool isCausal = false;
  Dim offset = 0;
  std::optional<int64_t> window;
  /// Each may be null.
  mlir::Value lengths, offsets;
};

/// `mask` may be null, and else broadcasts to the scores.
mlir::Value buildAttention(GraphBuilder &graph, mlir::Value query, mlir::Value key,
                           mlir::Value value, mlir::Value mask, const llvm::APFloat &scale,
                           bool zeroNans = false, const KeyLimits &limits = {});
/// `mask`, or zeros for a null one, with minus infinity for the keys that are not seen. It stays as
/// it is without limits. Both it and the result broadcast to `scores`, a type with their shape.
mlir::Value applyKeyLimits(GraphBuilder &graph, mlir::Value mask, const KeyLimits &limits,
                           mlir::Type scores);
/// Repeats each head of the keys or values for the heads of the queries that it serves.
mlir::Value repeatHeads(GraphBuilder &graph, mlir::Value keys, const Dim &queryHeads);

/// Its boxes as their lower and then their upper corners.
mlir::Value cornersOf(GraphBuilder &graph, SuppressOp op);

/// How a resize changes one axis.
struct Stretch {
  int64_t axis;
  Dim from, to;
  /// The scale is `numerator / denominator`, kept apart so that ties between pixels are exact. It
  /// differs from `to / from` where a size was rounded.
  std::optional<double> numerator, denominator;
  /// In their place, where only the run knows the scale.
  mlir::Value lateNumerator, lateDenominator;
  /// For a crop, its two ends as shares of the input. The grid then aligns the corners with them.
  mlir::Value start, end;

  /// Where it is known now.
  std::optional<double> scale() const;
  bool isIdentity() const;
};

struct Resampling {
  static constexpr float kUsualCubicCoefficient = -0.75;
  static Resampling of(ResizeOp op);

  /// Whether the width of an antialiasing filter is known only in the run.
  bool hasLateFilter(const Stretch &stretch) const;
  /// Whether an antialiasing filter would have more taps than an extent can count.
  bool hasEndlessFilter(const Stretch &stretch) const;
  /// `measure` makes a dimension of a number, and is needed only for a late filter.
  mlir::Value apply(GraphBuilder &graph, mlir::Value input,
                    llvm::function_ref<Dim(mlir::Value)> measure = {}) const;

  llvm::SmallVector<Stretch> stretches;
  Interpolation mode = Interpolation::Nearest;
  ResizeGrid grid = ResizeGrid::Asymmetric;
  std::optional<NearestMode> rounding;
  float cubicCoefficient = kUsualCubicCoefficient;
  bool excludesOutside = false, antialiases = false;
  /// What a crop gives beyond the input.
  float extrapolation = 0;
};

/// An activation function of a recurrent cell. It has only the parameters that it takes.
struct CellActivation {
  /// Ignores case. The parameters have their default values.
  static std::optional<CellActivation> named(llvm::StringRef name);
  static llvm::SmallVector<CellActivation, 3> usualFor(CellKind kind);
  static llvm::SmallVector<CellActivation, 3> of(RecurrentOp op);

  /// As ONNX spells it.
  llvm::StringRef name;
  std::optional<double> alpha, beta;
};

int64_t gateCount(CellKind kind);

} // namespace tinsmith::tin
