// Describes a model's nodes, without importing them.
#include "tinsmith/Conversion/ONNX/Outline.h"

#include "Cut.h"

#include "tinsmith/Conversion/ONNX/SingleNode.h"
#include "tinsmith/Conversion/Refusal.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

using namespace mlir;

namespace tinsmith {
namespace {

class Outliner {
public:
  explicit Outliner(importer::Model &model) : model(model) {
    context.loadDialect<tin::TinDialect>();
  }

  GraphOutline outline(const onnx::GraphProto &graph, ArrayRef<StringRef> outputs) {
    GraphOutline result = outline(graph.node(), outputs);
    for (const onnx::TensorProto &tensor : graph.initializer())
      result.weights[tensor.name()] = describe(tensor);
    for (const onnx::SparseTensorProto &tensor : graph.sparse_initializer())
      result.weights[tensor.values().name()] = describe(tensor);
    for (const onnx::ValueInfoProto &input : graph.input())
      if (!result.weights.contains(input.name()))
        result.inputs.push_back(input.name());
    for (const auto *infos : {&graph.value_info(), &graph.output(), &graph.input()})
      for (const onnx::ValueInfoProto &info : *infos)
        result.declaredTypes[info.name()] = describe(info.type());
    return result;
  }

  GraphOutline outline(const onnx::FunctionProto &function) {
    GraphOutline result =
        outline(function.node(), llvm::to_vector_of<StringRef>(function.output()));
    result.name = function.name();
    result.inputs.assign(function.input().begin(), function.input().end());
    return result;
  }

private:
  /// A tensor with more is described by its type alone.
  static constexpr int64_t kMostShownElements = 8;

  GraphOutline outline(const importer::Nodes &nodes, ArrayRef<StringRef> outputs) {
    GraphOutline result{.outputs = {outputs.begin(), outputs.end()}};
    for (const onnx::NodeProto *node : importer::liveNodes(nodes, outputs))
      if (node->op_type() == "Constant" && node->output_size() == 1 &&
          node->attribute_size() == 1 && node->attribute(0).has_t())
        result.weights[node->output(0)] = describe(node->attribute(0).t());
      else
        result.nodes.push_back(outline(*node));
    return result;
  }

  NodeOutline outline(const onnx::NodeProto &node) {
    llvm::SetVector<StringRef> captures = importer::capturedNames(node);
    NodeOutline result{.name = importer::nodeName(node),
                       .domain = importer::canonicalDomain(node.domain()).str(),
                       .opType = node.op_type(),
                       .inputs = {node.input().begin(), node.input().end()},
                       .outputs = {node.output().begin(), node.output().end()},
                       .captures = {captures.begin(), captures.end()}};
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      if (attribute.has_g()) {
        result.subgraphs.push_back(outline(attribute.g(), importer::outputNames(attribute.g())));
        result.subgraphs.back().name = attribute.name();
      } else if (attribute.has_t()) {
        result.attributes[attribute.name()] = OnnxScalar(describe(attribute.t()));
      } else if (attribute.has_sparse_tensor()) {
        result.attributes[attribute.name()] = OnnxScalar(describe(attribute.sparse_tensor()));
      } else if (attribute.tensors().empty() && attribute.sparse_tensors().empty()) {
        if (std::optional<OnnxValue> value = readOnnxValue(attribute, &context))
          result.attributes[attribute.name()] = std::move(*value);
      }
    }
    const onnx::FunctionProto *called = model.findFunction(node);
    for (auto [position, function] : llvm::enumerate(model.proto.functions()))
      if (&function == called)
        result.function = position;
    return result;
  }

  /// By NumPy's names, as the types of a module are shown.
  static std::string elementName(int64_t type) {
    return type == onnx::TensorProto::FLOAT    ? "float32"
           : type == onnx::TensorProto::DOUBLE ? "float64"
                                               : onnxTypeName(type);
  }

  static std::string describe(const onnx::TypeProto &type) {
    if (type.has_sequence_type())
      return "sequence of " + describe(type.sequence_type().elem_type());
    if (type.has_optional_type())
      return "optional " + describe(type.optional_type().elem_type());
    if (!type.has_tensor_type())
      return type.has_map_type() ? "map" : "";
    auto extents = llvm::map_range(type.tensor_type().shape().dim(), [](const auto &dim) {
      return dim.has_dim_value()       ? std::to_string(dim.dim_value())
             : dim.dim_param().empty() ? "?"
                                       : dim.dim_param();
    });
    return elementName(type.tensor_type().elem_type()) +
           (type.tensor_type().has_shape() ? "[" + llvm::join(extents, ", ") + "]" : "");
  }

  static std::string describe(const onnx::SparseTensorProto &tensor) {
    return sentence("sparse ", elementName(tensor.values().data_type()),
                    llvm::to_vector_of<int64_t>(tensor.dims()));
  }

  std::string describe(const onnx::TensorProto &tensor) {
    auto shape = llvm::to_vector_of<int64_t>(tensor.dims());
    std::string text = sentence(elementName(tensor.data_type()), shape);
    double count = 1;
    for (int64_t extent : shape)
      count *= double(extent);
    if (count > kMostShownElements || !findElementType(tensor.data_type(), &context))
      return text;
    tin::Array array = toArray(tensor, model.external, &context);
    for (int64_t i = 0; i < array.size(); ++i)
      text += (i == 0 ? " = " : ", ") + (isa<FloatType>(array.elementType())
                                             ? sentence(llvm::format("%g", array.getFloat(i)))
                                             : std::to_string(array.getInteger(i)));
    return text;
  }

  importer::Model &model;
  MLIRContext context{MLIRContext::Threading::DISABLED};
};

} // namespace

llvm::Expected<ModelOutline> outlineOnnxFile(StringRef path, ArrayRef<std::string> inputs,
                                             ArrayRef<std::string> outputs) {
  try {
    onnx::ModelProto proto = readModel(path);
    if (!inputs.empty() || !outputs.empty())
      importer::cutGraph(*proto.mutable_graph(), inputs, outputs);
    importer::Model model(std::move(proto), path.str());
    const onnx::GraphProto &graph = model.proto.graph();
    Outliner outliner(model);
    ModelOutline outline{outliner.outline(graph, importer::outputNames(graph))};
    for (const onnx::FunctionProto &function : model.proto.functions())
      outline.functions.push_back(outliner.outline(function));
    return outline;
  } catch (const std::exception &error) {
    return llvm::createStringError(path + ": " + error.what());
  }
}

} // namespace tinsmith
