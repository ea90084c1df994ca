// From a module to an artifact.
#include "tinsmith/Driver/Compile.h"

#include "LibraryHeader.h"
#include "VulkanVariants.h"

#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Driver/Npu.h"
#include "tinsmith/Driver/Signature.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/TargetParser/Triple.h"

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
                   : wanted == "f16" ? cpu::Precision::F16
                                     : cpu::Precision::BF16;
  for (StringRef name : llvm::split(options.cpu, ',')) {
    llvm::Expected<cpu::Target> target =
        cpu::Target::lookUp(options.triple, name.trim(), precision);
    if (!target)
      return target.takeError();
    targets.push_back(std::move(*target));
  }
  if (llvm::none_of(targets, [&](const cpu::Target &x) {
        return (x.precision == cpu::Precision::F32) == (wanted == "f32");
      }))
    return llvm::createStringError("the precision " + wanted + " needs " +
                                   (wanted == "f16" ? "F16C or Arm" : "AVX512-BF16") + ", which '" +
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
  noteQuantization(module);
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
  if (done <= Phase::Legalize && options.target == "cpu") {
    buildPhases(*passes, std::exchange(done, Phase::Legalize), Phase::Legalize, backend);
    cpu::buildSplitBatchPipeline(*passes);
  }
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

namespace {

/// The variants, and what their weights are read from.
struct Compilation {
  llvm::Error run(const CompileOptions &options);
  llvm::Error addVariants(const cpu::Target &target, const CompileOptions &options);
  llvm::Expected<ArtifactBuffer> write() const;

  std::vector<Module> modules;
  std::vector<cpu::Target> targets;
  VulkanVariants shaders;
  bool isVulkan = false;
  std::vector<Program> variants;
};

llvm::Error Compilation::run(const CompileOptions &options) {
  llvm::Expected<Backend> backend = backendNamed(options.target);
  if (!backend)
    return backend.takeError();
  isVulkan = *backend == Backend::Vulkan;
  bool hasNpu = npu::Target::isNamedBy(options.target);
  if (!isVulkan && !hasNpu && !options.gpu.keepF32.empty())
    return llvm::createStringError("--keep-f32 is for the Vulkan target");
  if (!hasNpu && options.npu.interface != npu::Interface())
    return llvm::createStringError("the layouts and types of inputs and outputs are options of the "
                                   "NPU targets, such as tflite");
  if (modules.size() > 1 && options.target != "cpu")
    return llvm::createStringError("only the target cpu takes several models; compile each alone");
  if (llvm::Error error = lookUpTargets(options).moveInto(targets))
    return error;
  if (!options.codegen.linked && !options.codegen.assemblyListing && !targets.front().hasRuntime())
    return llvm::createStringError("the runtime, which loads .tin files, does not exist for '" +
                                   targets.front().triple + "'; pass --emit static");

  llvm::StringMap<std::string> reasons;
  if (hasNpu)
    if (llvm::Error error = partition(modules.front(), options).moveInto(reasons))
      return error;
  if (llvm::Error error = declareStates(modules, options.states))
    return error;
  for (Module &module : modules)
    if (llvm::Error error =
            isVulkan ? makeShaders(module, options, shaders) : runPhases(module, options, *backend))
      return error;
  for (const cpu::Target &target : targets)
    if (llvm::Error error = addVariants(target, options))
      return error;
  for (Program &variant : variants) {
    if (hasNpu)
      explain(variant, reasons);
    for (auto [entry, name] : llvm::zip(variant.entries, options.entryNames))
      entry.name = name;
  }
  return llvm::Error::success();
}

llvm::Error Compilation::addVariants(const cpu::Target &target, const CompileOptions &options) {
  if (modules.size() > 1) {
    size_t culprit = 0;
    FailureOr<Program> program = cpu::compileTogether(
        llvm::map_to_vector(modules, std::mem_fn(&Module::op)), target, options.codegen, culprit);
    if (failed(program))
      return modules[culprit].takeError();
    variants.push_back(std::move(*program));
    return llvm::Error::success();
  }
  FailureOr<std::vector<Program>> programs =
      isVulkan
          ? shaders.withHostCode(target, options.codegen)
          : cpu::compile({{modules.front().op(), kernels::Placement()}}, target, options.codegen);
  if (failed(programs))
    return modules.front().takeError();
  llvm::move(*programs, std::back_inserter(variants));
  return llvm::Error::success();
}

llvm::Expected<ArtifactBuffer> Compilation::write() const {
  const Module &first = modules.front();
  std::optional<ArtifactBuffer> artifact = writeArtifact(variants, metadataOf(first.op()));
  if (!artifact)
    return llvm::createStringError(first.name() + ": there is not enough memory for the artifact");
  return std::move(*artifact);
}

} // namespace

llvm::Expected<ArtifactBuffer> compile(Module module, const CompileOptions &options) {
  std::vector<Module> modules;
  modules.push_back(std::move(module));
  return compile(std::move(modules), options);
}

llvm::Expected<ArtifactBuffer> compile(std::vector<Module> modules, const CompileOptions &options) {
  Compilation compilation{std::move(modules)};
  if (llvm::Error error = compilation.run(options))
    return std::move(error);
  return compilation.write();
}

llvm::Expected<Library> compileLibrary(std::vector<Module> modules, CompileOptions options,
                                       StringRef name, bool isShared) {
  // A larger array is beyond the reach of the code's own addressing.
  constexpr size_t kMostBytes = size_t{2000} << 20;
  if (name.empty() || !llvm::isAlpha(name.front()) ||
      !llvm::all_of(name, [](char x) { return llvm::isAlnum(x) || x == '_'; }))
    return llvm::createStringError("'" + name +
                                   "' cannot start the names of C functions; pass --name");
  llvm::Expected<std::vector<cpu::Target>> targets = lookUpTargets(options);
  if (!targets)
    return targets.takeError();
  const cpu::Target &target = targets->front();
  if (isShared && !target.hasRuntime())
    return llvm::createStringError("a shared library is only written for Linux and Android; for '" +
                                   target.triple + "', pass --emit static");
  cpu::LinkedCode code;
  options.codegen.linked = &code;
  Compilation compilation{std::move(modules)};
  if (llvm::Error error = compilation.run(options))
    return std::move(error);

  const Program &modest = compilation.variants.back();
  const std::string &file = compilation.modules.front().name();
  LibraryInterface interface = describeLibrary(name, modest, code, target.hasRuntime());
  if (!target.hasRuntime() && interface.exports.size() < modest.entries.size())
    return llvm::createStringError(
        file + ": the model needs the runtime, which does not exist for '" + target.triple +
        "'; it must be for the CPU alone, with fixed shapes (--shape), and with no loop, random or "
        "custom op");
  llvm::Expected<ArtifactBuffer> artifact = compilation.write();
  if (!artifact)
    return artifact.takeError();
  if (artifact->size() > kMostBytes)
    return llvm::createStringError(file +
                                   ": a library holds at most 2000 MiB; compile to a .tin file");
  std::string binary =
      code.finish({reinterpret_cast<const char *>(artifact->data()), artifact->size()},
                  artifact->lastWeightsOffset(), interface.modelName, interface.exports);
  if (isShared)
    if (llvm::Error error = code.toSharedLibrary(binary).moveInto(binary))
      return std::move(error);
  return Library{std::move(binary), std::move(interface.header), std::move(*artifact)};
}

StringRef version() { return TINSMITH_VERSION; }

} // namespace tinsmith
