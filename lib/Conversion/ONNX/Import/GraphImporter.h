// Walks a model's graphs, and hands each node to the importer of its operator.
#pragma once

#include "Model.h"
#include "Node.h"
#include "ShapeArithmetic.h"
#include "Signature.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tinsmith::importer {

/// The names of one graph or function body.
struct Scope {
  const Opsets &opsets;
  /// Of a subgraph, the graph around it.
  Scope *parent = nullptr;
  /// A function's parameter is null where the call leaves it out.
  llvm::StringMap<mlir::Value> values;
};

struct UnsupportedOperator : Refusal {
  using Refusal::Refusal;
};

struct RunTimeOperand : Refusal {
  RunTimeOperand(const std::string &text, std::set<std::string> inputs)
      : Refusal(text), inputs(std::move(inputs)) {}
  /// The model's inputs that the operand is computed from.
  std::set<std::string> inputs;
};

class GraphImporter {
public:
  /// The import relies on `facts` from its start, and adds to them.
  GraphImporter(Model &model, const Signature &signature, const ImportOptions &options,
                Facts &facts, mlir::Location modelLocation);

  mlir::OwningOpRef<mlir::ModuleOp> importModel(llvm::ArrayRef<llvm::StringRef> outputs);
  /// Inlines a subgraph or a function's body.
  Results importNested(const Nodes &nodes, llvm::ArrayRef<llvm::StringRef> outputs, Scope &scope);
  [[noreturn]] void refuseRunTimeOperand(mlir::Value operand, llvm::StringRef what) const;
  bool isForExport() const { return bool(options.keepsWhole); }
  bool staysExportable() const { return options.keepUnknownOps && options.exportable; }
  Dim newSymbol(llvm::StringRef stem);
  /// Verifies the ops that are new, and works out the shapes that they compute.
  void examineNewOps();
  /// The branch of an If, inside a copy of the nodes after it that is only for that one.
  std::optional<bool> decisionFor(const onnx::NodeProto &node) const;

  Model &model;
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
  using NodeList = llvm::ArrayRef<const onnx::NodeProto *>;

  // Boundary.cpp
  void importInputs(mlir::func::FuncOp main, Scope &scope);
  void importOutputs(mlir::func::FuncOp main, llvm::ArrayRef<llvm::StringRef> outputs,
                     const Results &values, Scope &scope);

  Results importNodes(NodeList nodes, llvm::ArrayRef<llvm::StringRef> outputs, Scope &scope,
                      bool areTop);
  /// For a list that starts with an If whose branches differ in rank.
  Results importOnEachPath(NodeList nodes, llvm::ArrayRef<llvm::StringRef> outputs, Scope &scope,
                           bool areTop);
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
  void define(llvm::StringRef name, mlir::Value value, Scope &scope);

  const Signature &signature;
  const ImportOptions &options;
  llvm::StringMap<onnx::TensorProto *> initializers;
  llvm::StringMap<const onnx::TypeProto *> declaredTypes;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Attribute, 1>> names;
  mlir::Block *mainBody = nullptr;
  /// The input that each argument is a part of.
  std::vector<llvm::StringRef> argumentOwners;
  llvm::DenseMap<const onnx::NodeProto *, bool> decisions;
  int depth = 0;
};

/// Null where ONNX does not define the operator.
const onnx::OpSchema *findSchema(const onnx::NodeProto &node, const Opsets &opsets);
/// Null unless the options declare the node's operator as a custom op.
const std::string *findDeclaration(const onnx::NodeProto &node, const ImportOptions &options);
Results importCall(Node &node, const onnx::FunctionProto &function);
/// The location of an op whose result the model knows by `names`.
mlir::Location withTensorNames(mlir::Location location, llvm::ArrayRef<mlir::Attribute> names);

} // namespace tinsmith::importer
