// Operators that hold subgraphs.
#include "Choices.h"
#include "ControlFlow.h"
#include "GraphImporter.h"
#include "NarrowTypes.h"
#include "Operators.h"
#include "RunTimeSizes.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

void requireTies(Node &n, const Ties &ties) {
  const Ties &everywhere = n.importer.hints.everywhere;
  auto dimension = [&](const std::string &symbol) {
    auto tied = everywhere.find(symbol);
    return Dim::symbol(tied == everywhere.end() ? symbol : tied->second);
  };
  for (const auto &[alias, first] : ties)
    n.require(Relation::Equal, dimension(first), dimension(alias),
              "the inputs must agree" + kHintRemedy);
}

Values importSubgraph(Node &n, StringRef attribute, ValueRange inputs = {}) {
  const onnx::GraphProto &graph = n.attribute(attribute)->g();
  Scope scope{n.scope.opsets, &n.scope};
  for (const onnx::TensorProto &tensor : graph.initializer())
    scope.values[tensor.name()] = importTensor(n, tensor);
  // Old models list their weights among the inputs, after the real ones.
  expect(graph.input_size() >= inputs.size(), "its subgraph takes ", graph.input_size(),
         " inputs, but gets ", inputs.size());
  for (auto [declared, value] : llvm::zip(graph.input(), inputs))
    scope.values[declared.name()] = value;
  // The subgraphs of a function are copies, which do not outlast the call.
  bool isModels = &n.scope.opsets == &n.importer.model.opsets;
  if (isModels && !n.importer.hints.isLearning)
    requireTies(n, n.importer.hints.tiesOf(graph));
  Results results = n.importer.importNested(graph.node(), outputNames(graph), scope);
  if (isModels)
    n.importer.hints.learn(graph, n.facts);
  expect(!llvm::is_contained(results, Value()), "an output of its subgraph has no name");
  return {results.begin(), results.end()};
}

Results joined(const Iteration &end) {
  Results results(end.carried.begin(), end.carried.end());
  results.append(end.stacked);
  return results;
}

Results importIf(Node &n) {
  auto side = [&](bool truth) { return importSubgraph(n, truth ? "then_branch" : "else_branch"); };
  const std::string question = "its condition holds";
  Value condition = n.scalarInput(0);
  try {
    if (!n.importer.answerTo(question))
      return joined({branch(n, condition, side)});
  } catch (const RanksDiffer &) { // NOLINT(bugprone-empty-catch)
    // The nodes that follow are imported for each branch.
  }
  return joined({side(decide(n, question, condition))});
}

/// Gives a tensor of one element the rank that the body declares for its input `i`, if it does.
Value withDeclaredRank(Node &n, size_t i, Value x) {
  const onnx::GraphProto &body = n.attribute("body")->g();
  if (i >= size_t(body.input_size()) || isStandIn(x) || product(shapeOf(x)) != 1)
    return x;
  const onnx::TypeProto::Tensor &type = body.input(int(i)).type().tensor_type();
  return type.has_shape() ? n.reshape(x, Shape(type.shape().dim_size(), 1)) : x;
}

Results importLoop(Node &n) {
  Dim limit = kLargestExtent;
  if (n.hasInput(0)) {
    Expr count(n, n.scalarInput(0));
    std::optional<Shape> known = n.findSizes(n.input(0));
    limit = !known                        ? measure(n, count.max(0).min(limit)).front()
            : known->front().isConstant() ? max(min(known->front(), limit), 0)
                                          : n.facts.max(known->front(), 0);
  }
  ArrayRef<Value> initial = n.inputs.drop_front(std::min<size_t>(n.inputs.size(), 2));
  expect(!llvm::is_contained(initial, Value()), "a value that it carries is missing");
  // ONNX ignores the body's condition if the loop is given none, but without a count it must end.
  bool heedsCondition = n.hasInput(1) || !n.hasInput(0);
  auto body = [&](const Dim &index, ArrayRef<Value> carried) {
    int64_t flagRank = n.hasInput(1) ? rankOf(n.input(1)) : 0;
    Value yes = n.reshape(n.scalar(1, n.builder.getI1Type()), Shape(flagRank, 1));
    Values inputs{withDeclaredRank(n, 0, n.extents(index, {})), withDeclaredRank(n, 1, yes)};
    llvm::append_range(inputs, carried);
    Values outputs = importSubgraph(n, "body", inputs);
    expect(outputs.size() > carried.size(), "its body has too few outputs");
    Value flag = outputs.front();
    expect(!isStandIn(flag) && elementTypeOf(flag).isInteger(1), "the condition must be a boolean");
    flag = n.reshape(n.conform(flag, Shape(rankOf(flag), 1), "the condition"), {});
    return Iteration{Values(ArrayRef(outputs).slice(1, carried.size())),
                     Values(ArrayRef(outputs).drop_front(1 + carried.size())),
                     heedsCondition ? flag : Value()};
  };
  Value starts = n.hasInput(1) ? n.scalarInput(1) : Value();
  // An annotation may be stale, so a carried value follows it only if its own rank does not work.
  auto withDeclaredRanks = [&] {
    Values declared;
    for (auto [i, x] : llvm::enumerate(initial))
      declared.push_back(withDeclaredRank(n, 2 + i, x));
    return declared;
  };
  try {
    try {
      return joined(repeat(n, limit, initial, body, starts));
    } catch (const Refusal &) {
      Values declared = withDeclaredRanks();
      if (ArrayRef(declared) == initial)
        throw;
      return joined(repeat(n, limit, declared, body, starts));
    }
  } catch (const RankChanges &) {
    return joined(repeat(n, limit, initial, body, starts, /*mixesRanks=*/true));
  }
}

Value reversed(Node &n, Value x) {
  Dim extent = shapeOf(x).front();
  return n.sliceAxis(x, 0, n.facts.max(extent - 1, 0), extent, -1);
}

Value rowOf(Node &n, Value x, const Dim &index) {
  return n.dropAxes(n.sliceAxis(x, 0, index, 1), 0);
}

void checkCounts(Node &n, ArrayRef<StringRef> names, size_t count) {
  for (StringRef name : names)
    expect(n.getInts(name).empty() || n.getInts(name).size() == count, "the ", name, " must have ",
           count, " values, but are ", n.getInts(name));
}

/// For a list whose count has been checked.
int64_t listedOrZero(Node &n, StringRef name, size_t i) {
  Ints values = n.getInts(name);
  return values.empty() ? 0 : values[i];
}

/// The last inputs are read along their first axis.
Iteration scan(Node &n, ArrayRef<Value> inputs, size_t scanned, StringRef directions) {
  ArrayRef<Value> rows = inputs.take_back(scanned);
  Dim length = shapeOf(rows.front()).front();
  for (Value x : rows)
    n.require(Relation::Equal, length, shapeOf(x).front(), "the scanned inputs must be as long");
  return repeat(n, length, inputs.drop_back(scanned), [&](const Dim &i, ArrayRef<Value> state) {
    Values arguments(state);
    for (auto [number, x] : llvm::enumerate(rows))
      arguments.push_back(rowOf(n, x, listedOrZero(n, directions, number) ? length - 1 - i : i));
    Values outputs = importSubgraph(n, "body", arguments);
    expect(outputs.size() >= state.size(), "its body has too few outputs");
    return Iteration{Values(ArrayRef(outputs).take_front(state.size())),
                     Values(ArrayRef(outputs).drop_front(state.size()))};
  });
}

size_t scannedCount(Node &n, size_t first) {
  int64_t count = n.getInt("num_scan_inputs");
  expect(count >= 1 && count <= int64_t(n.inputs.size() - first), "num_scan_inputs is ", count);
  return count;
}

Results importScan(Node &n) {
  size_t scanned = scannedCount(n, 0);
  checkCounts(n, {"scan_input_axes", "scan_input_directions"}, scanned);
  Values inputs =
      llvm::map_to_vector(llvm::seq(n.inputs.size()), [&](size_t i) { return n.input(i); });
  for (auto [i, x] : llvm::enumerate(MutableArrayRef(inputs).take_back(scanned)))
    x = n.moveAxis(x, normalizeAxis(listedOrZero(n, "scan_input_axes", i), rankOf(x)), 0);
  Iteration end = scan(n, inputs, scanned, "scan_input_directions");
  checkCounts(n, {"scan_output_axes", "scan_output_directions"}, end.stacked.size());
  for (auto [i, y] : llvm::enumerate(end.stacked)) {
    y = listedOrZero(n, "scan_output_directions", i) ? reversed(n, y) : y;
    y = n.moveAxis(y, 0, normalizeAxis(listedOrZero(n, "scan_output_axes", i), rankOf(y)));
  }
  return joined(end);
}

/// In opset 8 every tensor starts with a batch axis, and each item has a length of its own.
Results importBatchedScan(Node &n) {
  size_t scanned = scannedCount(n, 1), firstScanned = n.inputs.size() - scanned;
  checkCounts(n, {"directions"}, scanned);
  Shape shape = shapeOf(n.inputOfRank(firstScanned, 2));
  return joined(repeat(n, shape[0], {}, [&](const Dim &item, ArrayRef<Value>) {
    Dim length = shape[1];
    if (n.hasInput(0)) {
      length = measure(n, rowOf(n, n.conform(n.input(0), shape[0], "the lengths"), item)).front();
      n.requireAtMost(length, shape[1], "a length must fit the scanned inputs");
    }
    Values inputs;
    for (size_t i = 1; i < n.inputs.size(); ++i) {
      Value x = n.inputOfRank(i, i < firstScanned ? 1 : 2);
      for (int axis = 0; axis <= (i >= firstScanned); ++axis)
        n.require(Relation::Equal, shape[axis], shapeOf(x)[axis], "the inputs must agree in size");
      x = rowOf(n, x, item);
      inputs.push_back(i < firstScanned ? x : n.sliceAxis(x, 0, 0, length));
    }
    Iteration end = scan(n, inputs, scanned, "directions");
    for (Value y : end.stacked) {
      Shape none(rankOf(y), 0), missing = none;
      missing[0] = shape[1] - length;
      end.carried.push_back(n.pad(y, none, missing));
    }
    return Iteration{{}, end.carried};
  }));
}

} // namespace

Operators controlOperators() {
  return {
      {.name = "If", .firstOpset = 1, .import = importIf, .takes = Takes::Anything},
      {.name = "Loop",
       .firstOpset = 1,
       .import = importLoop,
       .limits = "a carried tensor whose rank changes has at most 8 axes",
       .takes = Takes::Anything},
      {"Scan", 8, importBatchedScan},
      {"Scan", 9, importScan},
  };
}

} // namespace tinsmith::importer
