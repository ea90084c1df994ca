// Looks nodes up in ONNX's schemas.
#include "Schemas.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"
#include "tinsmith/Conversion/Refusal.h"

#include "onnx/defs/schema.h"

using namespace mlir;

namespace tinsmith::exporter {

int64_t newestOpset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
}

std::optional<std::string> checkOpset(int64_t opset) {
  if (opset >= kOldestOpset && opset <= newestOpset())
    return std::nullopt;
  return sentence("opset ", opset, " cannot be written; choose one from ", kOldestOpset, " to ",
                  newestOpset());
}

int64_t standardOpset(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &imports) {
  auto found = llvm::find_if(imports, [](auto &entry) { return isStandardDomain(entry.domain()); });
  return found == imports.end() ? 0 : found->version();
}

const onnx::OpSchema *schemaOf(const onnx::NodeProto &node, int64_t opset) {
  return isStandard(node) ? onnx::OpSchemaRegistry::Schema(node.op_type(), opset) : nullptr;
}

const onnx::AttributeProto *findAttribute(const onnx::NodeProto &node, StringRef name) {
  auto found = llvm::find_if(node.attribute(), [&](auto &entry) { return entry.name() == name; });
  return found == node.attribute().end() ? nullptr : &*found;
}

std::optional<std::string> findMisfit(const onnx::NodeProto &node, ArrayRef<Type> inputs,
                                      int64_t opset) {
  const onnx::OpSchema *schema = schemaOf(node, opset);
  if (!schema || schema->Deprecated())
    return node.op_type();
  for (const onnx::AttributeProto &attribute : node.attribute())
    if (!schema->attributes().contains(attribute.name()))
      return sentence(node.op_type(), " with the attribute '", attribute.name(), "'");
  if (int(inputs.size()) < schema->min_input() || int(inputs.size()) > schema->max_input())
    return sentence(node.op_type(), " with ", inputs.size(), " inputs");
  for (auto [i, element] : llvm::enumerate(inputs)) {
    if (!element)
      continue;
    std::string name = onnxTypeName(toOnnxType(element));
    const auto &parameter = schema->inputs()[std::min(i, schema->inputs().size() - 1)];
    if (!parameter.GetTypes().contains(onnx::Utils::DataTypeUtils::ToType("tensor(" + name + ")")))
      return sentence(node.op_type(), " of ", name);
  }
  return std::nullopt;
}

bool resultFollowsInputs(const onnx::NodeProto &node, int64_t opset) {
  const onnx::OpSchema &schema = *schemaOf(node, opset);
  return llvm::any_of(schema.inputs(), [&](const auto &input) {
    return input.GetTypeStr() == schema.outputs().front().GetTypeStr();
  });
}

bool isRepeatable(const onnx::NodeProto &node, int64_t opset) {
  const onnx::OpSchema *schema = schemaOf(node, opset);
  StringRef name = node.op_type();
  return schema && !name.starts_with("Random") &&
         !llvm::is_contained({"Bernoulli", "Dropout", "Multinomial"}, name) &&
         llvm::none_of(node.attribute(), [](auto &attribute) { return attribute.has_g(); });
}

void forEachSubgraph(onnx::NodeProto &node, function_ref<void(onnx::GraphProto &)> visit) {
  for (onnx::AttributeProto &attribute : *node.mutable_attribute()) {
    if (attribute.has_g())
      visit(*attribute.mutable_g());
    llvm::for_each(*attribute.mutable_graphs(), visit);
  }
}

void walkNodes(onnx::NodeProto &node, function_ref<void(onnx::NodeProto &)> visit) {
  visit(node);
  forEachSubgraph(node, [&](onnx::GraphProto &graph) {
    for (onnx::NodeProto &inner : *graph.mutable_node())
      walkNodes(inner, visit);
  });
}

void forEachDefinition(const onnx::GraphProto &graph,
                       function_ref<void(const std::string &)> visit) {
  for (const onnx::ValueInfoProto &input : graph.input())
    visit(input.name());
  for (const onnx::TensorProto &tensor : graph.initializer())
    visit(tensor.name());
  for (const onnx::NodeProto &node : graph.node())
    llvm::for_each(node.output(), visit);
}

} // namespace tinsmith::exporter
