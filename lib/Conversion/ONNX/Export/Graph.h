// An ONNX graph under construction. Equal nodes and equal constants are made once.
#pragma once

#include "Schemas.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include <deque>

namespace tinsmith::exporter {

using tin::Array;
using tin::Dim;
using tin::Shape;
using Ints = llvm::SmallVector<int64_t>;

struct Node;

/// What has a name in the graph: an input, an initializer or the output of a node.
struct Edge {
  /// Beside an opaque node it may be an unranked tensor, or `none`.
  mlir::Type type;
  Node *producer = nullptr;
  Array constant;
  /// An initializer that an opaque node brought along.
  std::optional<onnx::TensorProto> foreign;
  /// Kept unless it is taken.
  std::string preferredName;
};

/// An edge under one spelling of its shape. Without an edge, it is an input that is left out.
struct Tensor {
  Edge *edge = nullptr;
  Shape shape;

  explicit operator bool() const { return edge; }
  int64_t rank() const { return shape.size(); }
  mlir::Type element() const { return mlir::cast<mlir::ShapedType>(edge->type).getElementType(); }
  const Array &constant() const { return edge->constant; }
  /// The node that computes it, where that is the standard operator `opType`.
  const Node *from(llvm::StringRef opType) const;
};

using Tensors = llvm::SmallVector<Tensor, 4>;

struct Node {
  /// Its lists of inputs and outputs are filled in last.
  onnx::NodeProto proto;
  /// The name of the model's node that it stands for, or is a part of.
  std::string origin;
  bool isPart = true;
  Tensors inputs, outputs;
  /// What its subgraphs read from outside, under the names that they use.
  std::vector<std::pair<std::string, Tensor>> captures;

  const onnx::AttributeProto *attribute(llvm::StringRef name) const;
};

struct NodeAttribute {
  NodeAttribute(llvm::StringRef name, int64_t value);
  NodeAttribute(llvm::StringRef name, const llvm::APFloat &value);
  NodeAttribute(llvm::StringRef name, llvm::StringRef value);
  NodeAttribute(llvm::StringRef name, llvm::ArrayRef<int64_t> values);
  NodeAttribute(llvm::StringRef name, llvm::ArrayRef<float> values);
  NodeAttribute(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> values);

  onnx::AttributeProto proto;
};

using NodeAttributes = llvm::SmallVector<NodeAttribute, 0>;

/// Nodes are added after their inputs. Those that reach no output are dropped at the end, so it
/// costs nothing to bypass one. Methods throw `Refusal` where the opset cannot express a node.
class Graph {
public:
  Graph(mlir::MLIRContext *context, int64_t opset) : opset(opset), types(context) {}

  Tensor newEdge(mlir::Type type);
  Tensor constant(const Array &array);
  Tensor scalar(double value, mlir::Type element);
  Tensor integer(int64_t value);
  Tensor integers(llvm::ArrayRef<int64_t> values);

  /// A standard operator. It computes in a wider type if it, or its usual kernel, does not take
  /// that of its inputs.
  Tensor add(llvm::StringRef opType, llvm::ArrayRef<Tensor> inputs, llvm::ArrayRef<Dim> shape,
             mlir::Type element, const NodeAttributes &attributes = {});
  /// The same, with the element type of the first input.
  Tensor add(llvm::StringRef opType, llvm::ArrayRef<Tensor> inputs, llvm::ArrayRef<Dim> shape,
             const NodeAttributes &attributes = {});
  Tensors addWithResults(llvm::StringRef opType, llvm::ArrayRef<Tensor> inputs,
                         llvm::ArrayRef<mlir::Type> results, const NodeAttributes &attributes);
  /// Takes a node unchecked. A null type is for an output that is left out.
  Tensors insert(Node node, llvm::ArrayRef<mlir::Type> results);

  /// An operator whose inputs broadcast. The result has the last one's element type by default.
  Tensor elementwise(llvm::StringRef opType, llvm::ArrayRef<Tensor> inputs,
                     const NodeAttributes &attributes = {}, mlir::Type element = {});
  Tensor withScalar(llvm::StringRef opType, const Tensor &x, double value);
  Tensor cast(const Tensor &x, mlir::Type element);
  /// An operator whose list of axes is an attribute before `inputSince`, and then an input.
  Tensor withAxes(llvm::StringRef opType, const Tensor &x, llvm::ArrayRef<int64_t> axes,
                  int64_t inputSince, llvm::ArrayRef<Dim> shape, NodeAttributes attributes = {});
  void needOpset(int64_t least, const llvm::Twine &what) const;

  /// Notes that the dimensions of `x` can be read from it.
  void offerDimensions(const Tensor &x);
  /// Notes what the model takes for granted.
  void assumeEqual(const Dim &a, const Dim &b) { equalities.emplace_back(a, b); }
  void assumeNonZero(const Dim &dim) { nonZeros.push_back(dim); }
  bool equal(const Dim &a, const Dim &b) const;
  bool isNeverZero(const Dim &dim) const;

  const int64_t opset;
  mlir::Builder types;
  /// Given to the nodes that are added.
  std::string origin;
  std::deque<Node> nodes;
  /// A tensor of each symbolic shape, oldest first.
  std::vector<Tensor> dimensionSources;
  /// Dimensions that data defines, with the vector that holds them.
  std::vector<std::pair<Shape, Tensor>> measures;

private:
  std::deque<Edge> edges;
  llvm::StringMap<Node *> nodesByKey;
  llvm::DenseMap<std::pair<mlir::Type, uint64_t>, llvm::SmallVector<Edge *, 1>> constantsByHash;
  llvm::DenseSet<mlir::Type> offeredShapes;
  std::vector<std::pair<Dim, Dim>> equalities;
  std::vector<Dim> nonZeros;
};

/// Up to this many elements, a constant is stored where a node could make it from a smaller one.
constexpr int64_t kLargestStoredExpansion = 1 << 18;
bool isWorthStoring(llvm::ArrayRef<Dim> shape);

} // namespace tinsmith::exporter
