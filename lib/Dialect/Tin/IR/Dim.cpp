// The polynomial normal form of dimension expressions.
#include "tinsmith/Dialect/Tin/IR/Dim.h"

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <algorithm>

using namespace mlir;

namespace tinsmith::tin {
namespace {

using Kind = Dim::Atom::Kind;

constexpr std::pair<Kind, StringLiteral> kOperationNames[] = {{Kind::FloorDiv, "floordiv"},
                                                              {Kind::Min, "min"},
                                                              {Kind::Max, "max"},
                                                              {Kind::Broadcast, "broadcast"}};

// Shape arithmetic in models wraps, as the int64 tensors that it stands for do.
int64_t wrappingAdd(int64_t a, int64_t b) { return int64_t(uint64_t(a) + uint64_t(b)); }
int64_t wrappingMul(int64_t a, int64_t b) { return int64_t(uint64_t(a) * uint64_t(b)); }

bool atomBefore(const Dim::AtomRef &a, const Dim::AtomRef &b) { return a->text < b->text; }

/// Higher degrees first, so that the first term leads in polynomial division.
int compareFactors(const Dim::Term &a, const Dim::Term &b) {
  if (a.factors.size() != b.factors.size())
    return a.factors.size() > b.factors.size() ? -1 : 1;
  for (auto [left, right] : zip_equal(a.factors, b.factors))
    if (int order = left == right ? 0 : left->text.compare(right->text))
      return order;
  return 0;
}

std::string symbolText(StringRef name) {
  bool isPlain = !name.empty() && !llvm::isDigit(name.front()) &&
                 llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
  if (isPlain)
    return name.str();
  std::string text = "\"";
  llvm::raw_string_ostream stream(text);
  llvm::printEscapedString(name, stream);
  return text + '"';
}

std::string commaSeparated(ArrayRef<Dim> dims) {
  return join(map_range(dims, [](const Dim &dim) { return dim.str(); }), ", ");
}

} // namespace

Dim::AtomRef Dim::Atom::operation(Kind kind, std::vector<Dim> operands) {
  StringRef name =
      find_if(kOperationNames, [&](auto entry) { return entry.first == kind; })->second;
  std::string text = name.str() + "(" + commaSeparated(operands) + ")";
  return std::make_shared<Atom>(Atom{kind, "", std::move(operands), std::move(text)});
}

std::optional<Kind> Dim::Atom::operationNamed(StringRef name) {
  for (auto [kind, known] : kOperationNames)
    if (name == known)
      return kind;
  return std::nullopt;
}

Dim Dim::symbol(StringRef name) {
  return fromAtom(std::make_shared<Atom>(Atom{Kind::Symbol, name.str(), {}, symbolText(name)}));
}

Dim Dim::index(StringRef name, const Dim &extent) {
  if (extent == 1)
    return 0;
  return fromAtom(std::make_shared<Atom>(Atom{Kind::Index, name.str(), {extent}, name.str()}));
}

Dim Dim::fromAtom(AtomRef atom) { return fromTerms({Term{1, {std::move(atom)}}}, 0); }

Dim Dim::fromTerms(std::vector<Term> terms, int64_t constantTerm) {
  llvm::sort(terms, [](const Term &a, const Term &b) { return compareFactors(a, b) < 0; });
  std::vector<Term> merged;
  for (Term &term : terms) {
    if (term.factors.empty())
      constantTerm = wrappingAdd(constantTerm, term.coefficient);
    else if (!merged.empty() && compareFactors(merged.back(), term) == 0)
      merged.back().coefficient = wrappingAdd(merged.back().coefficient, term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  std::erase_if(merged, [](const Term &term) { return term.coefficient == 0; });
  Dim result(constantTerm);
  if (!merged.empty())
    result.variableTerms = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

const Dim::Atom *Dim::asAtom() const {
  if (offset != 0 || terms().size() != 1)
    return nullptr;
  const Term &term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

std::optional<StringRef> Dim::asSymbol() const {
  const Atom *atom = asAtom();
  return atom && atom->isVariable() ? std::optional<StringRef>(atom->name) : std::nullopt;
}

void Dim::forEachSymbol(function_ref<void(StringRef)> visit) const {
  for (const Term &term : terms())
    for (const AtomRef &atom : term.factors) {
      if (atom->isVariable())
        visit(atom->name);
      else
        for (const Dim &operand : atom->operands)
          operand.forEachSymbol(visit);
    }
}

bool Dim::dependsOn(StringRef name) const {
  bool found = false;
  forEachSymbol([&](StringRef symbol) { found |= symbol == name; });
  return found;
}

Dim Dim::substitute(function_ref<std::optional<Dim>(StringRef)> valueOf) const {
  Dim sum = offset;
  for (const Term &term : terms()) {
    Dim value = term.coefficient;
    for (const AtomRef &atom : term.factors) {
      if (atom->isVariable()) {
        std::optional<Dim> replacement = valueOf(atom->name);
        value *= replacement ? *replacement : fromAtom(atom);
        continue;
      }
      std::vector<Dim> operands;
      for (const Dim &operand : atom->operands)
        operands.push_back(operand.substitute(valueOf));
      value *= operands == atom->operands ? fromAtom(atom) : Atom::apply(atom->kind, operands);
    }
    sum += value;
  }
  return sum;
}

Dim Dim::substitute(StringRef name, const Dim &value) const {
  return substitute(
      [&](StringRef symbol) { return symbol == name ? std::optional(value) : std::nullopt; });
}

std::optional<Dim> Dim::linearCoefficient(StringRef name) const {
  std::vector<Term> coefficient;
  for (const Term &term : terms()) {
    Term rest{term.coefficient, {}};
    for (const AtomRef &atom : term.factors) {
      if (atom->isVariable() && atom->name == name)
        continue;
      if (llvm::any_of(atom->operands, [&](const Dim &operand) { return operand.dependsOn(name); }))
        return std::nullopt;
      rest.factors.push_back(atom);
    }
    size_t degree = term.factors.size() - rest.factors.size();
    if (degree > 1)
      return std::nullopt;
    if (degree == 1)
      coefficient.push_back(std::move(rest));
  }
  return fromTerms(std::move(coefficient), 0);
}

std::string Dim::str() const {
  std::string text;
  auto append = [&](int64_t coefficient, ArrayRef<AtomRef> factors) {
    bool isNegative = coefficient < 0;
    text += text.empty() ? (isNegative ? "-" : "") : (isNegative ? " - " : " + ");
    uint64_t magnitude = isNegative ? -uint64_t(coefficient) : uint64_t(coefficient);
    llvm::ListSeparator times("*");
    if (magnitude != 1 || factors.empty())
      text += StringRef(times).str() + llvm::utostr(magnitude);
    for (const AtomRef &atom : factors)
      text += StringRef(times).str() + atom->text;
  };
  for (const Term &term : terms())
    append(term.coefficient, term.factors);
  if (offset != 0 || text.empty())
    append(offset, {});
  return text;
}

Dim operator+(const Dim &a, const Dim &b) {
  int64_t offset = wrappingAdd(a.offset, b.offset);
  if (a.isConstant() || b.isConstant()) {
    Dim sum = a.isConstant() ? b : a;
    sum.offset = offset;
    return sum;
  }
  std::vector<Dim::Term> terms = a.terms().vec();
  append_range(terms, b.terms());
  return Dim::fromTerms(std::move(terms), offset);
}

Dim operator*(const Dim &a, const Dim &b) {
  int64_t offset = wrappingMul(a.offset, b.offset);
  if (a.isConstant() && b.isConstant())
    return offset;
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  std::vector<Dim::Term> terms;
  auto addScaled = [&](const Dim &dim, int64_t scale) {
    if (scale != 0)
      for (const Dim::Term &term : dim.terms())
        terms.push_back({wrappingMul(term.coefficient, scale), term.factors});
  };
  addScaled(a, b.offset);
  addScaled(b, a.offset);
  for (const Dim::Term &left : a.terms())
    for (const Dim::Term &right : b.terms()) {
      Dim::Term term{wrappingMul(left.coefficient, right.coefficient), {}};
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), atomBefore);
      terms.push_back(std::move(term));
    }
  return Dim::fromTerms(std::move(terms), offset);
}

bool operator==(const Dim &a, const Dim &b) {
  return a.offset == b.offset &&
         std::ranges::equal(a.terms(), b.terms(), [](const Dim::Term &x, const Dim::Term &y) {
           return x.coefficient == y.coefficient && compareFactors(x, y) == 0;
         });
}

llvm::hash_code hash_value(const Dim &dim) {
  llvm::hash_code hash = llvm::hash_value(dim.offset);
  for (const Dim::Term &term : dim.terms())
    for (const Dim::AtomRef &atom : term.factors)
      hash = llvm::hash_combine(hash, term.coefficient, atom->text);
  return hash;
}

Dim product(ArrayRef<Dim> dims) {
  Dim result = 1;
  for (const Dim &dim : dims)
    result *= dim;
  return result;
}

std::optional<SmallVector<int64_t>> constantShape(ArrayRef<Dim> shape) {
  SmallVector<int64_t> sizes;
  for (const Dim &dim : shape) {
    if (!dim.isConstant())
      return std::nullopt;
    sizes.push_back(*dim.constant());
  }
  return sizes;
}

Shape denseStrides(ArrayRef<Dim> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Dim linearize(ArrayRef<Dim> index, ArrayRef<Dim> strides) {
  Dim position = 0;
  for (auto [coordinate, stride] : zip_equal(index, strides))
    position += coordinate * stride;
  return position;
}

Shape delinearize(const Dim &position, ArrayRef<Dim> shape) {
  Shape index(shape.size(), 0);
  // The outermost axis that is not 1 takes what is left, with no division.
  size_t outermost = find_if(shape, [](const Dim &extent) { return extent != 1; }) - shape.begin();
  Dim rest = position;
  for (size_t axis = shape.size(); axis-- > outermost;) {
    Dim quotient = axis == outermost ? 0 : floorDiv(rest, shape[axis]);
    index[axis] = rest - quotient * shape[axis];
    rest = quotient;
  }
  return index;
}

std::string str(ArrayRef<Dim> dims) { return "[" + commaSeparated(dims) + "]"; }

} // namespace tinsmith::tin
