// Carries out a plan: puts quantize and dequantize ops around layers, and quantizes their weights.
#include "tinsmith/Dialect/Tin/IR/BlockWeights.h"
#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/Quantize/Dynamic.h"
#include "tinsmith/Dialect/Tin/Quantize/Guidance.h"
#include "tinsmith/Dialect/Tin/Quantize/Masks.h"
#include "tinsmith/Dialect/Tin/Quantize/Nudges.h"
#include "tinsmith/Dialect/Tin/Quantize/Plan.h"
#include "tinsmith/Dialect/Tin/Simplify/Rewriting.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

Value dequantized(GraphBuilder &graph, const QuantizedArray &array) {
  return dequantize(graph, graph.constant(array.values), array.type);
}

/// Signed bytes, each raised by `offset`.
Array withoutSigns(const Array &levels, int offset) {
  Array raised(levels.shape(),
               IntegerType::get(levels.type().getContext(), 8, IntegerType::Unsigned));
  llvm::transform(levels.values<int8_t>(), raised.mutableValues<uint8_t>().begin(),
                  [&](int8_t level) { return uint8_t(level + offset); });
  return raised;
}

BlockWeight withoutSigns(const BlockWeight &weight) {
  constexpr int kZero = 8;
  return {{weight.format.axis, weight.format.block, /*isUnsigned=*/true},
          withoutSigns(weight.levels, kZero),
          weight.scales,
          withoutSigns(Array(weight.scales.shape(), weight.zeros.elementType()), kZero)};
}

QuantizedArray withoutSigns(const QuantizedArray &weight) {
  constexpr int kZero = 128;
  auto type = dyn_cast<quant::UniformQuantizedPerAxisType>(weight.type);
  if (!type)
    return weight;
  return {withoutSigns(weight.values, kZero),
          quant::UniformQuantizedPerAxisType::get(
              0, type.getStorageType(), type.getExpressedType(), type.getScales(),
              SmallVector<int64_t>(type.getScales().size(), kZero), type.getQuantizedDimension(), 0,
              UINT8_MAX)};
}

/// A value of `function` as an argument of one of its bodies, at any depth.
Value passInto(func::FuncOp function, Block *body, Value value) {
  if (body == &function.front())
    return value;
  for (Operation &op : function.front())
    for (func::FuncOp callee : calleesOf(&op)) {
      if (!llvm::is_contained(withBodies(callee), cast<func::FuncOp>(body->getParentOp())))
        continue;
      op.insertOperands(op.getNumOperands(), value);
      for (func::FuncOp each : calleesOf(&op))
        (void)each.insertArgument(each.getNumArguments(), value.getType(), {}, value.getLoc());
      return passInto(callee, body, callee.getArguments().back());
    }
  llvm_unreachable("the block is no body of the function");
}

using Choice = Plan::Choice;

/// A tensor after its quantize and dequantize. Without a type, it stays as it was.
struct Rounded {
  Value value;
  quant::UniformQuantizedType type;
};

class Rewriter {
public:
  Rewriter(Plan &plan, const RangeTable &table, ArrayRef<Choice> choices,
           std::optional<Raise> simulatedRaise = std::nullopt)
      : plan(plan), scheme(plan.scheme), table(table), choices(choices),
        simulatedRaise(simulatedRaise), builder(plan.function.getContext()) {
    for (auto [i, layer] : llvm::enumerate(plan.layers)) {
      layerOf[&layer.input()] = i;
      if (choices[i].isWider)
        widenedOwners.insert(plan.weightOwners[i]);
      if (layer.isTable() && plan.layers[plan.weightOwners[i]].isMatMul())
        tiedOwners.insert(plan.weightOwners[i]);
    }
  }

  void run() {
    if (scheme.everyOp)
      Logits(plan.function).shrinkMasks();
    for (const Site &site : plan.sites)
      quantizeSite(site);
    for (auto [i, layer] : llvm::enumerate(plan.layers)) {
      SmallVector<Value> results;
      auto uses = llvm::to_vector(llvm::make_pointer_range(layer.result().getUses()));
      builder.setInsertionPointAfterValue(layer.result());
      if (choices[i].precision != Precision::Float)
        redirect(uses, build(i, [&](Choice choice) {
                   return results.emplace_back(resultWith(i, choice));
                 }));
      results.resize(2);
      simulation.results.emplace_back(results[1], results[0]);
    }
    eraseUnusedOps(plan.function);
  }

  Simulation simulation;

private:
  static void redirect(ArrayRef<OpOperand *> uses, Value replacement) {
    for (OpOperand *use : uses)
      use->set(replacement);
  }

  Value resultWith(size_t i, Choice choice) {
    const Layer &layer = plan.layers[i];
    if (choice.precision == Precision::Float)
      return layer.result();
    if (layer.isTable())
      return fourBitChannels(i, choice) == layer.weight.shape()[0] ? lookUpFourBits(i)
                                                                   : quantizeTable(i);
    return scheme.weightBits < 8 ? quantizeByWidths(i, choice) : quantizeLayer(i, choice);
  }

  /// What `make` gives for the least exact of the stages' choices. A simulation also makes it for
  /// the raised choice, and a new input says which of the two counts.
  Value build(ArrayRef<size_t> stages, function_ref<Value(Choice)> make) {
    auto quantized = llvm::filter_to_vector(
        stages, [&](size_t i) { return choices[i].precision != Precision::Float; });
    Choice choice = choices[quantized.empty() ? stages.front() : quantized.front()];
    Value plain = make(choice);
    if (!simulatedRaise || quantized.empty())
      return plain;
    Value raised = make(choice.raised(*simulatedRaise));
    size_t position = llvm::find(simulation.switches, quantized) - simulation.switches.begin();
    if (position == simulation.switches.size()) {
      simulation.switches.push_back(quantized);
      (void)plan.function.insertArgument(plan.function.getNumArguments(),
                                         tensorType({}, builder.getI1Type()), {},
                                         builder.getUnknownLoc());
    }
    Value flag = plan.function.getArguments().take_back(simulation.switches.size())[position];
    flag = passInto(plan.function, builder.getInsertionBlock(), flag);
    return GraphBuilder(builder, plain.getLoc()).select(flag, plain, raised);
  }

  /// Of the activations. 0 for floats.
  int bitsOf(Choice choice) const {
    return choice.precision == Precision::Float ? 0 : choice.isWider ? 16 : scheme.activationBits;
  }

  /// Stages that differ in their precision meet in two roundings: the writer's, and the reader's.
  void quantizeSite(const Site &site) {
    std::optional<TensorRange> range = table.ranges.lookup(plan.groups[site.group]);
    if (!range)
      return;
    SmallVector<std::pair<OpOperand *, size_t>> uses;
    for (OpOperand &use : site.value.getUses())
      if (plan.readsQuantized(site, use))
        uses.emplace_back(&use, scheme.everyOp ? plan.stageOf(use) : 0);

    builder.setInsertionPointAfterValue(site.value);
    GraphBuilder graph(builder, site.value.getLoc());
    DenseMap<std::pair<Value, int>, Rounded> made;
    auto round = [&](Value real, Choice choice) -> Rounded {
      choice.isWider |= site.isWide && scheme.canWiden();
      int bits = bitsOf(choice);
      if (bits == 0 || made.contains({real, bits}))
        return made.lookup_or({real, bits}, Rounded{real});
      auto type = activationType(builder.getContext(), choice.isWider ? range->wide : range->chosen,
                                 scheme.signedActivations, bits);
      Rounded rounded{dequantize(graph, quantize(graph, real, type), type), type};
      made[{real, bits}] = rounded;
      return made[{rounded.value, bits}] = rounded;
    };
    Value stored = build(site.owners, [&](Choice x) { return round(site.value, x).value; });
    for (auto [use, reader] : uses) {
      if (auto layer = layerOf.find(use); layer != layerOf.end()) {
        // Only between kernels does a float layer read past the rounding.
        use->set(scheme.everyOp ? stored : site.value);
        Choice own = choices[layer->second];
        for (Choice choice : {own, simulatedRaise ? own.raised(*simulatedRaise) : own})
          staticInputs[{layer->second, bitsOf(choice)}] = round(use->get(), choice);
      } else if (scheme.everyOp && reader != site.owners.front()) {
        use->set(build(reader, [&](Choice x) { return round(stored, x).value; }));
      } else {
        use->set(stored);
      }
    }
    if (!scheme.everyOp || scheme.isInsideLayer)
      return;
    quantizeConstantOperands(site.value.getDefiningOp(), site.owners);
    // A comparison has no site of its own.
    for (OpOperand *use : llvm::make_first_range(uses))
      if (isa<LessOp, LessEqualOp>(use->getOwner()))
        quantizeConstantOperands(use->getOwner(), site.owners);
  }

  void quantizeConstantOperands(Operation *op, ArrayRef<size_t> owners) {
    if (!isa_and_present<AddOp, SubOp, MulOp, DivOp, MinOp, MaxOp, SelectOp, LessOp, LessEqualOp,
                         LayerNormOp, RmsNormOp>(op) ||
        llvm::any_of(plan.layers, [&](const Layer &layer) { return layer.biasOp == op; }))
      return;
    builder.setInsertionPoint(op);
    GraphBuilder graph(builder, op->getLoc());
    for (OpOperand &operand : op->getOpOperands()) {
      Value source = beforeBroadcast(operand.get());
      std::optional<Array> constant = Array::ofConstant(source);
      if (!constant || constant->size() == 0 || !constant->elementType().isF32() ||
          !isFinite(*constant))
        continue;
      ArrayRef<float> values = constant->values<float>();
      auto type = activationType(builder.getContext(),
                                 {*llvm::min_element(values), *llvm::max_element(values)},
                                 scheme.signedActivations);
      operand.set(build(owners, [&](Choice choice) {
        if (choice.precision == Precision::Float)
          return operand.get();
        Value rounded = dequantize(graph, quantize(graph, source, type), type);
        return graph.broadcast(rounded, shapeOf(operand.get()));
      }));
    }
  }

  /// MatMulNBits has no signed levels, and a tied table must still equal them in an ONNX file.
  template <typename Weight>
  Weight asStored(size_t i, const Weight &weight) const {
    bool losesSigns = scheme.allowsInt8Inputs && !scheme.unsignedWeights &&
                      tiedOwners.contains(plan.weightOwners[i]);
    return losesSigns ? withoutSigns(weight) : weight;
  }

  /// Only the rows that are looked up are dequantized, in any runtime.
  Value quantizeTable(size_t i) {
    const Layer &layer = plan.layers[i];
    GraphBuilder graph(builder, layer.op->getLoc());
    Array weight = layer.weight.copy();
    WeightFormat format{.isUnsigned = scheme.unsignedWeights, .axis = 0};
    if (scheme.perTensor || scheme.isInsideLayer)
      format.axis.reset();
    QuantizedArray quantized = asStored(i, quantizeWeight(weight, format));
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

  WeightFormat formatOf(const Layer &layer) const {
    return {scheme.unsignedWeights,
            scheme.perTensor ? std::nullopt : std::optional(1 - layer.summedAxis())};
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

  Value quantizeLayer(size_t i, Choice choice) {
    const Layer &layer = plan.layers[i];
    GraphBuilder graph(builder, layer.op->getLoc());
    auto [input, inputType] = staticInputs.lookup({i, bitsOf(choice)});
    if (choice.precision != Precision::Static) {
      inputType = {};
      input =
          choice.precision == Precision::Dynamic ? dynamicInput(graph, layer) : layer.input().get();
    }
    std::vector<float> bias = layer.bias, leastScales;
    // Accumulators of 16-bit inputs have at least 40 bits, which ONNX cannot spell, so their bias
    // stays float.
    bool hasWideAccumulators = bitsOf(choice) > 8;
    if (inputType)
      leastScales = leastWeightScales(bias, inputType.getScale() * (hasWideAccumulators ? 256 : 1));
    Array real = layer.weight.copy();
    QuantizedArray weight = quantizeWeight(real, formatOf(layer), leastScales);
    if (auto nudges = table.nudges.find(layer.name); nudges != table.nudges.end())
      applyNudges(layer, nudges->second, weight, real);
    correctBias(layer, real, bias);

    Value newWeight = dequantized(graph, weight), newBias;
    if (!bias.empty())
      newBias = inputType && !hasWideAccumulators
                    ? dequantized(graph, quantizeBias(bias, inputType.getScale(), weight.type))
                    : constantVector(graph, bias);
    return layer.rebuild(builder, input, newWeight, newBias);
  }

  /// Layers that share their weights are widened together, so that these stay stored once.
  int64_t fourBitChannels(size_t i, Choice choice) const {
    return choice.isWider || widenedOwners.contains(plan.weightOwners[i]) ? 0
                                                                          : plan.fourBitChannels[i];
  }

  BlockWeight blocksOf(size_t i) {
    size_t owner = plan.weightOwners[i];
    BlockWeight &weight = blockWeights[owner];
    if (!weight.levels) {
      BlockWeight known = table.rounded.lookup(plan.layers[owner].name);
      weight = asStored(i, known.levels ? known : plan.roundToFourBits(owner, {}));
    }
    return weight;
  }

  /// A back end finds a tied table by its levels, so only other tables are packed here.
  Value lookUpFourBits(size_t i) {
    const Layer &layer = plan.layers[i];
    GraphBuilder graph(builder, layer.op->getLoc());
    bool isTied = tiedOwners.contains(plan.weightOwners[i]);
    return (isTied ? blocksOf(i).transposed() : blocksOf(i))
        .lookUp(graph, layer.input().get(), /*packs=*/!isTied);
  }

  /// Some channels of layer `i`, all of four bits or all of eight.
  Value quantizeChannels(size_t i, const Layer &part, bool hasFourBits) {
    GraphBuilder graph(builder, part.op->getLoc());
    bool corrects = scheme.correctsBias && table.means.contains(part.name);
    Value &weight = sharedWeights[{part.op->getBlock(), plan.weightOwners[i], part.outputChannels(),
                                   hasFourBits}];
    Array real = hasFourBits ? Array() : part.weight.copy();
    QuantizedArray bytes =
        real ? asStored(i, quantizeWeight(real, formatOf(part))) : QuantizedArray();
    if (!weight) {
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPoint(part.op);
      weight = hasFourBits ? blocksOf(i).dequantize(graph) : dequantized(graph, bytes);
      if (scheme.allowsInt8Inputs && part.isMatMul())
        allowInt8Inputs(weight);
    }
    std::vector<float> bias = part.bias;
    if (corrects)
      correctBias(part, real ? real : blocksOf(i).restored(), bias);
    return part.rebuild(builder, part.input().get(), weight,
                        bias.empty() ? Value() : constantVector(graph, bias));
  }

  Value quantizeByWidths(size_t i, Choice choice) {
    const Layer &layer = plan.layers[i];
    int64_t narrow = fourBitChannels(i, choice), wide = layer.outputChannels() - narrow;
    SmallVector<Value> parts;
    if (narrow > 0)
      parts.push_back(quantizeChannels(i, layer.channels(0, narrow), /*hasFourBits=*/true));
    if (wide > 0)
      parts.push_back(quantizeChannels(i, layer.channels(narrow, wide), /*hasFourBits=*/false));
    GraphBuilder graph(builder, layer.result().getLoc());
    return parts.size() == 1 ? parts.front() : graph.concat(parts, layer.channelAxis());
  }

  Plan &plan;
  const Scheme &scheme;
  const RangeTable &table;
  ArrayRef<Choice> choices;
  std::optional<Raise> simulatedRaise;
  OpBuilder builder;
  DenseMap<OpOperand *, size_t> layerOf;
  /// By layer and bits.
  DenseMap<std::pair<size_t, int>, Rounded> staticInputs;
  DenseMap<std::pair<Value, int>, Value> dynamicInputs;
  DenseSet<size_t> widenedOwners, tiedOwners;
  /// By owner.
  DenseMap<size_t, BlockWeight> blockWeights;
  /// By function, owner, number of channels, and whether these have four bits.
  DenseMap<std::tuple<Block *, size_t, int64_t, int>, Value> sharedWeights;
};

} // namespace

void applyPlan(Plan &plan, const RangeTable &table, ArrayRef<Plan::Choice> choices) {
  Rewriter(plan, table, choices).run();
}

Simulation simulatePlan(Plan &plan, const RangeTable &table, ArrayRef<Plan::Choice> choices,
                        Raise raise) {
  Rewriter rewriter(plan, table, choices, raise);
  rewriter.run();
  return std::move(rewriter.simulation);
}

} // namespace tinsmith::quantization
