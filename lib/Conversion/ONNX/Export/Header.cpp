// Carries a model's signature, opsets, local functions and metadata over to the exported one.
#include "Header.h"

#include "Versions.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace tinsmith::exporter {
namespace {

using Infos = google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>;

/// The IR version that came with an opset. Before version 4, every weight was also an input.
int64_t irVersionFor(int64_t opset) {
  constexpr std::pair<int64_t, int64_t> kVersionsSince[] = {
      {25, 13}, {24, 12}, {23, 11}, {21, 10}, {19, 9}, {15, 8}, {12, 7}, {11, 6}, {10, 5}};
  for (auto [since, version] : kVersionsSince)
    if (opset >= since)
      return version;
  return 4;
}

/// The metadata in the module wins, but the keys that the model had keep their order.
void updateMetadata(onnx::ModelProto &model, DictionaryAttr metadata) {
  llvm::SetVector<StringRef> keys;
  auto old = std::exchange(*model.mutable_metadata_props(), {});
  for (const onnx::StringStringEntryProto &entry : old)
    keys.insert(entry.key());
  for (NamedAttribute entry : metadata)
    keys.insert(entry.getName());
  for (StringRef key : keys)
    if (auto value = metadata.getAs<StringAttr>(key)) {
      onnx::StringStringEntryProto &entry = *model.add_metadata_props();
      entry.set_key(key.str());
      entry.set_value(value.str());
    }
}

/// A declared name of a dimension stays, and so does a dimension without one, unless it is now
/// fixed.
class PortDeclarer {
public:
  onnx::ValueInfoProto declare(const Port &port, const Infos &declared, bool isInput) {
    auto found = llvm::find_if(declared, [&](auto &info) { return info.name() == port.name; });
    onnx::ValueInfoProto info = found == declared.end() ? onnx::ValueInfoProto() : *found;
    info.set_name(port.name);
    auto tensor = dyn_cast<TensorType>(port.tensor.edge->type);
    if (!tensor) {
      expect(info.has_type(), "the type of '", port.name, "' is not known; choose another tensor");
      return info;
    }
    onnx::TypeProto::Tensor &type = *info.mutable_type()->mutable_tensor_type();
    type.set_elem_type(toOnnxType(tensor.getElementType()));
    if (!tin::hasKnownShape(tensor)) {
      for (int axis = 0; axis < type.shape().dim_size(); ++axis)
        if (auto size = fixedNames.find(type.shape().dim(axis).dim_param());
            size != fixedNames.end())
          type.mutable_shape()->mutable_dim(axis)->set_dim_value(size->second);
      return info;
    }
    // An extent that is a number only by the names may still be another.
    Shape named = llvm::map_to_vector<4>(port.tensor.shape, [](const Dim &extent) {
      Dim byNames = tin::withDeclaredNames(extent);
      return byNames.isConstant() ? extent : byNames;
    });
    onnx::TensorShapeProto actual =
        toTypeProto(tin::tensorType(named, tensor.getElementType())).tensor_type().shape();
    if (!type.has_shape() || type.shape().dim_size() != actual.dim_size()) {
      *type.mutable_shape() = actual;
      return info;
    }
    for (auto [dim, own] : llvm::zip_equal(*type.mutable_shape()->mutable_dim(), actual.dim()))
      update(dim, own, isInput);
    return info;
  }

private:
  using Dimension = onnx::TensorShapeProto::Dimension;

  void update(Dimension &dim, const Dimension &actual, bool isInput) {
    if (!actual.has_dim_value()) {
      // An output's number may be left over from tracing, while its input is dynamic.
      if (dim.has_dim_value() && dim.dim_value() >= 0)
        dim.set_dim_param(actual.dim_param());
      return;
    }
    if (isInput && !(dim.has_dim_value() && dim.dim_value() >= 0)) {
      hasFixedInputs = true;
      if (!dim.dim_param().empty())
        fixedNames[dim.dim_param()] = actual.dim_value();
    }
    if (hasFixedInputs || dim.dim_param().empty())
      dim.set_dim_value(actual.dim_value());
  }

  bool hasFixedInputs = false;
  llvm::StringMap<int64_t> fixedNames;
};

void dropUncalledFunctions(onnx::ModelProto &model) {
  auto all = std::exchange(*model.mutable_functions(), {});
  llvm::SetVector<onnx::FunctionProto *> called;
  auto visit = [&](NodeProtos &nodes) {
    for (onnx::NodeProto &outer : nodes)
      walkNodes(outer, [&](const onnx::NodeProto &node) {
        for (onnx::FunctionProto &function : all)
          if (function.name() == node.op_type() && function.overload() == node.overload() &&
              (function.domain() == node.domain() ||
               (isStandard(node) && isStandardDomain(function.domain()))))
            called.insert(&function);
      });
  };
  visit(*model.mutable_graph()->mutable_node());
  for (size_t i = 0; i < called.size(); ++i)
    visit(*called[i]->mutable_node());
  for (onnx::FunctionProto &function : all)
    if (called.contains(&function))
      *model.add_functions() = std::move(function);
}

} // namespace

onnx::ModelProto readHeader(ModuleOp module) {
  onnx::ModelProto model;
  if (auto header = module->getAttrOfType<StringAttr>(kOnnxModelAttr))
    expect(model.ParseFromArray(header.data(), header.size()), "the module's ", kOnnxModelAttr,
           " is no ONNX model");
  else
    model.set_producer_name("tinsmith");
  if (auto metadata = module->getAttrOfType<DictionaryAttr>(tin::TinDialect::kMetadataAttr))
    updateMetadata(model, metadata);
  onnx::GraphProto &graph = *model.mutable_graph();
  if (graph.name().empty())
    graph.set_name("main");
  // These refer to tensors that may be gone.
  graph.clear_quantization_annotation();
  graph.clear_sparse_initializer();
  model.clear_training_info();
  return model;
}

void declarePorts(onnx::GraphProto &graph, ArrayRef<Port> inputs, ArrayRef<Port> outputs) {
  PortDeclarer declarer;
  Infos oldInputs = std::exchange(*graph.mutable_input(), {});
  Infos oldOutputs = std::exchange(*graph.mutable_output(), {});
  for (const Port &input : inputs)
    *graph.add_input() = declarer.declare(input, oldInputs, /*isInput=*/true);
  for (const Port &output : outputs)
    *graph.add_output() = declarer.declare(output, oldOutputs, /*isInput=*/false);
}

void declareOpset(onnx::ModelProto &model, int64_t opset) {
  dropUncalledFunctions(model);
  if (standardOpset(model.opset_import()) != opset)
    for (onnx::FunctionProto &function : *model.mutable_functions())
      moveToOpset(function, opset);
  if (standardOpset(model.opset_import()) == 0)
    model.add_opset_import()->set_domain("");
  for (onnx::OperatorSetIdProto &entry : *model.mutable_opset_import())
    if (isStandardDomain(entry.domain()))
      entry.set_version(opset);
  auto isMicrosofts = [](const auto &part) { return part.domain() == "com.microsoft"; };
  if (llvm::any_of(model.graph().node(), isMicrosofts) &&
      llvm::none_of(model.opset_import(), isMicrosofts)) {
    onnx::OperatorSetIdProto &entry = *model.add_opset_import();
    entry.set_domain("com.microsoft");
    entry.set_version(1);
  }
  model.set_ir_version(std::max(model.ir_version(), irVersionFor(opset)));
}

} // namespace tinsmith::exporter
