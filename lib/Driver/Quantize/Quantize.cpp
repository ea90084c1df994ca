// The steps of post-training quantization, in order.
#include "Budget.h"
#include "Calibration.h"
#include "Compensation.h"
#include "Sensitivity.h"

#include "tinsmith/Conversion/Kernels/States.h"
#include "tinsmith/Dialect/Tin/Layout/Passes.h"
#include "tinsmith/Dialect/Tin/Quantize/Equalization.h"
#include "tinsmith/Dialect/Tin/Quantize/Ties.h"
#include "tinsmith/Dialect/Tin/Simplify/Passes.h"
#include "tinsmith/Driver/Backends.h"
#include "tinsmith/Driver/Signature.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// Whether matmuls do most of the work, as in a transformer.
bool isMostlyMatMuls(ArrayRef<Layer> layers) {
  double balance = 0;
  for (const Layer &layer : layers)
    if (!layer.isTable())
      balance += layer.isConv() ? -layer.multiplications() : layer.multiplications();
  return balance >= 0;
}

bool hasNorms(func::FuncOp function) {
  return llvm::any_of(withBodies(function), [](func::FuncOp one) {
    return llvm::any_of(one.front(), llvm::IsaPred<LayerNormOp, RmsNormOp, AttentionOp>);
  });
}

/// A module that is to be written back as ONNX keeps these as unknown ops.
bool hidesBodies(func::FuncOp function) {
  return llvm::any_of(function.getOps<OpaqueOp>(), [](OpaqueOp op) {
    return llvm::is_contained<StringRef>({"If", "Loop", "Scan"}, op.getOpType());
  });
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
                      &Quantizer::checkSupport, &Quantizer::checkSamples, &Quantizer::equalize,
                      &Quantizer::findRanges, &Quantizer::roundWeights, &Quantizer::chooseLayers})
      if (llvm::Error error = (this->*step)())
        return std::move(error);
    Trials trials(work, report.scheme, report.table, rules, samples, progress);
    llvm::Expected<Module> quantized = trials.quantize(
        llvm::map_to_vector(report.layers, [](const LayerReport &one) { return one.choice; }));
    if (!quantized || !samples || judgedTensors(function).empty())
      return quantized;
    if (llvm::Error error = measure(trials, *quantized))
      return std::move(error);
    if (report.verdict->cost() <= report.budget)
      return quantized;
    return meetBudget(trials, report, /*isDefaultBudget=*/!options.maxError);
  }

  /// The layers that share a widened weight have eight bits too.
  void noteSharedWidening() {
    for (auto [stage, owner] : llvm::zip(report.layers, weightOwners))
      for (auto [other, ownerOfOther] : llvm::zip(report.layers, weightOwners))
        if (other.choice.isWider && owner == ownerOfOther)
          stage.fourBitCount = 0;
  }

  Report report;

private:
  llvm::Error refuse(const Twine &message) const {
    return llvm::createStringError(work.name() + ": " + message);
  }

  llvm::Error refuse(llvm::Error error) const {
    return error ? refuse(llvm::toString(std::move(error))) : llvm::Error::success();
  }

  bool hasBound() const { return options.maxError && std::isfinite(*options.maxError); }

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
    if (int64_t block = options.scheme.blockSize;
        report.scheme.allowsInt8Inputs && (block < 16 || !llvm::isPowerOf2_64(block)))
      return llvm::createStringError(
          "the scheme int4 takes a block size of 16, 32, 64 and so on, not " + Twine(block) +
          "; int4-weights takes any");
    if (options.maxError && !(*options.maxError > 0))
      return llvm::createStringError("the bound on the error must be positive, such as 0.02");
    report.budget = options.maxError.value_or(defaultBudget(report.scheme));
    if (hasBound() && !samples)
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
    if (llvm::Error error = createBackend(options.target).moveInto(backend))
      return error;
    rules = backend->quantizationRules();
    if (rules)
      return rules->fitScheme(report.scheme);
    if (isWide)
      return llvm::createStringError("the scheme int16 is for NPUs; pass --target tflite");
    return llvm::Error::success();
  }

  llvm::Error simplify() {
    progress("Simplifying", 0, 0);
    if (llvm::Error error = work.verify())
      return error;
    if (llvm::Error error = mainFunction(work).moveInto(function))
      return error;
    bool unrolls = !options.table || options.table->isUnrolled;
    if (llvm::Error error = work.run([&](OpPassManager &passes) {
          if (rules)
            return rules->buildPreparation(passes, unrolls);
          // The layers inside a composite are quantized where the target computes them one by one.
          passes.addPass(createExpandCompositesPass(
              {.keep = backend->keptComposites(), .plainAttention = false, .simplify = false}));
          buildSimplifyPhase(passes);
          if (report.scheme.everyOp && unrolls)
            passes.addPass(createDecomposePass({{"softmax", "layer_norm", "rms_norm", "tile",
                                                 "space_to_depth", "depth_to_space"}}));
        }))
      return error;
    if (report.scheme.precision == Precision::Weights)
      restoreTies(function);
    if (hasBound() && judgedTensors(function).empty())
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
    if (layers.empty() && hidesBodies(function) && !rules)
      return refuse(
          "there is no layer to quantize outside of an If or a Loop, and those inside cannot be "
          "written back as ONNX; use tinsmith compile --quantize, or load the model without "
          "keep_unknown_ops");
    bool isQuantized = llvm::any_of(
        withBodies(function), [](func::FuncOp one) { return !one.getOps<DequantizeOp>().empty(); });
    // An NPU computes on integers whatever the ops are.
    if (layers.empty() && !(report.scheme.isInsideLayer && !isQuantized))
      return refuse(
          isQuantized
              ? "the model is quantized already; compile it as it is"
              : "there is no convolution or matmul with constant float32 weights to quantize");
    bool hasRanges = options.table ? !options.table->ranges.empty() : bool(samples);
    // A transformer's activations vary so much by token that a range for each row is best.
    if (options.name == "int8" && !report.scheme.everyOp && isMostlyMatMuls(layers) &&
        (!hasRanges || (!options.table && hasNorms(function))))
      report.scheme.precision = Precision::Dynamic;
    if (report.scheme.precision == Precision::Static && !samples && !options.table)
      return refuse(Twine("static quantization needs samples; pass --calibration or --ranges") +
                    (rules ? "" : ", or choose the scheme int8-dynamic or int8-weights"));
    return refuse(matchLayers(layers, options.exclusions).takeError());
  }

  /// Calibration can take minutes, so what the device lacks shows before it.
  llvm::Error checkSupport() {
    if (!options.checksSupport || !report.scheme.isForNpu() || !samples ||
        !behindUnknownOps(function).empty())
      return llvm::Error::success();
    progress("Checking the ops", 0, 0);
    return work.clone().run([&](OpPassManager &passes) { rules->buildRefusal(passes); });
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
    report.table.isUnrolled = scheme.everyOp;
    if (options.table)
      report.table = *options.table;
    else if (options.equalizes && scheme.perTensor && scheme.weightBits == 8 &&
             scheme.precision != Precision::Dynamic)
      report.table.factors = Equalizer(function, /*passesGates=*/false).balanceWeights();
    else if (options.equalizes && samples && scheme.precision != Precision::Weights)
      if (llvm::Error error =
              measureFactors(work, scheme, samples, progress).moveInto(report.table.factors))
        return error;
    if (options.table)
      forgetDividedLayers(function, report.table);
    llvm::Error error = Equalizer(function, scheme.passesGates).apply(report.table.factors);
    work.releaseUnusedWeights();
    return refuse(std::move(error));
  }

  llvm::Error findRanges() {
    const Scheme &scheme = report.scheme;
    if (options.table || !samples || scheme.weightBits < 8 ||
        (scheme.precision != Precision::Static && !scheme.correctsBias))
      return llvm::Error::success();
    llvm::Error error = calibrate(work, scheme, method, options.percentile, samples, progress,
                                  report.table, [](size_t, const Array &) {});
    if (!error && rules && scheme.isInsideLayer)
      rules->fitRanges(Plan(function, scheme), report.table);
    return error;
  }

  /// For four bits, this also stands in for `findRanges`, so that the samples run once.
  llvm::Error roundWeights() {
    Scheme scheme = report.scheme;
    if (scheme.weightBits == 8)
      return llvm::Error::success();
    scheme.compensates =
        samples && (options.table ? !options.table->compensated.empty() : scheme.compensates);
    Plan plan(function, scheme);
    if (options.table && !options.table->compensated.empty() && !samples)
      return refuse(plan.choose(report.table, options.exclusions).takeError());
    Compensator compensator(plan, llvm::cantFail(matchLayers(plan.layers, options.exclusions)));
    RangeTable found;
    if (compensator.needsSamples() || (samples && !options.table && scheme.correctsBias))
      if (llvm::Error error =
              calibrate(work, scheme, method, options.percentile, samples, progress, found,
                        [&](size_t i, const Array &input) { compensator.add(i, input); }))
        return error;
    compensator.round(found, progress);
    report.table.rounded = std::move(found.rounded);
    if (options.table) {
      for (const auto &[name, checksum] : options.table->compensated)
        if (found.compensated.lookup(name) != checksum)
          return refuse("these samples give other weights for '" + name +
                        "' than the range table was made with; pass the same samples and options "
                        "on the same kind of processor, or leave out --ranges");
      return llvm::Error::success();
    }
    report.table.compensated = std::move(found.compensated);
    // Compensation leaves too little of the mean error to be worth a new addition.
    for (const Layer &layer : plan.layers)
      if (found.means.contains(layer.name) &&
          !(scheme.compensates && layer.isMatMul() && layer.bias.empty()))
        report.table.means[layer.name] = std::move(found.means[layer.name]);
    return llvm::Error::success();
  }

  llvm::Error chooseLayers() {
    Plan plan(function, report.scheme);
    if (options.table)
      plan.migrate(report.table);
    auto choices = plan.choose(report.table, options.exclusions);
    if (!choices)
      return refuse(choices.takeError());
    weightOwners = plan.weightOwners;
    if (rules && report.scheme.hasInt16)
      rules->fitWideRanges(plan, report.table);
    for (auto [i, layer] : llvm::enumerate(plan.layers)) {
      Plan::Choice choice = (*choices)[i];
      const Site *site = layer.isTable() ? nullptr : plan.inputSite(i);
      report.layers.push_back(
          {layer.name, layer.kind(), choice, layer.weight.size(),
           layer.isTable() ? 0 : layer.multiplications(),
           plan.fourBitChannels[i] *
               (layer.weight.size() / layer.weight.shape()[1 - layer.summedAxis()]),
           site ? report.table.ranges.lookup(plan.groups[site->group]) : std::nullopt});
    }
    for (auto [name, choice] :
         llvm::drop_begin(llvm::zip_equal(plan.stages, *choices), plan.layers.size()))
      report.layers.push_back({name, name.starts_with("input") ? "input" : "output", choice});
    return llvm::Error::success();
  }

  llvm::Error measure(Trials &trials, const Module &quantized) {
    // A user's bound holds as it is given.
    if (llvm::Error error = trials.prepareToMeasure(options.maxError ? 0 : report.sampleCount))
      return error;
    if (llvm::Error error = trials.measure(quantized).moveInto(report.verdict))
      return error;
    if (!options.measuresLayers)
      return llvm::Error::success();
    return Simulator::make(trials, report, Raise::Float, /*measuresLayers=*/true).takeError();
  }

  /// The float model, simplified and then equalised.
  Module work;
  func::FuncOp function;
  const Options &options;
  const Samples &samples;
  const Progress &progress;
  std::vector<size_t> weightOwners;
  Method method = Method::MinMax;
  std::unique_ptr<Backend> backend;
  const QuantizationRules *rules = nullptr;
};

} // namespace

llvm::Expected<Report> quantize(Module &module, const Options &options, const Samples &samples,
                                const Progress &progress) {
  Quantizer quantizer(module, options, samples, progress);
  llvm::Expected<Module> quantized = quantizer.run();
  if (!quantized)
    return quantized.takeError();
  module = std::move(*quantized);
  quantizer.noteSharedWidening();
  module.op()->setAttr(kernels::kQuantizedAttr, UnitAttr::get(&module.context()));
  llvm::erase_if(quantizer.report.layers, [](const LayerReport &stage) {
    return (stage.kind == "input" || stage.kind == "output") && stage.choice.reason.empty();
  });
  return std::move(quantizer.report);
}

} // namespace tinsmith::quantization
