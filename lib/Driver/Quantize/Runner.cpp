// Compiles variants of a graph, runs them on samples, and compares what they give.
#include "Runner.h"

#include "tinsmith/Driver/Compile.h"
#include "tinsmith/Driver/Signature.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

llvm::Error runtimeError(const Twine &place) {
  return llvm::createStringError(place + ": " + tin_last_error());
}

/// Leaves one entry point, with these outputs and without unknown ops.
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
  std::set<std::string> lost = unboundDimensions(function);
  function.walk([&](RequireOp check) {
    if (llvm::any_of(lost, [&](StringRef name) {
          return llvm::any_of(check.getSides(), [&](const Dim &x) { return x.dependsOn(name); });
        }))
      check.erase();
  });
}

} // namespace

func::FuncOp functionOf(const Module &module) { return llvm::cantFail(mainFunction(module)); }

SmallVector<Value> computableOutputs(func::FuncOp function) {
  DenseSet<Value> unreachable = behindUnknownOps(function);
  return llvm::filter_to_vector(function.front().getTerminator()->getOperands(),
                                [&](Value output) { return !unreachable.contains(output); });
}

llvm::Expected<Runner> Runner::compile(Module module, ArrayRef<Value> outputs) {
  std::string name = module.name();
  SmallVector<Type> types = llvm::map_to_vector(outputs, elementTypeOf);
  cutOff(module, outputs);
  llvm::Expected<ArtifactBuffer> artifact = tinsmith::compile(std::move(module));
  if (!artifact)
    return artifact.takeError();
  Runner runner(std::move(*artifact));
  runner.outputTypes = std::move(types);
  tin_model *model = nullptr;
  if (tin_model_load_memory(runner.artifact.data(), runner.artifact.size(), nullptr, &model))
    return runtimeError(name);
  runner.model.reset(model);
  tin_session *session = nullptr;
  if (tin_session_create(model, nullptr, &session))
    return runtimeError(name);
  runner.session.reset(session);
  return runner;
}

llvm::Expected<Runner> Runner::compileCopy(const Module &module) {
  Module copy = module.clone();
  SmallVector<Value> outputs = computableOutputs(functionOf(copy));
  return compile(std::move(copy), outputs);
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

void ErrorMeter::add(ArrayRef<Array> actual, ArrayRef<Array> expected) {
  outputs.resize(expected.size());
  for (auto [sums, ours, theirs] : llvm::zip(outputs, actual, expected)) {
    sums.isExact = !isa<FloatType>(theirs.elementType());
    bool isSingle = theirs.elementType().isF32();
    // Sizes that depend on data may differ, and then nothing can be compared.
    if (ours.shape() != theirs.shape()) {
      sums.distance = sums.size += double(std::max(ours.size(), theirs.size()));
      continue;
    }
    for (int64_t i = 0; i < theirs.size(); ++i) {
      double x = isSingle ? ours.values<float>()[i] : ours.getFloat(i);
      double y = isSingle ? theirs.values<float>()[i] : theirs.getFloat(i);
      if (sums.isExact) {
        sums.distance += x != y;
        sums.size += 1;
      } else if (std::isfinite(x) && std::isfinite(y)) {
        sums.distance += (x - y) * (x - y);
        sums.size += y * y;
      } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
        sums.distance = HUGE_VAL;
      }
    }
  }
}

double ErrorMeter::worst() const {
  double worst = 0;
  for (const Sums &sums : outputs)
    worst = std::max(worst, std::pow(relativeError(sums.distance, sums.size), 1 + sums.isExact));
  return worst;
}

double relativeError(double distance, double size) {
  return distance == 0 ? 0 : std::sqrt(distance / size);
}

} // namespace tinsmith::quantization
