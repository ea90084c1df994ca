// Joins layers into one graph, and removes what cancels between them.
#include "Patterns.h"

#include "tinsmith/Target/NPU/Layers.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tinsmith::npu {
namespace {

/// How many findings an error lists.
constexpr size_t kMostListed = 10;

bool isFlip(const Node &node) {
  return node.kind == Kind::Requantize && node.encoding.isByte() &&
         node.inputs[0]->encoding == node.encoding.flipped();
}

/// Adds a node, unless it does nothing or undoes its input.
Node *add(std::deque<Node> &nodes, Node node) {
  Node *input = node.inputs.empty() ? nullptr : node.inputs[0];
  bool repeats = input && input->kind == node.kind;
  if (repeats && isFlip(node) && isFlip(*input))
    return input->inputs[0];
  if (repeats && node.kind == Kind::Transpose)
    node.ints = applyPermutation(input->ints, node.ints);
  bool isView = node.kind == Kind::Reshape || node.kind == Kind::Transpose;
  if (repeats && isView)
    input = node.inputs[0] = input->inputs[0];
  if (isView && input->shape == node.shape && input->encoding == node.encoding &&
      isIdentityPermutation(node.ints))
    return input;
  return &nodes.emplace_back(std::move(node));
}

/// Whether a pad's elements are those that a window puts in place of its own pads.
bool padsAsWindowDoes(const Node &pad, const Node &window) {
  if (window.kind == Kind::MaxPool)
    return pad.encoding.isQuantized() ? pad.encoding.level(pad.number) == pad.encoding.lowest()
                                      : pad.number == -HUGE_VAL;
  return pad.kind == Kind::Pad && window.kind != Kind::AveragePool;
}

/// Vela merges a pad into the window after it, even where it then fails on the stride. LiteRT's GPU
/// does so even where that changes the result. So a copy goes between them.
void keepPadApart(std::deque<Node> &nodes, Node &node, const Capabilities &npu) {
  if (!llvm::is_contained({Kind::Conv, Kind::Depthwise, Kind::MaxPool, Kind::AveragePool},
                          node.kind))
    return;
  Node *pad = node.inputs[0];
  if (pad->kind == Kind::Pad && *llvm::max_element(node.window.strides) > npu.paddedStride) {
    node.inputs[0] = &nodes.emplace_back(Node{Kind::Max, {pad, pad}, pad->shape, pad->encoding});
  } else if (npu.family == Family::Tflite &&
             (pad->kind == Kind::Pad || pad->kind == Kind::PadWith) &&
             !padsAsWindowDoes(*pad, node)) {
    Builder b(npu, nodes, pad->location);
    Node *lowest =
        b.encode(floatArray(b.location.getContext(), Ints(4, 1), -HUGE_VAL), pad->encoding);
    node.inputs[0] = b.binary(Kind::Max, pad, lowest, pad->encoding);
  }
}

/// Moves the nodes that the ports need into the graph.
void keepNeeded(std::deque<Node> &nodes, Graph &graph) {
  DenseMap<const Node *, Node *> kept;
  for (const Port &port : llvm::concat<Port>(graph.inputs, graph.outputs))
    kept[port.node] = nullptr;
  for (const Node &node : llvm::reverse(nodes))
    if (kept.contains(&node))
      for (const Node *input : node.inputs)
        kept[input] = nullptr;
  for (Node &node : nodes) {
    if (!kept.contains(&node))
      continue;
    Node *&place = kept[&node];
    place = &graph.nodes.emplace_back(std::move(node));
    for (Node *&input : place->inputs)
      input = kept.lookup(input);
  }
  for (Port &port : llvm::concat<Port>(graph.inputs, graph.outputs))
    port.node = kept[port.node];
}

} // namespace

Graph Layers::link(Ports inputs, Ports outputs) const {
  Graph graph;
  std::deque<Node> nodes;
  Builder ports(target.npu, nodes, UnknownLoc::get(function->getContext()));
  DenseMap<Value, Node *> made;
  for (const auto &[name, value] : inputs) {
    graph.inputs.push_back({name, ports.input(extentsOf(value), encodings.atPort(value))});
    made[value] = ports.convert(graph.inputs.back().node, encodings.inside(value));
  }
  DenseSet<Value> needed(llvm::from_range, llvm::make_second_range(outputs));
  for (const Layer &layer : llvm::reverse(all))
    if (needed.contains(layer.result) && !made.contains(layer.result))
      needed.insert_range(layer.inputs);

  for (const Layer &layer : all) {
    if (!needed.contains(layer.result) || made.contains(layer.result))
      continue;
    DenseMap<const Node *, Node *> copies;
    const Value *nextInput = layer.inputs.begin();
    for (const Node &original : layer.nodes) {
      Node node = original;
      for (Node *&input : node.inputs)
        input = copies[input];
      keepPadApart(nodes, node, target.npu);
      node.reason = layer.reason;
      node.location = layer.location;
      copies[&original] =
          node.kind == Kind::Input ? made[*nextInput++] : add(nodes, std::move(node));
    }
    made[layer.result] = copies[layer.output];
  }

  DenseSet<Node *> taken;
  for (const auto &[name, value] : outputs) {
    Node *node = made[value];
    if (Encoding outside = encodings.atPort(value); outside != node->encoding)
      node = add(nodes, {Kind::Requantize, {node}, node->shape, outside});
    if (node->inputs.empty() || !taken.insert(node).second)
      node = &nodes.emplace_back(Node{Kind::Reshape, {node}, node->shape, node->encoding});
    graph.outputs.push_back({name, node});
  }
  keepNeeded(nodes, graph);
  return graph;
}

Graph Layers::link() const {
  if (llvm::any_of(all, [](const Layer &layer) { return !layer.output; })) {
    std::vector<Finding> faults = findings(/*onlyMissing=*/true);
    std::string list;
    for (const Finding &fault : ArrayRef(faults).take_front(kMostListed))
      list += sentence("\n  ", fault.op, fault.nodes.empty() ? "" : " '",
                       llvm::join(fault.nodes, "', '"), fault.nodes.empty() ? "" : "'", ": ",
                       fault.reason);
    if (faults.size() > kMostListed)
      list += sentence("\n  and ", faults.size() - kMostListed,
                       " more, which `tinsmith inspect --target` lists");
    StringRef name = target.npu.name;
    bool canKeepTflite = !target.npu.hasFloats() && target.fallback == Target::Fallback::None;
    refuse(name, " cannot run all of the model:", list, "\nPass --target ", name,
           ",cpu to run those parts on Tinsmith's own kernels",
           canKeepTflite ? sentence(", or ", name, ",tflite to leave them to TFLite's.") : ".");
  }
  func::FuncOp graph = function;
  std::vector<std::pair<std::string, Value>> inputs, outputs;
  for (auto [i, input] : llvm::enumerate(graph.getArguments())) {
    inputs.emplace_back(inputName(graph, i), input);
    Type element = encodings.atPort(input).element;
    expect(target.npu.takes(element) || (target.fallback == Target::Fallback::Tflite &&
                                         (element.isF32() || element.isInteger(64))),
           "the input '", inputs.back().first, "' is ", nameOf(element), ": ",
           encodings.whyLacking(element, target.npu));
  }
  for (auto [i, output] : llvm::enumerate(graph.front().getTerminator()->getOperands()))
    outputs.emplace_back(outputName(graph, i), output);
  return link(inputs, outputs);
}

} // namespace tinsmith::npu
