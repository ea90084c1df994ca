// A pass of the NPU's phases that is made of a function.
#include "Step.h"

#include "tinsmith/Conversion/Refusal.h"

using namespace mlir;

namespace tinsmith::npu {
namespace {

/// A nested pass has reported why.
struct PassFailed : std::exception {};

class StepPass : public PassWrapper<StepPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StepPass)

  StepPass(StringRef name, std::function<void(const Step &)> action)
      : name(name), action(std::move(action)) {}

  StringRef getArgument() const override { return name; }

  void runOnOperation() override {
    auto run = [&](function_ref<void(OpPassManager &)> build) {
      OpPassManager passes(ModuleOp::getOperationName(), OpPassManager::Nesting::Implicit);
      build(passes);
      // MLIR loads the dialects of the outer pipeline only.
      DialectRegistry needed;
      passes.getDependentDialects(needed);
      getContext().appendDialectRegistry(needed);
      for (StringRef dialect : needed.getDialectNames())
        getContext().getOrLoadDialect(dialect);
      if (failed(runPipeline(passes, getOperation())))
        throw PassFailed();
    };
    try {
      action({getOperation(), graphOf(getOperation()), run});
    } catch (const Refusal &refusal) {
      emitError(UnknownLoc::get(&getContext()), refusal.what());
      signalPassFailure();
    } catch (const PassFailed &) {
      signalPassFailure();
    }
  }

private:
  StringRef name;
  std::function<void(const Step &)> action;
};

} // namespace

void addStep(OpPassManager &passes, StringLiteral name, std::function<void(const Step &)> action) {
  passes.addPass(std::make_unique<StepPass>(name, std::move(action)));
}

func::FuncOp graphOf(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  auto function = module.lookupSymbol<func::FuncOp>("main");
  if (!function && !functions.empty())
    function = *functions.begin();
  expect(function && function.getBody().hasOneBlock(), "the module has no graph");
  return function;
}

void must(llvm::Error error) {
  if (error)
    throw Refusal(llvm::toString(std::move(error)));
}

} // namespace tinsmith::npu
