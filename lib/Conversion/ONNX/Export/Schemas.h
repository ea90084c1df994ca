// What ONNX's schemas say about a node, and walks over nested graphs.
#pragma once

#include "mlir/IR/Types.h"
#include "onnx/onnx_pb.h"

#include <optional>

namespace onnx {
class OpSchema;
} // namespace onnx

namespace tinsmith::exporter {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

/// Before it, operators did not broadcast as NumPy does.
constexpr int64_t kOldestOpset = 7;
int64_t newestOpset();
/// Says what is wrong with an opset that cannot be written.
std::optional<std::string> checkOpset(int64_t opset);

inline bool isStandardDomain(llvm::StringRef domain) {
  return domain.empty() || domain == "ai.onnx";
}
inline bool isStandard(const onnx::NodeProto &node) { return isStandardDomain(node.domain()); }
/// The version of the standard domain among `imports`, or 0.
int64_t standardOpset(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &imports);
/// Null unless the node is a standard one that the opset has.
const onnx::OpSchema *schemaOf(const onnx::NodeProto &node, int64_t opset);
const onnx::AttributeProto *findAttribute(const onnx::NodeProto &node, llvm::StringRef name);

/// Names what the opset lacks, such as "Relu of int8". Unknown types among `inputs` are null.
std::optional<std::string> findMisfit(const onnx::NodeProto &node,
                                      llvm::ArrayRef<mlir::Type> inputs, int64_t opset);
/// Whether the result has the element type of an input, as that of a comparison has not.
bool resultFollowsInputs(const onnx::NodeProto &node, int64_t opset);
/// Whether equal inputs are known to give equal results.
bool isRepeatable(const onnx::NodeProto &node, int64_t opset);

void forEachSubgraph(onnx::NodeProto &node, llvm::function_ref<void(onnx::GraphProto &)> visit);
/// Visits the node and, at any depth, the nodes in its subgraphs.
void walkNodes(onnx::NodeProto &node, llvm::function_ref<void(onnx::NodeProto &)> visit);
/// Visits the names that a graph itself defines.
void forEachDefinition(const onnx::GraphProto &graph,
                       llvm::function_ref<void(const std::string &)> visit);

} // namespace tinsmith::exporter
