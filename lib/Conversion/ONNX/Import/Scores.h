// What the models of ai.onnx.ml share: rows of features in, and labels and scores out. Where the
// specification leaves their meaning open, it is ONNX Runtime's.
#pragma once

#include "Labels.h"

namespace tinsmith::importer {

/// The first input as a matrix. A vector is one row.
Expr featureRows(Node &n);
/// A constant vector.
Expr realVector(Node &n, llvm::ArrayRef<double> values, mlir::Type element);
/// The numbers of an attribute that is a tensor or a list of floats, or of its twin
/// `NAME_as_tensor`.
llvm::SmallVector<double> realsOf(Node &n, llvm::StringRef attribute);
void expectAttributeSize(llvm::StringRef attribute, size_t actual, size_t wanted);

/// In the order of TreeEnsemble's numbers.
enum class PostTransform { None, Softmax, Logistic, SoftmaxZero, Probit };
PostTransform postTransformOf(Node &n);
/// Of a matrix. With one column, only the probit is applied.
Expr transformScores(Expr scores, PostTransform transform);

/// What a classifier with one score `s` gives for its other class.
enum class OtherClass {
  /// `1 - s`, whatever the transform.
  Complement,
  /// `-s`. Of the transforms, only the logistic applies.
  Negation,
  /// The score is in the first column, and the second is 0. That is also so for the probit.
  Missing
};
Expr scoresOfTwoClasses(Expr score, OtherClass other, PostTransform transform);

/// A classifier's labels, of which one list is empty.
struct Classes {
  Classes(Node &n, llvm::StringRef integersAttribute);
  int64_t size() const { return int64_t(std::max(integers.size(), strings.size())); }
  /// From a column of positions or of booleans, a vector.
  mlir::Value labelsAt(Expr positions) const;

  Ints integers;
  Strings strings;
};

/// A column with the position of each row's first largest score.
Expr bestColumn(Expr scores);

} // namespace tinsmith::importer
