// What the two generators of attention share.
#pragma once

#include "KernelBuilder.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

namespace tinsmith::cpu {

/// An *item* is a head of keys and values in the batch. Its *rows* are the queries of all the heads
/// that it serves, query by query, so that those heads share each key and value that is read.
class AttentionRows {
public:
  /// The heads whose queries are one item's rows. It is 1 where their number is dynamic.
  static int64_t groupOf(tin::AttentionOp op);

protected:
  explicit AttentionRows(KernelBuilder &builder);

  struct Visit {
    Interval keys;
    /// Whether hidden keys count, as a row may have no other that is not masked. Null is false.
    mlir::Value takesHidden;
  };

  /// Makes the item with this number the one that the other methods refer to.
  void enterItem(const Dim &number) { item = tin::delinearize(number, items); }
  /// In the queries, the mask or the result.
  Shape rowIndex(const Dim &row, const Dim &column) const;
  /// In the keys or the values.
  Shape keyIndex(const Dim &key, const Dim &column) const;
  mlir::Value readKey(mlir::Value tensor, const Dim &key, const Dim &column, const Lanes &active);
  /// The lanes of the vector at a static `column` of a row that is `width` long.
  Lanes lanesAt(int64_t column, int64_t width) const;
  mlir::Value constant(double value);
  /// The larger, or `x` if `y` is NaN. A NaN spoils the sum, so the maximum may pass over it.
  mlir::Value larger(mlir::Value x, mlir::Value y);
  /// What to take from scores whose largest so far is `top`: later keys may be the first to count.
  mlir::Value shiftFor(mlir::Value top);

  /// The keys that `count` rows from `first` on need.
  Visit keysFor(const Dim &first, const Dim &count);
  /// Stores `count` scaled queries from row `first` on, `paddedDepth` apart and filled with zeros,
  /// and their limits as i32. The last row repeats as needed.
  void stageRows(const Dim &first, const Dim &count, mlir::Value staged, mlir::Value begins,
                 mlir::Value ends);
  /// Whether vectors of keys lie within vectors of limits, which are only computed if needed. Null
  /// if the op has no limits.
  mlir::Value isSeen(mlir::Value key, llvm::function_ref<mlir::Value(mlir::Value buffer)> limit,
                     mlir::Value begins, mlir::Value ends);
  mlir::Value splatKey(const Dim &key);
  /// Divides a row's weighted values by the `sum` of its weights, and runs the epilogue.
  void finishRow(const Dim &row, mlir::Value sum,
                 llvm::function_ref<mlir::Value(const Dim &column, const Lanes &)> weighted);
  /// Asks for a row of the keys or values, if it lies in memory in one piece.
  void prefetchRow(mlir::Value tensor, const Dim &key);

  KernelBuilder &builder;
  kernels::LoopBuilder &loops;
  kernels::ElementEmitter &emitter;
  tin::AttentionOp op;
  mlir::Type real, word;
  tin::ScalarMath m;
  Lanes lanes;
  int64_t group, depth, columns, paddedDepth, paddedColumns;
  Dim rows, keys;
  Shape items, item;

private:
  Interval seenBy(const Dim &row);
};

/// Whether each row of the keys or values lies in memory in one piece, perhaps in another type.
bool hasDenseRows(const kernels::Accesses &accesses, mlir::Value tensor);

} // namespace tinsmith::cpu
