// Inlines model-local functions, and ONNX's own function bodies.
#include "Containers.h"
#include "GraphImporter.h"
#include "NarrowTypes.h"
#include "Operators.h"

#include "onnx/defs/schema.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace tinsmith::importer {
namespace {

/// Replaces the references to a function's attributes with the values of one call, and adds their
/// names to `used`.
void bindAttributes(Nodes &body, const Node &call, const onnx::FunctionProto &function,
                    llvm::StringSet<> &used) {
  auto valueOf = [&](StringRef name) {
    used.insert(name);
    const onnx::AttributeProto *value = call.attribute(name);
    for (const onnx::AttributeProto &preset : function.attribute_proto())
      if (!value && preset.name() == name)
        value = &preset;
    return value;
  };
  for (onnx::NodeProto &node : body) {
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> bound;
    for (onnx::AttributeProto &attribute : *node.mutable_attribute()) {
      if (attribute.has_g())
        bindAttributes(*attribute.mutable_g()->mutable_node(), call, function, used);
      if (attribute.ref_attr_name().empty())
        *bound.Add() = attribute;
      else if (const onnx::AttributeProto *value = valueOf(attribute.ref_attr_name()))
        (*bound.Add() = *value).set_name(attribute.name());
    }
    node.mutable_attribute()->Swap(&bound);
  }
}

onnx::TypeProto declaredType(Value value) {
  Form form = formOf(value);
  bool isTensor = form.kind == Form::Kind::Tensor;
  onnx::TypeProto type;
  if (isTensor)
    type = toTypeProto(cast<RankedTensorType>(storageOf(value).getType()));
  onnx::TypeProto &tensor = isTensor ? type : *type.mutable_sequence_type()->mutable_elem_type();
  tensor.mutable_tensor_type()->set_elem_type(int32_t(onnxTypeOf(form.element)));
  return type;
}

/// A body may be written for a later opset than the node's, whose meaning it still has.
int bodyVersion(const std::vector<int> &versions, int64_t opset) {
  return std::max<int>(opset, versions.front());
}

} // namespace

Results importCall(Node &n, const onnx::FunctionProto &function) {
  expect(n.inputs.size() <= function.input_size(), "the function takes ", function.input_size(),
         " inputs, but gets ", n.inputs.size());
  Opsets opsets = readOpsets(function.opset_import(), n.scope.opsets);
  Scope scope{opsets};
  for (auto [i, name] : llvm::enumerate(function.input()))
    scope.values[name] = n.optionalInput(i);
  SmallVector<StringRef> outputs;
  for (auto [i, name] : llvm::enumerate(function.output()))
    outputs.push_back(n.hasOutput(i) ? StringRef(name) : "");
  Nodes body = function.node();
  llvm::StringSet<> known;
  bindAttributes(body, n, function, known);
  known.insert_range(function.attribute());
  for (const onnx::AttributeProto &preset : function.attribute_proto())
    known.insert(preset.name());
  if (!n.schema)
    for (const onnx::AttributeProto &attribute : n.proto.attribute())
      expect(known.contains(attribute.name()) || attribute.name().starts_with("__"),
             "the function has no attribute '", attribute.name(), "'");
  return n.importer.importNested(body, outputs, scope);
}

Results importFunctionBody(Node &n) {
  const onnx::OpSchema &schema = *n.schema;
  if (schema.HasFunction())
    return importCall(n,
                      *schema.GetFunction(bodyVersion(schema.function_opset_versions(), n.opset)));
  std::vector<onnx::TypeProto> types;
  for (Value input : n.inputs)
    types.push_back(input ? declaredType(input) : onnx::TypeProto());
  onnx::FunctionProto function;
  expect(schema.HasContextDependentFunction() &&
             schema.BuildContextDependentFunction(
                 onnx::FunctionBodyBuildContextImpl(n.proto, types), function,
                 bodyVersion(schema.context_dependent_function_opset_versions(), n.opset)),
         "ONNX does not define it for these inputs and attributes");
  return importCall(n, function);
}

} // namespace tinsmith::importer
