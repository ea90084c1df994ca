// The passes from fused kernels to shaders in the SPIR-V dialect.
#include "Lowering.h"
#include "Passes.h"
#include "Select/Select.h"

#include "tinsmith/Conversion/Kernels/Generation.h"
#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Conversion/Kernels/Variants.h"
#include "tinsmith/Dialect/Tin/IR/GraphBuilder.h"
#include "tinsmith/abi.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {

#define GEN_PASS_DEF_ASSIGNDEVICESPASS
#define GEN_PASS_DEF_SELECTLOWERINGPASS
#define GEN_PASS_DEF_GENERATEKERNELSPASS
#define GEN_PASS_DEF_LOWERTOSPIRVPASS
#include "tinsmith/Target/Vulkan/Passes.h.inc"

namespace {

/// Of a shader, beside the status word: on nearly every device, and on a Raspberry Pi.
constexpr int64_t kUsualBindings = 24, kLeastBindings = kMostOperands + 1;
/// On a kernel whose last operand holds its lookup tables.
constexpr StringLiteral kHasTables = "tin.has_tables";

FailureOr<SmallVector<KernelOp>> offloadedKernelsIn(ModuleOp module) {
  SmallVector<KernelOp> found;
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    if (!gpuOf(function))
      return function.emitError("has no GPU; run the phase select-lowering for the Vulkan target");
    llvm::append_range(found, llvm::make_filter_range(function.getOps<KernelOp>(), isOffloaded));
  }
  return found;
}

/// A table in the code would be copied into each thread's own memory.
void bindTables(KernelOp kernel) {
  std::vector<int8_t> entries;
  for (LookupOp op : kernel.getOps<LookupOp>())
    llvm::append_range(entries, op.getTable());
  if (entries.empty() || kernel->hasAttr(kHasTables))
    return;
  OpBuilder builder(kernel);
  Array array({int64_t(entries.size())}, builder.getI8Type());
  llvm::copy(entries, array.mutableValues<int8_t>().begin());
  Value tables = GraphBuilder(builder, kernel.getLoc()).constant(array);
  kernel.getInputsMutable().append(tables);
  kernel.getBody()->addArgument(tables.getType(), builder.getUnknownLoc());
  kernel->setAttr(kHasTables, builder.getUnitAttr());
}

/// Whether the kernel has f64, which only some devices take.
bool isDemanding(KernelOp kernel) {
  auto hasDoubles = [](Operation &op) {
    return llvm::any_of(op.getOperands(), [](Value x) { return elementTypeOf(x).isF64(); });
  };
  // A wide integer is rounded to 16 bits by way of f64.
  auto roundsInDoubles = [](CastOp op) {
    Type from = elementTypeOf(op.getInput()), to = elementTypeOf(op);
    return from.isInteger() && from.getIntOrFloatBitWidth() > 16 && (to.isF16() || to.isBF16());
  };
  return llvm::any_of(*kernel.getBody(), hasDoubles) ||
         llvm::any_of(kernel.getOps<CastOp>(), roundsInDoubles);
}

/// So that one demanding kernel does not cost a device all else that it is good at, each variant is
/// then followed by one that does without. Otherwise the last variant is as good as a plain one.
std::vector<Variant> withModestTwins(ArrayRef<Variant> variants, bool hasDemands) {
  std::vector<Variant> all;
  for (Variant variant : variants) {
    if (hasDemands || variant.f16Storage || variant.largeWorkgroups || !variant.allTypes)
      all.push_back(variant);
    variant.allTypes = false;
    if (hasDemands)
      all.push_back(variant);
  }
  return all;
}

struct AssignDevicesPass : impl::AssignDevicesPassBase<AssignDevicesPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(assign()))
      signalPassFailure();
  }

  LogicalResult assign() {
    auto originals = llvm::filter_to_vector(getOperation().getOps<func::FuncOp>(),
                                            [](func::FuncOp x) { return !gpuOf(x); });
    if (originals.empty())
      return success();
    DeviceOptions options{
        precision, {keepF32.begin(), keepF32.end()}, {matrices.begin(), matrices.end()}, portable};
    llvm::Expected<std::vector<Variant>> variants = variantsFor(options);
    if (!variants)
      return getOperation().emitError(llvm::toString(variants.takeError()));
    bool hasDemands = false;
    for (func::FuncOp function : originals)
      for (KernelOp kernel : function.getOps<KernelOp>()) {
        bindTables(kernel);
        hasDemands |= isDemanding(kernel);
      }
    if (portable)
      *variants = withModestTwins(*variants, hasDemands);

    // The best variant keeps the functions' names. Those in f16 are copies of it, and share its
    // weights.
    Functions best(originals), inF32 = best;
    if (variants->front().f16Storage && !variants->back().f16Storage)
      inF32 = copyFunctions(best);
    for (func::FuncOp function : best)
      if (variants->front().f16Storage && failed(storeInF16(function, options.keepF32)))
        return failure();
    SmallVector<GpuAttr> done;
    for (const Variant &variant : *variants) {
      GpuAttr gpu = variant.toAttribute(&getContext());
      if (llvm::is_contained(done, gpu))
        continue;
      const Functions &source = variant.f16Storage ? best : inF32;
      assignDevice(gpuOf(source.front()) ? copyFunctions(source) : source, kGpuAttr, gpu);
      done.push_back(gpu);
    }
    return success();
  }
};

struct SelectLoweringPass : impl::SelectLoweringPassBase<SelectLoweringPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<SmallVector<KernelOp>> kernels = offloadedKernelsIn(getOperation());
    if (failed(kernels))
      return signalPassFailure();
    for (KernelOp kernel : *kernels) {
      if (kernel.getLoweringAttr())
        continue;
      if (std::string reason = whyNoShader(kernel); !reason.empty())
        moveToHost(kernel, reason);
      else
        selectLowering(kernel, Variant::of(gpuOf(kernel)), tuned);
    }
  }
};

/// The arena's offsets are sums of the largest of some sizes.
bool isAligned(const Dim &offset) {
  return offset.constantTerm() % TIN_ABI_DEVICE_ALIGNMENT == 0 &&
         llvm::all_of(offset.terms(), [](const Dim::Term &term) {
           const Dim::Atom &first = *term.factors.front();
           return term.coefficient % TIN_ABI_DEVICE_ALIGNMENT == 0 ||
                  (first.kind == Dim::Atom::Kind::Max && llvm::all_of(first.operands, isAligned));
         });
}

LogicalResult verifyBindable(func::FuncOp graph) {
  if (failed(verifyPlanned(graph)))
    return failure();
  auto canBind = [](Operation &op) {
    return op.getNumResults() != 1 || isChained(&op) ||
           isAligned(storageOf(bufferOf(op.getResult(0)))->offset);
  };
  if (!llvm::all_of(graph.getOps(), canBind))
    return graph.emitError(
        "is not ready for shaders; run the phases up to plan-memory for the Vulkan target");
  return success();
}

GeneratedCode generateDispatch(KernelOp kernel, LoweringAttr lowering, StringRef name) {
  Variant variant = Variant::of(gpuOf(kernel));
  if (!kernel.getOps<LookupOp>().empty() && !kernel->hasAttr(kHasTables))
    return {.refusal = "its tables are no operand"};
  int64_t bindings = kernel.getNumOperands() + 1;
  int64_t most = variant.allTypes || variant.largeWorkgroups ? kUsualBindings : kLeastBindings;
  if (bindings > most)
    return {.refusal =
                llvm::formatv("it needs {0} buffers, and this variant has {1}", bindings, most)};

  ShaderCode shader = generateShader(kernel, lowering, variant, name);
  if (shader.hasOverflowed)
    return {.refusal = kTooLargeForShaders.str()};
  if (shader.symbols.size() + shader.extents.size() > kMostSymbols)
    return {.refusal =
                llvm::formatv("it depends on more than {0} dynamic dimensions", kMostSymbols)};
  if (std::string function = missingFunction(*shader.module); !function.empty())
    return {.refusal = "shaders have no " + function + " of float64"};

  MLIRContext *context = kernel.getContext();
  Shape sizes = llvm::map_to_vector<4>(shader.symbols, Dim::symbol);
  sizes.append(shader.extents);
  auto arguments = llvm::map_to_vector(sizes, [&](const Dim &size) {
    return ArgumentAttr::get(context, ArgumentKind::Size, 0, dimAttribute(context, size), nullptr,
                             /*stage=*/-1);
  });
  GeneratedCode code{.launch = LaunchAttr::get(context, FlatSymbolRefAttr::get(context, name),
                                               dimAttribute(context, shader.workgroups),
                                               dimAttribute(context, 0), arguments)};
  code.modules.push_back(std::move(shader.module));
  return code;
}

/// A shader binds whole buffers, and so holds the offsets of a concat's parts.
std::string offsetsOf(KernelOp kernel) {
  std::string text;
  for (Value tensor : llvm::concat<Value>(kernel->getResults(), kernel->getOperands()))
    text += offsetInBuffer(tensor).str() + ",";
  return text;
}

struct GenerateKernelsPass : impl::GenerateKernelsPassBase<GenerateKernelsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<SmallVector<KernelOp>> kernels = offloadedKernelsIn(module);
    auto isReady = [](func::FuncOp graph) { return succeeded(verifyBindable(graph)); };
    auto isObeyable = [](KernelOp x) {
      return succeeded(verifyLowering(x, Variant::of(gpuOf(x))));
    };
    if (failed(kernels) || !llvm::all_of(module.getOps<func::FuncOp>(), isReady) ||
        !llvm::all_of(*kernels, isObeyable) ||
        failed(generateKernels(module,
                               {"shader", kGpuAttr, isOffloaded, offsetsOf, generateDispatch})))
      signalPassFailure();
  }
};

struct LowerToSpirvPass : impl::LowerToSpirvPassBase<LowerToSpirvPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<SmallVector<KernelOp>> kernels = offloadedKernelsIn(module);
    auto shaders = llvm::filter_to_vector(
        module.getOps<ModuleOp>(), [](ModuleOp code) { return gpuOf(code) && !spirvOf(code); });
    SpirvLowering lowering(&getContext());
    std::vector<Features> types(shaders.size());
    auto lower = [&](size_t i) -> LogicalResult {
      if (failed(lowering.run(shaders[i], Variant::of(gpuOf(shaders[i])), types[i])))
        return shaders[i].emitError(
            "cannot be lowered to SPIR-V; this is a bug in the compiler, please report it");
      return success();
    };
    if (failed(kernels) || failed(forEachInParallel(module.getLoc(), shaders.size(), lower)))
      return signalPassFailure();

    // Only now is it known which narrow and wide types a shader keeps.
    DenseMap<StringAttr, std::string> refusals;
    for (auto [shader, needed] : llvm::zip_equal(shaders, types)) {
      if (gpuOf(shader).getF16Storage())
        std::erase_if(needed, [](StringRef feature) { return feature.ends_with("16"); });
      if (!needed.empty() && !gpuOf(shader).getAllTypes()) {
        refusals[shader.getSymNameAttr()] =
            "it needs " + llvm::join(needed, " and ") + ", which this variant does without";
        shader.erase();
      }
    }
    for (KernelOp kernel : *kernels)
      for (LaunchAttr launch : kernel.getAllLaunches())
        if (refusals.contains(launch.getCodeName()))
          moveToHost(kernel, refusals.at(launch.getCodeName()));
    eraseUselessVariants(module);
  }

  /// No device would come to a variant that needs all that an earlier one does. And one without any
  /// shader would hide that there is no suitable device.
  static void eraseUselessVariants(ModuleOp module) {
    SymbolTable symbols(module);
    DenseMap<CpuAttr, std::vector<Features>> kept;
    for (const DeviceVariant &variant : variantsOf(module)) {
      llvm::SetVector<StringAttr> names = shadersOf(variant.functions);
      Features features;
      for (StringAttr name : names)
        if (auto shader = symbols.lookup<ModuleOp>(name))
          features.merge(featuresOf(shader));
      std::vector<Features> &earlier = kept[variant.cpu];
      bool isShadowed = llvm::any_of(
          earlier, [&](const Features &x) { return std::ranges::includes(features, x); });
      if (earlier.empty() || (!isShadowed && !names.empty()))
        earlier.push_back(std::move(features));
      else
        llvm::for_each(variant.functions, [&](func::FuncOp function) { symbols.erase(function); });
    }
  }
};

} // namespace
} // namespace tinsmith::vulkan
