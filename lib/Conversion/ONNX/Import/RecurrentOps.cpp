// RNN, GRU and LSTM. The inputs of all steps are multiplied at once, before the loop.
#include "ControlFlow.h"
#include "Operators.h"
#include "onnx/onnx_pb.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::importer {
namespace {

using Activation = std::function<Term(Term)>;

/// Each function takes the next alpha and the next beta, if it has such a parameter.
SmallVector<Activation> readActivations(Node &n, ArrayRef<StringRef> usual, size_t directions) {
  SmallVector<StringRef> names;
  if (const onnx::AttributeProto *given = n.attribute("activations"))
    llvm::append_range(names, given->strings());
  for (size_t i = 0, had = names.size(); had == 0 && i < directions; ++i)
    llvm::append_range(names, usual);
  expect(names.size() >= usual.size() * directions, "it needs ", usual.size() * directions,
         " activations");
  SmallVector<double> alphas = n.getFloats("activation_alpha"),
                      betas = n.getFloats("activation_beta");
  auto next = [](SmallVector<double> &values, double otherwise) {
    if (values.empty())
      return otherwise;
    double value = values.front();
    values.erase(values.begin());
    return value;
  };
  auto named = [&](const std::string &name) -> Activation {
    if (name == "sigmoid")
      return [](Term x) { return x.apply<SigmoidOp>(); };
    if (name == "tanh")
      return [](Term x) { return x.apply<TanhOp>(); };
    if (name == "relu")
      return [](Term x) { return x.apply<ReluOp>(); };
    if (name == "softplus")
      return [](Term x) { return x.apply<SoftplusOp>(); };
    if (name == "softsign")
      return [](Term x) { return x / (x.abs() + 1); };
    if (name == "leakyrelu")
      return [a = next(alphas, 0.01)](Term x) { return x.unless(x < 0, x * a); };
    if (name == "thresholdedrelu")
      return [a = next(alphas, 1)](Term x) { return x.where(x > a, 0); };
    if (name == "elu")
      return [&n, a = float(next(alphas, 1))](Term x) {
        return Term(n, n.unary<EluOp>(x, n.builder.getF32FloatAttr(a)));
      };
    if (name == "affine")
      return [a = next(alphas, 1), b = next(betas, 0)](Term x) { return x * a + b; };
    if (name == "scaledtanh")
      return
          [a = next(alphas, 1), b = next(betas, 1)](Term x) { return (x * b).apply<TanhOp>() * a; };
    expect(name == "hardsigmoid", "the activation '", name, "' is not one of ONNX's");
    return
        [a = next(alphas, 0.2), b = next(betas, 0.5)](Term x) { return (x * a + b).max(0).min(1); };
  };
  return llvm::map_to_vector(names, [&](StringRef name) { return named(name.lower()); });
}

/// One direction of a layer.
struct Cell {
  Node &n;
  Dim hidden;
  /// `[hidden, gates * hidden]`
  Term recurrence;
  /// What is not added before the loop: GRU's bias inside the reset, or LSTM's peepholes.
  std::optional<Term> extra;
  ArrayRef<Activation> activations;

  Term gate(Term all, int64_t first, int64_t count = 1) const {
    return all.slice(rankOf(all) - 1, first * hidden, count * hidden);
  }
  Term times(Term state, Term weight) const { return {n, n.matmul(state, weight)}; }
  Term activate(size_t i, Term x) const {
    float clip = n.getFloat("clip");
    return activations[i](n.attribute("clip") ? x.max(-clip).min(clip) : x);
  }
};

using States = SmallVector<Term, 2>;

States stepRnn(const Cell &c, Term x, const States &old) {
  return {c.activate(0, x + c.times(old[0], c.recurrence))};
}

States stepGru(const Cell &c, Term x, const States &old) {
  bool resetsLast = c.n.getInt("linear_before_reset");
  Term product = c.times(old[0], c.gate(c.recurrence, 0, resetsLast ? 3 : 2));
  Term update = c.activate(0, c.gate(x, 0) + c.gate(product, 0));
  Term reset = c.activate(0, c.gate(x, 1) + c.gate(product, 1));
  Term recurrent = !resetsLast
                       ? c.times(reset * old[0], c.gate(c.recurrence, 2))
                       : reset * (c.extra ? c.gate(product, 2) + *c.extra : c.gate(product, 2));
  return {(-update + 1) * c.activate(1, c.gate(x, 2) + recurrent) + update * old[0]};
}

States stepLstm(const Cell &c, Term x, const States &old) {
  Term sums = c.times(old[0], c.recurrence) + x;
  auto gate = [&](int64_t i, Term cell) {
    return c.activate(0, c.extra ? c.gate(sums, i) + c.gate(*c.extra, i) * cell : c.gate(sums, i));
  };
  Term input = gate(0, old[1]), forget = c.n.getInt("input_forget") ? -input + 1 : gate(2, old[1]);
  Term cell = forget * old[1] + input * c.activate(1, c.gate(sums, 3));
  return {gate(1, cell) * c.activations[2](cell), cell};
}

class Layer {
public:
  using Step = States (*)(const Cell &, Term, const States &);

  Layer(Node &n, int64_t gates, ArrayRef<StringRef> usualActivations, Step step)
      : n(n), gates(gates), step(step), isBatchFirst(n.getInt("layout")),
        reverses(n.getChoice<SmallVector<bool>>(
            "direction",
            {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}})),
        directions(int64_t(reverses.size())), hidden(shapeOf(n.inputOfRank(2, 3, 3))[2]),
        activations(readActivations(n, usualActivations, reverses.size())),
        activationsEach(usualActivations.size()), x(n, timeFirst(n.inputOfRank(0, 3, 3))) {
    if (n.attribute("hidden_size"))
      n.require(Relation::Equal, hidden, n.getInt("hidden_size"),
                "the weights must fit hidden_size");
    Shape shape = x.shape();
    shape[2] = shapeOf(n.inputOfRank(1, 3, 3))[2];
    x = {n, n.conform(x, shape, "for these weights, the input")};
  }

  Results import() {
    SmallVector<Values> outputs(gates == 4 ? 3 : 2);
    for (int64_t d = 0; d < directions; ++d)
      for (auto [parts, part] : llvm::zip_equal(outputs, run(d)))
        parts.push_back(part);
    Results results;
    for (auto [i, parts] : llvm::enumerate(outputs)) {
      Value y = n.concat(parts, i == 0 ? 1 : 0);
      results.push_back(
          n.cast(isBatchFirst ? moveAxis(n, y, rankOf(y) - 2, 0) : y, elementTypeOf(n.input(0))));
    }
    return results;
  }

private:
  Value timeFirst(Value tensor) const { return widen(n, moveAxis(n, tensor, isBatchFirst, 0)); }

  Term ofDirection(Value tensor, int64_t d, Shape shape, StringRef what) const {
    shape.insert(shape.begin(), directions);
    return {n, dropAxes(n, n.sliceAxis(widen(n, n.conform(tensor, shape, what)), 0, d, 1), 0)};
  }

  /// Gives the inputs of all steps, with their biases.
  Term project(int64_t d, Cell &cell) const {
    Term weight = ofDirection(n.input(1), d, {gates * hidden, x.shape()[2]}, "the weights");
    Term projected = cell.times(x, weight.transpose({1, 0}));
    if (n.hasInput(7))
      cell.extra = ofDirection(n.input(7), d, {3 * hidden}, "the peepholes");
    if (!n.hasInput(3))
      return projected;
    Term biases = ofDirection(n.input(3), d, {2 * gates * hidden}, "the biases");
    Term recurrent = cell.gate(biases, gates, gates);
    if (n.getInt("linear_before_reset")) {
      cell.extra = cell.gate(recurrent, 2);
      recurrent = recurrent.where(indicesAlong(n, 3 * hidden) < 2 * hidden, 0);
    }
    return projected + (cell.gate(biases, 0, gates) + recurrent);
  }

  /// The outputs and the last states, each with an axis for the direction.
  Values run(int64_t d) const {
    Dim length = x.shape()[0], batch = x.shape()[1];
    Cell cell{n, hidden,
              ofDirection(n.input(2), d, {gates * hidden, hidden}, "the recurrence weights")
                  .transpose({1, 0}),
              std::nullopt, ArrayRef(activations).slice(d * activationsEach, activationsEach)};
    Term inputs = project(d, cell);
    Values initial;
    for (size_t i = 5; i < (gates == 4 ? 7 : 6); ++i)
      initial.push_back(n.hasInput(i) ? ofDirection(timeFirst(n.inputOfRank(i, 3, 3)), d,
                                                    {batch, hidden}, "an initial state")
                                      : x.like(0).broadcast({batch, hidden}));
    std::optional<Term> lengths;
    if (n.hasInput(4))
      lengths = Term(n, n.conform(n.input(4), batch, "the sequence lengths")).reshape({batch, 1});

    Iteration end = repeat(n, length, initial, [&](const Dim &i, ArrayRef<Value> carried) {
      Dim time = reverses[d] ? length - 1 - i : i;
      States old = llvm::map_to_vector<2>(carried, [&](Value state) { return Term(n, state); });
      States next = step(cell, inputs.slice(0, time).reshape({batch, gates * hidden}), old);
      Iteration iteration;
      if (n.hasOutput(0))
        iteration.stacked = {lengths ? next[0].where(*lengths > time, 0) : next[0]};
      for (auto [state, before] : llvm::zip_equal(next, old))
        iteration.carried.push_back(lengths ? state.where(*lengths > time, before) : state);
      return iteration;
    });
    Value y =
        n.hasOutput(0) ? end.stacked.front() : Value(x.like(0).broadcast({length, batch, hidden}));
    y = reverses[d] ? n.sliceAxis(y, 0, n.facts.max(length - 1, 0), length, -1) : y;
    Values results{n.reshape(y, {length, 1, batch, hidden})};
    for (Value state : end.carried)
      results.push_back((lengths ? Term(n, state).where(*lengths > 0, 0) : Term(n, state))
                            .reshape({1, batch, hidden}));
    return results;
  }

  Node &n;
  int64_t gates;
  Step step;
  bool isBatchFirst;
  SmallVector<bool> reverses;
  int64_t directions;
  Dim hidden;
  SmallVector<Activation> activations;
  size_t activationsEach;
  /// `[time, batch, features]`
  Term x;
};

Results importRnn(Node &n) { return Layer(n, 1, {"Tanh"}, stepRnn).import(); }

Results importGru(Node &n) { return Layer(n, 3, {"Sigmoid", "Tanh"}, stepGru).import(); }

Results importLstm(Node &n) { return Layer(n, 4, {"Sigmoid", "Tanh", "Tanh"}, stepLstm).import(); }

} // namespace

Operators recurrentOperators() {
  return {{"GRU", 7, importGru}, {"LSTM", 7, importLstm}, {"RNN", 7, importRnn}};
}

} // namespace tinsmith::importer
