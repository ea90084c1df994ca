// Refuses a model that nests too deeply or would inline to too many nodes, before any is imported.
#include "Model.h"

#include "tinsmith/Conversion/Refusal.h"

using namespace mlir;

namespace tinsmith::importer {
namespace {

constexpr uint64_t kMostNodes = 1'000'000;

class NodeCounter {
public:
  explicit NodeCounter(const Model &model) : model(model) {}

  uint64_t count(const Nodes &nodes, int depth) {
    expect(depth <= kDeepestNesting, kNestingComplaint);
    uint64_t total = nodes.size();
    for (const onnx::NodeProto &node : nodes) {
      if (const onnx::FunctionProto *function = model.findFunction(node))
        total += countOnce(*function, depth + 1);
      for (const onnx::AttributeProto &attribute : node.attribute())
        if (attribute.has_g())
          total += count(attribute.g().node(), depth + 1);
      expect(total <= kMostNodes, "with its functions inlined, the model has more than ",
             kMostNodes, " nodes, which is the limit; export repeated layers as a Loop");
    }
    return total;
  }

private:
  uint64_t countOnce(const onnx::FunctionProto &function, int depth) {
    if (auto known = counts.find(&function); known != counts.end())
      return known->second;
    uint64_t total = count(function.node(), depth);
    return counts[&function] = total;
  }

  const Model &model;
  DenseMap<const onnx::FunctionProto *, uint64_t> counts;
};

} // namespace

void checkExpansion(const Model &model) { NodeCounter(model).count(model.proto.graph().node(), 0); }

} // namespace tinsmith::importer
