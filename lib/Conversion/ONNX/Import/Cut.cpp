// Cuts a model before it is imported, so that the nodes outside the part may be anything.
#include "Cut.h"

#include "tinsmith/Conversion/Refusal.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace tinsmith::importer {
namespace {

using ValueInfos = google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>;

llvm::StringSet<> tensorsOfGraph(const onnx::GraphProto &graph) {
  llvm::StringSet<> names;
  for (const onnx::ValueInfoProto &input : graph.input())
    names.insert(input.name());
  for (const onnx::TensorProto &tensor : graph.initializer())
    names.insert(tensor.name());
  for (const onnx::NodeProto &node : graph.node())
    names.insert_range(node.output());
  names.erase("");
  return names;
}

void checkCutsAt(const onnx::GraphProto &graph, ArrayRef<std::string> names) {
  llvm::StringSet<> tensors = tensorsOfGraph(graph);
  for (const std::string &name : names) {
    expect(llvm::count(names, name) == 1, "'", name, "' is named twice");
    if (tensors.contains(name))
      continue;
    for (const onnx::NodeProto &node : graph.node())
      if (node.name() == name && node.output_size() > 0)
        refuse("'", name, "' is a node; name a tensor, such as its output '", node.output(0), "'");
    refuse("the model has no tensor '", name, "'");
  }
}

ValueInfos declarationsIn(const onnx::GraphProto &graph, ArrayRef<std::string> names) {
  ValueInfos found;
  for (const std::string &name : names) {
    onnx::ValueInfoProto &info = *found.Add();
    info.set_name(name);
    for (const ValueInfos *infos : {&graph.value_info(), &graph.output(), &graph.input()})
      for (const onnx::ValueInfoProto &declared : *infos)
        if (declared.name() == name)
          info = declared;
  }
  return found;
}

template <typename Items, typename Predicate>
void keepOnlyItems(Items &items, Predicate stays) {
  Items kept;
  for (auto &item : items)
    if (stays(item))
      kept.Add(std::move(item));
  items.Swap(&kept);
}

/// An extent that was an expression becomes a dimension of its own, which equal extents share.
void declareFoundType(onnx::ValueInfoProto &input, Type type, llvm::StringMap<std::string> &dims) {
  auto tensor = dyn_cast<TensorType>(type);
  if (!tensor)
    return;
  onnx::TypeProto::Tensor &declared = *input.mutable_type()->mutable_tensor_type();
  declared.set_elem_type(toOnnxType(tensor.getElementType()));
  if (!tin::hasKnownShape(type))
    return;
  declared.mutable_shape()->clear_dim();
  for (auto [axis, extent] : llvm::enumerate(tin::shapeOf(type))) {
    onnx::TensorShapeProto::Dimension &dim = *declared.mutable_shape()->add_dim();
    if (extent.isConstant())
      dim.set_dim_value(*extent.constant());
    else if (extent.asSymbol())
      dim.set_dim_param(extent.asSymbol()->str());
    else
      dim.set_dim_param(
          dims.try_emplace(extent.str(), sentence(input.name(), "_dim", axis)).first->second);
  }
}

} // namespace

void cutGraph(onnx::GraphProto &graph, ArrayRef<std::string> inputs,
              ArrayRef<std::string> outputs) {
  checkCutsAt(graph, inputs);
  checkCutsAt(graph, outputs);
  ValueInfos ports = declarationsIn(graph, inputs);
  if (!outputs.empty())
    *graph.mutable_output() = declarationsIn(graph, outputs);
  auto isFed = [&](const std::string &name) { return llvm::is_contained(inputs, name); };

  // A node stays if another of its outputs is needed.
  llvm::StringSet<> taken = tensorsOfGraph(graph);
  for (onnx::NodeProto &node : *graph.mutable_node())
    for (std::string &name : *node.mutable_output())
      if (isFed(name))
        while (!taken.insert(name).second)
          name += '_';
  DenseSet<const onnx::NodeProto *> live(llvm::from_range,
                                         liveNodes(graph.node(), outputNames(graph)));
  llvm::StringSet<> read(llvm::from_range, outputNames(graph));
  for (const onnx::NodeProto *node : live) {
    read.insert_range(node->input());
    read.insert_range(capturedNames(*node));
  }
  for (const std::string &name : inputs)
    expect(read.contains(name), "no output of the part needs '", name,
           "'; leave it out of the inputs");
  auto stays = [&](const auto &item) { return read.contains(item.name()) && !isFed(item.name()); };
  keepOnlyItems(*graph.mutable_node(), [&](auto &node) { return live.contains(&node); });
  keepOnlyItems(*graph.mutable_initializer(), stays);
  keepOnlyItems(*graph.mutable_value_info(), [&](auto &info) { return !isFed(info.name()); });
  for (const onnx::ValueInfoProto &input : llvm::make_filter_range(graph.input(), stays))
    *ports.Add() = input;
  graph.mutable_input()->Swap(&ports);
}

bool cutModel(onnx::ModelProto &model, ImportOptions &options, WholeImport import) {
  std::vector<std::string> inputs = *std::exchange(options.inputs, std::nullopt);
  onnx::GraphProto &graph = *model.mutable_graph();
  checkCutsAt(graph, inputs);
  auto isInput = [&](const std::string &name) {
    return llvm::any_of(graph.input(), [&](auto &input) { return input.name() == name; });
  };
  ImportOptions probe{.constants = options.constants,
                      .needed = options.needed,
                      .keepUnknownOps = true,
                      .exportable = false,
                      .customOps = options.customOps,
                      .mapsWeights = true};
  llvm::StringSet<> oldInputs;
  for (const onnx::ValueInfoProto &input : graph.input())
    oldInputs.insert(input.name());
  for (const auto &entry : options.shapes)
    if (isInput(entry.first))
      probe.shapes.insert(entry);
  probe.outputs = inputs;
  OwningOpRef<ModuleOp> before;
  if (!inputs.empty() && !(before = import(model, probe)))
    return false;

  cutGraph(graph, inputs, std::exchange(options.outputs, {}));
  auto isGone = [&](const auto &entry) {
    return oldInputs.contains(entry.first) && !isInput(entry.first);
  };
  std::erase_if(options.shapes, isGone);
  std::erase_if(options.constants, isGone);
  llvm::StringMap<std::string> dims;
  for (auto [name, input] : llvm::zip(inputs, *graph.mutable_input())) {
    auto main = before->lookupSymbol<func::FuncOp>("main");
    for (auto [i, type] : llvm::enumerate(main.getResultTypes()))
      if (main.getResultAttrOfType<StringAttr>(i, tin::TinDialect::kNameAttr) == name &&
          !main.getResultAttr(i, tin::TinDialect::kNarrowTypeAttr))
        declareFoundType(input, type, dims);
    expect(input.has_type(), "the type of '", name,
           "' is not known; cut at another tensor, or declare it in the model's value_info");
  }
  return true;
}

} // namespace tinsmith::importer
