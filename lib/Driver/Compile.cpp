// From a module to an artifact.
#include "tinsmith/Driver/Compile.h"

#include "VulkanVariants.h"

#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Driver/Npu.h"
#include "tinsmith/Driver/Signature.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace tinsmith {
namespace {

/// Best first.
llvm::Expected<std::vector<cpu::Target>> lookUpTargets(const CompileOptions &options) {
  std::vector<cpu::Target> targets;
  StringRef wanted = options.target == "cpu" ? StringRef(options.gpu.precision) : "f32";
  if (!llvm::is_contained({"f32", "f16", "bf16"}, wanted))
    return llvm::createStringError("unknown precision '" + wanted +
                                   "'; the CPU has f32, f16 and bf16");
  auto precision = wanted == "f32"   ? cpu::Precision::F32
                   : wanted == "f16" ? cpu::Precision::F16Weights
                                     : cpu::Precision::BF16;
  for (StringRef name : llvm::split(options.cpu, ',')) {
    llvm::Expected<cpu::Target> target =
        cpu::Target::lookUp(options.triple, name.trim(), precision);
    if (!target)
      return target.takeError();
    targets.push_back(std::move(*target));
  }
  if (llvm::none_of(targets, [&](const cpu::Target &x) { return x.precision == precision; }))
    return llvm::createStringError("the precision " + wanted + " needs " +
                                   (wanted == "f16" ? "F16C" : "AVX512-BF16") + ", which '" +
                                   targets.front().cpu +
                                   "' lacks; leave it out, or name another processor with --cpu");
  llvm::stable_sort(targets, [](const cpu::Target &a, const cpu::Target &b) {
    return std::pair(a.vectorBytes, a.features.size()) >
           std::pair(b.vectorBytes, b.features.size());
  });
  if (options.tilesFor.empty())
    return targets;
  llvm::Expected<cpu::Target> model = cpu::Target::lookUp(options.triple, options.tilesFor);
  if (!model)
    return model.takeError();
  for (cpu::Target &target : targets)
    target = target.withTilesOf(*model);
  return targets;
}

ArtifactMetadata metadataOf(ModuleOp module) {
  ArtifactMetadata metadata{("tinsmith " + version()).str(), {}};
  if (auto properties = module->getAttrOfType<DictionaryAttr>(tin::TinDialect::kMetadataAttr))
    for (NamedAttribute property : properties)
      if (auto value = dyn_cast<StringAttr>(property.getValue()))
        metadata.properties.emplace_back(property.getName().str(), value.str());
  return metadata;
}

void nameInputsAndOutputs(func::FuncOp function) {
  Builder builder(function.getContext());
  for (auto [index, name] : llvm::enumerate(inputNames(function)))
    function.setArgAttr(index, tin::TinDialect::kNameAttr, builder.getStringAttr(name));
  for (auto [index, name] : llvm::enumerate(outputNames(function)))
    function.setResultAttr(index, tin::TinDialect::kNameAttr, builder.getStringAttr(name));
}

bool isFused(ModuleOp module) {
  return module.walk([](tin::KernelOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

bool isRunnableType(Type type) {
  if (!tin::hasKnownShape(type))
    return false;
  Type element = cast<ShapedType>(type).getElementType();
  if (auto integer = dyn_cast<IntegerType>(element))
    return element.isSignlessInteger(1) ||
           (!integer.isSigned() && llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth()));
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element);
}

/// Reports every op that cannot run, so that the user learns of them all at once.
LogicalResult checkFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("the function '") << function.getName() << "' must be one block";
  bool runnable = true;
  function.getBody().walk([&](Operation *op) {
    if (auto opaque = dyn_cast<tin::OpaqueOp>(op))
      op->emitError("cannot run the operator ")
          << opaque.getDomain() << (opaque.getDomain().empty() ? "" : ".") << opaque.getOpType()
          << ", which was kept without being understood; replace it or cut it off";
    else if (!isa<tin::TinDialect>(op->getDialect()) && !isa<func::ReturnOp>(op))
      op->emitError("cannot run ") << op->getName() << ", which is not of the tin dialect";
    else
      return;
    runnable = false;
  });
  if (!runnable)
    return failure();
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(), function.getResultTypes()))
    if (!isRunnableType(type))
      return function.emitError("an input or output has the type ")
             << type << ", which is not a tensor of numbers with a known shape";
  if (std::set<std::string> unbound = unboundDimensions(function);
      !function.isPrivate() && !unbound.empty())
    return function.emitError("the dimension '")
           << *unbound.begin() << "' is no extent of an input";
  return success();
}

} // namespace

llvm::Error checkRunnable(Module &module) {
  if (llvm::Error error = module.verify())
    return error;
  if (llvm::Error error = module.runPasses("lower-quant-types"))
    return error;
  Block &body = *module.op().getBody();
  if (body.empty() || !llvm::all_of(body, llvm::IsaPred<func::FuncOp>))
    return llvm::createStringError(module.name() +
                                   ": the module must hold functions, and only those");
  for (func::FuncOp function : body.getOps<func::FuncOp>())
    if (failed(checkFunction(function)))
      return module.takeError();
  return llvm::Error::success();
}

static llvm::Error runPhases(Module &module, const CompileOptions &options, Backend backend) {
  if (llvm::Error error = checkRunnable(module))
    return error;
  module.op().walk(nameInputsAndOutputs);
  std::vector<std::string> disabled = options.disabled;
  if (!options.codegen.tuned)
    disabled.insert(disabled.end(), {"attention", "chains"});
  if (llvm::Error error = kernels::disable(module.op(), disabled))
    return error;

  // The earlier phases do not look inside kernels.
  Phase done =
      isFused(module.op()) ? std::max(options.resumeAfter, Phase::Fuse) : options.resumeAfter;
  if (npu::Target::isNamedBy(options.target))
    done = Phase::Simplify;
  std::unique_ptr<PassManager> passes = module.makePassManager();
  buildPhases(*passes, done, Phase::PlanMemory, backend);
  return module.run(*passes);
}

static llvm::Error makeShaders(Module &module, const CompileOptions &options,
                               VulkanVariants &shaders) {
  llvm::Expected<std::vector<vulkan::Variant>> wanted = vulkan::variantsFor(options.gpu);
  if (!wanted)
    return wanted.takeError();
  if (llvm::Error error = runPhases(module, options, Backend::Vulkan))
    return error;
  return shaders.generate(module, *wanted, options.gpu.keepF32,
                          {options.codegen.tuned, options.codegen.mlirListing});
}

llvm::Expected<std::map<std::string, std::string>> emitSpirv(Module module,
                                                             const CompileOptions &options) {
  VulkanVariants shaders;
  if (module.op()
          .walk([](Operation *op) { return WalkResult(success(!tin::isControl(op))); })
          .wasInterrupted())
    return llvm::createStringError(
        module.name() + ": a branch, a loop or a size that depends on data needs code on the host, "
                        "so the shaders cannot stand alone; compile to a .tin file");
  if (llvm::Error error = makeShaders(module, options, shaders))
    return std::move(error);
  return shaders.describe(module);
}

/// Tells of each kernel beside an NPU's subgraphs why it is not in one.
static void explain(Program &program, const llvm::StringMap<std::string> &reasons) {
  std::vector<LaunchDescription> &launches = program.entries.front().launches;
  llvm::StringSet<> onNpu;
  for (const LaunchDescription &launch : launches)
    if (launch.subgraph)
      onNpu.insert_range(launch.nodes);
  auto hasReason = [&](StringRef name) { return reasons.contains(name); };
  for (LaunchDescription &launch : launches) {
    if (launch.subgraph)
      continue;
    // A conversion has the name of the layer beside it.
    llvm::erase_if(launch.nodes, [&](StringRef x) { return onNpu.contains(x) && !hasReason(x); });
    auto node = llvm::find_if(launch.nodes, hasReason);
    launch.reason =
        node != launch.nodes.end() ? reasons.lookup(*node) : npu::Layer::kAtBorder.str();
  }
}

llvm::Expected<ArtifactBuffer> compile(Module module, const CompileOptions &options) {
  llvm::Expected<Backend> backend = backendNamed(options.target);
  if (!backend)
    return backend.takeError();
  bool isVulkan = *backend == Backend::Vulkan, hasNpu = npu::Target::isNamedBy(options.target);
  if (!isVulkan && !hasNpu && !options.gpu.keepF32.empty())
    return llvm::createStringError("--keep-f32 is for the Vulkan target");
  if (!hasNpu && options.npu.interface != npu::Interface())
    return llvm::createStringError("the layouts and types of inputs and outputs are options of the "
                                   "NPU targets, such as tflite");
  llvm::Expected<std::vector<cpu::Target>> targets = lookUpTargets(options);
  if (!targets)
    return targets.takeError();
  llvm::StringMap<std::string> reasons;
  if (llvm::Error error =
          hasNpu ? partition(module, options).moveInto(reasons) : llvm::Error::success())
    return std::move(error);
  VulkanVariants shaders;
  if (llvm::Error error =
          isVulkan ? makeShaders(module, options, shaders) : runPhases(module, options, *backend))
    return std::move(error);

  std::vector<Program> variants;
  for (const cpu::Target &target : *targets) {
    FailureOr<std::vector<Program>> programs =
        isVulkan ? shaders.withHostCode(target, options.codegen)
                 : cpu::compile({{module.op(), kernels::Placement()}}, target, options.codegen);
    if (failed(programs))
      return module.takeError();
    if (hasNpu)
      explain(programs->front(), reasons);
    llvm::move(*programs, std::back_inserter(variants));
  }
  std::optional<ArtifactBuffer> artifact = writeArtifact(variants, metadataOf(module.op()));
  if (!artifact)
    return llvm::createStringError(module.name() + ": there is not enough memory for the artifact");
  return std::move(*artifact);
}

StringRef version() { return TINSMITH_VERSION; }

} // namespace tinsmith
