// Ranks and axes that only a run knows. An importer asks for one as if it were known; its node is
// then imported once for each answer, in the branches that Paths.cpp builds.
#pragma once

#include "Node.h"

namespace tinsmith::importer {

/// Whether `flag` holds on this path. `question` is a clause, such as "axis 0 is squeezed", that no
/// other question of the node has.
bool decide(Node &n, const std::string &question, mlir::Value flag);
/// The same for `value == number`, which is a fact afterwards if it holds.
bool decideEqual(Node &n, const std::string &question, const Dim &value, int64_t number);
/// A value from `least` to `most`, which messages call `what`.
int64_t chooseNumber(Node &n, const std::string &what, const Dim &value, int64_t least,
                     int64_t most);

/// Input `i`, which is one axis.
int64_t axisFrom(Node &n, size_t i, int64_t rank);
/// A set of axes that began as an attribute and became input `i`, in rising order.
Ints axisSetFrom(Node &n, llvm::StringRef name, size_t i, int64_t rank, bool allowsRepeats);
/// The number of elements of input `i`, which is a list with an entry for each axis of a tensor.
int64_t lengthOfList(Node &n, size_t i, int64_t entriesPerAxis = 1);
/// Whether input `i` is a list of axes that only a run knows, and the import may leave it to that.
bool hasRunTimeAxes(Node &n, size_t i);
/// For such a list in input `axes`: a vector of `rank` numbers, which has `values` at those axes.
mlir::Value spreadOverAxes(Node &n, size_t axes, int64_t rank, mlir::Value values,
                           int64_t elsewhere);

/// The tensor that a stand-in of several ranks is on this path.
mlir::Value withKnownRank(Node &n, mlir::Value standIn, llvm::StringRef name);

} // namespace tinsmith::importer
