// RNN, GRU and LSTM, as a `tin.recurrent` for each direction.
#include "GraphImporter.h"
#include "Operators.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Recurrence.h"

#include "onnx/onnx_pb.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

/// Empty where the node names none. Each function takes the next alpha and the next beta, if it has
/// such a parameter.
SmallVector<CellActivation> readActivations(Node &n, size_t needed) {
  const onnx::AttributeProto *given = n.attribute("activations");
  if (!given || given->strings().empty())
    return {};
  expect(given->strings().size() >= needed, "it needs ", needed, " activations");
  SmallVector<double> alphas = n.getFloats("activation_alpha"),
                      betas = n.getFloats("activation_beta");
  auto takeNext = [](std::optional<double> &parameter, SmallVector<double> &values) {
    if (parameter && !values.empty()) {
      parameter = values.front();
      values.erase(values.begin());
    }
  };
  return llvm::map_to_vector(given->strings(), [&](StringRef name) {
    std::optional<CellActivation> activation = CellActivation::named(name);
    expect(activation.has_value(), "the activation '", name.lower(), "' is not one of ONNX's");
    takeNext(activation->alpha, alphas);
    takeNext(activation->beta, betas);
    return *activation;
  });
}

void setActivations(RecurrentOp op, ArrayRef<CellActivation> activations) {
  SmallVector<StringRef> names;
  SmallVector<double> alphas, betas;
  for (const auto &[name, alpha, beta] : activations) {
    names.push_back(name);
    alphas.push_back(alpha.value_or(0));
    betas.push_back(beta.value_or(0));
  }
  op.setActivationsAttr(Builder(op).getStrArrayAttr(names));
  if (llvm::any_of(activations, [](const CellActivation &one) { return one.alpha.has_value(); })) {
    op.setAlphas(alphas);
    op.setBetas(betas);
  }
}

class RecurrentNode {
public:
  RecurrentNode(Node &n, CellKind kind)
      : n(n), kind(kind), gates(gateCount(kind)), isBatchFirst(n.getInt("layout")),
        reverses(n.getChoice<SmallVector<bool>>(
            "direction",
            {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}})),
        directions(int64_t(reverses.size())), units(shapeOf(n.inputOfRank(kRecurrence, 3, 3))[2]),
        activationsEach(CellActivation::usualFor(kind).size()),
        activations(readActivations(n, activationsEach * reverses.size())),
        x(n, timeFirst(n.inputOfRank(0, 3, 3))) {
    if (n.attribute("hidden_size"))
      n.require(Relation::Equal, units, n.getInt("hidden_size"),
                "the weights must fit hidden_size");
    Shape shape = x.shape();
    shape[2] = shapeOf(n.inputOfRank(kWeight, 3, 3))[2];
    x = {n, n.conform(x, shape, "for these weights, the input")};
  }

  Results import(function_ref<Expr(Expr)> round = nullptr) {
    SmallVector<Values, 2> layers;
    for (int64_t d = 0; d < directions; ++d) {
      RecurrentOp op = buildDirection(d);
      layers.push_back(round ? expandWithRounding(n, op, round) : Values(op->getResults()));
      if (round)
        op.erase();
    }
    Results results;
    for (size_t i = 0; i < layers.front().size(); ++i) {
      int64_t axis = i == 0 ? 1 : 0;
      Shape shape = shapeOf(layers.front()[i]);
      shape.insert(shape.begin() + axis, 1);
      auto part = [&](const Values &layer) { return n.reshape(layer[i], shape); };
      Value y = n.concat(llvm::map_to_vector(layers, part), axis);
      results.push_back(
          n.cast(isBatchFirst ? n.moveAxis(y, rankOf(y) - 2, 0) : y, elementTypeOf(n.input(0))));
    }
    return results;
  }

private:
  enum Input : size_t { kWeight = 1, kRecurrence, kBiases, kLengths, kHidden, kCell, kPeepholes };

  Value timeFirst(Value tensor) const { return n.widen(n.moveAxis(tensor, isBatchFirst, 0)); }

  Expr ofDirection(Value tensor, int64_t d, Shape shape, StringRef what) const {
    shape.insert(shape.begin(), directions);
    return {n, n.dropAxes(n.sliceAxis(n.widen(n.conform(tensor, shape, what)), 0, d, 1), 0)};
  }

  /// ONNX has a bias for the input and one for the state. Gives their sum, and the part that a GRU
  /// must add inside its reset instead. Each may be null.
  std::pair<Value, Value> readBiases(int64_t d) const {
    if (!n.hasInput(kBiases))
      return {};
    Dim size = gates * units;
    Expr both = ofDirection(n.input(kBiases), d, {2 * size}, "the biases");
    Expr ofState = both.slice(0, size, size);
    Value insideReset;
    if (n.getInt("linear_before_reset")) {
      insideReset = ofState.slice(0, 2 * units, units);
      ofState = ofState.where(indicesAlong(n, size) < 2 * units, 0);
    }
    return {both.slice(0, 0, size) + ofState, insideReset};
  }

  Value initialState(Input i, int64_t d) const {
    Shape shape{x.shape()[1], units};
    return n.hasInput(i)
               ? ofDirection(timeFirst(n.inputOfRank(i, 3, 3)), d, shape, "an initial state")
               : x.like(0).broadcast(shape);
  }

  RecurrentOp buildDirection(int64_t d) const {
    Shape shape = x.shape();
    Value recurrence =
        ofDirection(n.input(kRecurrence), d, {gates * units, units}, "the recurrence weights");
    Value weight = ofDirection(n.input(kWeight), d, {gates * units, shape[2]}, "the weights");
    Value peepholes, cell, lengths;
    if (n.hasInput(kPeepholes))
      peepholes = ofDirection(n.input(kPeepholes), d, {3 * units}, "the peepholes");
    auto [bias, resetBias] = readBiases(d);
    Value hidden = initialState(kHidden, d);
    if (kind == CellKind::Lstm)
      cell = initialState(kCell, d);
    if (n.hasInput(kLengths))
      lengths = n.conform(n.input(kLengths), shape[1], "the sequence lengths");
    shape[2] = units;
    auto op = RecurrentOp::create(
        n.builder, n.location, tensorType(shape, x.type()), hidden.getType(),
        cell ? cell.getType() : Type(), x, weight, recurrence, hidden, cell, bias, peepholes,
        resetBias, lengths, kind, reverses[d], n.getInt("linear_before_reset") != 0,
        n.getInt("input_forget") != 0,
        n.attribute("clip") ? n.builder.getF32FloatAttr(n.getFloat("clip")) : nullptr,
        /*activations=*/nullptr, /*alphas=*/nullptr, /*betas=*/nullptr);
    if (!activations.empty())
      setActivations(op, ArrayRef(activations).slice(d * activationsEach, activationsEach));
    return op;
  }

  Node &n;
  CellKind kind;
  int64_t gates;
  bool isBatchFirst;
  SmallVector<bool> reverses;
  int64_t directions;
  Dim units;
  size_t activationsEach;
  SmallVector<CellActivation> activations;
  /// `[time, batch, features]`
  Expr x;
};

template <CellKind Kind>
Results importRecurrent(Node &n) {
  return RecurrentNode(n, Kind).import();
}

/// DynamicQuantizeLinear, and back.
Expr roundToUint8(Expr x) {
  GraphBuilder &graph = x.graph();
  auto all = axesFrom(0, x);
  Expr low = x.reduce(ReduceKind::Min, all).min(0), high = x.reduce(ReduceKind::Max, all).max(0);
  Expr scale = ((high - low) / UINT8_MAX).unless(high.equals(low), 1);
  Expr zero = (-low / scale).apply<RoundOp>().as(graph.builder.getIntegerType(8, false));
  scale = scale.broadcast(x.shape());
  zero = zero.broadcast(x.shape());
  Value bytes = graph.create<QuantizeOp>(Value(zero).getType(), x, scale, zero);
  return {graph, graph.create<DequantizeOp>(Value(x).getType(), bytes, scale, zero)};
}

} // namespace

Results importRoundingLstm(Node &n, ArrayRef<Value> inputs) {
  expect(!n.importer.staysExportable(), "it needs a loop");
  Node lstm(n.importer, n.scope, n.proto, nullptr, n.opset, inputs);
  return RecurrentNode(lstm, CellKind::Lstm).import(roundToUint8);
}

Operators recurrentOperators() {
  return {{"GRU", 7, importRecurrent<CellKind::Gru>},
          {"LSTM", 7, importRecurrent<CellKind::Lstm>},
          {"RNN", 7, importRecurrent<CellKind::Rnn>}};
}

} // namespace tinsmith::importer
