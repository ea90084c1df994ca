// Ranks and axes that only a run knows.
#include "Choices.h"

#include "ControlFlow.h"
#include "GraphImporter.h"
#include "RunTimeSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// For each entry of input `i` a row, which is true at the axis that the entry names.
Expr axisRows(Node &n, size_t i, int64_t rank) {
  Expr axes = Expr(n, n.input(i)).asIndex().reshape({product(shapeOf(n.input(i))), 1});
  return axes.unless(axes < 0, axes + rank).equals(indicesAlong(n, rank, 1, 2));
}

void checkAxes(Node &n, Expr rows, bool allowsRepeats) {
  Expr hits = rows.asIndex();
  Expr holds = hits.sum({0, 1}).equals(rows.shape()[0]);
  if (!allowsRepeats)
    holds = holds & (hits.sum(0) <= 1);
  checkAll(n, holds,
           sentence("the axes must ", allowsRepeats ? "" : "differ, and ", "exist at rank ",
                    rows.shape()[1]));
}

Ints chooseAxes(Node &n, size_t i, int64_t rank, bool allowsRepeats) {
  Expr rows = axisRows(n, i, rank);
  Dim length = n.facts.simplify(rows.shape()[0]);
  int64_t most = length.constant().value_or(rank);
  int64_t least = allowsRepeats ? std::min<int64_t>(length.constant().value_or(0), 1)
                                : length.constant().value_or(0);
  auto isListed = [&](int64_t axis) {
    return rows.slice(1, axis).asIndex().sum({0, 1}).reshape({}) > 0;
  };
  Ints axes;
  for (int64_t axis = 0; axis < rank && int64_t(axes.size()) < most; ++axis) {
    bool isLastChance = rank - axis <= least - int64_t(axes.size());
    if (isLastChance || decide(n, sentence("the axes include ", axis), isListed(axis)))
      axes.push_back(axis);
  }
  checkAxes(n, rows, allowsRepeats);
  return axes;
}

} // namespace

bool decide(Node &n, const std::string &question, Value flag) {
  if (std::optional<bool> answer = n.importer.answerTo(question))
    return *answer;
  if (std::optional<bool> truth = knownTruth(n, flag))
    return *truth;
  if (!n.importer.canSplit())
    n.importer.refuseRunTimeOperand(flag, "whether " + question);
  throw Undecided(question, flag);
}

bool decideEqual(Node &n, const std::string &question, const Dim &value, int64_t number) {
  Dim plain = n.facts.simplify(value);
  if (plain == number || n.facts.different(plain, number))
    return plain == number;
  bool truth =
      decide(n, question, Expr(n, n.dimValue(plain, n.builder.getI64Type())).equals(number));
  if (truth)
    n.require(Relation::Equal, plain, number, question);
  else if (n.facts.atMost(number, plain))
    n.requireAtMost(number + 1, plain, "it is not so that " + question);
  return truth;
}

int64_t chooseNumber(Node &n, const std::string &what, const Dim &value, int64_t least,
                     int64_t most) {
  for (int64_t number = least; number < most; ++number)
    if (decideEqual(n, sentence(what, " is ", number), value, number))
      return number;
  n.require(Relation::Equal, value, most, sentence(what, " must be from ", least, " to ", most));
  return most;
}

bool hasRunTimeAxes(Node &n, size_t i) {
  if (!n.hasInput(i) || !n.importer.prefersSplits())
    return false;
  std::optional<Shape> values = n.findSizes(n.input(i));
  return !values || !constantShape(*values);
}

int64_t axisFrom(Node &n, size_t i, int64_t rank) {
  if (!hasRunTimeAxes(n, i))
    return normalizeAxis(n.knownInt(i), rank);
  n.scalarInput(i);
  expect(rank > 0, "a tensor of rank 0 has no axis");
  return chooseAxes(n, i, rank, /*allowsRepeats=*/false).front();
}

Ints axisSetFrom(Node &n, StringRef name, size_t i, int64_t rank, bool allowsRepeats) {
  if (hasRunTimeAxes(n, i))
    return chooseAxes(n, i, rank, allowsRepeats);
  Ints axes = n.intsFrom(name, i);
  if (allowsRepeats)
    llvm::transform(axes, axes.begin(), [&](int64_t axis) { return normalizeAxis(axis, rank); });
  else
    axes = normalizeAxes(axes, rank);
  llvm::sort(axes);
  axes.erase(llvm::unique(axes), axes.end());
  return axes;
}

int64_t lengthOfList(Node &n, size_t i, int64_t entriesPerAxis) {
  Dim length = product(shapeOf(n.input(i)));
  if (length.isConstant())
    return *length.constant();
  if (!n.importer.prefersSplits())
    n.importer.refuseRunTimeOperand(n.input(i), n.inputName(i));
  return chooseNumber(n, "the length of " + n.inputName(i), length, 0,
                      Form::kHighestOpenRank * entriesPerAxis);
}

Value spreadOverAxes(Node &n, size_t axes, int64_t rank, Value values, int64_t elsewhere) {
  Expr rows = axisRows(n, axes, rank);
  checkAxes(n, rows, /*allowsRepeats=*/false);
  Dim length = rows.shape()[0];
  Expr column(n, n.conform(Expr(n, values).flat(), length, "a list with an entry for each axis"));
  Expr spread = column.asIndex().reshape({length, 1}).where(rows, 0).sum(0);
  return spread.where(rows.asIndex().sum(0) > 0, Dim(elsewhere)).flat();
}

Value withKnownRank(Node &n, Value standIn, StringRef name) {
  Form form = formOf(standIn);
  Values parts = partsOf(n, standIn, form);
  int64_t rank = 0;
  while (rank < llvm::Log2_64(form.ranks) &&
         !(form.mayHaveRank(rank) &&
           decide(n, sentence("'", name, "' has rank ", rank), Expr(n, parts[1]).equals(rank))))
    ++rank;
  Shape padded = shapeOf(parts[0]), shape(ArrayRef(padded).take_back(rank));
  std::fill_n(padded.begin(), form.rank - rank, 1);
  return n.reshape(n.conform(parts[0], padded, sentence("at rank ", rank, ", '", name, "'")),
                   shape);
}

} // namespace tinsmith::importer
