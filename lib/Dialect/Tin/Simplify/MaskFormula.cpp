// Reads a mask as a formula in the distance of a key from its query.
#include "MaskFormula.h"

#include "tinsmith/Dialect/Tin/IR/HiddenKeys.h"
#include "tinsmith/Dialect/Tin/Interpreter/Interpreter.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

using MaskTerm = MaskFormula::Term;

/// A window has two, and exporters spell some twice.
constexpr size_t kMostDiagonals = 4;

bool variesWith(ArrayRef<Dim> index, const Dim &variable) {
  std::optional<StringRef> name = variable.asSymbol();
  return name && llvm::any_of(index, [&](const Dim &x) { return x.dependsOn(*name); });
}

bool isNumber(const MaskTerm *term) { return term->kind == MaskTerm::Kind::Number; }

/// Whether it is taken from a table, such as one of position biases, whose numbers all vanish
/// beside `HiddenKeys::kAbsorbing`.
bool isModerate(const MaskTerm *term) {
  constexpr double kLargest = 1e20;
  Operation *op = term->tensor.tensor ? term->tensor.tensor.getDefiningOp() : nullptr;
  while (isa_and_present<ViewOp, GatherOp>(op))
    op = op->getOperand(0).getDefiningOp();
  std::optional<Array> table = op ? Array::ofConstant(op->getResult(0)) : std::nullopt;
  return table && llvm::all_of(llvm::seq(table->size()),
                               [&](int64_t i) { return std::abs(table->getFloat(i)) < kLargest; });
}

/// Whether all matrices are equal, and each is the same along each of its diagonals.
bool dependsOnlyOnDistance(const Array &array) {
  int64_t size = elementBytes(array.elementType()), row = array.shape().back() * size;
  int64_t matrix = array.shape().end()[-2] * row;
  const std::byte *bytes = array.bytes();
  for (int64_t at = row; at < matrix; at += row)
    if (std::memcmp(bytes + at + size, bytes + at - row, row - size) != 0)
      return false;
  return std::memcmp(bytes, bytes + matrix, array.byteSize() - matrix) == 0;
}

} // namespace

MaskFormula::MaskFormula(GraphBuilder &graph, Value mask, Dim keys)
    : graph(graph), keys(std::move(keys)), shape(shapeOf(mask)), variables(anyIndex(shape)) {
  if (shape.size() >= 2 && product(shape) != 0)
    root = read({mask, variables});
  if (found.size() > kMostDiagonals)
    root = nullptr;
}

const MaskTerm *MaskFormula::read(const Position &at) {
  if (--steps < 0)
    return nullptr;
  auto [tensor, index] = sourceOf(at);
  // A broadcast from all of the keys repeats none.
  llvm::replace(index, variables.back() * min(keys - 1, 1), variables.back());
  Type element = elementTypeOf(tensor);
  if (std::optional<double> value = uniformValue(tensor);
      value && (isa<FloatType>(element) || std::abs(*value) <= INT32_MAX))
    return number(*value, element);
  Operation *op = tensor.getDefiningOp();
  if (!op || !variesWith(index, variables.end()[-2]) || !variesWith(index, variables.back()))
    return readWhole(at);

  const Term *term = nullptr;
  if (isa<LessOp, LessEqualOp>(op))
    term = readComparison(op, index);
  else if (std::optional<Array> array = Array::ofConstant(tensor))
    term = readBands(*array, index);
  else if (auto scatter = dyn_cast<ScatterOp>(op); scatter && replacesAllRows(scatter))
    term = read({scatter.getUpdates(), index});
  if (term || !isa<ElementwiseOp>(op))
    return term ? term : readWhole(at);

  Term parts{.kind = Term::Kind::Select, .element = element};
  if (!isa<SelectOp>(op))
    parts = {.kind = Term::Kind::Elementwise, .element = element, .op = op};
  for (Value operand : op->getOperands())
    if (!parts.operands.emplace_back(read({operand, index})))
      return nullptr;
  return simplified(std::move(parts));
}

const MaskTerm *MaskFormula::readComparison(Operation *op, const Shape &index) {
  std::optional<Dim> lower = integerAt({op->getOperand(0), index});
  std::optional<Dim> higher = integerAt({op->getOperand(1), index});
  if (!lower || !higher)
    return nullptr;
  // The comparison holds where this is not negative.
  Dim room = *higher - *lower - int64_t(isa<LessOp>(op));
  Dim distance = variables.back() - variables.end()[-2];
  Type flag = graph.builder.getI1Type();
  if (isFixed(room + distance))
    return upTo(room + distance, number(1, flag), number(0, flag));
  if (isFixed(distance - room))
    return upTo(distance - room - 1, number(0, flag), number(1, flag));
  return nullptr;
}

const MaskTerm *MaskFormula::readBands(const Array &array, const Shape &index) {
  if (index.size() < 2 || array.size() == 0 || !dependsOnlyOnDistance(array))
    return nullptr;
  Dim shift = variables.back() - variables.end()[-2] - (index.back() - index.end()[-2]);
  if (!isFixed(shift))
    return nullptr;
  int64_t rows = array.shape().end()[-2], columns = array.shape().back();
  auto at = [&](int64_t distance) {
    return array.getFloat(distance < 0 ? -distance * columns : distance);
  };
  // Too many bands, as in a bias, leave the constant whole.
  SmallVector<int64_t> ends;
  for (int64_t distance = 1 - rows; distance < columns; ++distance) {
    if (!isa<FloatType>(array.elementType()) && std::abs(at(distance)) > INT32_MAX)
      return nullptr;
    if (distance + 1 < columns && at(distance) != at(distance + 1))
      ends.push_back(distance);
  }
  if (ends.size() > 2)
    return nullptr;
  const Term *term = number(at(columns - 1), array.elementType());
  for (int64_t end : llvm::reverse(ends))
    term = upTo(shift + end, number(at(end), array.elementType()), term);
  return term;
}

/// The mask's axis that a coordinate steps along, perhaps through a broadcast of an `extent` that
/// may be 1 in the run.
std::optional<size_t> MaskFormula::axisOf(const Dim &coordinate, const Dim &extent) const {
  for (auto [axis, variable] : llvm::enumerate(variables))
    if (!isFixed(variable) && !isFixed(coordinate) &&
        (isFixed(coordinate - variable) || coordinate == variable * min(extent - 1, 1)))
      return axis;
  return std::nullopt;
}

/// Takes the earliest tensor among the views that a slice and a reshape line up with the mask.
const MaskTerm *MaskFormula::readWhole(Position at) {
  auto linesUp = [&](const Position &x) {
    std::optional<size_t> before;
    return llvm::all_of_zip(x.index, shapeOf(x.tensor), [&](const Dim &place, const Dim &extent) {
      std::optional<size_t> axis = axisOf(place, extent);
      return isFixed(place) || std::exchange(before, axis) < axis;
    });
  };
  Term term{.kind = Term::Kind::Tensor, .element = elementTypeOf(at.tensor)};
  for (;;) {
    if (linesUp(at))
      term.tensor = at;
    auto view = at.tensor.getDefiningOp<ViewOp>();
    if (!view)
      return term.tensor.tensor ? intern(std::move(term)) : nullptr;
    at = {view->getOperand(0), view.getOperandIndex(at.index)};
  }
}

const MaskTerm *MaskFormula::specialize(const Term *term, unsigned outcomes) {
  if (term->kind == Term::Kind::UpToDiagonal)
    return number(outcomes >> term->diagonal & 1, term->element);
  if (term->operands.empty())
    return term;
  Term copy = *term;
  for (const Term *&operand : copy.operands)
    operand = specialize(operand, outcomes);
  return simplified(std::move(copy));
}

const MaskTerm *MaskFormula::intern(Term term) {
  auto isSame = [&](const Term &x) {
    return x.kind == term.kind && x.element == term.element && x.number == term.number &&
           x.tensor == term.tensor && x.diagonal == term.diagonal && x.operands == term.operands &&
           (!x.op || (x.op->getName() == term.op->getName() &&
                      x.op->getAttrDictionary() == term.op->getAttrDictionary()));
  };
  auto known = llvm::find_if(terms, isSame);
  return known != terms.end() ? &*known : &terms.emplace_back(std::move(term));
}

const MaskTerm *MaskFormula::number(double value, Type element) {
  return intern({.kind = Term::Kind::Number, .element = element, .number = value});
}

const MaskTerm *MaskFormula::upTo(const Dim &diagonal, const Term *within, const Term *beyond) {
  if (!llvm::is_contained(found, diagonal))
    found.push_back(diagonal);
  const Term *test = intern({.kind = Term::Kind::UpToDiagonal,
                             .element = graph.builder.getI1Type(),
                             .diagonal = size_t(llvm::find(found, diagonal) - found.begin())});
  return intern(
      {.kind = Term::Kind::Select, .element = within->element, .operands = {test, within, beyond}});
}

const MaskTerm *MaskFormula::simplified(Term term) {
  ArrayRef<const Term *> operands = term.operands;
  if (term.kind == Term::Kind::Select) {
    if (isNumber(operands[0]))
      return operands[operands[0]->number != 0 ? 1 : 2];
    return operands[1] == operands[2] ? operands[1] : intern(std::move(term));
  }
  if (llvm::all_of(operands, isNumber)) {
    auto scalars = llvm::map_to_vector(
        operands, [&](const Term *x) { return graph.scalar(x->number, x->element); });
    if (std::optional<Array> result = evaluateConstant(apply(term, scalars));
        result && (isa<FloatType>(term.element) || std::abs(result->getFloat(0)) <= INT32_MAX))
      return number(result->getFloat(0), term.element);
  }
  for (size_t side = 0; operands.size() == 2 && side < 2; ++side)
    if (const Term *result = isNumber(operands[side])
                                 ? withNumber(term, operands[1 - side], operands[side]->number)
                                 : nullptr)
      return result;
  return intern(std::move(term));
}

/// What an op that commutes makes of a number and another term, or null.
const MaskTerm *MaskFormula::withNumber(const Term &term, const Term *other, double value) {
  if (term.element.isInteger(1) && isa<AndOp, OrOp>(term.op))
    return (value != 0) == isa<AndOp>(term.op) ? other : number(value, term.element);
  if ((isa<AddOp>(term.op) && value == 0) || (isa<MulOp>(term.op) && value == 1))
    return other;
  if (isa<AddOp>(term.op) && value <= HiddenKeys::kAbsorbing && isModerate(other))
    return number(value, term.element);
  return nullptr;
}

Value MaskFormula::apply(const Term &term, ValueRange operands) {
  Shape common = GraphBuilder::commonShape(operands);
  auto widened = llvm::map_to_vector(operands, [&](Value x) { return graph.broadcast(x, common); });
  Operation *copy = graph.builder.clone(*term.op);
  copy->setOperands(widened);
  copy->getResult(0).setType(tensorType(common, term.element));
  return copy->getResult(0);
}

Value MaskFormula::build(const Term *term) {
  Shape compact(shape.size(), 1);
  if (isNumber(term))
    return graph.reshape(graph.scalar(term->number, term->element), compact);
  if (term->kind == Term::Kind::Tensor) {
    Shape starts = term->tensor.index, sizes = shapeOf(term->tensor.tensor), own = compact;
    for (auto [start, size] : llvm::zip_equal(starts, sizes)) {
      std::optional<size_t> axis = axisOf(start, size);
      if (!axis) {
        size = 1;
        continue;
      }
      bool isSlice = isFixed(start - variables[*axis]);
      start = isSlice ? start - variables[*axis] : 0;
      compact[*axis] = shape[*axis];
      size = own[*axis] = isSlice ? shape[*axis] : size;
    }
    SmallVector<int64_t> steps(starts.size(), 1);
    Value part = graph.slice(term->tensor.tensor, starts, sizes, steps);
    return graph.broadcast(graph.reshape(part, own), compact);
  }
  auto operands = llvm::map_to_vector(term->operands, [&](const Term *x) { return build(x); });
  return term->kind == Term::Kind::Select ? graph.select(operands[0], operands[1], operands[2])
                                          : apply(*term, operands);
}

} // namespace tinsmith::tin
