// Streams samples through the compiled float model, and keeps statistics of a fixed size.
#include "Calibration.h"

#include "Runner.h"

#include "tinsmith/Dialect/Tin/Quantize/Equalization.h"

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
    for (ArrayRef<float> rest = tensor.values<float>(); !rest.empty();
         rest = rest.drop_front(width))
      addRow(rest.data(), width, min.data(), max.data(), sums.data(), squares.data());
    channels.min.resize(width, FLT_MAX);
    channels.max.resize(width, -FLT_MAX);
    channels.fitted.resize(width);
    channels.mean.resize(width);
    channels.meanSquare.resize(width);
    int64_t added = tensor.size() / int64_t(width);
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

  static void addRow(const float *__restrict row, size_t width, float *__restrict min,
                     float *__restrict max, float *__restrict sums, float *__restrict squares) {
#pragma clang loop vectorize(enable)
    for (size_t i = 0; i < width; ++i) {
      min[i] = row[i] < min[i] ? row[i] : min[i];
      max[i] = row[i] > max[i] ? row[i] : max[i];
      sums[i] += row[i];
      squares[i] += row[i] * row[i];
    }
  }

  /// A layer that depends on the tensor's channels. Without one, they are not told apart.
  std::string layer;
  ChannelStatistics channels;
  int64_t rows = 0, samples = 0;
};

/// A copy of a module that returns inner tensors.
class Probe {
public:
  explicit Probe(const Module &original) : module(original.clone()) {}

  func::FuncOp function() const { return functionOf(module); }

  /// Gives a position among the observers.
  size_t watch(ChannelAxis channels, StringRef layer) {
    auto [entry, isNew] = positions.try_emplace({channels.tensor, channels.axis}, observers.size());
    if (isNew) {
      // This is the layout that the kernels use, so it costs no copy.
      auto order = llvm::to_vector(llvm::seq(rankOf(channels.tensor)));
      if (!order.empty())
        std::rotate(&order[channels.axis], &order[channels.axis] + 1, order.end());
      OpBuilder builder(function().front().getTerminator());
      outputs.push_back(
          GraphBuilder(builder, channels.tensor.getLoc()).transpose(channels.tensor, order));
      observers.push_back({layer.str()});
    }
    return entry->second;
  }

  /// Spends the module. `visit` gets each observer's position, its tensor and its extremes so far.
  llvm::Error run(StringRef activity, const Samples &samples, const Progress &progress,
                  function_ref<void(size_t, const Array &, std::optional<Range>)> visit = {}) {
    if (outputs.empty())
      return llvm::Error::success();
    progress("Compiling the float model", 0, 0);
    llvm::Expected<Runner> runner = Runner::compile(std::move(module), outputs);
    if (!runner)
      return runner.takeError();
    return samples(activity, [&](const Sample &sample) -> llvm::Error {
      llvm::Expected<SmallVector<Array>> tensors = runner->run(sample);
      if (!tensors)
        return tensors.takeError();
      for (auto [i, observer, tensor] : llvm::enumerate(observers, *tensors)) {
        std::optional<Range> extremes = observer.add(tensor);
        if (!extremes && !observer.layer.empty())
          return llvm::createStringError(sample.name + ": the input of the layer '" +
                                         observer.layer +
                                         "' is infinite or NaN for this sample; remove or mend it");
        if (visit && tensor.size() > 0)
          visit(i, tensor, extremes);
      }
      return llvm::Error::success();
    });
  }

  std::vector<Observer> observers;

private:
  Module module;
  SmallVector<Value> outputs;
  DenseMap<std::pair<Value, int64_t>, size_t> positions;
};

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
  bool isFinite = true;
};

} // namespace

llvm::Expected<ChannelValues> measureFactors(const Module &module, bool allowsProducts,
                                             const Samples &samples, const Progress &progress) {
  Probe probe(module);
  DenseSet<Value> unreachable = behindUnknownOps(probe.function());
  std::vector<SmallVector<size_t>> watched;
  Equalizer inProbe(probe.function());
  for (const Stream &stream : inProbe.streams) {
    watched.emplace_back();
    if ((allowsProducts || stream.products.empty()) &&
        llvm::none_of(stream.stored, [&](ChannelAxis x) { return unreachable.contains(x.tensor); }))
      for (ChannelAxis channels : stream.stored)
        watched.back().push_back(probe.watch(channels, inProbe.layers[stream.readers[0]].name));
  }
  if (llvm::Error error = probe.run("Comparing channels", samples, progress))
    return std::move(error);

  Equalizer equalizer(functionOf(module));
  ChannelValues all;
  for (auto [i, stream, positions] : llvm::enumerate(equalizer.streams, watched)) {
    progress("Equalising", int64_t(i), int64_t(watched.size()));
    if (positions.empty() || probe.observers[positions[0]].rows == 0)
      continue;
    auto statistics =
        llvm::map_to_vector(positions, [&](size_t one) { return probe.observers[one].channels; });
    if (std::vector<float> factors = equalizer.balanceActivations(stream, statistics);
        !factors.empty())
      all[stream.name] = std::move(factors);
  }
  return all;
}

llvm::Error calibrate(const Module &module, const Scheme &scheme, Method method, double percentile,
                      const Samples &samples, const Progress &progress, RangeTable &table) {
  Probe probe(module);
  Plan plan(probe.function(), scheme);
  ByName<size_t> observerOfLayer;
  DenseMap<Value, size_t> observerOfTensor;
  for (const Layer &layer : plan.layers)
    if (Value input = layer.input().get(); !layer.isTable() && !plan.unreachable.contains(input))
      observerOfTensor[input] = observerOfLayer[layer.name] =
          probe.watch({input, layer.channelAxis()}, layer.name);
  DenseMap<size_t, size_t> groupOfObserver;
  for (const Site &site : plan.sites)
    if (site.isObserved) {
      auto known = observerOfTensor.find(site.value);
      int64_t axis = std::min<int64_t>(1, rankOf(site.value) - 1);
      groupOfObserver[known != observerOfTensor.end() ? known->second
                                                      : probe.watch({site.value, axis}, "")] =
          site.group;
    }

  std::vector<Group> groups(plan.groups.size());
  auto visit = [&](size_t observer, const Array &tensor, std::optional<Range> extremes) {
    if (auto group = groupOfObserver.find(observer); group != groupOfObserver.end())
      groups[group->second].add(tensor, extremes, method);
  };
  if (llvm::Error error = probe.run("Calibrating", samples, progress, visit))
    return error;
  for (auto [name, group] : llvm::zip_equal(plan.groups, groups)) {
    std::optional<TensorRange> &range = table.ranges[name];
    if (group.isFinite && group.seen)
      range = {group.histogram.choose(method, percentile, *group.seen), *group.seen};
  }
  for (const auto &[layer, observer] : observerOfLayer)
    llvm::append_range(table.means[layer], probe.observers[observer].channels.mean);
  return llvm::Error::success();
}

} // namespace tinsmith::quantization
