// The rewrite patterns of the npu dialect, and what their files share.
#pragma once

#include "Builder.h"

#include "tinsmith/Target/NPU/Legalize.h"

#include "mlir/IR/PatternMatch.h"

namespace tinsmith::npu {

/// Builds what replaces an op's result. It gives null before it builds anything if it does not
/// apply, and throws a `Refusal` if nothing can make the op legal. The new ops need not be legal.
using Rule = std::function<Tensor(Builder &, mlir::Operation *)>;

/// Makes a pattern of each rule. An op takes the first that applies.
class Rules {
public:
  Rules(mlir::MLIRContext *context, Legalizer &legalizer)
      : patterns(context), legalizer(legalizer) {}

  template <typename Op>
  void add(Tensor (*rule)(Builder &, Op)) {
    addFor(Op::getOperationName(),
           [rule](Builder &b, mlir::Operation *op) { return rule(b, mlir::cast<Op>(op)); });
  }
  template <typename... Ops>
  void addFor(const Rule &rule) {
    (addFor(Ops::getOperationName(), rule), ...);
  }
  void addForAnyOp(const Rule &rule);

  mlir::RewritePatternSet patterns;

private:
  void addFor(llvm::StringRef name, const Rule &rule);
  mlir::PatternBenefit nextBenefit();

  Legalizer &legalizer;
};

void addConversionRules(Rules &rules);
void addElementwiseRules(Rules &rules);
void addIntegerRules(Rules &rules);
void addMovementRules(Rules &rules);
void addResizeRules(Rules &rules);
void addReductionRules(Rules &rules);
void addConvolutionRules(Rules &rules);
void addWindowRules(Rules &rules);
void addWeightRules(Rules &rules);
/// These take ops that are legal in all else.
void addOtherTypeRules(Rules &rules);
void addNonFiniteRules(Rules &rules);
void addSignednessRules(Rules &rules);
/// Of `finalize`.
void addPadRules(Rules &rules);

/// Refuses an op that is not in the table, or that is past the limits of the target's kernels.
void expectSupported(const Capabilities &npu, mlir::Operation *op);
/// Converts a result whose encoding was not for us to choose, unless that is too coarse.
Tensor refine(Builder &b, Tensor x, Encoding out);
/// Pads or trims the input where the target cannot express the window's own pads.
Tensor fitWindow(Builder &b, Tensor x, Geometry &window, ArrayRef<int64_t> size, double fill);
/// Of an `npu.conv` or `npu.depthwise`, whichever it is now.
bool runsAsDepthwise(const Capabilities &npu, mlir::Operation *op);
/// A function of one tensor in terms of others. Null for one without a formula.
Tensor formulaOf(Builder &b, Kind kind, Tensor x, Encoding out, double alpha);
/// A power of floats, likewise.
Tensor powerByFormula(Builder &b, Tensor base, Tensor exponent);
/// Exp, log or rsqrt of int16.
Tensor interpolate(Builder &b, Kind kind, Tensor x, Encoding out);

/// An NPU multiplies about so many input channels at once, so smaller groups are merged for free.
constexpr int64_t kChannelsAtOnce = 32;
/// The most taps for which XNNPACK has a depthwise kernel.
constexpr int64_t kMostFastTaps = 25;

/// With other counts, XNNPACK multiplies pixels outside the window by zeros.
inline bool fillsDepthwiseKernel(int64_t taps) {
  return llvm::is_contained({3, 4, 9}, taps) || taps >= kMostFastTaps;
}

/// The height and the width of an op's result.
inline Ints imageSizeOf(mlir::Operation *op) {
  return Ints(Tensor(op->getResult(0)).shape().slice(1, 2));
}

} // namespace tinsmith::npu
