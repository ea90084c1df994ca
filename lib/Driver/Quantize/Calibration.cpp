// Streams samples through the compiled float model, and keeps statistics of a fixed size.
#include "Calibration.h"

#include "Probe.h"
#include "Runner.h"

#include "tinsmith/Dialect/Tin/Quantize/Masks.h"
#include "tinsmith/Dialect/Tin/Quantize/Nudges.h"
#include "tinsmith/Dialect/Tin/Quantize/Ties.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// Equalisation is fitted to one sample in so many, and judged on all.
constexpr int64_t kSamplesPerFitted = 4;

/// Watches one tensor, whose channels are last.
struct Observer {
  /// Gives the extremes, or nothing if a value is not finite.
  std::optional<Range> add(const Array &tensor) {
    size_t width = layer.empty() ? 1 : tensor.shape().back();
    std::vector<float> min(width, FLT_MAX), max(width, -FLT_MAX), sums(width), squares(width);
    int64_t added = tensor.size() / int64_t(width);
    std::vector<float> shares;
    if (feedsMatMul)
      shares = tameOutlierRows(tensor.values<float>(), int64_t(width));
    for (int64_t row = 0; row < added; ++row)
      addRow(&tensor.values<float>()[row * width], width, feedsMatMul ? shares[row] : 1, min.data(),
             max.data(), sums.data(), squares.data());
    channels.min.resize(width, FLT_MAX);
    channels.max.resize(width, -FLT_MAX);
    channels.fitted.resize(width);
    channels.mean.resize(width);
    channels.meanSquare.resize(width);
    rows += added;
    bool isHeldOut = added > 0 && samples++ % kSamplesPerFitted != 0;
    for (size_t i = 0; i < width && added > 0; ++i) {
      channels.min[i] = std::min(channels.min[i], min[i]);
      channels.max[i] = std::max(channels.max[i], max[i]);
      if (!isHeldOut)
        channels.fitted[i] = std::max({channels.fitted[i], -min[i], max[i]});
      channels.mean[i] += (sums[i] - channels.mean[i] * double(added)) / double(rows);
      channels.meanSquare[i] +=
          (squares[i] - channels.meanSquare[i] * double(added)) / double(rows);
    }
    if (!llvm::all_of(sums, [](float sum) { return std::isfinite(sum); }))
      return std::nullopt;
    return Range{*llvm::min_element(channels.min), *llvm::max_element(channels.max)};
  }

  static void addRow(const float *__restrict row, size_t width, float share, float *__restrict min,
                     float *__restrict max, float *__restrict sums, float *__restrict squares) {
#pragma clang loop vectorize(enable)
    for (size_t i = 0; i < width; ++i) {
      min[i] = row[i] < min[i] ? row[i] : min[i];
      max[i] = row[i] > max[i] ? row[i] : max[i];
      sums[i] += share * row[i];
      squares[i] += row[i] * row[i];
    }
  }

  /// A layer that depends on the tensor's channels. Without one, they are not told apart.
  std::string layer;
  /// Then the means are those of the usual rows. A bias that made up for one outlier would shift
  /// all of the others.
  bool feedsMatMul = false;
  ChannelStatistics channels;
  int64_t rows = 0, samples = 0;
};

/// A probe with an observer for each tensor.
class Survey {
public:
  explicit Survey(const Module &original) : probe(original) {}

  func::FuncOp function() const { return probe.function(); }

  /// Gives a position among the observers.
  size_t watch(ChannelAxis channels, const Layer *layer) {
    size_t position = probe.watch(channels);
    if (position == observers.size())
      observers.push_back(layer ? Observer{layer->name, layer->isMatMul()} : Observer());
    return position;
  }

  /// Spends the module. `visit` gets each observer's position, its tensor and its extremes so far.
  llvm::Error run(StringRef activity, const Samples &samples, const Progress &progress,
                  function_ref<void(size_t, const Array &, std::optional<Range>)> visit = {}) {
    return probe.run(activity, samples, progress,
                     [&](size_t i, const Array &tensor) -> llvm::Error {
                       std::optional<Range> extremes = observers[i].add(tensor);
                       if (!extremes && !observers[i].layer.empty())
                         return llvm::createStringError(
                             "the input of the layer '" + observers[i].layer +
                             "' is infinite or NaN for this sample; remove or mend it");
                       if (visit && tensor.size() > 0)
                         visit(i, tensor, extremes);
                       return llvm::Error::success();
                     });
  }

  std::vector<Observer> observers;

private:
  Probe probe;
};

/// The layers whose weights are also a table's or another function's. Factors would set them apart.
llvm::BitVector layersStoredOnce(ArrayRef<Layer> layers, bool isUnrolled) {
  std::vector<size_t> owners = findWeightOwners(layers);
  llvm::BitVector shared(layers.size());
  for (auto [layer, owner] : llvm::zip_equal(layers, owners))
    if (layer.isTable() || layer.op->getBlock() != layers[owner].op->getBlock() ||
        (isUnrolled && &layer != &layers[owner]))
      shared.set(owner);
  for (auto [i, owner] : llvm::enumerate(owners))
    shared[i] = shared.test(owner);
  return shared;
}

/// As the steps of a loop that was unrolled do. Nudges would set them apart, and store each.
llvm::BitVector layersSharingWeights(const Plan &plan) {
  llvm::BitVector shared(plan.layers.size());
  for (auto [i, owner] : llvm::enumerate(plan.weightOwners))
    if (owner != i)
      shared.set(owner).set(i);
  return shared;
}

/// All that the tensors of a group showed.
struct Group {
  void add(const Array &tensor, std::optional<Range> extremes, Method method) {
    isFinite &= extremes.has_value();
    if (!isFinite)
      return;
    seen = {std::min(seen.value_or(*extremes).min, extremes->min),
            std::max(seen.value_or(*extremes).max, extremes->max)};
    if (method != Method::MinMax)
      histogram.add(tensor.values<float>(), *extremes);
  }

  Histogram histogram;
  std::optional<Range> seen;
  bool isFinite = true, isInBody = false, holdsLogits = false;
};

} // namespace

llvm::Expected<ChannelValues> measureFactors(const Module &module, const Scheme &scheme,
                                             const Samples &samples, const Progress &progress) {
  Survey survey(module);
  DenseSet<Value> unreachable = behindUnknownOps(survey.function());
  std::vector<SmallVector<size_t>> watched;
  Equalizer inSurvey(survey.function(), scheme.passesGates);
  llvm::BitVector storedOnce = layersStoredOnce(inSurvey.layers, scheme.isForNpu());
  for (const Stream &stream : inSurvey.streams) {
    watched.emplace_back();
    bool changesSharedWeights =
        llvm::any_of(llvm::concat<const size_t>(stream.readers, stream.writers),
                     [&](size_t layer) { return storedOnce.test(layer); });
    if ((!scheme.everyOp || stream.products.empty()) && !changesSharedWeights &&
        llvm::none_of(stream.stored, [&](ChannelAxis x) { return unreachable.contains(x.tensor); }))
      for (ChannelAxis channels : stream.stored) {
        OpBuilder builder(channels.tensor.getParentBlock()->getTerminator());
        GraphBuilder graph(builder, channels.tensor.getLoc());
        if (!stream.gates.empty())
          channels.tensor = whereGateIsOpen(graph, channels.tensor);
        watched.back().push_back(survey.watch(channels, &inSurvey.layers[stream.readers[0]]));
      }
  }
  if (llvm::Error error = survey.run("Comparing channels", samples, progress))
    return std::move(error);

  Equalizer equalizer(functionOf(module), scheme.passesGates);
  ChannelValues all;
  for (auto [i, stream, positions] : llvm::enumerate(equalizer.streams, watched)) {
    progress("Equalising", int64_t(i), int64_t(watched.size()));
    if (positions.empty() || survey.observers[positions[0]].rows == 0)
      continue;
    auto statistics =
        llvm::map_to_vector(positions, [&](size_t one) { return survey.observers[one].channels; });
    if (std::vector<float> factors = equalizer.balanceActivations(stream, statistics);
        !factors.empty())
      all[stream.name] = std::move(factors);
  }
  return all;
}

llvm::Error calibrate(const Module &module, const Scheme &scheme, Method method, double percentile,
                      const Samples &samples, const Progress &progress, RangeTable &table,
                      InputVisitor visitInput) {
  Survey survey(module);
  Plan plan(survey.function(), scheme);
  ByName<size_t> observerOfLayer;
  DenseMap<Value, size_t> observerOfTensor;
  DenseMap<size_t, size_t> matMulOfObserver;
  for (auto [i, layer] : llvm::enumerate(plan.layers))
    if (Value input = layer.input().get(); !layer.isTable() && !plan.unreachable.contains(input)) {
      size_t observer = survey.watch({input, layer.channelAxis()}, &layer);
      observerOfTensor[input] = observerOfLayer[layer.name] = observer;
      if (layer.isMatMul())
        matMulOfObserver.try_emplace(observer, i);
    }
  std::vector<Group> groups(plan.groups.size());
  DenseMap<size_t, size_t> groupOfObserver;
  Logits logits(plan.function);
  OpBuilder builder(plan.function.front().getTerminator());
  for (const Site &site : plan.sites) {
    if (!site.isObserved)
      continue;
    Value tensor = site.value;
    GraphBuilder graph(builder, tensor.getLoc());
    if (scheme.everyOp && logits.contains(tensor)) {
      tensor = logits.withoutMasks(graph, tensor);
      groups[site.group].holdsLogits = true;
    } else if (scheme.isForNpu()) {
      tensor = whereGateIsOpen(graph, tensor);
    }
    auto known = observerOfTensor.find(tensor);
    int64_t axis = std::min<int64_t>(1, rankOf(tensor) - 1);
    groupOfObserver[known != observerOfTensor.end() ? known->second
                                                    : survey.watch({tensor, axis}, nullptr)] =
        site.group;
  }
  std::multimap<size_t, std::pair<size_t, PatchMoments>> momentsOfObserver;
  llvm::BitVector isShared = layersSharingWeights(plan);
  for (auto [i, layer] : llvm::enumerate(plan.layers))
    if (scheme.isForNpu() && scheme.compensates && observerOfLayer.contains(layer.name) &&
        !isShared[i] && layer.weight.size() > layer.outputChannels())
      momentsOfObserver.emplace(observerOfLayer[layer.name], std::pair(i, PatchMoments(layer)));

  for (const Site &site : plan.sites)
    groups[site.group].isInBody = isInBodyOf(plan.function, site.value);
  auto visit = [&](size_t observer, const Array &tensor, std::optional<Range> extremes) {
    if (auto group = groupOfObserver.find(observer); group != groupOfObserver.end())
      groups[group->second].add(tensor, extremes, method);
    if (auto layer = matMulOfObserver.find(observer); layer != matMulOfObserver.end())
      visitInput(layer->second, tensor);
    for (auto [one, end] = momentsOfObserver.equal_range(observer); one != end; ++one)
      one->second.second.add(tensor);
  };
  if (llvm::Error error = survey.run("Calibrating", samples, progress, visit))
    return error;
  for (auto [name, group] : llvm::zip_equal(plan.groups, groups)) {
    if (group.isInBody && group.isFinite && !group.seen)
      continue;
    std::optional<TensorRange> &range = table.ranges[name];
    if (group.isFinite && group.seen)
      range = {group.histogram.choose(method, percentile, *group.seen), *group.seen};
    // A softmax lives on its largest inputs, and its lowest stand for the masked ones.
    if (range && group.holdsLogits)
      range->chosen = range->seen;
  }
  for (auto [done, entry] : llvm::enumerate(llvm::make_second_range(momentsOfObserver))) {
    progress("Rounding weights", int64_t(done), int64_t(momentsOfObserver.size()));
    table.nudges[plan.layers[entry.first].name] =
        entry.second.round(scheme.perTensor, scheme.unsignedWeights);
  }
  for (const auto &[layer, observer] : observerOfLayer)
    if (ArrayRef<double> means = survey.observers[observer].channels.mean; !means.empty())
      llvm::append_range(table.means[layer], means);
  return llvm::Error::success();
}

} // namespace tinsmith::quantization
