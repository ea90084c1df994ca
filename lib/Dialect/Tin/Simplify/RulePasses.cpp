// The passes that apply families of rules.
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"

#include "Rules.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_FOLDINTOWEIGHTSPASS
#define GEN_PASS_DEF_RECOGNIZEDECODERSPASS
#define GEN_PASS_DEF_RECOGNIZEOPSPASS
#define GEN_PASS_DEF_SIMPLIFYALGEBRAPASS
#include "tinsmith/Dialect/Tin/Simplify/Passes.h.inc"

namespace {

void applyFamilies(Operation *root, ArrayRef<Rules> families) {
  Rules all;
  for (const Rules &family : families)
    llvm::append_range(all, family);
  applyRules(root, all);
}

void eraseNeedlessRequirements(Block *block) {
  DenseSet<std::pair<Attribute, Attribute>> checked;
  for (RequireOp op : llvm::make_early_inc_range(block->getOps<RequireOp>()))
    if (RequireOp::decide(op.getRelation(), op.getSides()[0], op.getSides()[1]) == true ||
        !checked.insert({op.getRelationAttr(), op.getSidesAttr()}).second)
      op.erase();
}

struct FoldIntoWeights : impl::FoldIntoWeightsPassBase<FoldIntoWeights> {
  void runOnOperation() override { applyFamilies(getOperation(), {scaleRules(), padRules()}); }
};

struct RecognizeOps : impl::RecognizeOpsPassBase<RecognizeOps> {
  using RecognizeOpsPassBase::RecognizeOpsPassBase;

  Rules withoutExceptions(Rules rules) {
    for (Rule &rule : rules)
      rule = [this, rule](GraphBuilder &graph, Operation *op) {
        Operation *older = op->getPrevNode();
        Value replacement = rule(graph, op);
        for (Operation *made = op->getPrevNode(); made && made != older; made = made->getPrevNode())
          if (llvm::is_contained(except, made->getName().stripDialect()))
            return Value();
        return replacement;
      };
    return rules;
  }

  void runOnOperation() override {
    applyFamilies(getOperation(),
                  {withoutExceptions(activationRules()), withoutExceptions(normRules()),
                   withoutExceptions(attentionRules())});
  }
};

struct RecognizeDecoders : impl::RecognizeDecodersPassBase<RecognizeDecoders> {
  void runOnOperation() override {
    applyFamilies(getOperation(), {causalAttentionRules(), decoderRules(), rotationRules()});
  }
};

struct SimplifyAlgebra : impl::SimplifyAlgebraPassBase<SimplifyAlgebra> {
  void runOnOperation() override {
    applyFamilies(getOperation(), {arithmeticRules(), movementRules()});
    getOperation().walk(eraseNeedlessRequirements);
  }
};

} // namespace
} // namespace tinsmith::tin
