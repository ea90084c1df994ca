// Division, minimum and maximum of dimension expressions, and the proofs that simplify them.
#include "tinsmith/Dialect/Tin/IR/Dim.h"

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <map>
#include <numeric>

using namespace mlir;

namespace tinsmith::tin {
namespace {

using Atom = Dim::Atom;
using Kind = Dim::Atom::Kind;
using Term = Dim::Term;

/// Proves inequalities by replacing one atom at a time with a bound on it.
class Prover {
public:
  bool nonNegative(const Dim &dim) {
    if (dim.isConstant())
      return dim.constantTerm() >= 0;
    if (--steps < 0 || hasHugeCoefficient(dim))
      return false;
    if (dim.constantTerm() >= 0 && llvm::all_of(dim.terms(), [&](const Term &term) {
          return term.coefficient > 0 && factorsNonNegative(term);
        }))
      return true;
    // Operations first: their bounds mention index variables, which may then cancel.
    for (bool wantIndex : {false, true})
      for (const Term &term : dim.terms())
        for (auto [position, atom] : llvm::enumerate(term.factors)) {
          bool isBoundedIndex = atom->kind == Kind::Index && term.coefficient < 0;
          if (wantIndex ? isBoundedIndex : !atom->isVariable())
            return nonNegativeWithout(dim, term, position);
        }
    return false;
  }

private:
  /// Beyond this, the products in a proof could wrap.
  static bool hasHugeCoefficient(const Dim &dim) {
    auto isHuge = [](int64_t value) { return value > (1LL << 44) || value < -(1LL << 44); };
    return isHuge(dim.constantTerm()) ||
           llvm::any_of(dim.terms(), [&](const Term &term) { return isHuge(term.coefficient); });
  }

  bool atomNonNegative(const Atom &atom) {
    auto holds = [&](const Dim &operand) { return nonNegative(operand); };
    switch (atom.kind) {
    case Kind::FloorDiv:
      return holds(atom.operands[0]);
    case Kind::Min:
      return llvm::all_of(atom.operands, holds);
    case Kind::Max:
      return llvm::any_of(atom.operands, holds);
    default:
      return true;
    }
  }

  bool factorsNonNegative(const Term &term) {
    return llvm::all_of(term.factors,
                        [&](const Dim::AtomRef &atom) { return atomNonNegative(*atom); });
  }

  bool nonNegativeWithout(const Dim &dim, const Term &term, size_t position) {
    const Atom &atom = *term.factors[position];
    Term others = term;
    others.factors.erase(others.factors.begin() + position);
    if (!factorsNonNegative(others))
      return false;
    Dim weight = Dim::fromTerms({others}, 0);
    Dim rest = dim - Dim::fromTerms({term}, 0);
    bool needsLowerBound = term.coefficient > 0;
    auto holdsWith = [&](const Dim &bound) { return nonNegative(rest + weight * bound); };

    if (atom.kind == Kind::Index)
      return holdsWith(atom.operands[0] - 1);
    if (atom.kind == Kind::FloorDiv) {
      std::optional<int64_t> divisor = atom.operands[1].constant();
      if (divisor && llvm::isInt<32>(*divisor) && !hasHugeCoefficient(rest * *divisor)) {
        Dim scaled = atom.operands[0] - (needsLowerBound ? *divisor - 1 : 0);
        // An integer whose multiple exceeds minus the divisor is at least 0.
        if (nonNegative(rest * *divisor + weight * scaled + (*divisor - 1)))
          return true;
      }
      return needsLowerBound && atomNonNegative(atom) && holdsWith(0);
    }
    bool eachOperandBounds = atom.kind == (needsLowerBound ? Kind::Max : Kind::Min);
    return eachOperandBounds ? llvm::any_of(atom.operands, holdsWith)
                             : llvm::all_of(atom.operands, holdsWith);
  }

  int steps = 200;
};

struct Division {
  Dim quotient, remainder;
};

std::optional<Term> divideTerm(const Term &dividend, const Term &divisor) {
  if (divisor.coefficient <= 0 || dividend.coefficient % divisor.coefficient != 0)
    return std::nullopt;
  Term quotient{dividend.coefficient / divisor.coefficient, dividend.factors};
  for (const Dim::AtomRef &atom : divisor.factors) {
    auto *match = find_if(quotient.factors, [&](auto &other) { return other->text == atom->text; });
    if (match == quotient.factors.end())
      return std::nullopt;
    quotient.factors.erase(match);
  }
  return quotient;
}

/// Takes out the multiples of the divisor that show term by term.
Division dividePolynomial(const Dim &dividend, const Dim &divisor) {
  Term leading = divisor.isConstant() ? Term{*divisor.constant(), {}} : divisor.terms().front();
  Division division{0, dividend};
  for (bool progress = true; progress;) {
    progress = false;
    for (const Term &term : division.remainder.terms())
      if (std::optional<Term> part = divideTerm(term, leading)) {
        Dim step = Dim::fromTerms({*part}, 0);
        division = {division.quotient + step, division.remainder - step * divisor};
        progress = true;
        break;
      }
  }
  if (std::optional<int64_t> value = divisor.constant()) {
    int64_t whole = llvm::divideFloorSigned(division.remainder.constantTerm(), *value);
    division = {division.quotient + whole, division.remainder - Dim(whole) * *value};
  }
  return division;
}

bool provablyWithin(const Dim &value, const Dim &limit) {
  return value == 0 || (provablyNonNegative(value) && provablyBelow(value, limit));
}

/// The part of a division by a constant that is left once whole multiples are gone.
Dim divideRemainder(const Dim &remainder, int64_t divisor) {
  // floordiv(g*a + b, g*c) is floordiv(a, c) where 0 <= b < g.
  for (const Term &term : remainder.terms()) {
    int64_t factor = std::gcd(term.coefficient, divisor);
    if (factor == 1)
      continue;
    Division inner = dividePolynomial(remainder, factor);
    if (provablyWithin(inner.remainder, factor))
      return floorDiv(inner.quotient, divisor / factor);
  }
  // floordiv(floordiv(a, b) + c, d) is floordiv(a + b*c, b*d).
  Dim variablePart = remainder - remainder.constantTerm();
  const Atom *atom = variablePart.asAtom();
  if (atom && atom->kind == Kind::FloorDiv && atom->operands[1].isConstant() &&
      llvm::isInt<32>(*atom->operands[1].constant()) && llvm::isInt<32>(divisor))
    return floorDiv(atom->operands[0] + atom->operands[1] * remainder.constantTerm(),
                    atom->operands[1] * divisor);
  return Dim::fromAtom(Atom::operation(Kind::FloorDiv, {remainder, divisor}));
}

/// An associative, commutative and idempotent operation over its distinct operands.
Dim flatOperation(Kind kind, ArrayRef<Dim> sides) {
  std::map<std::string, Dim> byText;
  for (const Dim &side : sides) {
    const Atom *atom = side.asAtom();
    for (const Dim &operand : atom && atom->kind == kind ? ArrayRef(atom->operands) : side)
      byText.try_emplace(operand.str(), operand);
  }
  auto operands = llvm::make_second_range(byText);
  if (byText.size() == 1)
    return *operands.begin();
  return Dim::fromAtom(Atom::operation(kind, {operands.begin(), operands.end()}));
}

/// A broadcast of extents is only made where none of them has this property.
bool provablyNotOne(const Dim &extent) {
  const Atom *atom = extent.asAtom();
  bool isOpen = atom && (atom->kind == Kind::Symbol || atom->kind == Kind::Broadcast);
  return !isOpen && provablyDifferent(extent, 1);
}

Dim broadcastAll(ArrayRef<Dim> extents) {
  Shape open;
  for (const Dim &extent : extents) {
    if (provablyNotOne(extent))
      return extent;
    if (extent != 1)
      open.push_back(extent);
  }
  return open.empty() ? 1 : open.size() == 1 ? open.front() : flatOperation(Kind::Broadcast, open);
}

} // namespace

bool provablyNonNegative(const Dim &dim) { return Prover().nonNegative(dim); }

Dim floorDiv(const Dim &a, const Dim &b) {
  if (b.isConstant() && *b.constant() <= 1)
    return a;
  if (a.isConstant() && b.isConstant())
    return llvm::divideFloorSigned(*a.constant(), *b.constant());
  if (provablyWithin(a, b))
    return 0;
  auto [quotient, remainder] = dividePolynomial(a, b);
  if (provablyWithin(remainder, b))
    return quotient;
  if (b.isConstant())
    return quotient + divideRemainder(remainder, *b.constant());
  return Dim::fromAtom(Atom::operation(Kind::FloorDiv, {a, b}));
}

Dim ceilDiv(const Dim &a, const Dim &b) {
  if (a.isConstant() && b.isConstant() && *b.constant() > 1)
    return llvm::divideCeilSigned(*a.constant(), *b.constant());
  return floorDiv(a + b - 1, b);
}

Dim mod(const Dim &a, const Dim &b) { return a - floorDiv(a, b) * b; }

Dim min(const Dim &a, const Dim &b) {
  if (a.isConstant() && b.isConstant())
    return std::min(*a.constant(), *b.constant());
  if (provablyAtMost(a, b))
    return a;
  return provablyAtMost(b, a) ? b : flatOperation(Kind::Min, {a, b});
}

Dim max(const Dim &a, const Dim &b) {
  if (a.isConstant() && b.isConstant())
    return std::max(*a.constant(), *b.constant());
  if (provablyAtMost(b, a))
    return a;
  return provablyAtMost(a, b) ? b : flatOperation(Kind::Max, {a, b});
}

Dim broadcast(const Dim &a, const Dim &b) {
  if (a == 1 || a == b)
    return b;
  return b == 1 ? a : broadcastAll({a, b});
}

Dim Dim::Atom::apply(Kind kind, ArrayRef<Dim> operands) {
  if (kind == Kind::Broadcast)
    return broadcastAll(operands);
  Dim (*combine)(const Dim &, const Dim &) = kind == Kind::FloorDiv ? floorDiv
                                             : kind == Kind::Min    ? min
                                                                    : max;
  return std::accumulate(operands.begin() + 1, operands.end(), operands.front(), combine);
}

} // namespace tinsmith::tin
