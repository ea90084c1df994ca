// Walks a model's graphs, and hands each node to the importer of its operator.
#pragma once

#include "Model.h"
#include "Node.h"
#include "ShapeArithmetic.h"
#include "Signature.h"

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

  Model &model;
  Facts &facts;
  ShapeArithmetic arithmetic;
  mlir::OpBuilder builder;
  /// Of the main graph's node that is being imported, or else of the model.
  mlir::Location location;
  /// Such as "node 'a' (Add)". Empty between nodes.
  std::string nodeTitle;

private:
  void importTopNode(const onnx::NodeProto &proto, Scope &scope);
  void importNode(const onnx::NodeProto &proto, Scope &scope);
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
  void examineNewOps();
  mlir::Value replaceIfKnown(mlir::Value value);
  void define(llvm::StringRef name, mlir::Value value, Scope &scope);

  const Signature &signature;
  const ImportOptions &options;
  llvm::StringMap<onnx::TensorProto *> initializers;
  llvm::StringMap<const onnx::TypeProto *> declaredTypes;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Attribute, 1>> names;
  mlir::Operation *lastExamined = nullptr;
  int depth = 0;
};

/// Null where ONNX does not define the operator.
const onnx::OpSchema *findSchema(const onnx::NodeProto &node, const Opsets &opsets);
Results importCall(Node &node, const onnx::FunctionProto &function);
/// The location of an op whose result the model knows by `names`.
mlir::Location withTensorNames(mlir::Location location, llvm::ArrayRef<mlir::Attribute> names);

} // namespace tinsmith::importer
