// The passes that quantize and equalise without samples.
#include "tinsmith/Dialect/Tin/Quantize/Passes.h"

#include "tinsmith/Dialect/Tin/Layout/Passes.h"
#include "tinsmith/Dialect/Tin/Quantize/Equalization.h"
#include "tinsmith/Dialect/Tin/Quantize/Plan.h"
#include "tinsmith/Dialect/Tin/Quantize/Ties.h"

using namespace mlir;

namespace tinsmith::quantization {

#define GEN_PASS_DEF_EQUALIZEWEIGHTSPASS
#define GEN_PASS_DEF_QUANTIZEPASS
#include "tinsmith/Dialect/Tin/Quantize/Passes.h.inc"

namespace {

/// The layers inside a composite can be reached only once it is expanded.
OpPassManager expansionOfLayers() {
  OpPassManager passes(ModuleOp::getOperationName());
  passes.addPass(tin::createExpandCompositesPass());
  return passes;
}

/// Bodies are quantized with their callers.
SmallVector<func::FuncOp> plainFunctions(ModuleOp module) {
  SmallVector<func::FuncOp> functions;
  DenseSet<Operation *> covered;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (function.getBody().hasOneBlock() && !covered.contains(function)) {
      functions.push_back(function);
      covered.insert_range(withBodies(function));
    }
  return functions;
}

struct QuantizePass : impl::QuantizePassBase<QuantizePass> {
  using Base::Base;

  llvm::Error quantize(func::FuncOp function) {
    Scheme chosen{.perTensor = perTensor,
                  .signedActivations = signedActivations,
                  .unsignedWeights = unsignedWeights,
                  .everyOp = everyOp};
    if (llvm::Error error = chosen.choose(scheme))
      return error;
    RangeTable table;
    if (llvm::Error error =
            ranges.empty() ? llvm::Error::success() : RangeTable::load(ranges).moveInto(table))
      return error;
    forgetDividedLayers(function, table);
    if (llvm::Error error = Equalizer(function).apply(table.factors))
      return error;
    if (chosen.precision == Precision::Weights)
      restoreTies(function);
    Plan plan(function, chosen);
    plan.migrate(table);
    auto choices = plan.choose(table, exclude);
    if (choices)
      applyPlan(plan, table, *choices);
    return choices.takeError();
  }

  void runOnOperation() override {
    OpPassManager expansion = expansionOfLayers();
    if (failed(runPipeline(expansion, getOperation())))
      return signalPassFailure();
    for (func::FuncOp function : plainFunctions(getOperation()))
      if (llvm::Error error = quantize(function)) {
        function.emitError(llvm::toString(std::move(error)));
        return signalPassFailure();
      }
  }
};

struct EqualizeWeightsPass : impl::EqualizeWeightsPassBase<EqualizeWeightsPass> {
  void runOnOperation() override {
    OpPassManager expansion = expansionOfLayers();
    if (failed(runPipeline(expansion, getOperation())))
      return signalPassFailure();
    for (func::FuncOp function : plainFunctions(getOperation())) {
      Equalizer equalizer(function);
      llvm::cantFail(equalizer.apply(equalizer.balanceWeights()));
    }
  }
};

} // namespace
} // namespace tinsmith::quantization
