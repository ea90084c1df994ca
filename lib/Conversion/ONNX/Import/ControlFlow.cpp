// Builds branches and loops, and works out the shapes that their paths share.
#include "ControlFlow.h"

#include "Callee.h"
#include "GraphImporter.h"
#include "RunTimeSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

using Forms = SmallVector<Form>;

Forms formsOf(ValueRange values) { return llvm::map_to_vector(values, formOf); }

Forms joinAll(ArrayRef<Form> forms, ValueRange values) {
  expect(forms.size() == values.size(), "its subgraph has ", values.size(), " results, but ",
         forms.size(), " are needed");
  Forms joined;
  for (auto [form, value] : llvm::zip_equal(forms, values))
    joined.push_back(join(form, formOf(value)));
  return joined;
}

Values flatten(Node &n, ValueRange values, ArrayRef<Form> forms) {
  Values parts;
  for (auto [value, form] : llvm::zip_equal(values, forms))
    parts.append(partsOf(n, value, form));
  return parts;
}

Values assemble(Node &n, ValueRange parts, ArrayRef<Form> forms) {
  Values values;
  for (const Form &form : forms) {
    values.push_back(fromParts(n, parts.take_front(form.suffixes().size()), form));
    parts = parts.drop_front(form.suffixes().size());
  }
  return values;
}

/// Whether a value that `forms` describe as a plain tensor has an open rank in `joined`.
bool opensARank(ArrayRef<Form> forms, ArrayRef<Form> joined) {
  return !llvm::all_of_zip(forms, joined, [](const Form &own, const Form &both) {
    return own.kind == Form::Kind::OpenRank || both.kind != Form::Kind::OpenRank;
  });
}

/// Whether the other side of a branch is worth having without the one that was refused.
bool concernsOnlyItsSide(const Refusal &refusal) {
  if (const auto *missing = dynamic_cast<const InputsNeeded *>(&refusal))
    return missing->needed.values.empty();
  return typeid(refusal) == typeid(Refusal) || typeid(refusal) == typeid(RankChanges);
}

/// An extent that equals `a` in one callee and `b` in the other, with what is known in each.
std::optional<Dim> commonExtent(const std::array<Callee, 2> &callees, const Dim &a, const Dim &b) {
  Dim plainA = callees[0].plain(a), plainB = callees[1].plain(b);
  if (plainA == plainB)
    return plainA;
  for (const Dim &candidate : {a, b, plainA, plainB})
    if (callees[0].isOuter(candidate) && callees[0].plain(candidate) == plainA &&
        callees[1].plain(candidate) == plainB)
      return candidate;
  return std::nullopt;
}

/// Where the condition is about shapes, what follows from it is known afterwards.
void requireTruth(Node &n, Value flag, bool truth, const Twine &why) {
  if (std::optional<Shape> dims = n.findDims(flag))
    n.importer.facts.requireZero(truth ? 1 - dims->front() : dims->front(),
                                 {sentence(n.importer.nodeTitle, ": ", why), n.location});
  else
    checkAll(n, truth ? Expr(n, flag) : !Expr(n, flag), why);
}

/// The type of a tensor outside a callee, with a new dimension for each extent that `varies`.
Type generalize(Node &n, Shape shape, Type element, function_ref<bool(size_t)> varies,
                Shape &defined) {
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (varies(axis))
      extent = defined.emplace_back(n.newSymbol());
  return tensorType(shape, element);
}

Value asRow(Node &n, Value x) {
  Shape shape = shapeOf(x);
  shape.insert(shape.begin(), 1);
  return n.reshape(x, shape);
}

class LoopImporter {
public:
  LoopImporter(Node &n, ValueRange initial, LoopBody body, bool mixesRanks)
      : n(n), initial(initial), body(body), mixesRanks(mixesRanks), forms(formsOf(initial)) {}

  Iteration run(const Dim &limit, Value starts) {
    while (!tryBody()) {
    }
    bool isConditional = knownTruth(n, starts) != true || !alwaysProceeds;
    Shape defined;
    SmallVector<Type> types;
    for (auto [number, part] : llvm::enumerate(first))
      types.push_back(generalize(
          n, shapeOf(part), elementTypeOf(part),
          [&](size_t axis) { return varying.contains({number, axis}); }, defined));
    Dim count =
        isConditional && !last.stacked.empty() ? defined.emplace_back(n.newSymbol()) : limit;
    for (Value row : last.stacked) {
      expect(!isStandIn(row), "only tensors of the usual types can be stacked");
      Shape shape = callee->plainShape(row);
      shape.insert(shape.begin(), count);
      types.push_back(generalize(
          n, shape, elementTypeOf(row),
          [&](size_t axis) { return axis > 0 && !callee->isOuter(shape[axis]); }, defined));
      callee->results.push_back(row);
    }

    size_t parts = first.size();
    if (isConditional) {
      Value yes = n.scalar(1, n.builder.getI1Type());
      first.insert(first.begin(), starts ? starts : yes);
      types.insert(types.begin(), yes.getType());
      callee->function.front().insertArgument(0U, yes.getType(), n.location);
      callee->results.insert(callee->results.begin(), last.proceeds ? last.proceeds : yes);
    }
    int64_t carried = int64_t(first.size());
    first.append(Callee::close(&*callee));
    ValueRange results =
        LoopOp::create(n.builder, n.location, types, first, callee->function.getName(),
                       Shape{limit}, carried, isConditional, locals, defined)
            .getResults()
            .drop_front(isConditional);
    return {assemble(n, results, forms), results.drop_front(parts)};
  }

private:
  /// False after it has made a form or a shape more general.
  bool tryBody() {
    first = flatten(n, initial, forms);
    n.importer.examineNewOps();
    callee.emplace(n, "loop");
    locals = {n.newSymbol()};
    Block &block = callee->function.front();
    for (auto [number, part] : llvm::enumerate(first))
      block.addArgument(generalize(
                            n, shapeOf(part), elementTypeOf(part),
                            [&](size_t axis) { return varying.contains({number, axis}); }, locals),
                        n.location);
    Forms joined;
    callee->inside([&] {
      last = body(locals.front(), assemble(n, block.getArguments(), forms));
      alwaysProceeds = knownTruth(n, last.proceeds) == true;
      joined = joinAll(forms, last.carried);
      if (!mixesRanks && opensARank(forms, joined))
        throw RankChanges("a tensor that the loop carries must keep its rank");
      for (const Form &form : joined)
        expect(form.kind != Form::Kind::OpenRank || form.rank <= Form::kHighestOpenRank,
               "the rank of a tensor that the loop carries must not grow past ",
               Form::kHighestOpenRank);
      callee->results = flatten(n, last.carried, joined);
    });
    if (joined != forms) {
      forms = joined;
      varying.clear();
      return false;
    }
    size_t before = varying.size();
    for (auto [number, argument, result] : llvm::enumerate(block.getArguments(), callee->results))
      for (auto [axis, a, b] :
           llvm::enumerate(callee->plainShape(argument), callee->plainShape(result)))
        if (a != b)
          varying.insert({number, axis});
    return varying.size() == before;
  }

  Node &n;
  ValueRange initial;
  LoopBody body;
  bool mixesRanks;
  Forms forms;
  /// By carried part and axis.
  std::set<std::pair<size_t, size_t>> varying;

  std::optional<Callee> callee;
  Values first;
  Shape locals;
  Iteration last;
  bool alwaysProceeds = true;
};

} // namespace

std::optional<bool> knownTruth(Node &n, Value flag) {
  if (!flag)
    return true;
  n.importer.examineNewOps();
  std::optional<Shape> dims = n.findSizes(flag);
  return dims && dims->front().isConstant() ? std::optional(dims->front() != 0) : std::nullopt;
}

Values branch(Node &n, Value condition, function_ref<Values(bool)> side,
              const BranchOptions &options) {
  if (std::optional<bool> truth = knownTruth(n, condition))
    return side(*truth);
  std::array callees{Callee(n, "then"), Callee(n, "else")};
  std::array<Values, 2> values;
  std::string title = n.importer.nodeTitle;
  for (bool truth : {true, false}) {
    try {
      callees[!truth].inside([&] { values[!truth] = side(truth); });
    } catch (const Refusal &refusal) {
      if (!concernsOnlyItsSide(refusal))
        throw;
      n.importer.nodeTitle = title;
      std::string where =
          options.question.empty()
              ? sentence("the ", truth ? "then" : "else", " branch cannot run")
              : sentence("the model cannot run ", truth ? "if " : "unless ", options.question);
      requireTruth(n, condition, !truth, where + ": " + refusal.what());
      return side(!truth);
    }
  }
  n.importer.nodeTitle = title;
  Forms forms = joinAll(formsOf(values[0]), values[1]);
  if (!options.mixesRanks && opensARank(formsOf(values[0]), forms) &&
      opensARank(formsOf(values[1]), forms))
    throw RanksDiffer("a result's rank differs between the branches");
  for (auto [callee, results] : llvm::zip_equal(callees, values))
    callee.inside([&] { callee.results = flatten(n, results, forms); });

  Shape defined;
  SmallVector<Type> types;
  for (auto [a, b] : llvm::zip_equal(callees[0].results, callees[1].results)) {
    Shape shape = shapeOf(a), other = shapeOf(b);
    for (auto [own, theirs] : llvm::zip_equal(shape, other))
      if (std::optional<Dim> common = commonExtent(callees, own, theirs))
        own = theirs = *common;
    types.push_back(generalize(
        n, shape, elementTypeOf(a), [&](size_t axis) { return shape[axis] != other[axis]; },
        defined));
  }
  Values captured = Callee::close({callees.data(), &callees[1]});
  auto op = IfOp::create(n.builder, n.location, types, condition, captured,
                         callees[0].function.getName(), callees[1].function.getName(), defined);
  return assemble(n, op.getResults(), forms);
}

Iteration repeat(Node &n, const Dim &limit, ValueRange initial, LoopBody body, Value starts,
                 bool mixesRanks) {
  if (limit != 1 || knownTruth(n, starts) != true)
    return LoopImporter(n, initial, body, mixesRanks).run(limit, starts);
  Iteration once = body(0, Values(initial));
  for (Value &row : once.stacked) {
    expect(!isStandIn(row), "only tensors of the usual types can be stacked");
    row = asRow(n, row);
  }
  return once;
}

} // namespace tinsmith::importer
