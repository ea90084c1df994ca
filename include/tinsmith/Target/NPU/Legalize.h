// The rewrites that fit a graph of the npu dialect to its target. Where they cannot, they throw a
// `Refusal` that says why.
#pragma once

#include "tinsmith/Target/NPU/Capabilities.h"

#include "mlir/Rewrite/FrozenRewritePatternSet.h"
#include "mlir/Rewrite/PatternApplicator.h"

namespace tinsmith::npu {

namespace ops {
class GraphOp;
} // namespace ops

class Rules;

/// Applies patterns from the top of a block down, and goes on at the first op that each one makes.
/// So a pattern sees its op's operands in their final form, the order of the result does not depend
/// on a worklist, and the first op that is refused gives the reason.
class Legalizer {
public:
  /// With the patterns that leave only ops that the target takes.
  Legalizer(mlir::MLIRContext *context, const Target &target);
  Legalizer(mlir::MLIRContext *context, const Target &target, void (*addRules)(Rules &));
  Legalizer(const Legalizer &) = delete;
  Legalizer &operator=(const Legalizer &) = delete;
  ~Legalizer() = default;

  /// Rewrites until no pattern applies, and refuses any op that then is not in the target's table.
  void legalize(mlir::Block &block);
  /// The same without the table.
  void rewrite(mlir::Block &block);
  /// Refuses unless `legalize` would leave the op alone. Otherwise it may change the op's block.
  void expectLegal(mlir::Operation *op);

  const Target &target;
  /// Where the last refusal arose.
  mlir::LocationAttr culprit;

private:
  friend class RulePattern;
  void run(mlir::Block &block, llvm::function_ref<void(mlir::Operation *)> accept);
  bool apply(mlir::Operation *op);

  mlir::FrozenRewritePatternSet patterns;
  mlir::PatternApplicator applicator;
  /// MLIR is built without exceptions, so a pattern leaves its refusal here.
  std::optional<std::string> refusal;
};

/// What the graph's attributes name.
Target targetOf(ops::GraphOp graph);

/// The last step before a legal graph is written. It removes what cancels between layers, keeps
/// apart what a reader would wrongly merge, and gives every output an op of its own.
void finalize(ops::GraphOp graph);

/// Refuses a graph that `legalize` or `finalize` would still change, as an edited one may be.
void expectWritable(ops::GraphOp graph);

} // namespace tinsmith::npu
