// Sequences and optionals. They exist only during the import, as stand-ins for their tensors.
#pragma once

#include "Node.h"

namespace tinsmith::importer {

using Values = llvm::SmallVector<mlir::Value>;

/// What a value of the model is, apart from its extents.
struct Form {
  /// `OpenRank` is a tensor whose rank only a run knows. Its parts are the tensor, with leading
  /// axes of 1 up to at least the highest of its ranks, and its rank.
  enum class Kind { Tensor, Sequence, OptionalTensor, OptionalSequence, OpenRank };
  /// Where nothing else bounds an open rank.
  static constexpr int64_t kHighestOpenRank = 8;
  /// For `rank`: there is no tensor, or they differ, or the model does not say.
  static constexpr int64_t kNoRank = -2, kAnyRank = -1;

  Kind kind = Kind::Tensor;
  mlir::Type element;
  /// Of the tensor, or of those inside.
  int64_t rank = kAnyRank;
  /// For an open rank, a bit for each that it can be. `rank` is then that of its first part.
  uint64_t ranks = 0;

  bool operator==(const Form &) const = default;
  bool mayHaveRank(int64_t one) const { return (ranks >> one & 1) != 0; }
  bool isOptional() const { return kind == Kind::OptionalTensor || kind == Kind::OptionalSequence; }
  /// What the names of the parts of an input or output end in.
  llvm::ArrayRef<llvm::StringLiteral> suffixes() const;
};

/// Two values that one name may stand for are tensors of different ranks.
struct RanksDiffer : Refusal {
  using Refusal::Refusal;
};

bool isStandIn(mlir::Value value);
bool hasOpenRank(mlir::Value value);
Form formOf(mlir::Value value);
/// A form that both fit. For tensors of two ranks, that has an open rank.
Form join(const Form &a, const Form &b);
/// The tensors that hold a value, as a branch, a loop or the model passes it on.
Values partsOf(Node &n, mlir::Value value, const Form &form);
mlir::Value fromParts(Node &n, mlir::ValueRange parts, const Form &form);

/// A sequence of any length, in two tensors.
struct Packed {
  static constexpr int64_t kMostAxes = 8;
  /// The elements of all of its tensors in a row.
  Expr data;
  /// A row of `kMostAxes` for each tensor: its extents, and then -1.
  Expr shapes;

  Dim count() const { return shapes.shape().front(); }
  /// How many elements each tensor has.
  Expr sizes() const { return shapes.abs().reduce(tin::ReduceKind::Product, 1).flat(); }
};

/// These also take an optional, as the sequence of its one tensor or of those in its sequence.
Packed packed(Node &n, mlir::Value sequence);
/// Absent unless the length is known now.
std::optional<Values> listed(mlir::Value sequence);
mlir::Value makeList(Node &n, mlir::ValueRange tensors, mlir::Type element,
                     Form::Kind kind = Form::Kind::Sequence);

} // namespace tinsmith::importer
