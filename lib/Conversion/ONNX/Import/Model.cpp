// The structure of a model: which nodes matter, and in what order.
#include "Model.h"

#include "tinsmith/Conversion/Refusal.h"

#include "onnx/defs/schema.h"
#include "llvm/ADT/StringSet.h"

#include <queue>

using namespace mlir;

namespace tinsmith::importer {

int newestOpset(const std::string &domain) {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at(domain).second;
}

Model::Model(onnx::ModelProto model, std::optional<std::string> path)
    : proto(std::move(model)), external(std::move(path)), opsets(readOpsets(proto.opset_import())) {
  expect(!opsets.empty(), "the model names no opset, so it may be cut off; export it again");
  int newest = newestOpset("");
  expect(opsets.lookup("") <= newest, "the model has opset ", opsets.lookup(""),
         ", but the newest that is supported is ", newest, "; export it with an older one");
  // ONNX Runtime takes the newest version of a domain that a model uses without importing it.
  opsets.try_emplace("com.microsoft", 1);
  opsets.try_emplace(onnx::AI_ONNX_ML_DOMAIN, newestOpset(onnx::AI_ONNX_ML_DOMAIN));
  for (const onnx::FunctionProto &function : proto.functions())
    functions[{canonicalDomain(function.domain()), function.name(), function.overload()}] =
        &function;
  checkExpansion(*this);
}

const onnx::FunctionProto *Model::findFunction(const onnx::NodeProto &node) const {
  auto found = functions.find({canonicalDomain(node.domain()), node.op_type(), node.overload()});
  return found == functions.end() ? nullptr : found->second;
}

ElementsAttr Model::weight(onnx::TensorProto &tensor, MLIRContext *context) {
  ElementsAttr &weight = weights[&tensor];
  if (!weight)
    weight = takeArray(tensor, external, context).toAttribute();
  return weight;
}

StringRef canonicalDomain(StringRef domain) { return domain == "ai.onnx" ? "" : domain; }

Opsets readOpsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &imports,
                  Opsets opsets) {
  for (const onnx::OperatorSetIdProto &opset : imports)
    opsets[canonicalDomain(opset.domain())] = opset.version();
  return opsets;
}

std::string nodeName(const onnx::NodeProto &node) {
  if (!node.name().empty())
    return node.name();
  auto output = llvm::find_if(node.output(), [](const std::string &name) { return !name.empty(); });
  return node.op_type() + ":" + (output == node.output().end() ? "" : *output);
}

SmallVector<StringRef> outputNames(const onnx::GraphProto &graph) {
  return llvm::map_to_vector(graph.output(), [](auto &output) { return StringRef(output.name()); });
}

llvm::SetVector<StringRef> capturedNames(const onnx::NodeProto &node) {
  llvm::SetVector<StringRef> captured;
  auto visit = [&](const onnx::GraphProto &graph) {
    llvm::StringSet<> own{""};
    for (const onnx::ValueInfoProto &input : graph.input())
      own.insert(input.name());
    for (const onnx::TensorProto &tensor : graph.initializer())
      own.insert(tensor.name());
    for (const onnx::NodeProto &inner : graph.node())
      own.insert_range(inner.output());
    auto use = [&](const auto &names) {
      for (StringRef name : names)
        if (!own.contains(name))
          captured.insert(name);
    };
    for (const onnx::NodeProto &inner : graph.node()) {
      use(inner.input());
      use(capturedNames(inner));
    }
    use(outputNames(graph));
  };
  for (const onnx::AttributeProto &attribute : node.attribute()) {
    if (attribute.has_g())
      visit(attribute.g());
    llvm::for_each(attribute.graphs(), visit);
  }
  return captured;
}

std::vector<const onnx::NodeProto *> liveNodes(const Nodes &nodes, ArrayRef<StringRef> outputs) {
  llvm::StringMap<int> producers;
  for (auto [position, node] : llvm::enumerate(nodes))
    for (const std::string &name : node.output())
      expect(name.empty() || producers.try_emplace(name, position).second, "the tensor '", name,
             "' is the output of two nodes");

  struct State {
    bool isLive = false;
    int waitsFor = 0;
    SmallVector<int, 2> users;
  };
  std::vector<State> states(nodes.size());
  std::vector<int> live;
  auto use = [&](StringRef name, std::optional<int> user) {
    auto producer = producers.find(name);
    if (producer == producers.end())
      return;
    if (!std::exchange(states[producer->second].isLive, true))
      live.push_back(producer->second);
    if (user) {
      states[producer->second].users.push_back(*user);
      ++states[*user].waitsFor;
    }
  };
  for (StringRef name : outputs)
    use(name, std::nullopt);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (size_t i = 0; i < live.size(); ++i) {
    int user = live[i];
    for (StringRef name : nodes[user].input())
      use(name, user);
    for (StringRef name : capturedNames(nodes[user]))
      use(name, user);
    if (states[user].waitsFor == 0)
      ready.push(user);
  }

  std::vector<const onnx::NodeProto *> order;
  while (!ready.empty()) {
    int next = ready.top();
    ready.pop();
    order.push_back(&nodes[next]);
    for (int user : states[next].users)
      if (--states[user].waitsFor == 0)
        ready.push(user);
  }
  for (int position : live)
    if (states[position].waitsFor > 0)
      refuse("the graph has a cycle, on which node '", nodeName(nodes[position]), "' depends");
  return order;
}

} // namespace tinsmith::importer
