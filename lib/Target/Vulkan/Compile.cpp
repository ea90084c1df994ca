// From a fused module with a memory plan to shaders.
#include "tinsmith/Target/Vulkan/Compile.h"

#include "Lowering.h"
#include "Shaders/Generators.h"

#include "tinsmith/Conversion/Kernels/Describe.h"
#include "tinsmith/Conversion/Kernels/Passes.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/abi.h"

#include "llvm/ADT/StringExtras.h"

#include <variant>

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

/// Nearly every device can bind this many buffers, and all have push constants for the symbols.
constexpr size_t kMostRegions = 24, kMostSymbols = 16;
constexpr StringLiteral kTooLarge = "its tensors are too large for the 32-bit indices of shaders";

/// A kernel's dispatch, or why it has none.
using Outcome = std::variant<Dispatch, std::string>;

/// The device's arena is sized, and its commands are recorded, before any data is seen.
std::string refuseInPlace(KernelOp kernel, const SymbolNames &fromData) {
  if (kernel->getParentOfType<func::FuncOp>().isPrivate())
    return "it is inside a branch or a loop";
  bool waitsForData = !fromData.empty() && (intersect(usedSymbols(kernel), fromData) ||
                                            intersect(symbolsIn(elementCounts(kernel)), fromData));
  return waitsForData ? "it depends on a size or a seed that is only known during a run" : "";
}

std::string refuseAtSight(KernelOp kernel) {
  if (isa_and_present<ScatterOp, ArgSortOp>(kernel.getAnchor()))
    return "shaders cannot scatter or sort";
  if (kernel.getNumOperands() + 1 > kMostRegions)
    return llvm::formatv("it reads {0} tensors, and a shader can bind {1}", kernel.getNumOperands(),
                         kMostRegions - 1);
  for (const Dim &count : elementCounts(kernel))
    if (provablyBelow(Dispatch::kMostElements, count))
      return kTooLarge.str();
  for (Operation &op : *kernel.getBody())
    if (isa<CastOp>(op) &&
        (elementTypeOf(op.getOperand(0)).isBF16() || elementTypeOf(op.getResult(0)).isBF16()))
      return "shaders cannot compute on bfloat16";
  return {};
}

class ShaderLibrary {
public:
  ShaderLibrary(DeviceCode &code, const Variant &variant, const CodegenOptions &options)
      : code(code), variant(variant), options(options), lowering(code.module.getContext()) {}

  FailureOr<Outcome> outcomeOf(KernelOp kernel) {
    std::string key = fingerprint(kernel) + (kernel->hasAttr(kMultipliesHalves) ? "h" : "s");
    for (Value tensor : llvm::concat<Value>(kernel->getResults(), kernel->getOperands()))
      key += "," + offsetInBuffer(tensor).str();
    if (auto known = outcomes.find(key); known != outcomes.end())
      return known->second;
    FailureOr<Outcome> outcome = generate(kernel);
    if (succeeded(outcome))
      outcomes[key] = *outcome;
    return outcome;
  }

private:
  FailureOr<Outcome> generate(KernelOp kernel) {
    if (std::string reason = refuseAtSight(kernel); !reason.empty())
      return Outcome(reason);
    ShaderCode shader = generateShader(kernel, variant, options.tuned);
    if (shader.hasOverflowed)
      return Outcome(kTooLarge.str());
    if (shader.symbols.size() > kMostSymbols)
      return Outcome(
          llvm::formatv("it depends on more than {0} symbolic dimensions", kMostSymbols).str());
    if (std::string function = missingFunction(*shader.module); !function.empty())
      return Outcome("shaders have no " + function + " of float64");
    if (failed(lowering.run(shader, variant)))
      return kernel.emitError(
          "cannot be lowered to SPIR-V; this is a bug in the compiler, please report it");
    if (!variant.allTypes && !shader.typeFeatures.empty())
      return Outcome("it needs " + llvm::join(shader.typeFeatures, " and ") +
                     ", which this variant does without");

    if (options.listing)
      *options.listing << **shader.module << '\n';
    FailureOr<std::vector<uint32_t>> words = serialize(*shader.module);
    if (failed(words))
      return failure();
    code.shaders.push_back({std::move(*words), int32_t(kernel.getNumOperands() + 1),
                            int32_t(shader.symbols.size()), shader.subgroupSize});
    llvm::append_range(code.features,
                       llvm::concat<const std::string>(shader.features, shader.typeFeatures));
    return Outcome(Dispatch{int64_t(code.shaders.size()) - 1, shader.groups, shader.symbols});
  }

  DeviceCode &code;
  const Variant &variant;
  const CodegenOptions &options;
  Lowering lowering;
  llvm::StringMap<Outcome> outcomes;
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

LogicalResult verifyReady(func::FuncOp graph) {
  auto isPlanned = [](Operation &op) {
    return op.getNumResults() != 1 || storageOf(op.getResult(0));
  };
  auto canBind = [](Operation &op) {
    return op.getNumResults() != 1 || isAligned(storageOf(bufferOf(op.getResult(0)))->offset);
  };
  bool isLowered =
      !graph.walk([](Operation *op) { return WalkResult(success(isLegal(op))); }).wasInterrupted();
  if (graph.isExternal() || !arenaOf(graph) || !isLowered ||
      !llvm::all_of(graph.getOps(), isPlanned) || !llvm::all_of(graph.getOps(), canBind))
    return graph.emitError(
        "is not ready for shaders; run the phases up to plan-memory for the Vulkan target");
  return success();
}

} // namespace

FailureOr<DeviceCode> compile(ModuleOp module, const Variant &variant,
                              const CodegenOptions &options) {
  DialectRegistry registry;
  registerDialects(registry);
  module.getContext()->appendDialectRegistry(registry);
  for (StringRef dialect : registry.getDialectNames())
    module.getContext()->getOrLoadDialect(dialect);

  DeviceCode code;
  code.module = module;
  ShaderLibrary library(code, variant, options);
  for (func::FuncOp graph : module.getOps<func::FuncOp>()) {
    if (failed(verifyReady(graph)))
      return failure();
    SymbolNames fromData = definedSymbols(graph.front());
    for (KernelOp kernel : graph.getOps<KernelOp>()) {
      std::string reason = refuseInPlace(kernel, fromData);
      FailureOr<Outcome> outcome = reason.empty() ? library.outcomeOf(kernel) : Outcome(reason);
      if (failed(outcome))
        return failure();
      if (const auto *dispatch = std::get_if<Dispatch>(&*outcome))
        code.placement.dispatches[kernel] = *dispatch;
      else
        code.placement.reasons[kernel] = std::get<std::string>(*outcome);
    }
  }
  llvm::sort(code.features);
  code.features.erase(llvm::unique(code.features), code.features.end());
  return code;
}

} // namespace tinsmith::vulkan
