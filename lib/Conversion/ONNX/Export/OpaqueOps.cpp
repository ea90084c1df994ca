// Writes back the nodes that were carried along.
#include "Versions.h"
#include "Writer.h"

#include "tinsmith/Conversion/ONNX/Import.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::exporter {
namespace {

Tensor initializer(Graph &g, const onnx::TensorProto &tensor, Type type) {
  Tensor result = g.newEdge(type);
  result.edge->foreign = tensor;
  return result;
}

/// Only those that the version converter added are new.
void bindInitializers(Graph &g, const onnx::GraphProto &body, llvm::StringMap<Tensor> &scope) {
  for (const onnx::TensorProto &tensor : body.initializer())
    if (!scope.contains(tensor.name()))
      scope[tensor.name()] = initializer(g, tensor, g.types.getNoneType());
}

Tensors addNode(Graph &g, onnx::NodeProto proto, const llvm::StringMap<Tensor> &scope,
                ArrayRef<std::string> captures, ArrayRef<Type> results) {
  const onnx::AttributeProto *value = findAttribute(proto, "value");
  if (isStandard(proto) && proto.op_type() == "Constant" && value && results.size() == 1)
    return {initializer(g, value->t(), results[0])};
  Node node;
  for (const std::string &name : proto.input())
    node.inputs.push_back(scope.lookup(name));
  bool hasSubgraph = false;
  forEachSubgraph(proto, [&](onnx::GraphProto &) { hasSubgraph = true; });
  for (const std::string &name : hasSubgraph ? captures : ArrayRef<std::string>())
    node.captures.emplace_back(name, scope.lookup(name));
  node.proto = std::move(proto);
  return g.insert(std::move(node), results);
}

/// A recurrent node starts from zeros by default, whereas given ones need shape arithmetic.
void dropZeroStates(onnx::NodeProto &node, const llvm::StringMap<Value> &operands) {
  constexpr int kFirstState = 5, kLastState = 6;
  if (!isStandard(node) || !llvm::is_contained<StringRef>({"GRU", "LSTM", "RNN"}, node.op_type()))
    return;
  for (int i = kFirstState; i <= kLastState && i < node.input_size(); ++i)
    if (Value state = operands.lookup(node.input(i)); state && uniformValue(state) == 0)
      node.set_input(i, "");
}

} // namespace

void writeOpaque(Writer &w, OpaqueOp op) {
  onnx::NodeProto original = parseNode(op);
  std::vector<std::string> names = operandNames(op, original);
  ArrayRef<std::string> captures =
      ArrayRef(names).drop_front(original.input_size() - llvm::count(original.input(), ""));
  llvm::StringMap<Tensor> scope;
  llvm::StringMap<Value> operands, results;
  for (auto [name, operand] : llvm::zip_equal(names, op.getInputs())) {
    operands[name] = operand;
    scope[name] = w.full(operand);
    w.offerDimensions(scope[name]);
  }
  auto outputs =
      llvm::make_filter_range(original.output(), [](auto &name) { return !name.empty(); });
  for (auto [name, result] : llvm::zip_equal(outputs, op.getResults()))
    results[name] = result;

  auto own = isStandard(original) ? op->getAttrOfType<IntegerAttr>(kOpsetAttr) : nullptr;
  onnx::GraphProto body = nodeAtOpset(op, own ? own.getInt() : w.sourceOpset, w.opset);
  bindInitializers(w, body, scope);
  for (onnx::NodeProto &node : *body.mutable_node()) {
    dropZeroStates(node, operands);
    auto types = llvm::map_to_vector(node.output(), [&](const std::string &name) {
      return name.empty()             ? Type()
             : results.contains(name) ? results[name].getType()
                                      : w.types.getNoneType();
    });
    for (auto [name, tensor] :
         llvm::zip_equal(node.output(), addNode(w, node, scope, captures, types)))
      if (tensor)
        scope[name] = tensor;
  }

  for (auto [name, result] : llvm::zip_equal(outputs, op.getResults())) {
    Tensor tensor = scope.lookup(name);
    expect(bool(tensor), "the output '", name, "' has no counterpart at opset ", w.opset);
    tensor.edge->preferredName = name;
    w.define(result, tensor);
    // The extents that a node decides at run time can only be read from its result.
    if (llvm::any_of(tensor.shape,
                     [&](const Dim &dim) { return dim.asSymbol() && !canBeRead(w, dim); }))
      w.offerDimensions(tensor);
  }
}

} // namespace tinsmith::exporter
