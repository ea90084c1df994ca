// What the importer of one operator works with: a node's operands, attributes and builder.
#pragma once

#include "Facts.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/Expr.h"

namespace onnx {
class AttributeProto;
class NodeProto;
class OpSchema;
} // namespace onnx

namespace tinsmith::importer {

class GraphImporter;
struct Scope;

using tin::Expr;
using tin::indicesAlong;
using Ints = llvm::SmallVector<int64_t>;

/// A value for each output of a node. One that is not asked for may be null or missing.
struct Results : llvm::SmallVector<mlir::Value, 2> {
  using SmallVector::SmallVector;
  Results(mlir::Value only) : SmallVector({only}) {}
};

/// The node has passed its schema, so its operands have element types that the operator allows.
/// Every method throws `Refusal` where the node is not as it should be.
class Node : public tin::GraphBuilder {
public:
  Node(GraphImporter &importer, Scope &scope, const onnx::NodeProto &proto,
       const onnx::OpSchema *schema, int64_t opset, llvm::ArrayRef<mlir::Value> inputs);

  llvm::StringRef opType() const;
  bool hasInput(size_t i) const { return i < inputs.size() && inputs[i]; }
  bool hasOutput(size_t i) const;
  size_t outputCount() const;
  mlir::Value input(size_t i) const;
  /// For messages.
  std::string inputName(size_t i) const;
  /// Null where the input is left out.
  mlir::Value optionalInput(size_t i) const { return hasInput(i) ? inputs[i] : mlir::Value(); }
  mlir::Value inputOfRank(size_t i, int64_t least, int64_t most = INT64_MAX) const;
  /// An input with one element, at rank 0.
  mlir::Value scalarInput(size_t i);

  /// The node's own attribute, else the schema's default, else null.
  const onnx::AttributeProto *attribute(llvm::StringRef name) const;
  int64_t getInt(llvm::StringRef name, int64_t otherwise = 0) const;
  float getFloat(llvm::StringRef name, float otherwise = 0) const;
  llvm::StringRef getString(llvm::StringRef name, llvm::StringRef otherwise = "") const;
  Ints getInts(llvm::StringRef name) const;
  llvm::SmallVector<double> getFloats(llvm::StringRef name) const;
  /// An attribute that holds an ONNX element type, which may be narrow.
  mlir::Type getElementType(llvm::StringRef name, mlir::Type otherwise = {}) const;
  template <typename T>
  T getChoice(llvm::StringRef name,
              std::initializer_list<std::pair<llvm::StringRef, T>> choices) const {
    for (const auto &[text, value] : choices)
      if (!attribute(name) || getString(name) == text)
        return value;
    refuse("the ", name, " '", getString(name), "' is not supported");
  }

  /// Operands that decide shapes, which therefore must be known now.
  Shape knownDims(size_t i);
  Ints knownInts(size_t i);
  int64_t knownInt(size_t i);
  tin::Array knownArray(size_t i);
  /// Null unless the value follows from constants.
  std::optional<tin::Array> findArray(mlir::Value value) const;
  /// Null unless the value is small, integer and already worked out.
  std::optional<Shape> findDims(mlir::Value value) const;
  /// Null unless `knownDims` would succeed.
  std::optional<Shape> findSizes(mlir::Value value);
  /// Whether `knownDims` would give the exact values of what may be a tensor of floats.
  bool isWholeNumbers(mlir::Value value) const;
  /// A list that began as an attribute and became input `i` in a later opset. Empty if absent.
  Ints intsFrom(llvm::StringRef name, size_t i);

  /// Each holds from here on. `why` is a clause, such as "the inner extents must agree".
  void require(tin::Relation relation, const Dim &left, const Dim &right, const llvm::Twine &why);
  void requireAtMost(const Dim &left, const Dim &right, const llvm::Twine &why) {
    require(tin::Relation::AtMost, left, right, why);
  }
  /// Requires that `value`, which messages call `what`, has `shape`, and gives it that type.
  mlir::Value conform(mlir::Value value, llvm::ArrayRef<Dim> shape, const llvm::Twine &what);
  Shape broadcastShape(llvm::ArrayRef<Dim> a, llvm::ArrayRef<Dim> b);
  mlir::Value broadcastTo(mlir::Value value, llvm::ArrayRef<Dim> shape);
  llvm::SmallVector<mlir::Value> broadcastTogether(llvm::ArrayRef<mlir::Value> values);

  /// A dimension for a control op to define.
  Dim newSymbol();
  mlir::Value integers(llvm::ArrayRef<int64_t> values);

  GraphImporter &importer;
  Scope &scope;
  const onnx::NodeProto &proto;
  const onnx::OpSchema *schema;
  const int64_t opset;
  /// Null where an input is left out.
  const llvm::ArrayRef<mlir::Value> inputs;
  const Facts &facts;

private:
  Dim broadcastExtent(const Dim &a, const Dim &b, const llvm::Twine &why);
};

/// Counts a negative axis from the end.
int64_t normalizeAxis(int64_t axis, int64_t rank);
/// The same for axes that must differ. They keep their order.
Ints normalizeAxes(llvm::ArrayRef<int64_t> axes, int64_t rank);
/// The axes from `first` up to, but not including, `last`.
Ints axisRange(int64_t first, int64_t last);
/// Refuses a pad, a stride or the like that is so large that arithmetic on it could wrap.
void checkMagnitudes(llvm::ArrayRef<Dim> values, llvm::StringRef what);

} // namespace tinsmith::importer
