// The pass that writes composite ops in terms of primitives.
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"
#include "tinsmith/Dialect/Tin/Simplify/Precision.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

using namespace mlir;

namespace tinsmith::tin {

#define GEN_PASS_DEF_DECOMPOSEPASS
#include "tinsmith/Dialect/Tin/Simplify/Passes.h.inc"

namespace {

/// Whether a constant mean, in deviations, is so small that it can be taken away after the scale.
bool isNearZero(Value mean) {
  Array means = *evaluateConstant(mean);
  return llvm::all_of(llvm::seq(means.size()),
                      [&](int64_t i) { return canCancel(means.getFloat(i), means.elementType()); });
}

/// With constant parameters, a batch norm needs only one multiplication and one addition.
Value foldStatistics(GraphBuilder &graph, BatchNormOp op) {
  Value mean = graph.widen(op.getMean());
  Value deviation = graph.unary<SqrtOp>(
      graph.binary<AddOp>(graph.widen(op.getVariance()), op.getEpsilon().convertToDouble()));
  Value factor = graph.binary<DivOp>(graph.widen(op.getScale()), deviation);
  std::optional<Array> shift = evaluateConstant(
      graph.binary<SubOp>(graph.widen(op.getBias()), graph.binary<MulOp>(mean, factor)));
  if (!shift || !isFinite(*shift) || !isNearZero(graph.binary<DivOp>(mean, deviation)))
    return {};
  auto along = [&](const Array &vector) {
    return graph.broadcastAlong(graph.constant(vector), op.getAxis(), shapeOf(op));
  };
  Value x = graph.widen(op.getInput());
  x = graph.binary<MulOp>(x, along(*evaluateConstant(factor)));
  return graph.cast(graph.binary<AddOp>(x, along(*shift)), elementTypeOf(op));
}

struct Decompose : impl::DecomposePassBase<Decompose> {
  using Base::Base;

  bool isKept(Operation *op) const {
    return llvm::is_contained(keep, op->getName().stripDialect());
  }

  void runOnOperation() override {
    if (failed(checkCompositeNames(getOperation(), keep)))
      return signalPassFailure();
    expandComposites(getOperation(), [&](Operation *op) { return isKept(op); });
    Rule decomposeAny = [&](GraphBuilder &graph, Operation *op) -> Value {
      if (!isa<CompositeOp>(op) || isKept(op))
        return {};
      auto norm = dyn_cast<BatchNormOp>(op);
      Value folded = norm ? foldStatistics(graph, norm) : Value();
      return folded ? folded : cast<CompositeOp>(op).decompose(graph).front();
    };
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      applyRules(function, decomposeAny);
  }
};

} // namespace

LogicalResult checkCompositeNames(ModuleOp module, ArrayRef<std::string> names) {
  SmallVector<StringRef> composites;
  for (RegisteredOperationName op :
       module.getContext()->getRegisteredOperationsByDialect(TinDialect::getDialectNamespace()))
    if (op.hasInterface<CompositeOp>())
      composites.push_back(op.stripDialect());
  llvm::sort(composites);
  for (const std::string &name : names)
    if (!llvm::is_contained(composites, name))
      return module.emitError("cannot keep '")
             << name << "'; the composites are: " << llvm::join(composites, ", ");
  return success();
}

bool expandComposites(ModuleOp module, function_ref<bool(Operation *)> isKept) {
  SmallVector<CompositeOp> ops;
  module.walk([&](CompositeOp op) {
    if (op.needsExpansion() && !isKept(op))
      ops.push_back(op);
  });
  llvm::for_each(ops, replaceByDecomposition);
  return !ops.empty();
}

} // namespace tinsmith::tin
