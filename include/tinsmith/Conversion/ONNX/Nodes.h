// Single ONNX nodes, as scripts read and build them.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include <map>
#include <variant>

namespace tinsmith {

/// A graph, a type, or a tensor that no array can hold, as its serialised message.
struct OnnxMessage {
  std::string bytes;
};

using OnnxScalar = std::variant<int64_t, double, std::string, tin::Array, OnnxMessage>;
using OnnxValue = std::variant<OnnxScalar, std::vector<OnnxScalar>>;
using OnnxAttributes = std::map<std::string, OnnxValue>;

/// With the defaults of those that the node leaves out. Empty if the op holds no node.
OnnxAttributes readOnnxAttributes(tin::OpaqueOp op);
/// Without a value, it removes the attribute. Fails after a diagnostic.
mlir::LogicalResult setOnnxAttribute(tin::OpaqueOp op, llvm::StringRef name,
                                     const std::optional<OnnxValue> &value);

struct OnnxNodeRequest {
  std::string opType, domain;
  /// By default the model's own if that has the operator, and else the newest.
  std::optional<int64_t> opset;
  /// Null for one that is left out.
  llvm::SmallVector<mlir::Value> inputs;
  /// What the node's subgraphs read from outside, by the names that they use.
  std::map<std::string, mlir::Value> captures;
  OnnxAttributes attributes;
  size_t outputCount = 1;
  /// If they are given, the node is not imported and becomes a `tin.opaque`.
  llvm::SmallVector<mlir::Type> outputTypes;
  /// Whether it becomes one too if its ops would not be written back as that node.
  bool isForExport = false;
};

/// The element type that each input of such a node should have, by ONNX's numbers, where some are
/// `given`. 0 stands for one that is not given, or that the operator leaves open.
std::vector<int32_t> wantedInputTypes(mlir::ModuleOp module, const OnnxNodeRequest &request,
                                      llvm::ArrayRef<int32_t> given);

/// Inserts the ops that the importer makes of a node, and gives its results. It fails after a
/// diagnostic, with nothing inserted.
mlir::FailureOr<llvm::SmallVector<mlir::Value>>
buildOnnxNode(mlir::OpBuilder &builder, mlir::Location location, const OnnxNodeRequest &request);

} // namespace tinsmith
