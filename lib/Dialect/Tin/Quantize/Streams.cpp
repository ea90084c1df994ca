// Finds the tensors whose channels can be rescaled together, and rescales them.
#include "tinsmith/Dialect/Tin/Quantize/Equalization.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// The operands whose factors an op passes on to its result. All of them need the same.
SmallVector<OpOperand *> carriersOf(Operation *op, bool passesGates) {
  if (passesGates && isa<SiluOp, HardSwishOp>(op))
    return {&op->getOpOperand(0)};
  auto isWhole = [](OpOperand *operand) {
    return !isa_and_present<BroadcastOp, ConstantOp>(operand->get().getDefiningOp());
  };
  auto whole = llvm::filter_to_vector(llvm::make_pointer_range(op->getOpOperands()), isWhole);
  auto reduce = dyn_cast<ReduceOp>(op);
  bool isUnary = isa<ReluOp, LeakyReluOp, PoolOp, ReshapeOp, TransposeOp, MulOp>(op) ||
                 (reduce && reduce.getKind() != ReduceKind::Product);
  isUnary |= isa<DivOp>(op) && beforeViews(op->getOperand(1)).getDefiningOp<ConstantOp>();
  if (whole.size() != (isUnary ? 1 : 2) || !(isUnary || isa<AddOp, SubOp, MinOp, MaxOp>(op)))
    return {};
  return SmallVector<OpOperand *>(whole);
}

class StreamFinder {
public:
  StreamFinder(ArrayRef<Layer> layers, bool passesGates)
      : layers(layers), passesGates(passesGates) {
    for (auto [i, layer] : llvm::enumerate(layers))
      if (!layer.isTable()) {
        readerOf[&layer.input()] = i;
        writerOf[layer.result()] = i;
      }
  }

  /// All that is tied to a layer's input, or nothing if some op could not take the factors.
  std::optional<Stream> grow(const Layer &layer) {
    stream = {};
    members.clear();
    members[layer.input().get()] = layer.channelAxis();
    for (size_t i = 0; i < members.size(); ++i) {
      auto [tensor, axis] = members.begin()[i];
      if (!visitProducer(tensor, axis) ||
          !llvm::all_of(tensor.getUses(), [&](OpOperand &use) { return visitUse(use, axis); }))
        return std::nullopt;
    }
    // A multiplication after moved data would take a kernel of its own.
    if (layer.isConv() && llvm::any_of(stream.products, [](const auto &product) {
          return isa_and_present<ConcatOp, SliceOp, ReshapeOp, PadOp>(
              product.first.tensor.getDefiningOp());
        }))
      return std::nullopt;
    return withStoredTensors();
  }

  /// The matmuls that read a tensor get a scaled copy, and its other users stay as they are.
  Stream branchOff(const Layer &layer) {
    stream = {};
    members.clear();
    stream.products.push_back({{layer.input().get(), layer.channelAxis()}, {}});
    for (OpOperand &use : layer.input().get().getUses())
      if (auto reader = readerOf.find(&use);
          reader != readerOf.end() && !layers[reader->second].isConv()) {
        stream.readers.push_back(reader->second);
        stream.products[0].second.push_back(&use);
      }
    return withStoredTensors();
  }

private:
  bool add(Value tensor, std::optional<int64_t> axis) {
    return axis && members.try_emplace(tensor, *axis).first->second == *axis;
  }

  bool visitProducer(Value tensor, int64_t axis) {
    if (auto writer = writerOf.find(tensor);
        writer != writerOf.end() && layers[writer->second].channelAxis() == axis) {
      stream.writers.push_back(writer->second);
      return true;
    }
    Operation *op = tensor.getDefiningOp();
    SmallVector<OpOperand *> carriers =
        op ? carriersOf(op, passesGates) : SmallVector<OpOperand *>();
    if (std::optional<int64_t> before =
            carriers.empty() ? std::nullopt : axisAcross(op, axis, false))
      return llvm::all_of(carriers,
                          [&](OpOperand *carrier) { return add(carrier->get(), before); });
    stream.products.push_back({{tensor, axis}, {}});
    llvm::append_range(stream.products.back().second, llvm::make_pointer_range(tensor.getUses()));
    return true;
  }

  bool visitUse(OpOperand &use, int64_t axis) {
    if (auto reader = readerOf.find(&use); reader != readerOf.end()) {
      stream.readers.push_back(reader->second);
      return layers[reader->second].channelAxis() == axis;
    }
    Operation *op = use.getOwner();
    return llvm::is_contained(carriersOf(op, passesGates), &use) &&
           add(op->getResult(0), axisAcross(op, axis, true));
  }

  Stream withStoredTensors() {
    llvm::sort(stream.readers);
    for (size_t reader : stream.readers)
      stream.stored.push_back({layers[reader].input().get(), layers[reader].channelAxis()});
    // What a gate multiplies is also read by the pool that computes the gate.
    llvm::append_range(stream.members, llvm::make_first_range(members));
    for (auto [tensor, axis] : members)
      if (!tensor.hasOneUse() && llvm::any_of(tensor.getUsers(), llvm::IsaPred<MulOp>))
        stream.stored.push_back({tensor, axis});
    for (auto [tensor, axis] : members)
      if (Operation *op = tensor.getDefiningOp();
          passesGates && isa_and_present<SiluOp, HardSwishOp>(op)) {
        stream.gates.push_back({tensor, axis});
        stream.stored.push_back({op->getOperand(0), axis});
      }
    return std::move(stream);
  }

  ArrayRef<Layer> layers;
  bool passesGates;
  DenseMap<OpOperand *, size_t> readerOf;
  DenseMap<Value, size_t> writerOf;
  Stream stream;
  llvm::MapVector<Value, int64_t> members;
};

void multiplyChannels(ChannelAxis channels, ArrayRef<OpOperand *> uses, ArrayRef<float> factors) {
  auto [tensor, axis] = channels;
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  GraphBuilder graph(builder, tensor.getLoc());
  Value scaled = graph.binary<MulOp>(
      tensor, graph.broadcastAlong(constantVector(graph, factors), axis, shapeOf(tensor)));
  for (OpOperand *use : uses)
    use->set(scaled);
}

/// `f(x) * s` is `(x * s) * gate(x)`, where the gate divides its own input by the factors.
void openGate(ChannelAxis channels, ArrayRef<float> factors) {
  auto [result, axis] = channels;
  Operation *op = result.getDefiningOp();
  OpBuilder builder(op);
  GraphBuilder graph(builder, op->getLoc());
  bool isHard = isa<HardSwishOp>(op);
  auto inverses = llvm::map_to_vector(factors, [&](float x) { return 1 / (isHard ? 6 * x : x); });
  Value x = op->getOperand(0);
  Value gate = graph.binary<MulOp>(
      x, graph.broadcastAlong(constantVector(graph, inverses), axis, shapeOf(x)));
  if (isHard) {
    gate = graph.binary<AddOp>(gate, 0.5);
    gate = graph.create<ClampOp>(x.getType(), gate, graph.splat(0, x), graph.splat(1, x));
  } else {
    gate = graph.unary<SigmoidOp>(gate);
  }
  result.replaceAllUsesWith(graph.binary<MulOp>(x, gate));
}

/// Either list may be empty.
void rescale(const Layer &layer, ArrayRef<float> inputFactors, ArrayRef<float> outputFactors) {
  Array weight = layer.weight.copy();
  MutableArrayRef<float> values = weight.mutableValues<float>();
  layer.forEachWeight([&](int64_t i, int64_t output, int64_t input) {
    values[i] *= (outputFactors.empty() ? 1 : outputFactors[output]) /
                 (inputFactors.empty() ? 1 : inputFactors[input]);
  });
  std::vector<float> bias = layer.bias;
  for (auto [value, factor] : llvm::zip(bias, outputFactors))
    value *= factor;
  OpBuilder builder(layer.result().getDefiningOp());
  GraphBuilder graph(builder, builder.getUnknownLoc());
  Value newWeight = graph.constant(weight);
  layer.result().replaceAllUsesWith(
      layer.rebuild(builder, layer.input().get(), newWeight,
                    bias.empty() ? Value() : constantVector(graph, bias)));
}

} // namespace

Value whereGateIsOpen(GraphBuilder &graph, Value tensor) {
  // Below the second, a SiLU is under 0.0012.
  constexpr double kHardSwishCloses = -3, kSiluCloses = -9;
  auto onlyUser = [](Operation *op) { return op && op->hasOneUse() ? *op->user_begin() : nullptr; };
  if (tensor.hasOneUse() && isa<SiluOp, HardSwishOp>(*tensor.user_begin()))
    return graph.binary<MaxOp>(tensor,
                               isa<SiluOp>(*tensor.user_begin()) ? kSiluCloses : kHardSwishCloses);
  if (!tensor.hasNUses(2))
    return tensor;
  for (Operation *scaled : tensor.getUsers()) {
    Operation *next = isa<MulOp>(scaled) ? onlyUser(scaled) : nullptr;
    bool isHard = isa_and_present<AddOp>(next) && uniformValue(next->getOperand(1)) == 0.5;
    Operation *gate = isHard ? onlyUser(next) : next, *product = onlyUser(gate);
    std::optional<Array> inverses =
        next ? Array::ofConstant(beforeViews(scaled->getOperand(1))) : std::nullopt;
    if (inverses && isa_and_present<MulOp>(product) && product->getOperand(0) == tensor &&
        (isHard ? isa<ClampOp>(gate) && uniformValue(gate->getOperand(1)) == 0
                : isa<SigmoidOp>(gate)) &&
        llvm::all_of(inverses->values<float>(), [](float x) { return x > 0; }))
      return graph.binary<MaxOp>(
          tensor, graph.binary<DivOp>(graph.splat(isHard ? -0.5 : kSiluCloses, tensor),
                                      scaled->getOperand(1)));
  }
  return tensor;
}

Equalizer::Equalizer(func::FuncOp function, bool passesGates)
    : function(function), layers(findLayers(function)) {
  DenseMap<Value, std::string> names = nameTensors(function);
  StreamFinder finder(layers, passesGates);
  llvm::BitVector isCovered(layers.size());
  for (auto [i, layer] : llvm::enumerate(layers)) {
    if (layer.isTable() || isCovered[i])
      continue;
    std::optional<Stream> stream = finder.grow(layer);
    if (!stream && !layer.isConv())
      stream = finder.branchOff(layer);
    if (!stream || llvm::any_of(stream->readers, [&](size_t reader) { return isCovered[reader]; }))
      continue;
    for (size_t reader : stream->readers)
      isCovered.set(reader);
    stream->name = names.lookup(layer.input().get());
    streams.push_back(std::move(*stream));
  }
}

llvm::Error Equalizer::apply(const ChannelValues &factors) {
  std::vector<ArrayRef<float>> ofInputs(layers.size()), ofOutputs(layers.size());
  DenseMap<Value, std::string> names = nameTensors(function);
  for (const auto &[name, values] : factors) {
    auto stream = llvm::find_if(streams, [&](const Stream &one) { return one.name == name; });
    // In a table of an earlier release, the layer may have read another of the stream's tensors.
    if (stream == streams.end())
      stream = llvm::find_if(streams, [&](const Stream &one) {
        return !factors.contains(one.name) &&
               llvm::any_of(one.members, [&](Value x) { return names.lookup(x) == name; });
      });
    if (stream == streams.end() ||
        layers[stream->readers[0]].inputChannels() != int64_t(values.size()))
      return llvm::createStringError("the model has no tensor '" + name + "' with " +
                                     Twine(values.size()) +
                                     " channels for the table's factors; a table fits only the "
                                     "model that it was made with");
    for (size_t reader : stream->readers)
      ofInputs[reader] = values;
    for (size_t writer : stream->writers)
      ofOutputs[writer] = values;
    for (const auto &[channels, uses] : stream->products)
      multiplyChannels(channels, uses, values);
    for (ChannelAxis gate : stream->gates)
      openGate(gate, values);
  }
  for (auto [layer, inputs, outputs] : llvm::zip_equal(layers, ofInputs, ofOutputs))
    if (!inputs.empty() || !outputs.empty())
      rescale(layer, inputs, outputs);
  eraseUnusedOps(function);
  return llvm::Error::success();
}

} // namespace tinsmith::quantization
