// Quantizes copies of a calibrated model, and measures each against the float one.
#include "Trials.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {

/// The first opsets whose DequantizeLinear has an axis, and has blocks, four and sixteen bits.
constexpr int64_t kOpsetOfChannels = 13, kOpsetOfGelu = 20, kOpsetOfBlocks = 21;

llvm::Expected<Module> Trials::quantize(ArrayRef<Plan::Choice> choices) const {
  progress("Quantizing", 0, 0);
  Module quantized = model.clone();
  Plan plan(functionOf(quantized), scheme);
  applyPlan(plan, table, choices);
  bool isAllBytes = scheme.weightBits == 8 && scheme.activationBits == 8 &&
                    llvm::none_of(choices, std::mem_fn(&Plan::Choice::isWider)) &&
                    llvm::none_of(plan.sites, std::mem_fn(&Site::isWide));
  int64_t opset = isAllBytes ? kOpsetOfChannels : kOpsetOfBlocks;
  // Before that opset a GELU is five nodes, with floats between them.
  if (scheme.everyOp && !plan.function.getOps<tin::GeluOp>().empty())
    opset = std::max(opset, kOpsetOfGelu);
  auto own = quantized.op()->getAttrOfType<IntegerAttr>(kOpsetAttr);
  if (own ? own.getInt() < opset : opset > kOpsetOfChannels)
    quantized.op()->setAttr(kOpsetAttr, Builder(&model.context()).getI64IntegerAttr(opset));
  if (llvm::Error error = quantized.verify())
    return std::move(error);
  return quantized;
}

llvm::Error Trials::prepareToMeasure(int64_t slackSampleCount) {
  samplesForSlack = slackSampleCount;
  progress("Compiling the float model", 0, 0);
  Module forValues = model.clone(), forParts = model.clone();
  SmallVector<Value> values = judgedValues(functionOf(forValues));
  if (llvm::Error error = Runner::compile(std::move(forValues), values).moveInto(reference))
    return error;
  SmallVector<JudgedTensor> tensors = judgedTensors(functionOf(forParts));
  return OutputParts::find(std::move(forParts), tensors).moveInto(parts);
}

llvm::Expected<Trials::Expectation> Trials::expectationFor(const Sample &sample) {
  Expectation expected;
  if (llvm::Error error = reference->run(sample).moveInto(expected.values))
    return std::move(error);
  if (llvm::Error error = parts->mapsFor(sample).moveInto(expected.partMaps))
    return std::move(error);
  return expected;
}

/// A module that the device refuses stays as it is. Compiling it reports that, with its options.
static void replayOnCpu(Module &module, const QuantizationRules &rules) {
  Module replayed = module.clone();
  if (!llvm::errorToBool(replayed.run([&](OpPassManager &passes) { rules.buildReplay(passes); })))
    module = std::move(replayed);
}

llvm::Expected<Verdict> Trials::measure(const Module &quantized) {
  progress("Compiling the quantized model", 0, 0);
  Module copy = quantized.clone();
  cutOff(copy, judgedValues(functionOf(copy)));
  if (rules)
    replayOnCpu(copy, *rules);
  SmallVector<Value> outputs = functionOf(copy).front().getTerminator()->getOperands();
  llvm::Expected<Runner> runner = Runner::compile(std::move(copy), outputs);
  if (!runner)
    return runner.takeError();
  ErrorMeter all = meter();
  llvm::Error error = samples("Measuring the error", [&](const Sample &sample) -> llvm::Error {
    llvm::Expected<Expectation> expected = expectationFor(sample);
    if (!expected)
      return expected.takeError();
    llvm::Expected<SmallVector<Array>> actual = runner->run(sample);
    if (actual)
      all.add(*actual, expected->values, expected->partMaps);
    return actual.takeError();
  });
  if (error)
    return std::move(error);
  return all.verdict();
}

} // namespace tinsmith::quantization
