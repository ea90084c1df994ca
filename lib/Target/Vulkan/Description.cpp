// Shaders, weights and a description in JSON, for users with an engine of their own.
#include "Serialize.h"
#include "Specialization.h"

#include "tinsmith/Conversion/Kernels/Describe.h"
#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"
#include "tinsmith/Target/Vulkan/Compile.h"
#include "tinsmith/abi.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;
namespace json = llvm::json;

namespace tinsmith::vulkan {
namespace {

constexpr int kDescriptionVersion = 1;
constexpr char kWeightsFile[] = "weights.bin";

json::Value toJson(const Dim &dim) {
  return dim.isConstant() ? json::Value(*dim.constant()) : json::Value(json::fixUTF8(dim.str()));
}
json::Value toJson(StringRef text) { return json::isUTF8(text) ? text.str() : json::fixUTF8(text); }

template <typename Range>
json::Array listOf(const Range &items) {
  return json::Array(llvm::map_range(items, [](const auto &item) { return toJson(item); }));
}

/// The description has no branches, and every version is right for all sizes.
LaunchAttr typicalLaunch(KernelOp kernel) {
  SmallVector<VersionAttr> versions = kernel.getAllVersions();
  auto suits = [&](VersionAttr x) {
    return typicalSize(onlyDim(x.getSize()), kernel) <= x.getAtMost();
  };
  return kernel.getAllLaunches()[llvm::find_if(versions, suits) - versions.begin()];
}

/// How many of a dispatch's last arguments only serve to count the workgroups of another tiling.
size_t extentsOf(const Shader &shader) {
  format::Specialization first{};
  if (!shader.specializations.empty())
    std::memcpy(&first, shader.specializations.data(), sizeof first);
  return first.extentCount;
}

SmallVector<KernelOp> kernelsWithoutShaders(const DeviceCode &code) {
  SmallVector<KernelOp> found;
  for (func::FuncOp function : code.functions)
    llvm::append_range(found, llvm::make_filter_range(function.getOps<KernelOp>(), runsOnHost));
  return found;
}

class Writer {
public:
  json::Object variant(const DeviceCode &code) {
    json::Array entries;
    for (func::FuncOp graph : code.functions)
      entries.push_back(entry(graph, code));
    return json::Object{{"features", listOf(code.features)}, {"entries", std::move(entries)}};
  }

  std::map<std::string, std::string> files{{kWeightsFile, ""}};

private:
  json::Object entry(func::FuncOp graph, const DeviceCode &code) {
    DeviceArena arena(graph);
    EntryPoint names = describe(graph);
    auto tensors = [&](ValueRange values, ArrayRef<TensorDescription> descriptions) {
      json::Array list;
      for (auto [value, description] : llvm::zip_equal(values, descriptions))
        list.push_back(json::Object{{"name", toJson(description.name)},
                                    {"element_type", description.elementType},
                                    {"shape", listOf(shapeOf(value))},
                                    {"offset", toJson(arena.offsetOf(value))}});
      return list;
    };
    json::Array steps, requirements;
    for (KernelOp kernel : graph.getOps<KernelOp>())
      steps.push_back(step(kernel, arena, code));
    for (RequireOp require : graph.getOps<RequireOp>())
      requirements.push_back(json::Object{{"relation", stringifyRelation(require.getRelation())},
                                          {"sides", listOf(require.getSides())}});
    return json::Object{
        {"name", toJson(names.name)},
        {"arena_bytes", toJson(arena.bytes)},
        {"inputs", tensors(graph.getArguments(), names.inputs)},
        {"outputs", tensors(graph.front().getTerminator()->getOperands(), names.outputs)},
        {"requirements", std::move(requirements)},
        {"dispatches", std::move(steps)}};
  }

  json::Object step(KernelOp kernel, const DeviceArena &arena, const DeviceCode &code) {
    LaunchDescription launch = describe(kernel);
    LaunchAttr dispatch = typicalLaunch(kernel);
    const Shader &shader =
        code.shaders[llvm::find(code.names, dispatch.getCodeName()) - code.names.begin()];
    auto symbols = llvm::map_to_vector(
        dispatch.getArguments().drop_back(extentsOf(shader)), [](ArgumentAttr x) {
          return x.getSize() ? onlyDim(x.getSize()).asSymbol().value_or("") : "";
        });
    json::Array bindings;
    for (Value tensor : llvm::concat<Value>(kernel->getResults(), kernel->getOperands())) {
      Value buffer = bufferOf(tensor);
      std::optional<Array> weight = Array::ofConstant(buffer);
      bindings.push_back(
          json::Object{{"binding", bindings.size() + 1},
                       {"buffer", weight ? "weights" : "arena"},
                       {"offset", toJson(weight ? offsetOf(*weight) : arena.offsetOf(buffer))},
                       {"bytes", toJson(boundBytesOf(buffer))}});
    }
    return json::Object{{"name", launch.name},
                        {"nodes", listOf(launch.nodes)},
                        {"shader", fileOf(shader)},
                        {"subgroup_size", shader.subgroupSize},
                        {"groups", listOf(gridOf(dispatch))},
                        {"symbols", listOf(symbols)},
                        {"bindings", std::move(bindings)}};
  }

  Dim offsetOf(const Array &weight) {
    std::string &all = files[kWeightsFile];
    auto [entry, isNew] = offsets.try_emplace({weight.bytes(), weight.byteSize()}, all.size());
    if (isNew) {
      held.push_back(weight);
      all.append(reinterpret_cast<const char *>(weight.bytes()), weight.byteSize());
      all.resize(llvm::alignTo(all.size() + (weight.size() == 0), TIN_ABI_DEVICE_ALIGNMENT));
    }
    return entry->second;
  }

  std::string fileOf(const Shader &shader) {
    auto [entry, isNew] = shaderFiles.try_emplace(
        shader.words, "shader" + std::to_string(shaderFiles.size()) + ".spv");
    if (isNew)
      files[entry->second].assign(reinterpret_cast<const char *>(shader.words.data()),
                                  4 * shader.words.size());
    return entry->second;
  }

  std::map<std::pair<const std::byte *, int64_t>, int64_t> offsets;
  /// They keep those addresses from being used again.
  std::vector<Array> held;
  std::map<std::vector<uint32_t>, std::string> shaderFiles;
};

} // namespace

FailureOr<std::map<std::string, std::string>> describeForOtherEngines(ModuleOp module) {
  FailureOr<std::vector<DeviceCode>> variants = serializeShaders(module);
  if (failed(variants))
    return failure();
  SmallVector<KernelOp> missing = kernelsWithoutShaders(variants->front());
  for (KernelOp kernel : missing)
    kernel.emitError("has no shader, as ")
        << kernel.getReason().value_or("it is placed on the host")
        << "; cut it off, or compile to a .tin file, which runs it on the CPU";
  if (!missing.empty())
    return failure();

  Writer writer;
  json::Array list;
  CpuAttr host = cpuOf(variants->front().functions.front());
  for (const DeviceCode &code : *variants)
    if (cpuOf(code.functions.front()) == host && kernelsWithoutShaders(code).empty())
      list.push_back(writer.variant(code));
  json::Value root = json::Object{
      {"version", kDescriptionVersion}, {"weights", kWeightsFile}, {"variants", std::move(list)}};
  writer.files["model.json"] = llvm::formatv("{0:2}\n", root);
  return std::move(writer.files);
}

} // namespace tinsmith::vulkan
