// The table of the operators that can be imported. Each family has a file of its own. One that ONNX
// does not define also lists its inputs and attributes in NodeChecks.cpp.
#pragma once

#include "Idioms.h"

namespace tinsmith::importer {

/// What an importer can be given besides tensors of the dialect's types.
enum class Takes {
  Nothing,
  /// Narrow tensors, whose bytes it moves without looking at them.
  NarrowBytes,
  /// Narrow tensors, sequences and optionals, as their stand-ins.
  Anything
};

struct Operator {
  llvm::StringRef name;
  /// The entry holds from this opset until that of another with the same name.
  int64_t firstOpset;
  Results (*import)(Node &);
  /// What is refused, for the reference page.
  llvm::StringRef limits = "";
  llvm::StringRef domain = "";
  Takes takes = Takes::Nothing;
};

constexpr llvm::StringLiteral kMlDomain = "ai.onnx.ml", kMicrosoftDomain = "com.microsoft";

/// Null where there is none.
const Operator *findOperator(llvm::StringRef domain, llvm::StringRef name, int64_t opset);

/// For an operator that ONNX defines in terms of others.
Results importFunctionBody(Node &node);

Results importEinsum(Node &node);
Results importStandardRotaryEmbedding(Node &node);
Results importStandardAttention(Node &node);
/// Imports the node's attributes as those of a standard operator, on other inputs.
mlir::Value asStandard(Node &node, llvm::StringRef opType, llvm::ArrayRef<mlir::Value> inputs,
                       int64_t opset = 19);
/// The same with all results.
Results allAsStandard(Node &node, llvm::StringRef opType, llvm::ArrayRef<mlir::Value> inputs,
                      int64_t opset = 19);
/// The same for an operator of com.microsoft.
Results asMicrosoft(Node &node, llvm::StringRef opType, llvm::ArrayRef<mlir::Value> inputs);
/// An LSTM whose matmuls take their inputs as DynamicQuantizeLinear rounds them.
Results importRoundingLstm(Node &node, llvm::ArrayRef<mlir::Value> inputs);

template <typename Op>
Results importUnary(Node &n) {
  return n.unary<Op>(n.input(0));
}

using Operators = std::vector<Operator>;

Operators taking(Takes takes, Operators operators, const Operators &others = {});
Operators inMicrosoftDomain(Operators operators);

Operators activationOperators();
Operators attentionOperators();
Operators blockWeightOperators();
Operators controlOperators();
Operators convolutionOperators();
Operators detectionOperators();
Operators elementwiseOperators();
Operators encoderOperators();
Operators featureOperators();
Operators fusedOperators();
Operators gatherOperators();
Operators generatorOperators();
Operators legacyOperators();
Operators linearModelOperators();
Operators matrixOperators();
Operators microsoftOperators();
Operators normalizationOperators();
Operators poolOperators();
Operators precursorOperators();
Operators quantizationOperators();
Operators randomOperators();
Operators recurrentOperators();
Operators reductionOperators();
Operators resizeOperators();
Operators samplingOperators();
Operators scatterOperators();
Operators selectionOperators();
Operators sequenceOperators();
Operators shapeOperators();
Operators signalOperators();
Operators sliceOperators();
Operators textOperators();
Operators treeEnsembleOperators();

} // namespace tinsmith::importer
