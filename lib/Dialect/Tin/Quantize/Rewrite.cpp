// Carries out a plan: puts quantize and dequantize ops around layers, and quantizes their weights.
#include "tinsmith/Dialect/Tin/Quantize/Dynamic.h"
#include "tinsmith/Dialect/Tin/Quantize/Plan.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

Value dequantized(GraphBuilder &graph, const QuantizedArray &array) {
  return dequantize(graph, graph.constant(array.values), array.type);
}

class Rewriter {
public:
  Rewriter(Plan &plan, const RangeTable &table, ArrayRef<Plan::Choice> choices,
           Simulation *simulation)
      : plan(plan), scheme(plan.scheme), table(table), choices(choices), simulation(simulation),
        builder(plan.function.getContext()), staticInputs(plan.layers.size()) {
    for (auto [i, layer] : llvm::enumerate(plan.layers))
      layerOf[&layer.input()] = i;
  }

  void run() {
    for (const Site &site : plan.sites)
      quantizeSite(site);
    for (auto [i, layer] : llvm::enumerate(plan.layers)) {
      std::pair<Value, Value> results;
      if (choices[i].precision != Precision::Float) {
        builder.setInsertionPointAfterValue(layer.result());
        results = {layer.result(), layer.isTable() ? quantizeTable(layer) : quantizeLayer(i)};
        auto uses = llvm::to_vector(llvm::make_pointer_range(layer.result().getUses()));
        replace(uses, results.second, i);
      }
      if (simulation)
        simulation->results.push_back(results);
    }
    eraseUnusedOps(plan.function);
  }

private:
  /// In a simulation, a new input says whether the replacement counts.
  void replace(ArrayRef<OpOperand *> uses, Value replacement, ArrayRef<size_t> owners) {
    if (simulation && !uses.empty()) {
      unsigned position = plan.function.getNumArguments();
      (void)plan.function.insertArgument(position, tensorType({}, builder.getI1Type()), {},
                                         builder.getUnknownLoc());
      simulation->switches.emplace_back(owners);
      replacement = GraphBuilder(builder, replacement.getLoc())
                        .select(plan.function.getArgument(position), replacement, uses[0]->get());
    }
    for (OpOperand *use : uses)
      use->set(replacement);
  }

  void quantizeSite(const Site &site) {
    auto owners = llvm::filter_to_vector(
        site.owners, [&](size_t i) { return choices[i].precision != Precision::Float; });
    std::optional<TensorRange> range = table.ranges.lookup(plan.groups[site.group]);
    if ((owners.empty() && !site.owners.empty()) || !range)
      return;
    SmallVector<OpOperand *> uses, otherUses;
    for (OpOperand &use : site.value.getUses())
      if (plan.readsQuantized(site, use))
        uses.push_back(&use);

    builder.setInsertionPointAfterValue(site.value);
    GraphBuilder graph(builder, site.value.getLoc());
    auto type = activationType(builder.getContext(), range->chosen, scheme.signedActivations,
                               scheme.activationBits);
    Value rounded = dequantize(graph, quantize(graph, site.value, type), type);
    for (OpOperand *use : uses) {
      if (auto layer = layerOf.find(use); layer != layerOf.end())
        staticInputs[layer->second] = {rounded, type};
      else
        otherUses.push_back(use);
    }
    replace(otherUses, rounded, owners);
    if (scheme.everyOp && !scheme.isInsideLayer)
      quantizeConstantOperands(site.value.getDefiningOp(), owners);
  }

  void quantizeConstantOperands(Operation *op, ArrayRef<size_t> owners) {
    if (!isa_and_present<AddOp, SubOp, MulOp>(op) ||
        llvm::any_of(plan.layers, [&](const Layer &layer) { return layer.biasOp == op; }))
      return;
    builder.setInsertionPoint(op);
    GraphBuilder graph(builder, op->getLoc());
    for (OpOperand &operand : op->getOpOperands()) {
      Value source = beforeBroadcast(operand.get());
      std::optional<Array> constant = Array::ofConstant(source);
      if (!constant || constant->size() == 0 || !isFinite(*constant))
        continue;
      ArrayRef<float> values = constant->values<float>();
      auto type = activationType(builder.getContext(),
                                 {*llvm::min_element(values), *llvm::max_element(values)},
                                 scheme.signedActivations);
      Value rounded = dequantize(graph, quantize(graph, source, type), type);
      replace(&operand, graph.broadcast(rounded, shapeOf(operand.get())), owners);
    }
  }

  /// Only the rows that are looked up are dequantized, in any runtime.
  Value quantizeTable(const Layer &layer) {
    GraphBuilder graph(builder, layer.op->getLoc());
    Array weight = layer.copyOfWeight();
    WeightFormat format{.isUnsigned = scheme.unsignedWeights, .axis = 0};
    if (scheme.perTensor || scheme.isInsideLayer)
      format.axis.reset();
    QuantizedArray quantized = quantizeWeight(weight, format);
    auto lookUp = [&](const Array &array) {
      Value rows = graph.constant(array);
      if (!array.shape().empty())
        rows = graph.gather(rows, layer.input().get(), 0);
      return graph.broadcast(rows, shapeOf(layer.result()));
    };
    auto [scales, zeros] = parametersOf(quantized.type, 2);
    Value rows = lookUp(quantized.values), scale = lookUp(scales), zero = lookUp(zeros);
    return graph.create<DequantizeOp>(layer.result().getType(), rows, scale, zero);
  }

  static bool isOutput(Value value) {
    return llvm::any_of(value.getUsers(), [](Operation *user) {
      return isa<func::ReturnOp>(user) ||
             (isa<ReshapeOp, TransposeOp>(user) && isOutput(user->getResult(0)));
    });
  }

  WeightFormat formatOf(const Layer &layer) const {
    int64_t outputAxis = layer.isConv() ? 0 : 1, summedAxis = 1 - outputAxis;
    // No later layer averages out the error of a head: in four bits, a language model's is useless.
    bool isHead = &layer != &plan.layers.front() && isOutput(layer.result());
    // A weight with less than one block to sum is too small to save anything.
    if (scheme.weightBits < 8 && !isHead && layer.weight.shape()[summedAxis] >= scheme.blockSize)
      return {scheme.weightBits, scheme.unsignedWeights, summedAxis, scheme.blockSize};
    return {8, scheme.unsignedWeights, scheme.perTensor ? std::nullopt : std::optional(outputAxis)};
  }

  Value dynamicInput(GraphBuilder &graph, const Layer &layer) {
    Value real = layer.input().get();
    bool byRows = !layer.isConv() && !scheme.perTensor;
    Value &rounded = dynamicInputs[{real, byRows}];
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointAfterValue(real);
    if (!rounded)
      rounded = quantizeDynamically(graph, real, axesFrom(byRows ? rankOf(real) - 1 : 0, real),
                                    scheme.signedActivations)
                    .dequantize(graph);
    return rounded;
  }

  /// Takes from the bias what the rounding of the weights adds to each output, on average.
  void correctBias(const Layer &layer, const Array &rounded, std::vector<float> &bias) const {
    auto means = table.means.find(layer.name);
    if (!scheme.correctsBias || means == table.means.end())
      return;
    std::vector<double> shifts(layer.outputChannels());
    ArrayRef<float> before = layer.weight.values<float>(), after = rounded.values<float>();
    layer.forEachWeight([&](int64_t i, int64_t output, int64_t input) {
      shifts[output] += double(after[i] - before[i]) * means->second[input];
    });
    bias.resize(shifts.size());
    for (auto [value, shift] : llvm::zip_equal(bias, shifts))
      value = float(value - shift);
  }

  Value quantizeLayer(size_t i) {
    const Layer &layer = plan.layers[i];
    GraphBuilder graph(builder, layer.op->getLoc());
    auto [input, inputType] = staticInputs[i];
    if (choices[i].precision != Precision::Static) {
      inputType = {};
      input = choices[i].precision == Precision::Dynamic ? dynamicInput(graph, layer)
                                                         : layer.input().get();
    }
    std::vector<float> bias = layer.bias, leastScales;
    // Sums of 16-bit inputs have at least 40 bits, which ONNX cannot spell, so their bias stays
    // float.
    bool hasWideSums = scheme.activationBits > 8;
    if (inputType)
      leastScales = leastWeightScales(bias, inputType.getScale() * (hasWideSums ? 256 : 1));
    Array real = layer.copyOfWeight();
    QuantizedArray weight = quantizeWeight(real, formatOf(layer), leastScales);
    correctBias(layer, real, bias);

    Value newWeight = dequantized(graph, weight), newBias;
    if (!bias.empty())
      newBias = inputType && !hasWideSums
                    ? dequantized(graph, quantizeBias(bias, inputType.getScale(), weight.type))
                    : constantVector(graph, bias);
    return layer.rebuild(builder, input, newWeight, newBias);
  }

  Plan &plan;
  const Scheme &scheme;
  const RangeTable &table;
  ArrayRef<Plan::Choice> choices;
  Simulation *simulation;
  OpBuilder builder;
  DenseMap<OpOperand *, size_t> layerOf;
  std::vector<std::pair<Value, quant::UniformQuantizedType>> staticInputs;
  DenseMap<std::pair<Value, int>, Value> dynamicInputs;
};

} // namespace

void applyPlan(Plan &plan, const RangeTable &table, ArrayRef<Plan::Choice> choices) {
  Rewriter(plan, table, choices, nullptr).run();
}

Simulation simulatePlan(Plan &plan, const RangeTable &table, ArrayRef<Plan::Choice> choices) {
  Simulation simulation;
  Rewriter(plan, table, choices, &simulation).run();
  return simulation;
}

} // namespace tinsmith::quantization
