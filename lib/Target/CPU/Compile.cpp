// From a fused module with a memory plan to a program.
#include "tinsmith/Target/CPU/Compile.h"

#include "Entry/EntryFunction.h"
#include "Kernels/Generators.h"
#include "Native/NativeCode.h"

#include "tinsmith/Conversion/Kernels/Describe.h"
#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Conversion/Kernels/Storage.h"
#include "tinsmith/abi.h"

#include <deque>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

/// Generates the code of each distinct kernel once.
class KernelLibrary {
public:
  KernelLibrary(const Settings &settings, std::string stem)
      : settings(settings), stem(std::move(stem)) {}

  const KernelCode &codeOf(KernelOp kernel) {
    const KernelCode *&code = byKernel[kernel];
    if (code)
      return *code;
    Names names;
    SmallVector<KernelOp> chain = kernels::chainOf(kernel);
    std::string key, symbol = stem + std::to_string(all.size());
    for (KernelOp stage : chain)
      key += kernels::fingerprint(stage, &names);
    // Whether 16 bits hold the weights depends on their values.
    if (settings.target.precision != Precision::F32)
      key += llvm::any_of(chain, hasHugeWeights) ? symbol : "";
    Original &first = byFingerprint[key];
    if (!first.code)
      first = {&all.emplace_back(chain.size() > 1 ? generateChain(chain, settings, symbol)
                                                  : generateKernel(kernel, settings, symbol)),
               names};
    code = first.names == names ? first.code : &aliases.emplace_back(renamed(first, names));
    return *code;
  }

  std::deque<KernelCode> all;

private:
  using Names = std::vector<std::string>;
  struct Original {
    const KernelCode *code = nullptr;
    Names names;
  };

  /// The same function, launched with other dimensions.
  static KernelCode renamed(const Original &original, const Names &names) {
    auto nameFor = [&](StringRef name) {
      return names[llvm::find(original.names, name) - original.names.begin()];
    };
    auto symbolFor = [&](StringRef name) { return std::optional(Dim::symbol(nameFor(name))); };
    const KernelCode &code = *original.code;
    KernelCode alias{code.symbol,
                     nullptr,
                     code.arguments,
                     code.tasks.substitute(symbolFor),
                     code.scratchBytes.substitute(symbolFor),
                     code.isTuned,
                     code.decisions,
                     code.method};
    for (Argument &argument : alias.arguments)
      if (argument.kind == Argument::Kind::Symbol)
        argument.symbol = nameFor(argument.symbol);
    return alias;
  }

  Settings settings;
  std::string stem;
  DenseMap<Operation *, const KernelCode *> byKernel;
  llvm::StringMap<Original> byFingerprint;
  std::deque<KernelCode> aliases;
};

bool needsHalfConversion(Operation *op) {
  return isa<CastOp>(op) &&
         (elementTypeOf(op->getOperand(0)).isF16() || elementTypeOf(op->getResult(0)).isF16());
}

/// Refuses IR that skipped a phase, and what the processor cannot do.
LogicalResult verifyReady(func::FuncOp graph, const Target &target,
                          const kernels::Placement &placement) {
  bool isPlanned = kernels::arenaOf(graph) && llvm::all_of(graph.getArgumentTypes(), hasKnownShape);
  if (!isPlanned || graph.isExternal())
    return graph.emitError("has no memory plan; run the phases up to plan-memory first");
  WalkResult result = graph.walk([&](Operation *op) -> WalkResult {
    if (op->getParentOp() == graph && !llvm::all_of(op->getResults(), [](Value result) {
          return kernels::storageOf(result).has_value();
        }))
      return op->emitOpError("is not in the memory plan; run fuse and plan-memory again");
    if (!kernels::isLegal(op))
      return op->emitOpError("has no kernel as it is; run the legalize and layout phases first");
    if (needsHalfConversion(op) && !placement.dispatches.contains(op->getParentOp()) &&
        !target.convertsFloat16())
      return target.family == Target::Family::X86
                 ? op->emitError("float16 needs F16C, which '")
                       << target.cpu << "' lacks; compile for x86-64-v3 or newer"
                 : op->emitError("float16 is not supported on RISC-V; export the model in float32");
    return success();
  });
  return failure(result.wasInterrupted());
}

LaunchDescription describe(KernelOp kernel, const kernels::Placement &placement,
                           KernelLibrary &library) {
  LaunchDescription launch = kernels::describe(kernel);
  if (placement.dispatches.contains(kernel))
    return launch;
  launch.device = "cpu";
  launch.reason = placement.reasons.lookup(kernel);
  if (isa_and_present<ConvOp, MatMulOp, PoolOp, AttentionOp>(kernel.getAnchor()) &&
      !library.codeOf(kernel).isTuned)
    launch.name += " (generic)";
  if (const std::string &method = library.codeOf(kernel).method; !method.empty())
    launch.name += " (" + method + ")";
  return launch;
}

/// Null unless the graph can run without the runtime.
OwningOpRef<ModuleOp> emitStandalone(func::FuncOp graph, EntryParts parts,
                                     const KernelLibrary &library, LinkedCode::Entry &entry) {
  auto isFixed = [&](Type type) {
    return constantShape(shapeOf(kernels::typeOfAllItems(graph, type))).has_value();
  };
  if (!llvm::all_of(graph.getArgumentTypes(), isFixed) ||
      !llvm::all_of(graph.getResultTypes(), isFixed))
    return nullptr;
  Standalone standalone{LinkedCode::kWeightsSymbol.str()};
  for (const KernelCode &code : library.all) {
    standalone.isImpossible |= !code.scratchBytes.isConstant() || !code.tasks.isConstant();
    standalone.workspaceBytes =
        std::max(standalone.workspaceBytes, code.scratchBytes.constantTerm());
  }
  parts.standalone = &standalone;
  EntryPoint description = kernels::describe(graph);
  std::string symbol = entry.symbol + ".standalone";
  OwningOpRef<ModuleOp> module = emitEntryFunction(graph, symbol, parts, description);
  if (standalone.isImpossible)
    return nullptr;
  entry.standaloneSymbol = symbol;
  entry.workspaceBytes = standalone.workspaceBytes;
  return module;
}

/// Compiles the code of some variants of one module.
class ModuleCompiler {
public:
  ModuleCompiler(const Settings &settings, const CodegenOptions &options, WeightLayout &weights)
      : target(settings.target), options(options), weights(weights),
        stem(options.linked ? options.linked->newSymbol("tin.part") + "." : ""),
        library(settings, stem + "kernel") {}

  FailureOr<std::vector<Program>> run(ArrayRef<Offloaded> variants) {
    ModuleOp module = variants.front().module;
    DialectRegistry registry;
    registerDialects(registry);
    module.getContext()->appendDialectRegistry(registry);
    for (StringRef dialect : registry.getDialectNames())
      module.getContext()->getOrLoadDialect(dialect);

    std::vector<Program> programs;
    for (const Offloaded &variant : variants)
      if (failed(addEntries(
              variant, programs.emplace_back(Program{target.triple, target.cpu, target.features}))))
        return failure();
    if (entryModules.empty())
      return module.emitError("the module has no function to compile");
    if (failed(options.linked ? options.linked->add(listUnits(), target) : addImage(programs)))
      return failure();
    for (Program &program : programs) {
      program.repeatsWeights = &program != &programs.front();
      program.weights = weights.chunks;
      program.weightBytes = weights.totalBytes;
    }
    return programs;
  }

private:
  std::string entrySymbol(size_t number) const { return stem + "entry" + std::to_string(number); }

  LogicalResult addEntries(const Offloaded &variant, Program &program) {
    auto graphs = ModuleOp(variant.module).getOps<func::FuncOp>();
    for (func::FuncOp graph : graphs)
      if (failed(verifyReady(graph, target, variant.placement)))
        return failure();
    auto codeOf = [&](KernelOp kernel) -> const KernelCode & { return library.codeOf(kernel); };
    auto describeKernel = [&](KernelOp op) { return describe(op, variant.placement, library); };
    EntryParts parts{codeOf, describeKernel, variant.placement, weights};
    for (func::FuncOp graph : graphs) {
      if (graph.isPrivate())
        continue;
      EntryPoint &entry = program.entries.emplace_back(kernels::describe(graph));
      std::string symbol = entrySymbol(entryModules.size());
      auto noteDecisions = [&](KernelOp op) {
        if (options.tuning)
          options.tuning->launches.push_back(library.codeOf(op).decisions);
        return describeKernel(op);
      };
      if (!entryModules.emplace_back(emitEntryFunction(
              graph, symbol, {codeOf, noteDecisions, variant.placement, weights}, entry)))
        return failure();
      if (!options.linked)
        continue;
      entry.codeOffset = options.linked->entries.size();
      if (auto module =
              emitStandalone(graph, parts, library, options.linked->entries.emplace_back(symbol)))
        standaloneModules.push_back(std::move(module));
    }
    return success();
  }

  SmallVector<CodeUnit> listUnits() const {
    SmallVector<CodeUnit> units;
    for (const KernelCode &code : library.all) {
      units.push_back({*code.module, /*isHot=*/true});
      for (const OwningOpRef<ModuleOp> &stage : code.stages)
        units.push_back({*stage, /*isHot=*/true});
    }
    for (const OwningOpRef<ModuleOp> &entry : entryModules)
      units.push_back({*entry, /*isHot=*/false});
    // In firmware, size counts.
    for (const OwningOpRef<ModuleOp> &entry : standaloneModules)
      units.push_back({*entry, /*isHot=*/true});
    if (options.mlirListing)
      for (const CodeUnit &unit : units)
        *options.mlirListing << *unit.module << '\n';
    return units;
  }

  LogicalResult addImage(MutableArrayRef<Program> programs) const {
    FailureOr<std::vector<std::string>> objects =
        compileObjects(listUnits(), target, options.assemblyListing);
    if (failed(objects))
      return failure();
    llvm::Expected<Image> image = linkImage(*objects);
    if (!image)
      return entryModules.front().get().emitError(llvm::toString(image.takeError()));
    size_t number = 0;
    for (Program &program : programs) {
      program.code = image->bytes;
      for (EntryPoint &entry : program.entries)
        entry.codeOffset = image->symbols.at(entrySymbol(number++));
    }
    return success();
  }

  const Target &target;
  const CodegenOptions &options;
  WeightLayout &weights;
  /// Keeps the symbols of linked code apart from those of other modules and targets.
  std::string stem;
  KernelLibrary library;
  std::vector<OwningOpRef<ModuleOp>> entryModules, standaloneModules;
};

} // namespace

FailureOr<std::vector<Program>> compile(ArrayRef<Offloaded> variants, const Target &target,
                                        const CodegenOptions &options) {
  bool offloads =
      llvm::any_of(variants, [](const Offloaded &x) { return !x.placement.dispatches.empty(); });
  WeightLayout weights(offloads ? TIN_ABI_DEVICE_ALIGNMENT : TIN_ABI_ALIGNMENT);
  return ModuleCompiler({target, options.tuned, options.tuning}, options, weights).run(variants);
}

FailureOr<Program> compileTogether(ArrayRef<ModuleOp> modules, const Target &target,
                                   const CodegenOptions &options, size_t &culprit) {
  // AArch64 finds its constants by their page.
  constexpr uint64_t kImageAlignment = 4096;
  WeightLayout weights(TIN_ABI_ALIGNMENT, /*comparesContents=*/true);
  Settings settings{target, options.tuned, options.tuning, /*sharesWeights=*/true};
  Program whole{target.triple, target.cpu, target.features};
  for (culprit = 0; culprit < modules.size(); ++culprit) {
    auto parts =
        ModuleCompiler(settings, options, weights).run({{modules[culprit], kernels::Placement()}});
    if (failed(parts))
      return failure();
    whole.code.resize(llvm::alignTo(whole.code.size(), kImageAlignment));
    for (EntryPoint &entry : parts->front().entries)
      whole.entries.emplace_back(std::move(entry)).codeOffset += whole.code.size();
    llvm::append_range(whole.code, parts->front().code);
  }
  whole.weights = weights.chunks;
  whole.weightBytes = weights.totalBytes;
  return whole;
}

} // namespace tinsmith::cpu
