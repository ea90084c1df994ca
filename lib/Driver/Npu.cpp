// From a module to the files of NPUs.
#include "tinsmith/Driver/Npu.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Driver/Signature.h"
#include "tinsmith/Target/NPU/Calibration.h"
#include "tinsmith/Target/NPU/Partition.h"
#include "tinsmith/Target/NPU/Passes.h"
#include "tinsmith/Target/NPU/Replay.h"

using namespace mlir;

namespace tinsmith {
namespace {

using npu::Target;

void must(llvm::Error error) {
  if (error)
    throw Refusal(llvm::toString(std::move(error)));
}

template <typename T>
T must(llvm::Expected<T> value) {
  must(value.takeError());
  return std::move(*value);
}

/// Turns a `Refusal` into an error that names the module.
template <typename Action>
auto refusing(const Module &module, Action action) -> llvm::Expected<decltype(action())> {
  try {
    return action();
  } catch (const Refusal &refusal) {
    StringRef text = refusal.what();
    return llvm::createStringError((text.starts_with(module.name()) ? "" : module.name() + ": ") +
                                   text);
  }
}

bool isFloatModel(func::FuncOp function) {
  return !npu::isQuantized(function) && llvm::any_of(function.getOps(), [](Operation &op) {
    return op.getNumResults() == 1 && isa<FloatType>(getElementTypeOrSelf(op.getResult(0))) &&
           !isa<tin::DequantizeOp>(op) && !tin::isConstantView(&op);
  });
}

void layOut(Module &module, const Target &target, const npu::Interface &interface) {
  npu::setLayouts(must(mainFunction(module)), interface);
  std::unique_ptr<PassManager> passes = module.makePassManager();
  npu::buildLayoutPipeline(*passes);
  must(module.run(*passes));
  npu::setTypes(must(mainFunction(module)), interface, target);
}

func::FuncOp prepare(Module &module, const Target &target, const CompileOptions &options) {
  must(options.npu.interface.check(target));
  expect(options.gpu.keepF32.empty(), "--keep-f32 is for the Vulkan target");
  expect(options.gpu.precision == "f32" ||
             (options.gpu.precision == "f16" && target.npu.family == npu::Family::Tflite),
         target.npu.name, " has no precision ", options.gpu.precision,
         "; f16 is for the targets vulkan and tflite");
  must(checkRunnable(module));
  func::FuncOp function = must(mainFunction(module));
  auto isPublic = [](func::FuncOp x) { return x.isPublic(); };
  expect(llvm::count_if(module.op().getOps<func::FuncOp>(), isPublic) == 1 &&
             function.getOps<tin::KernelOp>().empty(),
         "an NPU takes one function, which has not been fused into kernels");
  npu::expectFixedShapes(function, target.npu);
  must(simplifyForNpu(module, target, /*quantizes=*/false));
  expect(target.npu.hasFloats() || !isFloatModel(function), target.npu.name,
         " computes only on integers, and the model is not quantized; pass --quantize int8 "
         "--calibration DIR");
  layOut(module, target, options.npu.interface);
  return function;
}

std::string write(const npu::Graph &graph, const Target &target, const CompileOptions &options,
                  MLIRContext &context) {
  if (target.npu.isTosa())
    return npu::writeTosa(*npu::convertToTosa(graph, context));
  std::string file =
      npu::writeTflite(graph, ("tinsmith " + version()).str(), options.gpu.precision == "f16");
  if (!target.npu.isEthos())
    return file;
  expect(bool(options.npu.runVela), target.npu.name,
         " needs Vela, which `tinsmith compile` and tinsmith.compile run");
  return options.npu.runVela(file);
}

npu::FileDescription describe(StringRef bytes, MLIRContext &context) {
  npu::FileDescription file =
      (npu::isTosa(bytes) ? npu::describeTosa : npu::describeTflite)(bytes, context);
  for (const auto &port : llvm::concat<npu::PortDescription>(file.inputs, file.outputs))
    expect(port.encoding.element && llvm::all_of(port.shape, [](int64_t x) { return x >= 0; }),
           "the tensor '", port.name, "' has a type or a shape that Tinsmith does not write");
  return file;
}

} // namespace

bool writesNpuFile(StringRef target) {
  std::optional<Target> found = llvm::expectedToOptional(Target::lookUp(target));
  return found && found->fallback != Target::Fallback::Cpu;
}

llvm::Error checkFixedShapes(Module &module, StringRef target) {
  auto check = [&] {
    npu::expectFixedShapes(must(mainFunction(module)), must(Target::lookUp(target)).npu);
    return true;
  };
  return refusing(module, check).takeError();
}

llvm::Error simplifyForNpu(Module &module, const Target &target, bool quantizes) {
  // Unless they are for our own kernels, norms are taken apart: after the quantizer, if the
  // interpreter can do them in floats.
  llvm::Expected<func::FuncOp> function = mainFunction(module);
  if (!function)
    return function.takeError();
  bool isPartitioned = target.fallback == Target::Fallback::Cpu;
  bool keepsNorms = quantizes ? target.npu.hasFloats() || target.fallback != Target::Fallback::None
                              : isPartitioned && npu::isQuantized(*function);
  std::unique_ptr<PassManager> passes = module.makePassManager();
  npu::buildSimplifyPipeline(*passes, keepsNorms);
  return module.run(*passes);
}

llvm::Expected<NpuFile> compileToNpuFile(Module module, const CompileOptions &options) {
  return refusing(module, [&] {
    Target target = must(Target::lookUp(options.target));
    target.narrowsInt64 = options.npu.interface.narrowsInt64;
    npu::Layers layers(prepare(module, target, options), target);
    npu::Graph graph = layers.link();
    NpuFile file{.leftovers = layers.findings()};
    layers.all.clear();
    for (const npu::Port &port : llvm::concat<npu::Port>(graph.inputs, graph.outputs))
      file.scales.emplace_back(port.node->encoding.scale, port.node->encoding.zeroPoint);
    file.bytes = write(graph, target, options, module.context());
    return file;
  });
}

llvm::Expected<llvm::StringMap<std::string>> partition(Module &module,
                                                       const CompileOptions &options) {
  return refusing(module, [&] {
    Target target = must(Target::lookUp(options.target));
    npu::Layers layers(prepare(module, target, options), target);
    std::vector<npu::Island> islands = npu::findIslands(layers);
    llvm::StringMap<std::string> reasons;
    for (const npu::Finding &finding : layers.findings())
      for (const std::string &node : finding.nodes)
        reasons[node] = finding.reason;
    npu::outline(layers, islands, [&](const npu::Graph &graph) {
      return write(graph, target, options, module.context());
    });
    must(module.verify());
    return reasons;
  });
}

llvm::Expected<Unsupported> findUnsupported(Module module, StringRef name, bool quantizes) {
  return refusing(module, [&] {
    Target target = must(Target::lookUp(name));
    func::FuncOp function = must(mainFunction(module));
    cutOutUnknownOps(function);
    npu::expectFixedShapes(function, target.npu);
    bool needsQuantization = isFloatModel(function) && !target.npu.hasFloats();
    if (needsQuantization || (quantizes && isFloatModel(function))) {
      must(simplifyForNpu(module, target, /*quantizes=*/true));
      must(npu::quantizeWithoutData(function, target.npu));
    }
    must(simplifyForNpu(module, target, /*quantizes=*/false));
    layOut(module, target, {});
    npu::Layers layers(function, target);
    if (target.fallback == Target::Fallback::Cpu)
      npu::findIslands(layers);
    return Unsupported{needsQuantization, layers.findings()};
  });
}

void replayOnCpu(Module &module, const Target &target) {
  llvm::Expected<Module> replayed = refusing(module, [&] {
    Module copy = module.clone();
    npu::expectFixedShapes(must(mainFunction(copy)), target.npu);
    must(simplifyForNpu(copy, target, /*quantizes=*/false));
    layOut(copy, target, {.inputType = "float32", .outputType = "float32"});
    npu::replayLayers(must(mainFunction(copy)), target);
    return copy;
  });
  // Compiling reports it, with the options that it is given.
  llvm::consumeError(std::move(replayed).moveInto(module));
}

llvm::Expected<npu::FileDescription> describeNpuFile(StringRef bytes, const Module &owner) {
  return refusing(owner, [&] { return describe(bytes, owner.context()); });
}

llvm::Expected<ArtifactBuffer> wrapNpuFile(StringRef bytes, StringRef name) {
  Module module(name.str());
  npu::FileDescription file;
  if (llvm::Error error = describeNpuFile(bytes, module).moveInto(file))
    return std::move(error);
  addMainFunction(module);
  func::FuncOp function = llvm::cantFail(mainFunction(module));
  auto typeOf = [](const npu::PortDescription &port) -> Type {
    return RankedTensorType::get(port.shape, port.encoding.element);
  };
  for (const npu::PortDescription &input : file.inputs)
    addInput(function, input.name, typeOf(input));
  OpBuilder builder(function.front().getTerminator());
  tin::Array program({int64_t(bytes.size())}, builder.getIntegerType(8, false));
  llvm::copy(bytes, program.mutableValues<char>().begin());
  auto subgraph = tin::SubgraphOp::create(
      builder, builder.getUnknownLoc(), llvm::map_to_vector(file.outputs, typeOf),
      tin::GraphBuilder(builder, builder.getUnknownLoc()).constant(program),
      function.getArguments(), file.format, file.format, 0);
  for (auto [output, result] : llvm::zip_equal(file.outputs, subgraph.getOutputs()))
    addOutput(function, output.name, result);
  return compile(std::move(module), {.resumeAfter = Phase::Layout});
}

} // namespace tinsmith
