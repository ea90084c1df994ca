// Compiles variants of a graph, and runs them on samples.
#include "Runner.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/Interruption.h"
#include "tinsmith/Driver/Compile.h"
#include "tinsmith/Driver/Signature.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

llvm::Error runtimeError(const Twine &place) {
  return llvm::createStringError(place + ": " + tin_last_error());
}

bool isInterrupted(void *context) {
  return failed(checkInterruption(UnknownLoc::get(static_cast<MLIRContext *>(context))));
}

void fixSeeds(const Module &module) {
  int64_t seed = 0;
  module.op().walk([&](DrawOp draw) {
    OpBuilder builder(draw);
    Value number = GraphBuilder(builder, draw.getLoc()).extents(Dim(++seed), {1});
    MeasureOp::create(builder, draw.getLoc(), number, draw.getDefines());
    draw.erase();
  });
}

} // namespace

void cutOff(Module &module, ArrayRef<Value> outputs) {
  func::FuncOp function = functionOf(module);
  for (func::FuncOp other : llvm::make_early_inc_range(module.op().getOps<func::FuncOp>()))
    if (other != function && !other.isPrivate())
      other.erase();
  (void)function.eraseResults(llvm::BitVector(function.getNumResults(), true));
  function.front().getTerminator()->setOperands({});
  for (auto [i, output] : llvm::enumerate(outputs))
    addOutput(function, "output" + std::to_string(i), output);
  removeDeadOps(function);
  removeDeadFunctions(module.op());
  fixSeeds(module);
  std::set<std::string> lost = unboundDimensions(function);
  function.walk([&](RequireOp check) {
    if (llvm::any_of(lost, [&](StringRef name) {
          return llvm::any_of(check.getSides(), [&](const Dim &x) { return x.dependsOn(name); });
        }))
      check.erase();
  });
}

func::FuncOp functionOf(const Module &module) { return llvm::cantFail(mainFunction(module)); }

llvm::Expected<Runner> Runner::compile(Module module, ArrayRef<Value> outputs,
                                       ArrayRef<tin_custom_op> customOps) {
  std::string name = module.name();
  MLIRContext *context = &module.context();
  SmallVector<Type> types = llvm::map_to_vector(outputs, elementTypeOf);
  cutOff(module, outputs);
  llvm::Expected<ArtifactBuffer> artifact = compileForHost(std::move(module));
  if (!artifact)
    return artifact.takeError();
  Runner runner(std::move(*artifact));
  runner.outputTypes = std::move(types);
  tin_model_options options;
  tin_model_options_init(&options);
  // They were compiled just now, so there is nothing to check.
  options.map_weights = true;
  tin_model *model = nullptr;
  if (tin_model_load_memory(runner.artifact.data(), runner.artifact.size(), &options, &model))
    return runtimeError(name);
  runner.model.reset(model);
  tin_session_options settings;
  tin_session_options_init(&settings);
  settings.custom_ops = customOps.data();
  settings.custom_op_count = customOps.size();
  tin_session *session = nullptr;
  if (tin_session_create(model, &settings, &session))
    return runtimeError(name);
  runner.session.reset(session);
  tin_session_set_interrupt_callback(session, isInterrupted, context);
  return runner;
}

llvm::Expected<SmallVector<Array>> Runner::run(const Sample &sample, ArrayRef<bool> switches) {
  const tin_entry *entry = tin_session_entry(session.get());
  for (auto [i, input] : llvm::enumerate(sample.inputs))
    if (tin_session_set_input(session.get(), i, tin_tensor_info_type(tin_entry_input(entry, i)),
                              input.shape().size(), input.shape().data(), input.bytes()))
      return runtimeError(sample.name);
  for (auto [i, flag] : llvm::enumerate(switches))
    if (tin_session_set_input(session.get(), sample.inputs.size() + i, TIN_TYPE_BOOL, 0, nullptr,
                              &flag))
      return runtimeError(sample.name);
  if (tin_session_run(session.get()))
    return runtimeError(sample.name);
  SmallVector<Array> results;
  for (auto [i, type] : llvm::enumerate(outputTypes)) {
    const tin_tensor *tensor = tin_session_output(session.get(), i);
    results.emplace_back(ArrayRef(tin_tensor_shape(tensor), tin_tensor_rank(tensor)), type,
                         tin_tensor_data(tensor), nullptr);
  }
  return results;
}

} // namespace tinsmith::quantization
