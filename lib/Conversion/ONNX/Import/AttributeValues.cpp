// The attributes of a node, as plain values.
#include "tinsmith/Conversion/ONNX/SingleNode.h"

#include "GraphImporter.h"

#include "onnx/defs/schema.h"

using namespace mlir;

namespace tinsmith {
namespace {

template <typename Tensor>
OnnxScalar arrayOrMessage(const Tensor &tensor, MLIRContext *context) {
  try {
    ExternalData none(std::nullopt);
    return toArray(tensor, none, context);
  } catch (const Refusal &) {
    return OnnxMessage{tensor.SerializeAsString()};
  }
}

template <typename Range, typename Convert>
OnnxValue listOfScalars(const Range &range, Convert convert) {
  std::vector<OnnxScalar> list;
  for (const auto &item : range)
    list.emplace_back(convert(item));
  return list;
}

} // namespace

std::optional<OnnxValue> readOnnxValue(const onnx::AttributeProto &attribute,
                                       MLIRContext *context) {
  using Proto = onnx::AttributeProto;
  auto same = [](const auto &value) { return value; };
  auto real = [](float value) { return double(value); };
  auto array = [&](const auto &tensor) { return arrayOrMessage(tensor, context); };
  auto message = [](const auto &proto) { return OnnxMessage{proto.SerializeAsString()}; };
  if (!attribute.ref_attr_name().empty())
    return std::nullopt;
  switch (attribute.type()) {
  case Proto::INT:
    return OnnxScalar(int64_t(attribute.i()));
  case Proto::FLOAT:
    return OnnxScalar(real(attribute.f()));
  case Proto::STRING:
    return OnnxScalar(attribute.s());
  case Proto::TENSOR:
    if (attribute.t().data_type() == onnx::TensorProto::STRING)
      return listOfScalars(attribute.t().string_data(), same);
    return array(attribute.t());
  case Proto::SPARSE_TENSOR:
    return array(attribute.sparse_tensor());
  case Proto::GRAPH:
    return OnnxScalar(message(attribute.g()));
  case Proto::TYPE_PROTO:
    return OnnxScalar(message(attribute.tp()));
  case Proto::INTS:
    return listOfScalars(attribute.ints(), same);
  case Proto::FLOATS:
    return listOfScalars(attribute.floats(), real);
  case Proto::STRINGS:
    return listOfScalars(attribute.strings(), same);
  case Proto::TENSORS:
    return listOfScalars(attribute.tensors(), array);
  case Proto::SPARSE_TENSORS:
    return listOfScalars(attribute.sparse_tensors(), array);
  case Proto::GRAPHS:
    return listOfScalars(attribute.graphs(), message);
  case Proto::TYPE_PROTOS:
    return listOfScalars(attribute.type_protos(), message);
  default:
    return std::nullopt;
  }
}

OnnxAttributes readOnnxAttributes(tin::OpaqueOp op) {
  OnnxAttributes values;
  onnx::NodeProto node;
  if (!node.ParseFromArray(op.getNode().data(), int(op.getNode().size())))
    return values;
  auto add = [&](const onnx::AttributeProto &attribute) {
    if (!values.contains(attribute.name()))
      if (std::optional<OnnxValue> value = readOnnxValue(attribute, op.getContext()))
        values.emplace(attribute.name(), std::move(*value));
  };
  llvm::for_each(node.attribute(), add);

  onnx::ModelProto model = definitionsOf(op->getParentOfType<ModuleOp>());
  importer::Opsets opsets = importer::readOpsets(model.opset_import());
  if (auto own = op->getAttrOfType<IntegerAttr>(kOpsetAttr))
    opsets[importer::canonicalDomain(node.domain())] = own.getInt();
  if (const onnx::OpSchema *schema = importer::findSchema(node, opsets))
    for (const auto &[name, declared] : schema->attributes())
      add(declared.default_value);
  for (const onnx::FunctionProto &function : model.functions())
    if (function.name() == node.op_type() && function.domain() == node.domain() &&
        function.overload() == node.overload())
      llvm::for_each(function.attribute_proto(), add);
  return values;
}

} // namespace tinsmith
