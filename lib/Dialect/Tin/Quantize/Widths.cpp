// Chooses, under a scheme of four bits, the weights for which eight bits buy the most.
#include "Lanes.h"

#include "tinsmith/Dialect/Tin/IR/Control.h"
#include "tinsmith/Dialect/Tin/Quantize/Plan.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// A table or a head with so many entries is a vocabulary's, and a large share of its model.
constexpr int64_t kSmallestVocabulary = 8192;
/// The squared error of weights in four bits, over their own square.
constexpr double kNoiseOfFourBits = 0.0075;
/// The most variance that a head's rounding may give a logit, were all of the input in its
/// strongest channel.
constexpr double kMostLogitVariance = 1;
/// An MLP is so many layers deep.
constexpr int kLayersOfEnding = 2;
/// Each kind of exception keeps eight bits only up to this share of all weights: the layers before
/// the head, those that read massive activations, and an embedding.
constexpr double kLargestExceptions = 0.05;
/// An input channel with so many times the mean power is a massive activation.
constexpr double kMassivePower = 100;

/// Counts the most layers that follow each value on any way to an output.
class LayersAfter {
public:
  LayersAfter(func::FuncOp function, ArrayRef<Layer> layers) {
    for (const Layer &layer : layers)
      if (!layer.isTable())
        layerOps.insert(layer.op);
    visit(function, 0);
  }

  int operator()(const Layer &layer) const { return counts.lookup(layer.result()); }

private:
  /// Gives the greatest count in the function.
  int visit(func::FuncOp function, int afterResults) {
    int most = afterResults;
    for (Operation &op : llvm::reverse(function.front())) {
      int after = isa<func::ReturnOp>(op) ? afterResults : 0;
      for (Value result : op.getResults())
        after = std::max(after, counts.lookup(result));
      int before = after + int(layerOps.contains(&op));
      for (func::FuncOp callee : calleesOf(&op))
        before = std::max(before, visit(callee, after));
      for (Value operand : op.getOperands())
        counts[operand] = std::max(counts[operand], before);
      most = std::max(most, before);
    }
    return most;
  }

  DenseSet<Operation *> layerOps;
  DenseMap<Value, int> counts;
};

/// No later layer averages out the error of a head. But that of a language model's can be told
/// from the norm before it, as logits have a unit. GPT-2's has channels so strong that in four bits
/// it only repeats a word.
bool headBearsFourBits(const Layer &head) {
  if (!head.isMatMul() || head.outputChannels() < kSmallestVocabulary)
    return false;
  std::vector<float> powers = estimatePowers(head.input().get());
  if (powers.empty())
    return false;
  double squares = 0;
  for (float weight : head.weight.values<float>())
    squares += double(weight) * weight;
  double noise = kNoiseOfFourBits * squares / double(head.outputChannels());
  return noise * *llvm::max_element(powers) <= kMostLogitVariance;
}

/// Other tables, such as the sines of a rotary embedding, have too little to save.
bool isLargeEmbedding(const Layer &table, ArrayRef<Layer> layers, double allWeights) {
  int64_t rows = table.weight.shape()[0], width = table.weight.shape()[1];
  bool hasWidthOfModel = llvm::any_of(layers, [&](const Layer &layer) {
    return layer.isMatMul() && layer.inputChannels() == width;
  });
  return rows >= kSmallestVocabulary && hasWidthOfModel && width % 2 == 0 &&
         double(table.weight.size()) > kLargestExceptions * allWeights;
}

/// A language model has a few gated MLPs that give some tokens huge values, on which all of its
/// attention rests. These are the worst of them, up to so many weights.
DenseSet<const Layer *> readersOfMassiveActivations(ArrayRef<const Layer *> layers,
                                                    double mostWeights) {
  std::vector<std::pair<float, const Layer *>> peaks;
  for (const Layer *layer : layers) {
    if (!layer->isMatMul() || !beforeViews(layer->input().get()).getDefiningOp<MulOp>())
      continue;
    std::vector<float> powers = estimatePowers(layer->input().get());
    if (float peak = powers.empty() ? 0 : *llvm::max_element(powers) / meanOf(powers);
        peak > kMassivePower)
      peaks.emplace_back(peak, layer);
  }
  llvm::stable_sort(peaks, [](const auto &a, const auto &b) { return a.first > b.first; });
  DenseSet<const Layer *> readers;
  for (const Layer *layer : llvm::make_second_range(peaks))
    if ((mostWeights -= double(layer->weight.size())) >= 0)
      readers.insert(layer);
  return readers;
}

/// The first column of each slice that a merged projection's result is cut into, in order. Empty
/// unless nothing else reads it.
SmallVector<int64_t> startsOfSlices(const Layer &layer) {
  Value whole = layer.result();
  std::optional<int64_t> axis = rankOf(whole) - 1;
  // The columns may be split into heads first.
  while (axis && whole.hasOneUse() && isa<ReshapeOp, TransposeOp>(*whole.user_begin())) {
    Operation *view = *whole.user_begin();
    Shape from = shapeOf(whole), to = shapeOf(view->getResult(0));
    bool splitsHeads = isa<ReshapeOp>(view) && *axis + 1 == int64_t(from.size()) &&
                       to.size() == from.size() + 1 && to[*axis] * to.back() == from.back();
    axis = splitsHeads ? axis : axisAcross(view, *axis, /*forwards=*/true);
    whole = view->getResult(0);
  }
  std::optional<int64_t> extent = axis ? shapeOf(whole)[*axis].constant() : std::nullopt;
  SmallVector<int64_t> starts;
  for (Operation *user : whole.getUsers()) {
    auto slice = dyn_cast<SliceOp>(user);
    std::optional<int64_t> start =
        slice && extent ? slice.getStarts()[*axis].constant() : std::nullopt;
    if (!start || slice.getSteps()[*axis] != 1)
      return {};
    starts.push_back(*start * (layer.outputChannels() / *extent));
  }
  llvm::sort(starts);
  starts.erase(llvm::unique(starts), starts.end());
  return starts;
}

/// A projection that is at most half as wide as another of the same input is cheap, and each of
/// its results serves many: the keys and values of a group of heads, or the choice of experts.
bool isNarrowBeside(int64_t width, int64_t widest) { return 2 * width <= widest; }

/// The columns before such projections, if a matmul ends in any.
int64_t columnsBeforeNarrowSlices(const Layer &layer) {
  SmallVector<int64_t> bounds = startsOfSlices(layer);
  bounds.push_back(layer.outputChannels());
  int64_t widest = 0;
  for (auto [start, end] : llvm::zip(bounds, llvm::drop_begin(bounds)))
    widest = std::max(widest, end - start);
  while (bounds.size() > 1 && isNarrowBeside(bounds.back() - bounds[bounds.size() - 2], widest))
    bounds.pop_back();
  return bounds.back();
}

} // namespace

void Plan::chooseWidths() {
  LayersAfter layersAfter(function, layers);
  auto isInEnding = [&](const Layer &layer) {
    return !layer.isTable() && layersAfter(layer) > 0 && layersAfter(layer) <= kLayersOfEnding;
  };
  double allWeights = 0, endingWeights = 0;
  DenseMap<Value, int64_t> widestOn;
  SmallVector<const Layer *> owners;
  for (auto [i, layer] : llvm::enumerate(layers)) {
    double count = weightOwners[i] == i ? double(layer.weight.size()) : 0;
    if (weightOwners[i] == i)
      owners.push_back(&layer);
    allWeights += count;
    endingWeights += isInEnding(layer) ? count : 0;
    if (int64_t &widest = widestOn[layer.input().get()]; layer.isMatMul())
      widest = std::max(widest, layer.outputChannels());
  }
  DenseSet<const Layer *> massive =
      readersOfMassiveActivations(owners, kLargestExceptions * allWeights);

  auto channelsOf = [&](const Layer &layer) -> int64_t {
    // A weight with less than one block to sum is too small to save anything.
    if (layer.weight.shape()[layer.summedAxis()] < scheme.blockSize)
      return 0;
    if (layer.isTable())
      return isLargeEmbedding(layer, layers, allWeights) ? layer.weight.shape()[0] : 0;
    if (layersAfter(layer) == 0 && &layer != &layers.front())
      return headBearsFourBits(layer) ? layer.outputChannels() : 0;
    if (isInEnding(layer) && endingWeights <= kLargestExceptions * allWeights)
      return 0;
    if (layer.isConv())
      return layer.outputChannels();
    return isNarrowBeside(layer.outputChannels(), widestOn[layer.input().get()]) ||
                   massive.contains(&layer)
               ? 0
               : columnsBeforeNarrowSlices(layer);
  };
  for (const Layer *layer : owners)
    fourBitChannels[layer - layers.data()] = channelsOf(*layer);
  for (auto [channels, owner] : llvm::zip_equal(fourBitChannels, weightOwners))
    channels = fourBitChannels[owner];
}

BlockWeight Plan::roundToFourBits(size_t position, const Guidance &measured) const {
  const Layer &layer = layers[position];
  BlockFormat format{layer.summedAxis(), scheme.blockSize, scheme.unsignedWeights};
  if (!layer.isMatMul())
    return roundInBlocks(layer.weight, format, {});
  Array weight = layer.channels(0, fourBitChannels[position]).weight;
  if (!measured.importance.empty())
    return roundInBlocks(weight, format, measured);
  Value input = layer.input().get();
  bool isHead =
      layer.outputChannels() >= kSmallestVocabulary && LayersAfter(function, layers)(layer) == 0;
  return roundInBlocks(weight, format,
                       isHead ? estimateGuidanceOfHead(input, weight) : estimateGuidance(input));
}

} // namespace tinsmith::quantization
