// The states, the counted outputs and the dynamic extents of a file, as its metadata has them.
#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Target/NPU/Formats.h"
#include "tinsmith/Target/NPU/IR/DynamicShapes.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace json = llvm::json;

namespace tinsmith::npu {

constexpr int64_t kRolesVersion = 1;
constexpr size_t kMostBrackets = 4096;

static json::Value toJSON(PortRoles::State state) {
  return json::Object{{"input", state.input}, {"output", state.output}};
}

static json::Value toJSON(PortRoles::Count count) {
  return json::Object{{"output", count.output}, {"axis", count.axis}, {"count", count.count}};
}

static json::Value toJSON(const PortRoles::Extent &extent) {
  auto symbols =
      llvm::map_to_vector(extent.symbols, [](const std::string &x) { return json::fixUTF8(x); });
  return json::Object{
      {"port", extent.port}, {"axis", extent.axis}, {"symbols", json::Array(symbols)}};
}

static bool fromJSON(const json::Value &value, PortRoles::Extent &extent, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("port", extent.port) && fields.map("axis", extent.axis) &&
         fields.map("symbols", extent.symbols);
}

static bool fromJSON(const json::Value &value, PortRoles::State &state, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("input", state.input) && fields.map("output", state.output);
}

static bool fromJSON(const json::Value &value, PortRoles::Count &count, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("output", count.output) && fields.map("axis", count.axis) &&
         fields.map("count", count.count);
}

PortRoles PortRoles::of(ops::GraphOp graph) {
  PortRoles roles;
  for (auto rest = graph.getStates().value_or(llvm::ArrayRef<int64_t>()); !rest.empty();
       rest = rest.drop_front(2))
    roles.states.push_back({rest[0], rest[1]});
  for (auto rest = graph.getCounts().value_or(llvm::ArrayRef<int64_t>()); !rest.empty();
       rest = rest.drop_front(3))
    roles.counts.push_back({rest[0], rest[1], rest[2]});
  int64_t port = 0;
  for (mlir::ValueRange side : {graph.inputValues(), graph.outputValues()})
    for (Tensor x : side) {
      for (auto [axis, extent] : llvm::enumerate(dynamicShapeOf(x)))
        if (llvm::SmallVector<std::string> names = symbolsOf(extent); !names.empty())
          roles.extents.push_back({port, int64_t(axis), {names.begin(), names.end()}});
      ++port;
    }
  return roles;
}

std::string PortRoles::str() const {
  if (states.empty() && counts.empty() && extents.empty())
    return "";
  return llvm::formatv("{0}", json::Value(json::Object{{"version", kRolesVersion},
                                                       {"states", json::Array(states)},
                                                       {"counts", json::Array(counts)},
                                                       {"extents", json::Array(extents)}}));
}

PortRoles PortRoles::parse(llvm::StringRef text, llvm::ArrayRef<PortDescription> inputs,
                           llvm::ArrayRef<PortDescription> outputs) {
  constexpr llvm::StringLiteral kDamaged =
      "the file's metadata is damaged; compile the model again";
  // The parser recurses into each bracket.
  expect(text.count('[') + text.count('{') <= kMostBrackets, kDamaged);
  std::optional<json::Value> document = llvm::expectedToOptional(json::parse(text));
  expect(document.has_value(), kDamaged);
  json::Path::Root root;
  json::ObjectMapper fields(*document, root);
  int64_t version = 0;
  expect(fields && fields.map("version", version), kDamaged);
  expect(version == kRolesVersion, "the file's metadata has version ", version,
         ", but this Tinsmith reads version ", kRolesVersion,
         "; upgrade, or compile the model again");
  PortRoles roles;
  expect(fields.map("states", roles.states) && fields.map("counts", roles.counts) &&
             fields.map("extents", roles.extents),
         kDamaged);
  llvm::StringSet<> given;
  for (const Extent &extent : roles.extents) {
    auto port = size_t(extent.port);
    bool isInput = port < inputs.size();
    expect(port < inputs.size() + outputs.size() &&
               size_t(extent.axis) <
                   (isInput ? inputs[port] : outputs[port - inputs.size()]).shape.size() &&
               (isInput ? extent.symbols.size() == 1
                        : llvm::all_of(
                              extent.symbols, [&](auto &x) { return given.contains(x); })),
           kDamaged);
    given.insert_range(extent.symbols);
  }
  for (State state : roles.states)
    expect(size_t(state.input) < inputs.size() && size_t(state.output) < outputs.size() &&
               inputs[state.input].shape == outputs[state.output].shape &&
               inputs[state.input].encoding == outputs[state.output].encoding,
           kDamaged);
  for (Count count : roles.counts)
    expect(size_t(count.output) < size_t(count.count) && size_t(count.count) < outputs.size() &&
               size_t(count.axis) < outputs[count.output].shape.size() &&
               outputs[count.count].shape == Ints{1} &&
               llvm::all_of(roles.states, [&](State state) { return state.output < count.count; }),
           kDamaged);
  return roles;
}

tin::Shape FileDescription::shapeOf(size_t port) const {
  tin::Shape shape =
      tin::toShape((port < inputs.size() ? inputs[port] : outputs[port - inputs.size()]).shape);
  for (const PortRoles::Extent &extent : roles.extents)
    for (const std::string &symbol : extent.symbols)
      if (size_t(extent.port) == port)
        shape[extent.axis] *= tin::Dim::symbol(symbol);
  return shape;
}

} // namespace tinsmith::npu
