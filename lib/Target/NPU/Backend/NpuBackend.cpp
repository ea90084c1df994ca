// The NPU targets. One alone gets a file of its own format. With ",cpu" its parts become subgraphs
// of a .tin file.
#include "Device.h"
#include "Step.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Target/CPU/Backend.h"
#include "tinsmith/Target/NPU/IR/NpuOps.h"
#include "tinsmith/Target/NPU/Partition.h"
#include "tinsmith/Target/NPU/Passes.h"

using namespace mlir;

namespace tinsmith::npu {
namespace {

/// On a partitioned module: by node, why it stays on the CPU.
constexpr StringLiteral kCpuReasonsAttr = "partition.cpu_reasons";

/// A back end that leaves to its device all that comes before the layers are lowered.
template <typename Base>
class WithDevice : public Base {
public:
  template <typename... Arguments>
  explicit WithDevice(Device device, Arguments &&...arguments)
      : Base(std::forward<Arguments>(arguments)...), device(std::move(device)) {}

  Backend::Traits traits() const override { return device.traits(); }
  llvm::Error checkInput(ModuleOp module) const override { return device.checkInput(module); }
  const QuantizationRules *quantizationRules() const override { return &device; }
  void buildSupportCheck(OpPassManager &passes, bool quantizes, Unsupported &found) const override {
    device.buildSupportCheck(passes, quantizes, found);
  }

protected:
  Device device;
};

class FileBackend : public WithDevice<Backend> {
public:
  using WithDevice::WithDevice;

  SmallVector<std::string> keptComposites() const override {
    return npu::keptComposites(device.target, /*keepsNorms=*/false);
  }

  PhaseBuilders phases() const override {
    PhaseBuilders phases;
    phases[Phase::Simplify] = [this](OpPassManager &passes) { device.buildSimplify(passes); };
    phases[Phase::Layout] = [this](OpPassManager &passes) { device.buildLayout(passes); };
    phases[Phase::Lower] = [this](OpPassManager &passes) { device.buildLower(passes); };
    return phases;
  }

  SmallVector<Format> formats() const override {
    const Capabilities &npu = device.target.npu;
    return {{Format::kArtifact, Format::Kind::Foreign,
             npu.isTosa()  ? ".tosa"
             : npu.isQnn() ? ".qnn.onnx"
                           : ".tflite"}};
  }

  llvm::Error checkRequest(ArrayRef<ModuleOp>, const OutputRequest &) const override {
    return device.checkTool();
  }

  llvm::Expected<Output> serialize(ArrayRef<ModuleOp> modules,
                                   const OutputRequest &) const override {
    ModuleOp module = modules.front();
    try {
      ops::GraphOp graph = loweredGraphOf(module);
      expect(graph.getTarget() == device.target.name(), "the graph was lowered for ",
             graph.getTarget(),
             "; pass that as --target, or run npu-legalize=target=", device.target.name(),
             " and npu-finalize");
      Output output{.leftovers = findingsOf(leftoversOf(graph))};
      for (ValueRange side : {graph.inputValues(), graph.outputValues()})
        for (Tensor port : side)
          output.scales.emplace_back(port.encoding().scale, port.encoding().zeroPoint);
      output.bytes = device.write(graph);
      return output;
    } catch (const Refusal &refusal) {
      return refuseModule(module, refusal.what());
    }
  }
};

void partition(const Step &step, const Device &device) {
  Layers layers(step.function, device.target);
  std::vector<Island> islands = findIslands(layers);
  Builder builder(step.module);
  NamedAttrList reasons;
  for (const Finding &finding : layers.findings())
    for (const std::string &node : finding.nodes)
      if (!node.empty())
        reasons.set(node, builder.getStringAttr(finding.reason));
  ModuleOp(step.module)->setAttr(kCpuReasonsAttr, reasons.getDictionary(builder.getContext()));
  outline(layers, islands, [&](ops::GraphOp graph) { return device.write(graph); });
}

/// Tells of each kernel beside the subgraphs why it is not in one.
void explainKernels(Program &program, ModuleOp module) {
  auto reasons = module->getAttrOfType<DictionaryAttr>(kCpuReasonsAttr);
  auto reasonOf = [&](StringRef node) {
    return reasons ? reasons.getAs<StringAttr>(node) : StringAttr();
  };
  std::vector<LaunchDescription> &launches = program.entries.front().launches;
  llvm::StringSet<> onNpu;
  for (const LaunchDescription &launch : launches)
    if (launch.subgraph)
      onNpu.insert_range(launch.nodes);
  for (LaunchDescription &launch : launches) {
    if (launch.subgraph)
      continue;
    // A conversion has the name of the layer beside it.
    llvm::erase_if(launch.nodes, [&](StringRef x) { return onNpu.contains(x) && !reasonOf(x); });
    auto node = llvm::find_if(launch.nodes, reasonOf);
    launch.reason = node != launch.nodes.end() ? reasonOf(*node).str() : Layer::kAtBorder.str();
  }
}

class PartitionBackend : public WithDevice<cpu::NativeBackend> {
public:
  using WithDevice::WithDevice;

  PhaseBuilders phases() const override {
    PhaseBuilders phases = NativeBackend::phases();
    phases[Phase::Simplify] = [this](OpPassManager &passes) { device.buildSimplify(passes); };
    // The NPU takes its parts first, and the rest is an ordinary graph for the CPU.
    phases[Phase::Legalize] = [this, forCpu = phases[Phase::Legalize]](OpPassManager &passes) {
      device.buildLayout(passes);
      addStep(passes, "npu-partition",
              [device = device](const Step &step) { partition(step, device); });
      forCpu(passes);
    };
    return phases;
  }

  LogicalResult completePrograms(ModuleOp module, MutableArrayRef<Program> programs,
                                 raw_ostream *) const override {
    for (Program &program : programs)
      explainKernels(program, module);
    return NativeBackend::completePrograms(module, programs, nullptr);
  }
};

llvm::Expected<std::unique_ptr<Backend>> createNpuBackend(StringRef target,
                                                          const Options &options) {
  llvm::Expected<Device> device = Device::lookUp(target, options);
  if (!device)
    return device.takeError();
  if (device->isBesideCpu()) {
    llvm::Expected<cpu::Processors> processors = cpu::Processors::lookUp(options);
    if (!processors)
      return processors.takeError();
    return std::make_unique<PartitionBackend>(*device, target, options, std::move(*processors));
  }
  return std::make_unique<FileBackend>(*device, target, options);
}

} // namespace

BackendRegistration backendRegistration() {
  std::vector<const Option *> options = cpu::processorOptions();
  llvm::append_range(options, deviceOptions());
  std::string names = Target::names();
  std::vector<std::string> targets;
  for (StringRef name : llvm::split(names, ", "))
    targets.push_back(name.str());
  return {"the NPU targets", targets, options, createNpuBackend, registerPasses, registerDialects};
}

} // namespace tinsmith::npu
