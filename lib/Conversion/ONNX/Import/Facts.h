// What a model needs of its dynamic dimensions, and what follows from that.
#pragma once

#include "tinsmith/Dialect/Tin/IR/TinOps.h"

#include <map>
#include <set>

namespace tinsmith::importer {

using tin::Dim;
using tin::Shape;

/// Every fact is checked at run time by a `tin.require`, so the import may rely on it anywhere.
class Facts {
public:
  struct Reason {
    /// Such as "node 'a' (Add): the shapes must broadcast".
    std::string text;
    mlir::Location location;
  };

  struct Requirement {
    tin::Relation relation;
    Dim left, right;
    Reason reason;
    bool showsValues = true;
  };

  /// False where the relation cannot hold.
  [[nodiscard]] bool require(tin::Relation relation, const Dim &left, const Dim &right,
                             const Reason &reason);
  /// The same for a value that only says whether something else holds.
  void requireZero(const Dim &fault, const Reason &reason);
  /// Notes that a dimension is defined by an op, and not by an input.
  void addFromData(llvm::StringRef symbol) { fromData.insert(symbol.str()); }
  bool comesFromData(const Dim &dim) const;
  /// The same knowledge, with nothing left to check.
  Facts forCallee() const;
  /// What holds from the start of a run.
  Facts aboutInputs() const;

  size_t size() const { return requirements.size() + hasInherited; }
  llvm::ArrayRef<Requirement> checks() const { return requirements; }
  /// Writes each symbol as the one of the same declared name that it is known to equal.
  Dim withEqualAliases(const Dim &dim) const;
  bool equatesAliases() const;
  void emit(mlir::OpBuilder &builder) const;

  Dim simplify(const Dim &dim) const;
  Shape simplify(llvm::ArrayRef<Dim> dims) const;
  bool nonNegative(const Dim &dim) const;
  bool atMost(const Dim &a, const Dim &b) const { return nonNegative(b - a); }
  bool below(const Dim &a, const Dim &b) const { return nonNegative(b - a - 1); }
  bool different(const Dim &a, const Dim &b) const { return below(a, b) || below(b, a); }
  Dim min(const Dim &a, const Dim &b) const;
  Dim max(const Dim &a, const Dim &b) const;
  /// 1 where `a < b`, else 0.
  Dim isBelow(const Dim &a, const Dim &b) const { return min(max(b - a, 0), 1); }

private:
  bool requireAtMost(const Dim &left, const Dim &right, const Reason &reason);
  bool requireEqual(const Dim &left, const Dim &right, const Reason &reason);
  bool requireBroadcast(const Dim &from, const Dim &to, const Reason &reason);
  Dim simplifyAtom(const Dim::AtomRef &atom) const;

  std::vector<Requirement> requirements;
  std::map<std::string, int64_t, std::less<>> lowerBounds;
  std::set<std::string, std::less<>> fromData;
  bool hasInherited = false;
  std::vector<Dim> nonNegatives;
  /// Each symbol or whole expression on the left is written as the one on the right.
  std::vector<std::pair<Dim, Dim>> rewrites;
};

} // namespace tinsmith::importer
