// The driver of the npu dialect's patterns.
#include "Rules.h"

using namespace mlir;
using namespace tinsmith::npu::ops;

namespace tinsmith::npu {

class RulePattern : public RewritePattern {
public:
  RulePattern(PatternBenefit benefit, MLIRContext *context, Legalizer &legalizer, Rule rule)
      : RewritePattern(MatchAnyOpTypeTag(), benefit, context), legalizer(legalizer),
        rule(std::move(rule)) {}
  RulePattern(StringRef root, PatternBenefit benefit, MLIRContext *context, Legalizer &legalizer,
              Rule rule)
      : RewritePattern(root, benefit, context), legalizer(legalizer), rule(std::move(rule)) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (legalizer.refusal)
      return failure();
    rewriter.setInsertionPoint(op);
    try {
      Builder b(rewriter, op->getLoc(), legalizer.target, Flags::of(op));
      Tensor result = rule(b, op);
      if (result)
        rewriter.replaceOp(op, result);
      return success(bool(result));
    } catch (const Refusal &refusal) {
      legalizer.refusal = refusal.what();
      return failure();
    }
  }

private:
  Legalizer &legalizer;
  Rule rule;
};

PatternBenefit Rules::nextBenefit() {
  constexpr size_t kMostPatterns = 1000;
  return kMostPatterns - patterns.getNativePatterns().size();
}

void Rules::addFor(StringRef name, const Rule &rule) {
  patterns.add<RulePattern>(name, nextBenefit(), patterns.getContext(), legalizer, rule);
}

void Rules::addForAnyOp(const Rule &rule) {
  patterns.add<RulePattern>(nextBenefit(), patterns.getContext(), legalizer, rule);
}

static void addLegalizingRules(Rules &rules) {
  for (auto add : {addConversionRules, addElementwiseRules, addIntegerRules, addMovementRules,
                   addResizeRules, addReductionRules, addConvolutionRules, addWindowRules,
                   addWeightRules, addOtherTypeRules, addNonFiniteRules, addSignednessRules})
    add(rules);
}

static RewritePatternSet patternsOf(MLIRContext *context, Legalizer &legalizer,
                                    void (*addRules)(Rules &)) {
  context->loadDialect<NpuDialect>();
  Rules rules(context, legalizer);
  addRules(rules);
  return std::move(rules.patterns);
}

Legalizer::Legalizer(MLIRContext *context, const Target &target)
    : Legalizer(context, target, addLegalizingRules) {}

Legalizer::Legalizer(MLIRContext *context, const Target &target, void (*addRules)(Rules &))
    : target(target), patterns(patternsOf(context, *this, addRules)), applicator(patterns) {
  applicator.applyDefaultCostModel();
}

bool Legalizer::apply(Operation *op) {
  refusal.reset();
  PatternRewriter rewriter(op->getContext());
  return succeeded(applicator.matchAndRewrite(op, rewriter));
}

void Legalizer::run(Block &block, function_ref<void(Operation *)> accept) {
  // The ops that a pattern made before it refused come first, and may have a reason of their own.
  Operation *refused = nullptr;
  std::string reason;
  for (auto next = block.begin(); next != block.end();) {
    Operation *op = &*next, *done = op->getPrevNode();
    culprit = op->getLoc();
    if (op == refused)
      throw Refusal(reason);
    if (isa<ConstantOp, ReturnOp>(op)) {
      done = op;
    } else if (bool isReplaced = apply(op); refusal) {
      refused = op;
      reason = *refusal;
    } else if (!isReplaced) {
      accept(op);
      done = op;
    }
    next = done ? std::next(done->getIterator()) : block.begin();
  }
}

void Legalizer::legalize(Block &block) {
  run(block, [&](Operation *op) {
    Flags flags = Flags::of(op);
    expectSupported(flags.isOnCpu ? target.interpreter() : target.npu, op);
    Flags{.isOnCpu = flags.isOnCpu}.setOn(op);
  });
}

void Legalizer::rewrite(Block &block) {
  run(block, [](Operation *) {});
}

void Legalizer::expectLegal(Operation *op) {
  StringRef name = op->getName().getStringRef();
  culprit = op->getLoc();
  expect(!apply(op), "an op ", name, " is not yet as ", target.npu.name,
         " takes it; run npu-legalize and npu-finalize");
  if (refusal)
    throw Refusal(*refusal);
  expectSupported(Flags::of(op).isOnCpu ? target.interpreter() : target.npu, op);
}

Target targetOf(GraphOp graph) {
  llvm::Expected<Target> target = Target::lookUp(graph.getTarget());
  if (!target)
    refuse(llvm::toString(target.takeError()));
  if (graph.getIntegersOnly())
    target->npu.types.consume_front("f");
  for (Operation &op : *graph.getBody())
    expect(target->fallback == Target::Fallback::Tflite || !Flags::of(&op).isOnCpu,
           "an op is marked npu.on_cpu, which needs a target that ends in ',tflite'");
  return *target;
}

void expectWritable(GraphOp graph) {
  DenseSet<Value> outputs;
  for (Tensor output : graph.outputValues())
    expect(output.getDefiningOp() && !output.isConstant() && outputs.insert(output).second,
           "an output has no op of its own; run npu-finalize");
  Target target = targetOf(graph);
  Legalizer legalizer(graph.getContext(), target, [](Rules &rules) {
    addLegalizingRules(rules);
    addPadRules(rules);
  });
  OwningOpRef<GraphOp> copy = graph.clone();
  for (Operation &op : copy->getBody()->without_terminator()) {
    // Every format has these, and `finalize` makes reshapes that change nothing.
    bool isPlainReshape =
        isa<ReshapeOp>(op) && dataEncodingOf(&op) == Tensor(op.getResult(0)).encoding();
    if (!isa<ConstantOp>(op) && !isPlainReshape)
      legalizer.expectLegal(&op);
  }
}

} // namespace tinsmith::npu
