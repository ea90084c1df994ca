// A model as it was read: its graphs, opsets, functions and weights.
#pragma once

#include "tinsmith/Conversion/ONNX/Tensors.h"

#include "llvm/ADT/SetVector.h"

#include <map>

namespace tinsmith::importer {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using NodeList = llvm::ArrayRef<const onnx::NodeProto *>;
using Opsets = llvm::StringMap<int64_t>;

constexpr int kDeepestNesting = 64;
constexpr llvm::StringLiteral kNestingComplaint =
    "functions and subgraphs nest more than 64 deep, which is the limit; check that no function "
    "calls itself";

class Model {
public:
  Model(onnx::ModelProto proto, std::optional<std::string> path);

  const onnx::FunctionProto *findFunction(const onnx::NodeProto &node) const;
  /// The value of an initializer of the main graph, which gives up its bytes.
  mlir::ElementsAttr weight(onnx::TensorProto &tensor, mlir::MLIRContext *context);

  onnx::ModelProto proto;
  ExternalData external;
  Opsets opsets;

private:
  std::map<std::array<llvm::StringRef, 3>, const onnx::FunctionProto *> functions;
  llvm::DenseMap<const onnx::TensorProto *, mlir::ElementsAttr> weights;
};

/// Refuses a model that is past the limits on nesting and on nodes.
void checkExpansion(const Model &model);

/// Of a domain that ONNX defines.
int newestOpset(const std::string &domain);
/// The default domain has two spellings. This gives the empty one.
llvm::StringRef canonicalDomain(llvm::StringRef domain);
/// A function inherits the `opsets` of its caller for the domains that it does not name.
Opsets readOpsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &imports,
                  Opsets opsets = Opsets());

/// The node's name, or for one without, its operator and first output, as in "Conv:y".
std::string nodeName(const onnx::NodeProto &node);
llvm::SmallVector<llvm::StringRef> outputNames(const onnx::GraphProto &graph);
/// The names that a node's subgraphs take from outside it.
llvm::SetVector<llvm::StringRef> capturedNames(const onnx::NodeProto &node);
/// The nodes that `outputs` depend on, each after its producers and otherwise in the given order.
std::vector<const onnx::NodeProto *> liveNodes(const Nodes &nodes,
                                               llvm::ArrayRef<llvm::StringRef> outputs);

} // namespace tinsmith::importer
