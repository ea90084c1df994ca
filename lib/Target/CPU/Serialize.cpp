// From modules with lowered kernels to programs: entry functions, weights and machine code.
#include "Entry/EntryFunction.h"
#include "Lowering/LlvmLowering.h"
#include "Native/NativeCode.h"

#include "tinsmith/Conversion/Kernels/Describe.h"
#include "tinsmith/Conversion/Kernels/Generation.h"
#include "tinsmith/Conversion/Kernels/Variants.h"
#include "tinsmith/Target/CPU/Compile.h"
#include "tinsmith/abi.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace tinsmith::tin;
using tinsmith::kernels::DeviceVariant;

namespace tinsmith::cpu {
namespace {

/// The variants that have one processor. They share their machine code and their weights.
using VariantGroup = SmallVector<DeviceVariant, 1>;

SmallVector<VariantGroup> groupsOf(ModuleOp module) {
  SmallVector<VariantGroup> groups;
  for (const DeviceVariant &variant : kernels::variantsOf(module)) {
    if (groups.empty() || groups.back().front().cpu != variant.cpu)
      groups.emplace_back();
    groups.back().push_back(variant);
  }
  return groups;
}

SmallVector<KernelOp> launchedKernels(ArrayRef<DeviceVariant> variants) {
  SmallVector<KernelOp> found;
  for (const DeviceVariant &variant : variants)
    for (func::FuncOp function : variant.functions)
      llvm::append_range(
          found, llvm::make_filter_range(function.getOps<KernelOp>(), std::not_fn(isChained)));
  return found;
}

/// Null unless the graph can run without the runtime.
OwningOpRef<ModuleOp> emitStandalone(func::FuncOp graph, const DeviceVariant &variant,
                                     EntryParts parts, LinkedCode::Entry &entry) {
  auto isStatic = [&](Type type) {
    return constantShape(shapeOf(kernels::typeOfWholeBatch(graph, type))).has_value();
  };
  if (!llvm::all_of(graph.getArgumentTypes(), isStatic) ||
      !llvm::all_of(graph.getResultTypes(), isStatic))
    return nullptr;
  Standalone standalone{LinkedCode::kWeightsSymbol.str()};
  for (KernelOp kernel : launchedKernels(variant)) {
    LaunchAttr launch = kernel.getAllLaunches().back();
    Dim scratch = onlyDim(launch.getScratch());
    standalone.isImpossible |= !scratch.isConstant() || !onlyDim(launch.getTasks()).isConstant();
    standalone.workspaceBytes = std::max(standalone.workspaceBytes, scratch.constantTerm());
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

/// Each branch or loop packs the weights that it shares with another by itself.
bool hasBodies(ModuleOp module) {
  return llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp x) { return x.isPrivate(); });
}

/// Makes the programs of one group of one module, all but their weights.
class GroupSerializer {
public:
  GroupSerializer(ModuleOp module, const VariantGroup &variants, const SerializeOptions &options,
                  WeightLayout &weights)
      : module(module), symbols(module), variants(variants), options(options), weights(weights) {}

  FailureOr<std::vector<Program>> run() {
    if (failed(findKernelCode()))
      return failure();
    if (llvm::Error error = Target::of(variants.front().cpu).moveInto(target))
      return module.emitError(llvm::toString(std::move(error)));
    // Code that only makes dispatches runs on any processor.
    if (variants.front().gpu && kernelCode.empty())
      target.features.clear();

    std::vector<Program> programs;
    for (const DeviceVariant &variant : variants)
      if (failed(addEntries(
              variant, programs.emplace_back(Program{target.triple, target.cpu, target.features}))))
        return failure();
    if (entryModules.empty())
      return module.emitError("the module has no function to compile");
    LlvmLowering lowering(module.getContext(), options.linked);
    for (const OwningOpRef<ModuleOp> &entry :
         llvm::concat<OwningOpRef<ModuleOp>>(entryModules, standaloneModules))
      if (failed(verify(*entry)) || failed(lowering.run(*entry, target)))
        return failure();
    if (failed(options.linked ? options.linked->add(listUnits(), target) : addImage(programs)))
      return failure();
    return programs;
  }

private:
  LogicalResult findKernelCode() {
    for (const DeviceVariant &variant : variants)
      for (func::FuncOp function : variant.functions)
        if (!variant.cpu || failed(kernels::verifyPlanned(function)))
          return variant.cpu ? failure()
                             : function.emitError("has no processor; run select-lowering first");
    for (KernelOp kernel : launchedKernels(variants)) {
      if (!kernel.getLaunchesAttr())
        return kernel.emitOpError("has no code; run generate-kernels first");
      for (LaunchAttr launch : kernel.getAllLaunches())
        if (kernels::runsOnHost(kernel) && failed(addCode(launch.getCodeName())))
          return failure();
    }
    return success();
  }

  /// With the stages that it calls.
  LogicalResult addCode(StringAttr name) {
    ModuleOp code = kernels::findCode(symbols, name, kCpuAttr, variants.front().cpu);
    if (!code)
      return failure();
    if (!kernelCode.insert(code))
      return success();
    if (!isLowered(code) || code->hasAttr(kLinkedAttr) != bool(options.linked))
      return module.emitError("the code of ")
             << name
             << " was not lowered for this kind of output; resume from before the phase lower";
    auto declared = llvm::to_vector(code.getOps<LLVM::LLVMFuncOp>());
    for (auto callee : llvm::reverse(declared))
      if (callee.isExternal() && symbols.lookup<ModuleOp>(callee.getSymNameAttr()) &&
          failed(addCode(callee.getSymNameAttr())))
        return failure();
    return success();
  }

  static std::string entrySymbol(size_t number) { return "entry" + std::to_string(number); }

  LogicalResult addEntries(const DeviceVariant &variant, Program &program) {
    llvm::SetVector<StringAttr> shaders = kernels::shadersOf(variant.functions);
    EntryParts parts{shaders.getArrayRef(), weights};
    for (func::FuncOp graph : variant.functions) {
      if (graph.isPrivate())
        continue;
      EntryPoint &entry = program.entries.emplace_back(kernels::describe(graph));
      LinkedCode::Entry *linked = options.linked ? &options.linked->addEntry() : nullptr;
      std::string symbol = linked ? linked->symbol : entrySymbol(entryModules.size());
      if (!entryModules.emplace_back(emitEntryFunction(graph, symbol, parts, entry)))
        return failure();
      if (!linked)
        continue;
      entry.codeOffset = options.linked->entries.size() - 1;
      if (auto standalone = emitStandalone(graph, variant, parts, *linked))
        standaloneModules.push_back(std::move(standalone));
    }
    return success();
  }

  SmallVector<CodeUnit> listUnits() const {
    SmallVector<CodeUnit> units;
    for (ModuleOp code : kernelCode)
      units.push_back({code, /*isHot=*/true});
    for (const OwningOpRef<ModuleOp> &entry : entryModules)
      units.push_back({*entry, /*isHot=*/false});
    // In firmware, size counts.
    for (const OwningOpRef<ModuleOp> &entry : standaloneModules)
      units.push_back({*entry, /*isHot=*/true});
    if (options.mlirListing)
      for (CodeUnit &unit : units) {
        unit.module.print(*options.mlirListing, OpPrintingFlags().useLocalScope());
        *options.mlirListing << '\n';
      }
    return units;
  }

  LogicalResult addImage(MutableArrayRef<Program> programs) {
    FailureOr<std::vector<std::string>> objects =
        compileObjects(listUnits(), target, options.assemblyListing);
    if (failed(objects))
      return failure();
    llvm::Expected<Image> image = linkImage(*objects);
    if (!image)
      return module.emitError(llvm::toString(image.takeError()));
    size_t number = 0;
    for (Program &program : programs) {
      program.code = image->bytes;
      for (EntryPoint &entry : program.entries)
        entry.codeOffset = image->symbols.at(entrySymbol(number++));
    }
    return success();
  }

  ModuleOp module;
  SymbolTable symbols;
  const VariantGroup &variants;
  const SerializeOptions &options;
  WeightLayout &weights;
  Target target;
  llvm::SetVector<ModuleOp> kernelCode;
  std::vector<OwningOpRef<ModuleOp>> entryModules, standaloneModules;
};

void appendEntries(Program &whole, Program part) {
  // AArch64 finds its constants by their page.
  constexpr uint64_t kImageAlignment = 4096;
  whole.code.resize(llvm::alignTo(whole.code.size(), kImageAlignment));
  for (EntryPoint &entry : part.entries)
    whole.entries.emplace_back(std::move(entry)).codeOffset += whole.code.size();
  llvm::append_range(whole.code, part.code);
}

void loadDialects(MLIRContext *context) {
  DialectRegistry registry;
  registerDialects(registry);
  context->appendDialectRegistry(registry);
  for (StringRef dialect : registry.getDialectNames())
    context->getOrLoadDialect(dialect);
}

} // namespace

FailureOr<std::vector<Program>> serialize(ArrayRef<ModuleOp> modules,
                                          const SerializeOptions &options) {
  auto groups = llvm::map_to_vector<1>(modules, groupsOf);
  for (size_t number = 0; number < modules.size(); ++number) {
    ModuleOp module = modules[number];
    loadDialects(module.getContext());
    if (groups[number].empty())
      return module.emitError("the module has no function to compile");
    auto sizes = [&](size_t i) {
      return llvm::map_to_vector(groups[i], std::mem_fn(&VariantGroup::size));
    };
    if (sizes(number) != sizes(0))
      return module.emitError(
          "the module has other variants than the one that it is compiled with");
  }

  std::vector<Program> all;
  for (auto [position, first] : llvm::enumerate(groups.front())) {
    bool offloads = !llvm::all_of(launchedKernels(first), kernels::runsOnHost);
    WeightLayout weights(offloads ? TIN_ABI_DEVICE_ALIGNMENT : TIN_ABI_ALIGNMENT,
                         /*comparesContents=*/modules.size() > 1 || hasBodies(modules.front()));
    std::vector<Program> programs;
    for (size_t number = 0; number < modules.size(); ++number) {
      auto parts =
          GroupSerializer(modules[number], groups[number][position], options, weights).run();
      if (failed(parts))
        return failure();
      if (number == 0)
        programs = std::move(*parts);
      else
        for (auto [program, part] : llvm::zip_equal(programs, *parts))
          appendEntries(program, std::move(part));
    }
    for (Program &program : programs) {
      program.repeatsWeights = &program != &programs.front();
      program.weights = weights.chunks;
      program.weightBytes = weights.totalBytes;
    }
    llvm::move(programs, std::back_inserter(all));
  }
  return all;
}

} // namespace tinsmith::cpu
