// Names the nodes and tensors that reach an output, and puts them into the model.
#include "Assembly.h"

#include "tinsmith/Conversion/ONNX/Tensors.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace tinsmith::exporter {
namespace {

class UniqueNames {
public:
  /// False if it was taken.
  bool claim(StringRef name) { return !name.empty() && taken.insert(name).second; }
  std::string fresh(const std::string &stem) {
    std::string name = stem;
    while (!claim(name))
      name = sentence(stem, "_", ++lastSuffix[stem]);
    return name;
  }

private:
  llvm::StringSet<> taken;
  llvm::StringMap<int64_t> lastSuffix;
};

void forEachUse(const Node &node, function_ref<void(Edge *)> visit) {
  for (const Tensor &input : node.inputs)
    if (input)
      visit(input.edge);
  for (const auto &[name, tensor] : node.captures)
    visit(tensor.edge);
}

/// `names` has the new name of each captured value. An inner definition hides an outer one.
void renameCaptures(onnx::NodeProto &node, const llvm::StringMap<std::string> &names) {
  forEachSubgraph(node, [&](onnx::GraphProto &graph) {
    llvm::StringMap<std::string> visible = names;
    forEachDefinition(graph, [&](const std::string &name) { visible.erase(name); });
    auto rename = [&](std::string &name) {
      if (visible.contains(name))
        name = visible[name];
    };
    for (onnx::NodeProto &inner : *graph.mutable_node()) {
      llvm::for_each(*inner.mutable_input(), rename);
      renameCaptures(inner, visible);
    }
    for (onnx::ValueInfoProto &output : *graph.mutable_output())
      rename(*output.mutable_name());
  });
}

class Assembler {
public:
  Assembler(Graph &graph, OnnxModel::Contents &contents) : graph(graph), contents(contents) {}

  void bindPorts(ArrayRef<Port> inputs, ArrayRef<Port> outputs) {
    for (const Port &input : inputs) {
      expect(tensorNames.claim(input.name), "two inputs are named '", input.name, "'");
      names[input.tensor.edge] = input.name;
    }
    llvm::StringMap<Edge *> bound;
    for (const Port &port : llvm::concat<const Port>(inputs, outputs)) {
      Edge *edge = port.tensor.edge;
      auto [known, isNew] = bound.try_emplace(port.name, edge);
      expect(known->second == edge, "two different tensors are named '", port.name,
             "'; rename the output");
      if (!isNew || names.lookup(edge) == port.name)
        continue;
      if (names.contains(edge))
        edge = copy(port.tensor);
      tensorNames.claim(port.name);
      names[edge] = port.name;
      used.insert(edge);
    }
  }

  void findLiveNodes() {
    for (Node &node : llvm::reverse(graph.nodes))
      if (llvm::any_of(node.outputs, [&](const Tensor &x) { return used.contains(x.edge); })) {
        live.push_back(&node);
        forEachUse(node, [&](Edge *edge) { used.insert(edge); });
      }
    std::ranges::reverse(live);
  }

  /// The model's own names go first, so that no new one takes their place.
  void nameNodes() {
    UniqueNames nodeNames;
    for (Node *node : llvm::reverse(live)) {
      bool isKept = !node->isPart && nodeNames.claim(node->origin);
      node->proto.set_name(isKept ? node->origin : "");
    }
    for (Node *node : live)
      if (node->proto.name().empty())
        node->proto.set_name(nodeNames.fresh(
            sentence(node->origin, node->origin.empty() ? "" : "_", node->proto.op_type())));
  }

  void nameTensors() {
    for (Node *node : live)
      walkNodes(node->proto, [&](onnx::NodeProto &inner) {
        forEachSubgraph(inner, [&](onnx::GraphProto &subgraph) {
          forEachDefinition(subgraph, [&](const std::string &name) { tensorNames.claim(name); });
        });
      });
    forEachEdge([&](Edge *edge, const Node &) {
      if (!names.contains(edge) && tensorNames.claim(edge->preferredName))
        names[edge] = edge->preferredName;
    });
    forEachEdge([&](Edge *edge, const Node &node) {
      if (!names.contains(edge))
        names[edge] =
            tensorNames.fresh(node.proto.name() + (edge->producer ? "_output" : "_constant"));
    });
  }

  void emit(ArrayRef<Port> outputs) {
    onnx::GraphProto &proto = *contents.proto.mutable_graph();
    for (Node *node : live) {
      forEachUse(*node, [&](Edge *edge) { emitWeight(edge); });
      onnx::NodeProto &added = *proto.add_node() = std::move(node->proto);
      added.clear_input();
      added.clear_output();
      for (const Tensor &input : node->inputs)
        added.add_input(names.lookup(input.edge));
      for (const Tensor &output : node->outputs) {
        added.add_output(names.lookup(output.edge));
        if (output && !schemaOf(added, graph.opset))
          describe(output, outputs);
      }
      llvm::StringMap<std::string> captured;
      for (const auto &[name, tensor] : node->captures)
        captured[name] = names.at(tensor.edge);
      renameCaptures(added, captured);
    }
    for (const Port &output : outputs)
      emitWeight(output.tensor.edge);
  }

private:
  Edge *copy(const Tensor &x) {
    Node &node = graph.nodes.emplace_back();
    node.proto.set_op_type("Identity");
    node.inputs = {x};
    node.outputs = {graph.newEdge(x.edge->type)};
    node.outputs[0].edge->producer = &node;
    return node.outputs[0].edge;
  }

  void forEachEdge(function_ref<void(Edge *, const Node &)> visit) {
    for (const Node *node : live) {
      forEachUse(*node, [&](Edge *edge) { visit(edge, *node); });
      for (const Tensor &output : node->outputs)
        if (output)
          visit(output.edge, *node);
    }
  }

  /// Nothing else says what a custom operator gives.
  void describe(const Tensor &x, ArrayRef<Port> outputs) {
    auto type = dyn_cast<TensorType>(x.edge->type);
    if (!type ||
        llvm::any_of(outputs, [&](const Port &port) { return port.tensor.edge == x.edge; }))
      return;
    onnx::ValueInfoProto &info = *contents.proto.mutable_graph()->add_value_info();
    info.set_name(names.at(x.edge));
    if (tin::hasKnownShape(type))
      *info.mutable_type() = toTypeProto(cast<RankedTensorType>(type));
    info.mutable_type()->mutable_tensor_type()->set_elem_type(toOnnxType(type.getElementType()));
  }

  void emitWeight(Edge *edge) {
    if ((!edge->constant && !edge->foreign) || !emitted.insert(edge).second)
      return;
    OnnxModel::Contents::Weight weight;
    if (edge->constant) {
      weight = {toTensorProto(edge->constant, /*withData=*/false), bytesOf(edge->constant),
                std::make_shared<Array>(edge->constant)};
    } else if (edge->foreign->has_raw_data()) {
      std::shared_ptr<std::string> bytes(edge->foreign->release_raw_data());
      weight = {*edge->foreign, *bytes, bytes};
    } else {
      (*contents.proto.mutable_graph()->add_initializer() = *edge->foreign)
          .set_name(names.at(edge));
      return;
    }
    weight.header.set_name(names.at(edge));
    contents.weights.push_back(std::move(weight));
  }

  Graph &graph;
  OnnxModel::Contents &contents;
  UniqueNames tensorNames;
  DenseMap<Edge *, std::string> names;
  DenseSet<Edge *> used, emitted;
  std::vector<Node *> live;
};

} // namespace

void assemble(Graph &graph, ArrayRef<Port> inputs, ArrayRef<Port> outputs,
              OnnxModel::Contents &contents) {
  Assembler assembler(graph, contents);
  assembler.bindPorts(inputs, outputs);
  assembler.findLiveNodes();
  assembler.nameNodes();
  assembler.nameTensors();
  assembler.emit(outputs);
}

} // namespace tinsmith::exporter
