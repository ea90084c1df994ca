// Runs ONNX's own inference, but not on a model that could crash it.
#include "TypeInference.h"

#include "GraphImporter.h"

#include "onnx/shape_inference/implementation.h"

using namespace mlir;

namespace tinsmith::importer {
namespace {

/// ONNX's inference allocates by counts that it does not check, such as the length of a shape.
bool isTooLargeToInfer(int64_t count) { return !llvm::isInt<22>(count); }

/// Whether ONNX's inference could crash on this attribute, whose range it does not check.
bool isUnchecked(const onnx::NodeProto &node, const onnx::AttributeProto &attribute) {
  if (attribute.name() == "blocksize" || attribute.name() == "batch_dims")
    return !llvm::isUInt<16>(attribute.i());
  if (node.op_type() == "LayerNormalization" && node.output_size() > 1 &&
      attribute.name() == "axis")
    return attribute.i() != -1 && !llvm::isUInt<16>(attribute.i());
  return attribute.name() != "value_int" && isTooLargeToInfer(attribute.i());
}

void checkSafeToInfer(int64_t extent) {
  expect(extent >= 0 && !isTooLargeToInfer(extent), "an extent may be out of range");
}

void checkSafeToInfer(const onnx::TensorProto &tensor) {
  for (int64_t extent : tensor.dims())
    checkSafeToInfer(extent);
}

void prepareToInfer(onnx::GraphProto &graph, const Opsets &opsets);

/// ONNX's inference also trusts a node to fit its schema.
void prepareToInfer(Nodes &nodes, const Opsets &opsets) {
  for (onnx::NodeProto &node : nodes) {
    if (const onnx::OpSchema *schema = findSchema(node, opsets); schema && !schema->Deprecated())
      schema->Verify(node);
    for (onnx::AttributeProto &attribute : *node.mutable_attribute()) {
      expect(!isUnchecked(node, attribute), "an attribute may be out of range");
      checkSafeToInfer(attribute.t());
      if (attribute.has_g())
        prepareToInfer(*attribute.mutable_g(), opsets);
    }
  }
}

/// It would take an extent of -1 for a number.
void prepareToInfer(onnx::GraphProto &graph, const Opsets &opsets) {
  for (auto *infos : {graph.mutable_input(), graph.mutable_value_info(), graph.mutable_output()})
    for (onnx::ValueInfoProto &info : *infos) {
      if (!info.type().tensor_type().has_shape())
        continue;
      onnx::TypeProto::Tensor &type = *info.mutable_type()->mutable_tensor_type();
      for (onnx::TensorShapeProto::Dimension &dim : *type.mutable_shape()->mutable_dim()) {
        if (dim.dim_value() < 0)
          dim.clear_dim_value();
        checkSafeToInfer(dim.dim_value());
      }
    }
  for (const onnx::TensorProto &tensor : graph.initializer())
    checkSafeToInfer(tensor);
  prepareToInfer(*graph.mutable_node(), opsets);
}

bool lacksAType(const onnx::OpSchema &schema, const onnx::InferenceContext &node) {
  for (size_t i = 0; i < node.getNumInputs() && !schema.inputs().empty(); ++i) {
    const auto &parameter = schema.inputs()[std::min(i, schema.inputs().size() - 1)];
    if (parameter.GetOption() != onnx::OpSchema::Optional && !node.getInputType(i))
      return true;
  }
  return false;
}

/// ONNX's schemas, whose inference passes over a node if an input has no type, as after a custom
/// operator. Some would follow the null pointer that stands for it.
class GuardedSchemas : public onnx::ISchemaRegistry {
public:
  const onnx::OpSchema *GetSchema(const std::string &name, int opset,
                                  const std::string &domain) const override {
    const onnx::OpSchema *schema = onnx::OpSchemaRegistry::Schema(name, opset, domain);
    // These are safe, and say something of their results whatever their inputs are.
    if (!schema || !schema->has_type_and_shape_inference_function() ||
        llvm::is_contained<StringRef>({"Cast", "If", "Shape", "Size"}, name))
      return schema;
    auto [copy, isNew] = copies.try_emplace(schema, *schema);
    if (isNew)
      copy->second.TypeAndShapeInferenceFunction([schema](onnx::InferenceContext &node) {
        if (!lacksAType(*schema, node))
          schema->GetTypeAndShapeInferenceFunction()(node);
      });
    return &copy->second;
  }

private:
  mutable std::map<const onnx::OpSchema *, onnx::OpSchema> copies;
};

} // namespace

void inferTypesAfresh(Model &model) {
  onnx::GraphProto &graph = *model.proto.mutable_graph();
  llvm::StringSet<> custom;
  for (const onnx::NodeProto &node : graph.node())
    if (!findSchema(node, model.opsets) && !model.findFunction(node))
      custom.insert_range(node.output());
  for (auto *infos : {graph.mutable_value_info(), graph.mutable_output()})
    for (onnx::ValueInfoProto &info : *infos)
      if (!custom.contains(info.name()) && info.type().has_tensor_type())
        info.mutable_type()->mutable_tensor_type()->clear_shape();
  try {
    prepareToInfer(graph, model.opsets);
    for (onnx::FunctionProto &function : *model.proto.mutable_functions())
      prepareToInfer(*function.mutable_node(), model.opsets);
    GuardedSchemas schemas;
    onnx::shape_inference::InferShapes(model.proto, &schemas);
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
    // What could not be inferred stays unranked.
  }
}

} // namespace tinsmith::importer
