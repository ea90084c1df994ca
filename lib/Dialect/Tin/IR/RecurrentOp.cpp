// RNN, GRU and LSTM, as a loop over the steps. The inputs of all steps are multiplied before it.
#include "Checks.h"

#include "tinsmith/Dialect/Tin/IR/Composites.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/IR/Recurrence.h"

using namespace mlir;

namespace tinsmith::tin {
namespace {

struct ActivationFunction {
  CellActivation defaults;
  Expr (*apply)(Expr x, double alpha, double beta);
};

template <typename Op>
Expr applyUnary(Expr x, double, double) {
  return x.apply<Op>();
}

constexpr ActivationFunction kActivationFunctions[] = {
    {{"Sigmoid"}, applyUnary<SigmoidOp>},
    {{"Tanh"}, applyUnary<TanhOp>},
    {{"Relu"}, applyUnary<ReluOp>},
    {{"Softplus"}, applyUnary<SoftplusOp>},
    {{"Softsign"}, [](Expr x, double, double) { return x / (x.abs() + 1); }},
    {{"LeakyRelu", 0.01}, [](Expr x, double a, double) { return x.unless(x < 0, x * a); }},
    {{"ThresholdedRelu", 1}, [](Expr x, double a, double) { return x.where(x > a, 0); }},
    {{"Elu", 1},
     [](Expr x, double a, double) {
       return Expr(x.graph(), x.graph().unary<EluOp>(x, APFloat(float(a))));
     }},
    {{"Affine", 1, 0}, [](Expr x, double a, double b) { return x * a + b; }},
    {{"ScaledTanh", 1, 1}, [](Expr x, double a, double b) { return (x * b).apply<TanhOp>() * a; }},
    {{"HardSigmoid", 0.2, 0.5},
     [](Expr x, double a, double b) { return (x * a + b).max(0).min(1); }}};

const ActivationFunction *findActivationFunction(StringRef name) {
  const auto *found = llvm::find_if(kActivationFunctions, [&](const ActivationFunction &function) {
    return function.defaults.name.equals_insensitive(name);
  });
  return found == std::end(kActivationFunctions) ? nullptr : found;
}

LogicalResult verifyActivations(RecurrentOp op) {
  size_t count = CellActivation::usualFor(op.getKind()).size();
  if (ArrayAttr names = op.getActivationsAttr()) {
    if (failed(expectCount(op, "activations", names.size(), count)))
      return failure();
    for (StringRef name : names.getAsValueRange<StringAttr>())
      if (!findActivationFunction(name))
        return op.emitOpError("does not know the activation '") << name << "'";
  }
  for (auto [what, values] : {std::pair("alphas", op.getAlphas()), {"betas", op.getBetas()}})
    if (values && failed(expectCount(op, what, values->size(), count)))
      return failure();
  return success();
}

LogicalResult verifyCellKind(RecurrentOp op) {
  bool isLstm = op.getKind() == CellKind::Lstm;
  if (bool(op.getCell()) != isLstm ||
      (op.getLastCell() ? !isLstm || op.getLastCell().getType() != op.getCell().getType() : isLstm))
    return op.emitOpError("expects a cell and a last cell of its type exactly if it is an lstm");
  if (!isLstm && (op.getPeepholes() || op.getInputForget()))
    return op.emitOpError("expects peepholes and input_forget only for an lstm");
  if (op.getLinearBeforeReset() ? op.getKind() != CellKind::Gru : bool(op.getResetBias()))
    return op.emitOpError(
        "expects linear_before_reset only for a gru, and a reset_bias only with it");
  return success();
}

/// Such as "loop0", with the first number for which the name is not taken.
std::string numberedName(const Twine &stem, function_ref<bool(StringRef)> isTaken) {
  for (int number = 0;; ++number)
    if (std::string name = (stem + Twine(number)).str(); !isTaken(name))
      return name;
}

Dim unusedSymbol(ModuleOp module, const Twine &stem) {
  SymbolNames taken;
  AttrTypeWalker walker;
  walker.addWalk([&](DimsAttr dims) { taken.merge(symbolsIn(dims.getDims())); });
  module.walk([&](Operation *op) {
    walker.walk(op->getAttrDictionary());
    for (Type type : op->getResultTypes())
      walker.walk(type);
  });
  return Dim::symbol(
      numberedName(stem, [&](StringRef name) { return taken.contains(name.str()); }));
}

class RecurrentLayer {
public:
  RecurrentLayer(GraphBuilder &graph, RecurrentOp op, bool needsOutputs,
                 function_ref<Expr(Expr)> round = nullptr)
      : graph(graph), op(op), needsOutputs(needsOutputs), round(round),
        activations(CellActivation::of(op)), steps(shapeOf(op.getInput())[0]),
        batch(shapeOf(op.getHidden())[0]), units(shapeOf(op.getHidden())[1]),
        recurrence(widened(op.getRecurrence()).transpose({1, 0})), inputs(projectInputs()) {
    if (op.getLengths())
      lengths = Expr(graph, op.getLengths()).reshape({batch, 1});
  }

  SmallVector<Value> build() {
    SmallVector<Value> initial{widened(op.getHidden())};
    if (op.getCell())
      initial.push_back(widened(op.getCell()));
    SmallVector<Value> ends = expandsToLoop(op) ? loop(initial) : iterate(0, initial);
    Shape shape{steps, batch, units};
    Value outputs = ends.size() > initial.size() ? graph.reshape(ends.pop_back_val(), shape)
                                                 : inputs.like(0).broadcast(shape);
    if (op.getReverse())
      outputs = graph.sliceAxis(outputs, 0, max(steps - 1, 0), steps, -1);
    SmallVector<Value> results{outputs};
    for (Value state : ends)
      results.push_back(lengths ? Expr(graph, state).where(*lengths > 0, 0) : state);
    for (Value &result : results)
      result = graph.cast(result, elementTypeOf(op.getInput()));
    return results;
  }

private:
  using States = SmallVector<Expr, 2>;

  Expr widened(Value value) const { return {graph, graph.widen(value)}; }
  Expr times(Expr rows, Expr matrix) const {
    return {graph, graph.matmul(round ? round(rows) : rows, matrix)};
  }
  Expr gate(Expr all, int64_t first, int64_t count = 1) const {
    return all.slice(rankOf(all) - 1, first * units, count * units);
  }

  Expr projectInputs() {
    Expr x = widened(op.getInput());
    Expr projected = times(x, widened(op.getWeight()).transpose({1, 0}));
    return op.getBias() ? projected + widened(op.getBias()) : projected;
  }

  Expr activate(size_t i, Expr x) const {
    const auto &[name, alpha, beta] = activations[i];
    return findActivationFunction(name)->apply(x, alpha.value_or(0), beta.value_or(0));
  }

  Expr clipAndActivate(size_t i, Expr x) {
    if (std::optional<APFloat> clip = op.getClip())
      x = x.max(-clip->convertToFloat()).min(clip->convertToFloat());
    return activate(i, x);
  }

  States stepGru(Expr x, Expr hidden) {
    bool resetsLast = op.getLinearBeforeReset();
    Expr sums = times(hidden, gate(recurrence, 0, resetsLast ? 3 : 2));
    Expr update = clipAndActivate(0, gate(x, 0) + gate(sums, 0));
    Expr reset = clipAndActivate(0, gate(x, 1) + gate(sums, 1));
    auto recurrentPart = [&] {
      if (!resetsLast)
        return times(reset * hidden, gate(recurrence, 2));
      return reset *
             (op.getResetBias() ? gate(sums, 2) + widened(op.getResetBias()) : gate(sums, 2));
    };
    Expr recurrent = recurrentPart();
    return {(-update + 1) * clipAndActivate(1, gate(x, 2) + recurrent) + update * hidden};
  }

  States stepLstm(Expr x, Expr hidden, Expr oldCell) {
    Expr sums = times(hidden, recurrence) + x;
    auto open = [&](int64_t i, Expr cell) {
      Expr sum = gate(sums, i);
      return clipAndActivate(0, op.getPeepholes() ? sum + gate(widened(op.getPeepholes()), i) * cell
                                                  : sum);
    };
    Expr input = open(0, oldCell), forget = op.getInputForget() ? -input + 1 : open(2, oldCell);
    Expr cell = forget * oldCell + input * clipAndActivate(1, gate(sums, 3));
    return {open(1, cell) * activate(2, cell), cell};
  }

  /// The next states, and then the step's output if that is used.
  SmallVector<Value> iterate(const Dim &index, ValueRange states) {
    Dim time = op.getReverse() ? steps - 1 - index : index;
    Expr x = inputs.slice(0, time).reshape({batch, inputs.shape().back()});
    Expr hidden(graph, states.front());
    States next = op.getKind() == CellKind::Lstm ? stepLstm(x, hidden, {graph, states.back()})
                  : op.getKind() == CellKind::Gru
                      ? stepGru(x, hidden)
                      : States{clipAndActivate(0, x + times(hidden, recurrence))};
    Value output = lengths ? next.front().where(*lengths > time, 0) : next.front();
    SmallVector<Value> results;
    for (auto [state, old] : llvm::zip_equal(next, states))
      results.push_back(lengths ? state.where(*lengths > time, old) : state);
    if (needsOutputs)
      results.push_back(output);
    return results;
  }

  SmallVector<Value> loop(SmallVector<Value> operands) {
    OpBuilder &builder = graph.builder;
    auto module = op->getParentOfType<ModuleOp>();
    Dim index = unusedSymbol(module, stringifyCellKind(op.getKind()) + "_");
    auto carried = int64_t(operands.size());
    SmallVector<Type> types(ValueRange(operands).getTypes());

    OpBuilder::InsertPoint caller = builder.saveInsertionPoint();
    builder.setInsertionPointToEnd(module.getBody());
    // The importer, which asks for rounding, may go on to name loops of its own.
    auto body = func::FuncOp::create(
        builder, builder.getUnknownLoc(),
        numberedName(round ? "rounding_loop" : "loop",
                     [&](StringRef name) { return module.lookupSymbol(name); }),
        builder.getFunctionType({}, {}));
    body.setPrivate();
    builder.setInsertionPointToEnd(body.addEntryBlock());
    for (Type type : types)
      body.front().addArgument(type, graph.location);
    SmallVector<Value> results = iterate(index, body.getArguments());
    func::ReturnOp::create(builder, builder.getUnknownLoc(), results);
    builder.restoreInsertionPoint(caller);

    if (results.size() > types.size())
      types.push_back(tensorType({steps, batch, units}, inputs.type()));
    operands.append(captureOuterValues(body));
    return LoopOp::create(builder, graph.location, types, operands, body.getName(), Shape{steps},
                          carried, /*conditional=*/false, Shape{index}, Shape())
        .getResults();
  }

  GraphBuilder &graph;
  RecurrentOp op;
  bool needsOutputs;
  function_ref<Expr(Expr)> round;
  SmallVector<CellActivation, 3> activations;
  Dim steps, batch, units;
  /// `[units, gates * units]`
  Expr recurrence;
  /// `[steps, batch, gates * units]`, with the bias.
  Expr inputs;
  std::optional<Expr> lengths;
};

} // namespace

int64_t gateCount(CellKind kind) {
  return kind == CellKind::Lstm ? 4 : kind == CellKind::Gru ? 3 : 1;
}

std::optional<CellActivation> CellActivation::named(StringRef name) {
  const ActivationFunction *function = findActivationFunction(name);
  return function ? std::optional(function->defaults) : std::nullopt;
}

SmallVector<CellActivation, 3> CellActivation::usualFor(CellKind kind) {
  if (kind == CellKind::Rnn)
    return {{"Tanh"}};
  if (kind == CellKind::Gru)
    return {{"Sigmoid"}, {"Tanh"}};
  return {{"Sigmoid"}, {"Tanh"}, {"Tanh"}};
}

SmallVector<CellActivation, 3> CellActivation::of(RecurrentOp op) {
  SmallVector<CellActivation, 3> all = usualFor(op.getKind());
  for (auto [i, activation] : llvm::enumerate(all)) {
    if (ArrayAttr names = op.getActivationsAttr())
      activation = *named(cast<StringAttr>(names[i]).getValue());
    if (activation.alpha && op.getAlphas())
      activation.alpha = (*op.getAlphas())[i];
    if (activation.beta && op.getBetas())
      activation.beta = (*op.getBetas())[i];
  }
  return all;
}

LogicalResult RecurrentOp::verify() {
  if (failed(expectCount(*this, "axes in the input", rankOf(getInput()), 3)) ||
      failed(expectCount(*this, "axes in the hidden state", rankOf(getHidden()), 2)) ||
      failed(verifyCellKind(*this)) || failed(verifyActivations(*this)))
    return failure();
  for (Value tensor : llvm::concat<Value>(getOperands(), getResults()))
    if (isa<FloatType>(elementTypeOf(tensor)) && elementTypeOf(tensor) != elementTypeOf(getInput()))
      return emitOpError("expects all of its floats to have one type");
  Shape input = shapeOf(getInput());
  Dim batch = input[1], units = shapeOf(getHidden())[1], gates = gateCount(getKind()) * units;
  auto fits = [&](StringRef what, Value operand, ArrayRef<Dim> shape) {
    return !operand || succeeded(expectShape(*this, what, operand, shape));
  };
  return success(fits("weight", getWeight(), {gates, input[2]}) &&
                 fits("recurrence", getRecurrence(), {gates, units}) &&
                 fits("hidden state", getHidden(), {batch, units}) &&
                 fits("cell", getCell(), {batch, units}) && fits("bias", getBias(), gates) &&
                 fits("peepholes", getPeepholes(), 3 * units) &&
                 fits("reset_bias", getResetBias(), units) && fits("lengths", getLengths(), batch));
}

Shape RecurrentOp::inferShape() {
  Shape shape = shapeOf(getInput());
  shape.back() = shapeOf(getHidden()).back();
  return shape;
}

SmallVector<Value> RecurrentOp::decompose(GraphBuilder &graph) {
  return RecurrentLayer(graph, *this, !getOutputs().use_empty()).build();
}

SmallVector<Value> expandWithRounding(GraphBuilder &graph, RecurrentOp op,
                                      function_ref<Expr(Expr)> round) {
  return RecurrentLayer(graph, op, /*needsOutputs=*/true, round).build();
}

} // namespace tinsmith::tin
