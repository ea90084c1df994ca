// Records relations between dimensions, and simplifies expressions with them.
#include "Facts.h"

#include "tinsmith/Conversion/Refusal.h"
#include "tinsmith/Dialect/Tin/IR/DimNames.h"

using namespace mlir;

namespace tinsmith::importer {
namespace {

using tin::Relation;
using AtomKind = Dim::Atom::Kind;

/// Reads `dim >= 0` as `symbol >= bound`, looking through divisions by constants.
std::optional<std::pair<Dim, int64_t>> asLowerBound(const Dim &dim) {
  if (dim.terms().size() != 1)
    return std::nullopt;
  const Dim::Term &term = dim.terms().front();
  if (term.coefficient < 0 || term.factors.size() != 1 || !llvm::isInt<32>(dim.constantTerm()))
    return std::nullopt;
  int64_t bound = llvm::divideCeilSigned(-dim.constantTerm(), term.coefficient);
  const Dim::Atom &atom = *term.factors.front();
  if (atom.kind == AtomKind::Symbol)
    return std::pair(Dim::symbol(atom.name), bound);
  if (atom.kind == AtomKind::FloorDiv &&
      llvm::isInt<31>(atom.operands[1].constant().value_or(INT64_MAX)))
    return asLowerBound(atom.operands[0] - atom.operands[1] * bound);
  return std::nullopt;
}

/// Braces in a model's names must not read as the message's placeholders.
std::string plainText(std::string text) {
  std::ranges::replace(text, '{', '(');
  std::ranges::replace(text, '}', ')');
  return text;
}

std::string describe(Relation relation, const Dim &left, const Dim &right) {
  std::string a = plainText(left.str()), b = plainText(right.str());
  if (left.isConstant() && relation != Relation::BroadcastsTo)
    return sentence(b, relation == Relation::AtMost ? " must be at least " : " must be ", a,
                    ", but it is {1}");
  StringRef verb = relation == Relation::AtMost  ? " must be at most "
                   : relation == Relation::Equal ? " must be "
                                                 : " must be 1 or ";
  return sentence(a, verb, b,
                  right.isConstant() ? ", but it is {0}" : ", but they are {0} and {1}");
}

bool isBetweenAliases(const std::pair<Dim, Dim> &rewrite) {
  std::optional<StringRef> from = rewrite.first.asSymbol(), to = rewrite.second.asSymbol();
  return from && to && tin::declaredName(*from) == tin::declaredName(*to);
}

} // namespace

bool Facts::require(Relation relation, const Dim &left, const Dim &right, const Reason &reason) {
  Dim a = simplify(left), b = simplify(right);
  if (a == b)
    return true;
  switch (relation) {
  case Relation::AtMost:
    return requireAtMost(a, b, reason);
  case Relation::Equal:
    return requireEqual(a, b, reason);
  case Relation::BroadcastsTo:
    return requireBroadcast(a, b, reason);
  }
  return false;
}

void Facts::requireZero(const Dim &fault, const Reason &reason) {
  requirements.push_back({Relation::Equal, fault, 0, reason, /*showsValues=*/false});
  rewrites.emplace_back(fault, 0);
  rewrites.emplace_back(1 - fault, 1);
}

bool Facts::comesFromData(const Dim &dim) const {
  bool found = false;
  dim.forEachSymbol([&](StringRef name) { found |= fromData.contains(name); });
  return found;
}

Facts Facts::forCallee() const {
  Facts inner = *this;
  inner.hasInherited = size() > 0;
  inner.requirements.clear();
  return inner;
}

Facts Facts::aboutInputs() const {
  if (fromData.empty())
    return *this;
  Facts early;
  for (const auto &[relation, left, right, reason, showsValues] : requirements)
    if (showsValues && !comesFromData(left) && !comesFromData(right))
      (void)early.require(relation, left, right, reason);
  return early;
}

bool Facts::requireAtMost(const Dim &left, const Dim &right, const Reason &reason) {
  if (atMost(left, right))
    return true;
  if (below(right, left))
    return false;
  auto bound = asLowerBound(right - left);
  if (!bound) {
    nonNegatives.push_back(right - left);
    requirements.push_back({Relation::AtMost, left, right, reason});
    return true;
  }
  auto [symbol, least] = *bound;
  int64_t &known = lowerBounds[symbol.asSymbol()->str()];
  if (least <= known)
    return true;
  // Each stage of a network asks for a larger input than the one before; the last says it all.
  std::erase_if(requirements, [&](const Requirement &weaker) {
    return weaker.relation == Relation::AtMost && weaker.left == known && weaker.right == symbol;
  });
  known = least;
  requirements.push_back({Relation::AtMost, least, symbol, reason});
  return true;
}

bool Facts::requireEqual(const Dim &left, const Dim &right, const Reason &reason) {
  if (different(left, right))
    return false;
  // `min(a, b) == a` says `a <= b`.
  for (auto [whole, part] : {std::pair(left, right), std::pair(right, left)}) {
    const Dim::Atom *atom = whole.asAtom();
    if (atom && (atom->kind == AtomKind::Min || atom->kind == AtomKind::Max) &&
        llvm::is_contained(atom->operands, part))
      return llvm::all_of(atom->operands, [&](const Dim &other) {
        return atom->kind == AtomKind::Min ? requireAtMost(part, other, reason)
                                           : requireAtMost(other, part, reason);
      });
  }
  requirements.push_back({Relation::Equal, left, right, reason});
  auto isDefinedBy = [](const Dim &symbol, const Dim &value) {
    return symbol.asSymbol() && !value.dependsOn(*symbol.asSymbol());
  };
  auto cost = [](const Dim &dim) { return dim.isConstant() ? 0 : dim.str().size(); };
  bool keepsLeft =
      isDefinedBy(right, left) || (!isDefinedBy(left, right) && cost(left) <= cost(right));
  // An alias gives way to its name.
  if (isBetweenAliases({left, right}))
    keepsLeft = tin::declaredName(*right.asSymbol()) != *right.asSymbol();
  // What the inputs fix is never written in terms of what comes later.
  if (comesFromData(left) != comesFromData(right))
    keepsLeft = comesFromData(right);
  rewrites.emplace_back(keepsLeft ? right : left, keepsLeft ? left : right);
  return true;
}

bool Facts::requireBroadcast(const Dim &from, const Dim &to, const Reason &reason) {
  if (from == 1)
    return true;
  if (different(from, 1) || to == 1)
    return requireEqual(to, from, reason);
  if (llvm::none_of(requirements, [&](const Requirement &known) {
        return known.relation == Relation::BroadcastsTo && known.left == from && known.right == to;
      }))
    requirements.push_back({Relation::BroadcastsTo, from, to, reason});
  return true;
}

Dim Facts::withEqualAliases(const Dim &dim) const {
  Dim result = dim;
  for (const auto &[from, to] : llvm::make_filter_range(rewrites, isBetweenAliases))
    if (result.dependsOn(*from.asSymbol()))
      result = result.substitute(*from.asSymbol(), to);
  return result;
}

bool Facts::equatesAliases() const { return llvm::any_of(rewrites, isBetweenAliases); }

void Facts::emit(OpBuilder &builder) const {
  for (const auto &[relation, left, right, reason, showsValues] : requirements)
    tin::RequireOp::create(builder, reason.location, relation, Shape{left, right},
                           plainText(reason.text) +
                               (showsValues ? ", so " + describe(relation, left, right) : ""));
}

Dim Facts::simplifyAtom(const Dim::AtomRef &atom) const {
  if (atom->isVariable())
    return Dim::fromAtom(atom);
  Shape operands = simplify(atom->operands);
  if (atom->kind != AtomKind::Min && atom->kind != AtomKind::Max)
    return llvm::equal(operands, atom->operands) ? Dim::fromAtom(atom)
                                                 : Dim::Atom::apply(atom->kind, operands);
  Dim result = operands.front();
  for (const Dim &operand : llvm::drop_begin(operands))
    result = atom->kind == AtomKind::Min ? min(result, operand) : max(result, operand);
  return result;
}

Dim Facts::simplify(const Dim &dim) const {
  if (dim.isConstant() || size() == 0)
    return dim;
  Dim result = dim.constantTerm();
  for (const Dim::Term &term : dim.terms()) {
    Dim value = term.coefficient;
    for (const Dim::AtomRef &atom : term.factors)
      value *= simplifyAtom(atom);
    result += value;
  }
  for (const auto &[from, to] : rewrites) {
    if (result == from)
      result = to;
    else if (from.asSymbol() && result.dependsOn(*from.asSymbol()))
      result = result.substitute(*from.asSymbol(), to);
  }
  return result;
}

Shape Facts::simplify(ArrayRef<Dim> dims) const {
  return llvm::map_to_vector<4>(dims, [&](const Dim &dim) { return simplify(dim); });
}

/// How many terms there are at most once each symbol is a sum of two.
static double expandedTerms(const Dim &dim) {
  double count = 0;
  for (const Dim::Term &term : dim.terms()) {
    count += std::ldexp(1.0, int(term.factors.size()));
    for (const auto &atom : term.factors)
      for (const Dim &operand : atom->operands)
        count += expandedTerms(operand);
  }
  return count;
}

bool Facts::nonNegative(const Dim &dim) const {
  // What is too costly to prove is checked in the run.
  constexpr double kMostTerms = 1 << 14;
  if (dim.isConstant())
    return dim.constantTerm() >= 0;
  auto fromLowerBound = [&](StringRef name) -> std::optional<Dim> {
    auto bound = lowerBounds.find(name);
    return bound == lowerBounds.end() ? std::nullopt
                                      : std::optional(Dim::symbol(name) + bound->second);
  };
  return provablyNonNegative(dim) ||
         (!lowerBounds.empty() && expandedTerms(dim) <= kMostTerms &&
          provablyNonNegative(dim.substitute(fromLowerBound))) ||
         llvm::any_of(nonNegatives, [&](const Dim &known) { return provablyAtMost(known, dim); });
}

Dim Facts::min(const Dim &a, const Dim &b) const {
  if (a.isConstant() && b.isConstant())
    return tin::min(a, b);
  return atMost(a, b) ? a : atMost(b, a) ? b : tin::min(a, b);
}

Dim Facts::max(const Dim &a, const Dim &b) const {
  if (a.isConstant() && b.isConstant())
    return tin::max(a, b);
  return atMost(b, a) ? a : atMost(a, b) ? b : tin::max(a, b);
}

} // namespace tinsmith::importer
