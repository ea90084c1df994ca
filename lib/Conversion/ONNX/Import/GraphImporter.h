// Walks a model's graphs, and hands each node to the importer of its operator.
#pragma once

#include "Model.h"
#include "Node.h"
#include "ShapeArithmetic.h"
#include "Signature.h"
#include "Ties.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::importer {

/// The names of one graph or function body.
struct Scope {
  const Opsets &opsets;
  /// Of a subgraph, the graph around it.
  Scope *parent = nullptr;
  /// A function's parameter is null where the call leaves it out.
  llvm::StringMap<mlir::Value> values;
  /// Empty in the scope of a path, which holds a part of its parent's graph.
  NodeList nodes;
  llvm::ArrayRef<llvm::StringRef> outputs;

  bool reads(llvm::StringRef name) const;
};

struct UnsupportedOperator : Refusal {
  using Refusal::Refusal;
};

/// A node's importer has asked what only a run can answer.
struct Undecided : Refusal {
  Undecided(std::string question, mlir::Value flag)
      : Refusal("only a run knows whether " + question), question(std::move(question)), flag(flag) {
  }
  std::string question;
  mlir::Value flag;
};

class GraphImporter {
public:
  /// The import relies on `facts` from its start, and adds to them.
  GraphImporter(Model &model, const Signature &signature, const ImportOptions &options,
                NameHints &hints, Facts &facts, mlir::Location modelLocation);

  mlir::OwningOpRef<mlir::ModuleOp> importModel(llvm::ArrayRef<llvm::StringRef> outputs);
  /// Inlines a subgraph or a function's body.
  Results importNested(const Nodes &nodes, llvm::ArrayRef<llvm::StringRef> outputs, Scope &scope);
  [[noreturn]] void refuseRunTimeOperand(mlir::Value operand, llvm::StringRef what) const;
  /// For what needs `extents` to be static. `complaint` says what that is.
  [[noreturn]] void refuseDynamic(llvm::ArrayRef<Dim> extents, llvm::StringRef complaint) const;
  bool isForExport() const { return bool(options.keepsWhole); }
  bool staysExportable() const { return options.keepUnknownOps && options.exportable; }
  Dim newSymbol(llvm::StringRef stem);
  /// Verifies the ops that are new, and works out the shapes that they compute.
  void examineNewOps();
  /// What the path that is being imported assumes for a question of the current node.
  std::optional<bool> answerTo(const std::string &question) const;
  /// Whether the current node may be imported once for each answer to a question.
  bool canSplit() const;
  /// Whether it should, where it could also assume the answer or ask for more about the inputs.
  bool prefersSplits() const {
    return canSplit() && (!options.exportable || builder.getBlock() != mainBody);
  }

  Model &model;
  NameHints &hints;
  Facts &facts;
  ShapeArithmetic arithmetic;
  mlir::OpBuilder builder;
  /// Of the main graph's node that is being imported, or else of the model.
  mlir::Location location;
  /// Such as "node 'a' (Add)". Empty between nodes.
  std::string nodeTitle;
  mlir::Operation *lastExamined = nullptr;
  /// Oldest first.
  std::vector<std::string> symbolsFromData;
  size_t functionCount = 0;

private:
  /// The nodes that are imported on each path, of which the first asks the questions.
  struct Segment {
    NodeList nodes;
    /// Their results that are needed later.
    llvm::SmallVector<llvm::StringRef> live;
    /// Where the paths join.
    mlir::Block *block;
    /// No node that follows depends on these.
    bool isLast;
    bool areTop;
  };

  // Boundary.cpp
  void importInputs(mlir::func::FuncOp main, Scope &scope);
  void importOutputs(mlir::func::FuncOp main, llvm::ArrayRef<llvm::StringRef> outputs,
                     const Results &values, Scope &scope);

  // Paths.cpp
  /// Defines at least `outputs` in the scope, as far as they are results of the nodes.
  void importNodes(NodeList nodes, llvm::ArrayRef<llvm::StringRef> outputs, Scope &scope,
                   bool areTop);
  /// The nodes that do not depend on the first one or on its inputs of open rank, and the others.
  std::pair<std::vector<const onnx::NodeProto *>, std::vector<const onnx::NodeProto *>>
  separateDependents(NodeList nodes, Scope &scope);
  /// These two give how many of the nodes they have imported.
  size_t splitOrGiveUp(NodeList nodes, llvm::ArrayRef<llvm::StringRef> outputs, Scope &scope,
                       bool areTop);
  size_t split(NodeList nodes, llvm::ArrayRef<llvm::StringRef> outputs, Scope &scope, bool areTop);
  Values importOnEachPath(const Segment &segment, Scope &scope);

  Results importGraph(const Nodes &nodes, llvm::ArrayRef<llvm::StringRef> outputs, Scope &scope,
                      bool areTop);
  void importInOrder(const onnx::NodeProto &proto, Scope &scope, bool isTop);
  void importTopNode(const onnx::NodeProto &proto, Scope &scope);
  void importNode(const onnx::NodeProto &proto, Scope &scope);
  void importCustom(const onnx::NodeProto &proto, llvm::StringRef declaration, Scope &scope);
  void importOpaque(const onnx::NodeProto &proto, Scope &scope);
  tin::OpaqueOp makeOpaque(const onnx::NodeProto &proto, Scope &scope, mlir::TypeRange types);
  void defineOutputs(const onnx::NodeProto &proto, tin::OpaqueOp op, Scope &scope);
  /// Offers the options an opaque op in place of `results`, which the ops after `previous` compute.
  bool keepWhole(const onnx::NodeProto &proto, Scope &scope, mlir::Operation *previous,
                 const Results &results);
  mlir::Value lookUp(llvm::StringRef name, Scope &scope);
  mlir::Value importWeight(onnx::TensorProto &tensor);
  /// An initializer of 4-bit integers as 8-bit ones, which only a dequantize may take; else null.
  mlir::Value importNibbles(llvm::StringRef name, const Scope &scope);
  mlir::Value withPlainShape(mlir::Value value);
  mlir::Value replaceIfKnown(mlir::Value value);
  /// Those that have an axis of one of these names, or else all that are dynamic.
  std::set<std::string> inputsWithDimensions(const std::set<std::string> &symbols) const;
  void define(llvm::StringRef name, mlir::Value value, Scope &scope);

  const Signature &signature;
  const ImportOptions &options;
  llvm::StringMap<onnx::TensorProto *> initializers;
  llvm::StringMap<const onnx::TypeProto *> declaredTypes;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Attribute, 1>> names;
  mlir::Block *mainBody = nullptr;
  /// The input that each argument is a part of.
  std::vector<const Signature::Input *> argumentOwners;
  int depth = 0;

  const onnx::NodeProto *currentNode = nullptr;
  std::map<std::pair<const onnx::NodeProto *, std::string>, bool> answers;
  llvm::DenseSet<const onnx::NodeProto *> unsplit;
  bool isOnPath = false;
  size_t pathCount = 0, nodesOnPaths = 0, abandonedSplits = 0;
};

/// Null where ONNX does not define the operator.
const onnx::OpSchema *findSchema(const onnx::NodeProto &node, const Opsets &opsets);
/// Null unless the options declare the node's operator as a custom op.
const std::string *findDeclaration(const onnx::NodeProto &node, const ImportOptions &options);
Results importCall(Node &node, const onnx::FunctionProto &function);
/// The location of an op whose result the model knows by `names`.
mlir::Location withTensorNames(mlir::Location location, llvm::ArrayRef<mlir::Attribute> names);

} // namespace tinsmith::importer
