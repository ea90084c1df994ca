// The steps of post-training quantization, in order.
#include "Calibration.h"
#include "Sensitivity.h"

#include "tinsmith/Dialect/Tin/Quantize/Equalization.h"
#include "tinsmith/Driver/Npu.h"
#include "tinsmith/Driver/Signature.h"
#include "tinsmith/Target/NPU/Calibration.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// The first opsets whose DequantizeLinear has an axis, and has blocks, four and sixteen bits.
constexpr int64_t kOpsetOfChannels = 13, kOpsetOfBlocks = 21;

/// Whether matmuls do most of the work, as in a transformer.
bool isMostlyMatMuls(ArrayRef<Layer> layers) {
  double balance = 0;
  for (const Layer &layer : layers)
    if (!layer.isTable())
      balance += layer.isConv() ? -layer.multiplications() : layer.multiplications();
  return balance >= 0;
}

bool hasNorms(func::FuncOp function) {
  return llvm::any_of(function.front(),
                      [](Operation &op) { return isa<LayerNormOp, RmsNormOp, AttentionOp>(op); });
}

llvm::Error checkSample(func::FuncOp function, const Sample &sample) {
  std::vector<std::string> names = inputNames(function);
  for (auto [name, argument, array] : llvm::zip(names, function.getArguments(), sample.inputs)) {
    auto refuse = [&](const std::string &fault) {
      return llvm::createStringError(sample.name + ": the input '" + name + "' " + fault);
    };
    auto type = cast<ShapedType>(argument.getType());
    if (failed(verifyCompatibleShape(type.getShape(), array.shape())))
      return refuse("has the shape " + str(toShape(array.shape())) + ", but the model takes " +
                    str(shapeOf(argument)));
    if (array.elementType() != type.getElementType())
      return refuse(llvm::formatv("holds {0}, but the model takes {1}; convert the data",
                                  array.elementType(), type.getElementType()));
    bool hasNan = array.elementType().isF32()
                      ? llvm::any_of(array.values<float>(), [](float x) { return std::isnan(x); })
                      : llvm::any_of(llvm::seq(array.size()),
                                     [&](int64_t i) { return std::isnan(array.getFloat(i)); });
    if (hasNan)
      return refuse("holds NaN; remove or mend the sample");
  }
  return llvm::Error::success();
}

class Quantizer {
public:
  Quantizer(const Module &module, const Options &options, const Samples &samples,
            const Progress &progress)
      : work(module.clone()), options(options), samples(samples), progress(progress) {}

  llvm::Expected<Module> run() {
    for (auto step : {&Quantizer::checkOptions, &Quantizer::simplify, &Quantizer::chooseScheme,
                      &Quantizer::checkSamples, &Quantizer::equalize, &Quantizer::findRanges,
                      &Quantizer::chooseLayers})
      if (llvm::Error error = (this->*step)())
        return std::move(error);
    llvm::Expected<Module> quantized = rewriteAndMeasure({});
    if (!quantized)
      return quantized;
    bool missesBound = options.maxError && *report.error > *options.maxError;
    if (!missesBound && !(options.measuresLayers && samples))
      return quantized;
    auto simulator = Simulator::make(work, report, options.measuresLayers, samples, progress);
    if (!simulator)
      return simulator.takeError();
    return missesBound ? meetBound(*simulator) : std::move(quantized);
  }

  Report report;

private:
  llvm::Error refuse(const Twine &message) const {
    return llvm::createStringError(work.name() + ": " + message);
  }

  llvm::Error refuse(llvm::Error error) const {
    return error ? refuse(llvm::toString(std::move(error))) : llvm::Error::success();
  }

  llvm::Error checkOptions() {
    report.scheme = options.scheme;
    if (llvm::Error error =
            report.scheme.choose(options.name == "int8" ? "int8-static" : options.name))
      return error;
    if (llvm::Error error = checkTarget())
      return error;
    if (!(options.percentile > 50 && options.percentile <= 100))
      return llvm::createStringError("the percentile must be above 50 and at most 100");
    if (options.scheme.blockSize < 2 || options.scheme.blockSize > (1 << 20))
      return llvm::createStringError("the block size must be from 2 to 1048576");
    if (options.maxError && !(*options.maxError > 0))
      return llvm::createStringError("the bound on the error must be positive, such as 0.02");
    if (options.maxError && !samples)
      return llvm::createStringError("a bound on the error needs samples; pass --calibration");
    if (options.scheme.everyOp && report.scheme.precision != Precision::Static)
      return llvm::createStringError("only int8-static can quantize every op");
    return methodNamed(report.method).moveInto(method);
  }

  llvm::Error checkTarget() {
    bool isWide = report.scheme.activationBits > 8;
    // Sixteen bits are fine enough to need no clipping.
    report.method = options.method.value_or(isWide ? "minmax" : "mse");
    if (isWide && report.method != "minmax" && report.method != "percentile")
      return llvm::createStringError("the scheme int16 takes the method minmax or percentile");
    if (!npu::Target::isNamedBy(options.target))
      return isWide ? llvm::createStringError("the scheme int16 is for NPUs; pass --target tflite")
                    : backendNamed(options.target).takeError();
    if (llvm::Error error = npu::Target::lookUp(options.target).moveInto(target))
      return error;
    return npu::fitScheme(report.scheme, target->npu);
  }

  llvm::Error simplify() {
    progress("Simplifying", 0, 0);
    if (llvm::Error error = work.verify())
      return error;
    if (llvm::Error error = mainFunction(work).moveInto(function))
      return error;
    if (llvm::Error error =
            target ? simplifyForNpu(work, *target, /*quantizes=*/true) : work.runPasses("simplify"))
      return error;
    if (options.maxError && computableOutputs(function).empty())
      return refuse("an unknown op comes before every output, so no error can be measured; leave "
                    "out --max-error");
    for (auto [name, input] : llvm::zip(inputNames(function), function.getArguments()))
      if (samples && !hasKnownShape(input.getType()))
        return refuse("the input '" + name +
                      "' is no tensor of a known rank, so no sample can run");
    return llvm::Error::success();
  }

  llvm::Error chooseScheme() {
    std::vector<Layer> layers = findLayers(function);
    // An NPU computes on integers whatever the ops are.
    if (layers.empty() && !(report.scheme.isInsideLayer && function.getOps<DequantizeOp>().empty()))
      return refuse(
          function.getOps<DequantizeOp>().empty()
              ? "there is no convolution or matmul with constant float32 weights to quantize"
              : "the model is quantized already; compile it as it is");
    bool hasRanges = options.table ? !options.table->ranges.empty() : bool(samples);
    // A transformer's activations vary so much by token that a range for each row is best.
    if (options.name == "int8" && !report.scheme.everyOp && isMostlyMatMuls(layers) &&
        (!hasRanges || (!options.table && hasNorms(function))))
      report.scheme.precision = Precision::Dynamic;
    if (report.scheme.precision == Precision::Static && !samples && !options.table)
      return refuse(Twine("static quantization needs samples; pass --calibration or --ranges") +
                    (target ? "" : ", or choose the scheme int8-dynamic or int8-weights"));
    return refuse(matchLayers(layers, options.exclusions).takeError());
  }

  /// A fault in the last sample shows before any long work.
  llvm::Error checkSamples() {
    if (!samples)
      return llvm::Error::success();
    if (llvm::Error error = samples("Checking samples", [&](const Sample &sample) {
          ++report.sampleCount;
          return checkSample(function, sample);
        }))
      return error;
    return report.sampleCount > 0 ? llvm::Error::success() : refuse("there are no samples");
  }

  llvm::Error equalize() {
    const Scheme &scheme = report.scheme;
    if (options.table)
      report.table = *options.table;
    else if (options.equalizes && scheme.perTensor && scheme.weightBits == 8 &&
             scheme.precision != Precision::Dynamic)
      report.table.factors = Equalizer(function).balanceWeights();
    else if (options.equalizes && samples && scheme.precision != Precision::Weights)
      if (llvm::Error error = measureFactors(work, !scheme.everyOp, samples, progress)
                                  .moveInto(report.table.factors))
        return error;
    llvm::Error error = Equalizer(function).apply(report.table.factors);
    work.releaseUnusedWeights();
    return refuse(std::move(error));
  }

  llvm::Error findRanges() {
    const Scheme &scheme = report.scheme;
    if (options.table || !samples ||
        (scheme.precision != Precision::Static && !scheme.correctsBias))
      return llvm::Error::success();
    llvm::Error error =
        calibrate(work, scheme, method, options.percentile, samples, progress, report.table);
    if (!error && scheme.isInsideLayer)
      npu::fitRanges(Plan(function, scheme), report.table);
    return error;
  }

  llvm::Error chooseLayers() {
    Plan plan(function, report.scheme);
    auto choices = plan.choose(report.table, options.exclusions);
    if (!choices)
      return refuse(choices.takeError());
    for (auto [i, layer, choice] : llvm::enumerate(plan.layers, *choices)) {
      const Site *site = layer.isTable() ? nullptr : plan.inputSite(i);
      report.layers.push_back(
          {layer.name, layer.kind(), choice, layer.weight.size(),
           layer.isTable() ? 0 : layer.multiplications(),
           site ? report.table.ranges.lookup(plan.groups[site->group]) : std::nullopt});
    }
    return llvm::Error::success();
  }

  llvm::Expected<Module> rewriteAndMeasure(const llvm::BitVector &inFloat) {
    progress("Quantizing", 0, 0);
    Module quantized = work.clone();
    auto choices = llvm::map_to_vector(report.layers, [](LayerReport &one) { return one.choice; });
    for (unsigned layer : inFloat.set_bits())
      choices[layer].precision = Precision::Float;
    Plan plan(functionOf(quantized), report.scheme);
    applyPlan(plan, report.table, choices);
    int64_t opset = report.scheme.weightBits < 8 || report.scheme.activationBits > 8
                        ? kOpsetOfBlocks
                        : kOpsetOfChannels;
    auto own = quantized.op()->getAttrOfType<IntegerAttr>(kOpsetAttr);
    if (own ? own.getInt() < opset : opset == kOpsetOfBlocks)
      quantized.op()->setAttr(kOpsetAttr, Builder(&work.context()).getI64IntegerAttr(opset));
    if (llvm::Error error = quantized.verify())
      return std::move(error);
    if (samples && !computableOutputs(function).empty())
      if (llvm::Error error = measure(quantized))
        return std::move(error);
    return quantized;
  }

  llvm::Error measure(const Module &quantized) {
    progress("Compiling both models", 0, 0);
    if (!reference)
      if (llvm::Error error = Runner::compileCopy(work).moveInto(reference))
        return error;
    llvm::Expected<Runner> runner = Runner::compileCopy(quantized);
    if (!runner)
      return runner.takeError();
    ErrorMeter meter;
    llvm::Error error = samples("Measuring the error", [&](const Sample &sample) -> llvm::Error {
      llvm::Expected<SmallVector<Array>> expected = reference->run(sample);
      if (!expected)
        return expected.takeError();
      llvm::Expected<SmallVector<Array>> actual = runner->run(sample);
      if (actual)
        meter.add(*actual, *expected);
      return actual.takeError();
    });
    report.error = meter.worst();
    return error;
  }

  /// The search sees some of the samples, and the model that it finds is checked on all. How far
  /// the two errors were apart the last time corrects the search's aim.
  llvm::Expected<Module> meetBound(Simulator &simulator) {
    if (llvm::Error error = simulator.rankLayers())
      return std::move(error);
    llvm::BitVector inFloat(report.layers.size());
    for (;;) {
      llvm::Expected<double> simulated = simulator.errorWith(inFloat);
      if (!simulated)
        return simulated.takeError();
      double ratio = *simulated / *report.error;
      size_t before = inFloat.count();
      if (llvm::Error error =
              simulator.search(*options.maxError * (std::isnormal(ratio) ? ratio : 1), before + 1)
                  .moveInto(inFloat))
        return std::move(error);
      if (inFloat.count() == before)
        return refuse(
            llvm::formatv("even in float the error is {0:e1}; raise --max-error", *report.error));
      llvm::Expected<Module> quantized = rewriteAndMeasure(inFloat);
      if (quantized && *report.error > *options.maxError)
        continue;
      for (unsigned layer : inFloat.set_bits())
        report.layers[layer].choice = {Precision::Float, "to meet the bound on the error"};
      return quantized;
    }
  }

  /// The float model, simplified and then equalised.
  Module work;
  func::FuncOp function;
  const Options &options;
  const Samples &samples;
  const Progress &progress;
  Method method = Method::MinMax;
  std::optional<npu::Target> target;
  std::optional<Runner> reference;
};

} // namespace

llvm::Expected<Report> quantize(Module &module, const Options &options, const Samples &samples,
                                const Progress &progress) {
  Quantizer quantizer(module, options, samples, progress);
  llvm::Expected<Module> quantized = quantizer.run();
  if (!quantized)
    return quantized.takeError();
  module = std::move(*quantized);
  return std::move(quantizer.report);
}

} // namespace tinsmith::quantization
