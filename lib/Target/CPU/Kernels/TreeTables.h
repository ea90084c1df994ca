// An ensemble of trees in the form in which its kernel reads it.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TreeOps.h"

#include <vector>

namespace tinsmith::cpu {

/// The kernel compares *keys*: unsigned integers in the order of the floats. NaN becomes the lowest
/// or the highest key, so a row has a second copy of its keys if the splits disagree on its side.
///
/// A *node* is a threshold, a column of the keys, and the left and the right child. A leaf is a
/// node too, and its own child, so a walk that has ended may go on beside others. In place of a
/// threshold it has its one value, or else the position of its values. Positions count words from
/// `origin`. Those of the leaves are negative.
///
/// A tree's *head* is up to 31 of its top splits. A *test* is such a split's threshold as a signed
/// key, its position in `headColumns`, and a bit for each of the head's *exits* that lie to its
/// left. The exits are numbered from the left, so a row leaves by the first one that no test it
/// fails has marked (Lucchese et al., "QuickScorer", 2015).
struct TreeTables {
  static constexpr int64_t kExits = 32;
  /// The words of a head, which its exits follow.
  enum HeadField { kFirstTest, kTestCount, kHoldsValues, kHeadWords = 16 };

  struct Options {
    /// The trees are filled up to a multiple of this, with leaves that change nothing.
    int64_t walks;
    /// Each copy of a row's keys is filled up to a multiple of this.
    int64_t keyLanes;
    /// And so are the values of a leaf that has several.
    int64_t leafLanes;
    bool hasHeads;
    /// Whether exits that are all leaves are given as their values, and not as positions.
    bool inlinesValues;
  };
  TreeTables(tin::TreesOp op, const Options &options);

  int64_t testWords() const { return keyWords + 2; }

  std::vector<uint32_t> words;
  int64_t origin = 0;
  /// Of a key, a threshold or a value.
  int64_t keyWords;
  /// For each copy of the keys, whether NaN goes left.
  llvm::SmallVector<bool, 2> nanLeft;
  int64_t keysPerCopy;
  int64_t paddedTrees, paddedWidth;
  /// The positions of lists: two by tree, one of `kHeadWords + kExits` by tree, and the columns
  /// that any head tests.
  int64_t roots = 0, firstTargets = 0, heads = 0, headColumns = 0;
  int64_t headColumnCount = 0;
};

} // namespace tinsmith::cpu
