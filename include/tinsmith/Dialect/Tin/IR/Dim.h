// Integer expressions over named dimensions: the extents of tensors, and indices into them.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tinsmith::tin {

/// A polynomial with integer coefficients, in a normal form: `==` says that two expressions are
/// equal for every value of their symbols, and `!=` only that this is not proved. Its factors,
/// the atoms, are symbols and the operations that a polynomial cannot express.
class Dim {
public:
  struct Atom;
  using AtomRef = std::shared_ptr<const Atom>;
  struct Term {
    int64_t coefficient;
    /// Sorted by text, never empty.
    llvm::SmallVector<AtomRef, 2> factors;
  };

  Dim(int64_t value = 0) : offset(value) {}
  /// A named dimension: at least 0.
  static Dim symbol(llvm::StringRef name);
  /// A variable that is at least 0 and below `extent`.
  static Dim index(llvm::StringRef name, const Dim &extent);
  static Dim fromAtom(AtomRef atom);
  static Dim fromTerms(std::vector<Term> terms, int64_t constantTerm);

  bool isConstant() const { return !variableTerms; }
  std::optional<int64_t> constant() const {
    return isConstant() ? std::optional(offset) : std::nullopt;
  }
  int64_t constantTerm() const { return offset; }
  llvm::ArrayRef<Term> terms() const {
    return variableTerms ? llvm::ArrayRef<Term>(*variableTerms) : llvm::ArrayRef<Term>();
  }
  /// The atom, where the expression is exactly one.
  const Atom *asAtom() const;
  /// The name, where the expression is exactly one symbol or index variable.
  std::optional<llvm::StringRef> asSymbol() const;

  bool dependsOn(llvm::StringRef name) const;
  void forEachSymbol(llvm::function_ref<void(llvm::StringRef)> visit) const;
  /// Replaces the symbols for which `valueOf` has an answer, and simplifies.
  Dim substitute(llvm::function_ref<std::optional<Dim>(llvm::StringRef)> valueOf) const;
  Dim substitute(llvm::StringRef name, const Dim &value) const;
  /// The `c` in `c * name + rest`, where neither part depends on `name`.
  std::optional<Dim> linearCoefficient(llvm::StringRef name) const;

  std::string str() const;

  friend Dim operator+(const Dim &a, const Dim &b);
  friend Dim operator*(const Dim &a, const Dim &b);
  friend Dim operator-(const Dim &a) { return a * -1; }
  friend Dim operator-(const Dim &a, const Dim &b) { return a + -b; }
  friend bool operator==(const Dim &a, const Dim &b);
  Dim &operator+=(const Dim &other) { return *this = *this + other; }
  Dim &operator*=(const Dim &other) { return *this = *this * other; }
  friend llvm::hash_code hash_value(const Dim &dim);

private:
  int64_t offset;
  std::shared_ptr<const std::vector<Term>> variableTerms;
};

struct Dim::Atom {
  enum class Kind { Symbol, Index, FloorDiv, Min, Max, Broadcast };
  Kind kind;
  /// Of a symbol or an index variable.
  std::string name;
  /// An index variable's operand is its extent.
  std::vector<Dim> operands;
  /// How it prints, which also identifies it.
  std::string text;

  static AtomRef operation(Kind kind, std::vector<Dim> operands);
  /// The simplified result of an operation.
  static Dim apply(Kind kind, llvm::ArrayRef<Dim> operands);
  static std::optional<Kind> operationNamed(llvm::StringRef name);
  bool isVariable() const { return kind == Kind::Symbol || kind == Kind::Index; }
};

/// Divisors must not be negative. A divisor of 0 counts as 1: it only occurs beside empty tensors.
Dim floorDiv(const Dim &a, const Dim &b);
Dim ceilDiv(const Dim &a, const Dim &b);
Dim mod(const Dim &a, const Dim &b);
Dim min(const Dim &a, const Dim &b);
Dim max(const Dim &a, const Dim &b);
/// The extent that `a` and `b` broadcast to: `b` where `a` is 1, else `a`. That they do broadcast
/// is for the caller to require.
Dim broadcast(const Dim &a, const Dim &b);

/// True where it can be proved for every value of the symbols.
bool provablyNonNegative(const Dim &dim);
inline bool provablyAtMost(const Dim &a, const Dim &b) { return provablyNonNegative(b - a); }
inline bool provablyBelow(const Dim &a, const Dim &b) { return provablyNonNegative(b - a - 1); }
inline bool provablyDifferent(const Dim &a, const Dim &b) {
  return provablyBelow(a, b) || provablyBelow(b, a);
}

using Shape = llvm::SmallVector<Dim, 4>;

inline llvm::hash_code hash_value(const Shape &shape) { return llvm::hash_combine_range(shape); }
Dim product(llvm::ArrayRef<Dim> dims);
std::optional<llvm::SmallVector<int64_t>> constantShape(llvm::ArrayRef<Dim> shape);
inline Shape toShape(llvm::ArrayRef<int64_t> sizes) { return Shape(sizes.begin(), sizes.end()); }
/// The strides of a dense row-major tensor.
Shape denseStrides(llvm::ArrayRef<Dim> shape);
Dim linearize(llvm::ArrayRef<Dim> index, llvm::ArrayRef<Dim> strides);
/// The index of the element at `position`, in row-major order.
Shape delinearize(const Dim &position, llvm::ArrayRef<Dim> shape);
/// Such as "[batch, 3, 224, 224]".
std::string str(llvm::ArrayRef<Dim> dims);

} // namespace tinsmith::tin
