// The table of the operators that can be imported. Each family has a file of its own.
#pragma once

#include "Idioms.h"

namespace tinsmith::importer {

struct Operator {
  llvm::StringRef name;
  /// The entry holds from this opset until that of another with the same name.
  int64_t firstOpset;
  Results (*import)(Node &);
  /// What is refused, for the reference page.
  llvm::StringRef limits = "";
  llvm::StringRef domain = "";
};

/// Null where there is none.
const Operator *findOperator(llvm::StringRef domain, llvm::StringRef name, int64_t opset);

/// For an operator that ONNX defines in terms of others.
Results importFunctionBody(Node &node);

Results importEinsum(Node &node);

template <typename Op>
Results importUnary(Node &n) {
  return n.unary<Op>(n.input(0));
}

using Operators = std::vector<Operator>;

Operators activationOperators();
Operators controlOperators();
Operators convolutionOperators();
Operators elementwiseOperators();
Operators gatherOperators();
Operators generatorOperators();
Operators matrixOperators();
Operators microsoftOperators();
Operators normalizationOperators();
Operators poolOperators();
Operators quantizationOperators();
Operators reductionOperators();
Operators resizeOperators();
Operators shapeOperators();
Operators sliceOperators();

} // namespace tinsmith::importer
