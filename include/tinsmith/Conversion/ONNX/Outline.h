// The nodes of a model as its file has them, without the weights, for drawing it.
#pragma once

#include "tinsmith/Conversion/ONNX/Nodes.h"

#include "llvm/Support/Error.h"

namespace tinsmith {

struct GraphOutline;

struct NodeOutline {
  /// As messages and profiles call it.
  std::string name;
  std::string domain, opType;
  std::vector<std::string> inputs, outputs;
  /// What its subgraphs read from outside.
  std::vector<std::string> captures;
  /// A tensor is given as its description.
  OnnxAttributes attributes;
  std::vector<GraphOutline> subgraphs;
  /// The position of the local function that it calls.
  std::optional<size_t> function;
};

struct GraphOutline {
  /// Of a subgraph, the name of its attribute.
  std::string name;
  std::vector<std::string> inputs, outputs;
  /// Each after its producers, and without those that no output needs. Constant nodes are weights.
  std::vector<NodeOutline> nodes;
  /// By name, descriptions such as "float32[2] = 0.5, 1".
  std::map<std::string, std::string> weights, declaredTypes;
};

struct ModelOutline {
  GraphOutline graph;
  std::vector<GraphOutline> functions;
};

/// Without `outputs`, it is of the model's own. It leaves out what only computes `inputs`.
llvm::Expected<ModelOutline> outlineOnnxFile(llvm::StringRef path,
                                             llvm::ArrayRef<std::string> inputs,
                                             llvm::ArrayRef<std::string> outputs);

} // namespace tinsmith
