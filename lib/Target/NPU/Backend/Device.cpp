// An NPU's options, and the steps from an imported graph to one whose layers can be lowered.
#include "Device.h"

#include "Generalize.h"
#include "Step.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Target/NPU/Calibration.h"
#include "tinsmith/Target/NPU/Formats.h"
#include "tinsmith/Target/NPU/IR/NpuOps.h"
#include "tinsmith/Target/NPU/Partition.h"
#include "tinsmith/Target/NPU/Passes.h"
#include "tinsmith/Target/NPU/Replay.h"

using namespace mlir;

namespace tinsmith::npu {
namespace {

constexpr Option layoutOption(StringRef name, StringRef help) {
  return {name, Option::Kind::Text, "LAYOUT", "model", "model,nhwc", help};
}

constexpr Option typeOption(StringRef name, StringRef help) {
  return {name, Option::Kind::Text, "TYPE", "auto", "auto,float32,int8,uint8,int16", help};
}

constexpr Option kInputLayoutOption =
    layoutOption("input-layout", "With nhwc, inputs of four axes have their channels last.");
constexpr Option kOutputLayoutOption =
    layoutOption("output-layout", "With nhwc, outputs of four axes have their channels last.");
constexpr Option kInputTypeOption = typeOption(
    "input-type", "The type of the model's float inputs. With auto, floats if the NPU has them.");
constexpr Option kOutputTypeOption = typeOption(
    "output-type", "The type of the model's float outputs. With auto, floats if the NPU has them.");

constexpr Option kNarrowInt64Option{
    .name = "narrow-int64",
    .kind = Option::Kind::Flag,
    .help = "Make every int64 tensor int32, even where its values are not known to fit."};

constexpr Option kNarrowFloat64Option{.name = "narrow-float64",
                                      .kind = Option::Kind::Flag,
                                      .help = "Compute every float64 tensor in float32."};
constexpr Option kVelaOption{.name = "vela-option",
                             .kind = Option::Kind::Repeated,
                             .valueName = "--NAME=VALUE",
                             .help = "For an Ethos-U, an argument for Arm's compiler Vela.",
                             .keyword = "vela_options"};

constexpr Option kRunVelaOption{
    .name = "run-vela",
    .kind = Option::Kind::Flag,
    .byDefault = "true",
    .help = "For an Ethos-U, run Vela. Without it, the result is the file that Vela would be "
            "given, which LiteRT can run.",
    .isIgnoredElsewhere = true,
    .isOffWhenVerifying = true};

bool hasStaticInputs(func::FuncOp function) {
  return llvm::all_of(function.getArgumentTypes(),
                      [](Type x) { return cast<ShapedType>(x).hasStaticShape(); });
}

bool isFloatModel(func::FuncOp function) {
  return !isQuantized(function) && llvm::any_of(function.getOps(), [](Operation &op) {
    return op.getNumResults() == 1 && isa<FloatType>(getElementTypeOrSelf(op.getResult(0))) &&
           !isa<tin::DequantizeOp>(op) && !tin::isConstantView(&op);
  });
}

/// Norms lose much in int8, so they stay whole while another processor may compute them in floats.
/// An interpreter's CPU is slower than the NPU's int16, but tables without `unrolls` name them so.
void simplifyForQuantizer(const Step &step, Target target, bool unrolls = true) {
  bool staysOnNpu =
      target.fallback == Target::Fallback::None ||
      (target.fallback == Target::Fallback::Tflite && unrolls && target.npu.types.contains('s'));
  bool keepsNorms = target.npu.takesFloatModels() || !staysOnNpu;
  if (!unrolls)
    target.fallback = Target::Fallback::Cpu;
  step.run([&](OpPassManager &passes) { buildSimplifyPipeline(passes, target, keepsNorms); });
}

/// Now they are decomposed, unless they are for our own kernels.
void simplifyForLowering(const Step &step, const Target &target) {
  bool keepsNorms = target.fallback == Target::Fallback::Cpu && isQuantized(step.function);
  step.run([&](OpPassManager &passes) { buildSimplifyPipeline(passes, target, keepsNorms); });
}

void expectStatesStillFit(func::FuncOp function) {
  for (BlockArgument input : function.getArguments())
    if (auto feeder = function.getArgAttrOfType<IntegerAttr>(input.getArgNumber(),
                                                             tin::TinDialect::kStateAttr))
      expect(input.getType() == function.getResultTypes()[feeder.getInt()], "the state '",
             inputName(function, input.getArgNumber()),
             "' would differ from the output that feeds it; give both the same layout");
}

void layOut(const Step &step, const Target &target, const Interface &interface) {
  expectStaticShapes(step.function, target.npu);
  setLayouts(step.function, interface);
  expectStatesStillFit(step.function);
  if (target.fallback != Target::Fallback::Cpu)
    unifyStateScales(step.function);
  step.run([&](OpPassManager &passes) { buildLayoutPipeline(passes, target); });
  setTypes(step.function, interface, target);
}

} // namespace

std::vector<const Option *> deviceOptions() {
  return {&kInputLayoutOption, &kOutputLayoutOption,  &kInputTypeOption, &kOutputTypeOption,
          &kNarrowInt64Option, &kNarrowFloat64Option, &kVelaOption,      &kRunVelaOption};
}

llvm::Expected<Device> Device::lookUp(StringRef name, const Options &options) {
  Device device;
  if (llvm::Error error = Target::lookUp(name).moveInto(device.target))
    return std::move(error);
  const Capabilities &npu = device.target.npu;
  device.interface = {
      options.text(kInputLayoutOption).str(), options.text(kOutputLayoutOption).str(),
      options.text(kInputTypeOption).str(),   options.text(kOutputTypeOption).str(),
      options.flag(kNarrowInt64Option),       options.flag(kNarrowFloat64Option)};
  if (llvm::Error error = device.interface.check(device.target))
    return std::move(error);
  device.target.narrowsInt64 = device.interface.narrowsInt64;
  device.target.narrowsFloat64 = device.interface.narrowsFloat64;

  StringRef precision = options.text(kPrecisionOption);
  device.storesF16 = precision == "f16" && npu.family == Family::Tflite && !npu.isMicro;
  if (precision != "f32" && !device.storesF16)
    return llvm::createStringError(npu.name + " has no precision " + precision +
                                   "; f16 is for the targets cpu, vulkan and tflite");
  if (!npu.isEthos() && options.differsFromDefault(kVelaOption))
    return llvm::createStringError("Vela's options are for the Ethos-U targets, not for " + name);
  device.runsVela = npu.isEthos() && options.flag(kRunVelaOption);
  device.vela = options.runTool;
  return device;
}

Backend::Traits Device::traits() const {
  return {.needsStaticShapes = !takesDynamicShapes(),
          .driverFormat = target.npu.format(),
          .firmwareTarget = target.name() == "tflite" ? "tflite-micro" : "",
          .tool = runsVela ? "vela" : ""};
}

llvm::Error Device::checkInput(ModuleOp module) const {
  try {
    func::FuncOp function = graphOf(module);
    auto isPublic = [](func::FuncOp x) { return x.isPublic(); };
    expect(llvm::count_if(module.getOps<func::FuncOp>(), isPublic) == 1 &&
               function.getOps<tin::KernelOp>().empty(),
           "an NPU takes one function, which has not been fused into kernels");
    if (!takesDynamicShapes())
      expectStaticShapes(function, target.npu);
    return llvm::Error::success();
  } catch (const Refusal &refusal) {
    return refuseModule(module, refusal.what());
  }
}

llvm::Error Device::checkTool() const {
  if (!runsVela || vela)
    return llvm::Error::success();
  return llvm::createStringError(
      target.npu.name +
      " needs Vela, which `tinsmith compile` and tinsmith.compile run; or pass "
      "--no-run-vela, and give the .tflite file to `vela --accelerator-config=" +
      target.npu.name + "`");
}

void Device::buildSimplify(OpPassManager &passes) const {
  addStep(passes, "npu-simplify",
          [target = target](const Step &step) { simplifyForLowering(step, target); });
}

void Device::buildLayout(OpPassManager &passes) const {
  addStep(passes, "npu-layout", [device = *this](const Step &step) {
    const Target &target = device.target;
    expect(target.npu.takesFloatModels() || !isFloatModel(step.function), target.npu.name,
           " computes only on integers, and the model is not quantized; pass --quantize int8 "
           "--calibration DIR");
    // Otherwise it is laid out at each size that it is lowered at.
    if (!device.takesDynamicShapes() || hasStaticInputs(step.function))
      layOut(step, target, device.interface);
  });
}

void Device::buildLower(OpPassManager &passes) const {
  addStep(passes, "npu-lower", [target = target, interface = interface](const Step &step) {
    auto lower = [&](const Step &one) {
      one.run([&](OpPassManager &inner) { buildLowerPipeline(inner, target); });
    };
    if (hasStaticInputs(step.function))
      return lower(step);
    lowerForAllSizes(step, [&](const Step &fixed) {
      simplifyForLowering(fixed, target);
      layOut(fixed, target, interface);
      lower(fixed);
    });
  });
}

std::string Device::write(ops::GraphOp graph) const {
  if (target.npu.isTosa())
    return writeTosa(*convertToTosa(graph));
  if (target.npu.isQnn())
    return writeQdq(graph, producerName());
  std::string file = writeTflite(graph, producerName(), storesF16);
  must(checkTool());
  if (runsVela)
    must(vela(file).moveInto(file));
  return file;
}

void Device::buildSupportCheck(OpPassManager &passes, bool quantizes, Unsupported &found) const {
  addStep(passes, "npu-find-unsupported",
          [target = target, isDynamic = takesDynamicShapes(), quantizes, &found](const Step &step) {
            if (isDynamic)
              fixToSomeSizes(step.function);
            expectStaticShapes(step.function, target.npu);
            bool isFloat = isFloatModel(step.function);
            found.needsQuantization = isFloat && !target.npu.takesFloatModels();
            if (found.needsQuantization || (isFloat && quantizes)) {
              simplifyForQuantizer(step, target);
              must(quantizeWithoutData(step.function, target.npu));
            }
            simplifyForLowering(step, target);
            layOut(step, target, {});
            Layers layers(step.function, target);
            if (target.fallback == Target::Fallback::Cpu)
              findIslands(layers);
            found.findings = findingsOf(layers.findings());
          });
}

std::string Device::targetsWithFallback() const {
  return llvm::formatv("{0},cpu or {0},tflite", target.npu.name);
}

llvm::Error Device::fitScheme(quantization::Scheme &scheme) const {
  return npu::fitScheme(scheme, target.npu);
}

void Device::buildPreparation(OpPassManager &passes, bool unrolls) const {
  addStep(passes, "npu-simplify", [target = target, unrolls](const Step &step) {
    simplifyForQuantizer(step, target, unrolls);
  });
}

void Device::buildRefusal(OpPassManager &passes) const {
  Target lenient = target;
  lenient.narrowsInt64 = lenient.narrowsFloat64 = true;
  addStep(passes, "npu-refuse-early", [lenient](const Step &step) {
    if (lenient.fallback == Target::Fallback::Cpu || !hasStaticInputs(step.function))
      return;
    must(quantizeWithoutData(step.function, lenient.npu));
    simplifyForLowering(step, lenient);
    layOut(step, lenient, {});
    Layers(step.function, lenient).expectWhole(/*trustsScales=*/false);
  });
}

void Device::fitRanges(const quantization::Plan &plan, quantization::RangeTable &table) const {
  npu::fitRanges(plan, table);
}

void Device::fitWideRanges(const quantization::Plan &plan, quantization::RangeTable &table) const {
  npu::fitWideRanges(plan, table);
}

void Device::buildReplay(OpPassManager &passes) const {
  addStep(passes, "npu-replay", [target = target](const Step &step) {
    expectStaticShapes(step.function, target.npu);
    simplifyForLowering(step, target);
    layOut(step, target, {.inputType = "float32", .outputType = "float32"});
    replayLayers(step.function, target);
  });
}

std::vector<tinsmith::Finding> findingsOf(ArrayRef<Finding> found) {
  std::vector<tinsmith::Finding> findings;
  for (const Finding &finding : found)
    findings.push_back({finding.nodes, finding.op, finding.reason});
  return findings;
}

} // namespace tinsmith::npu
