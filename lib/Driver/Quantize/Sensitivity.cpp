// What each layer's quantization costs, and the search for the fewest layers to keep in float.
#include "Sensitivity.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

constexpr int64_t kMostKeptSamples = 16;
/// Ranking runs the model once for each layer and sample, so a large model gets fewer samples.
constexpr double kMultiplicationsToRank = 2e11;
constexpr double kFewestRankingSamples = 3;
/// Errors of layers add roughly as squares. A set that this puts further out is not tried.
constexpr double kPredictionSlack = 1.05;

Value sumOfSquares(GraphBuilder &graph, Value x) {
  return graph.reduce(ReduceKind::Sum, graph.binary<MulOp>(x, x),
                      llvm::to_vector(llvm::seq(rankOf(x))));
}

Array copyOf(const Array &array) {
  Array copy(array.shape(), array.elementType());
  std::copy_n(array.bytes(), array.byteSize(), copy.mutableBytes());
  return copy;
}

} // namespace

llvm::Expected<Simulator> Simulator::make(const Module &module, Report &report, bool measuresLayers,
                                          const Samples &samples, const Progress &progress) {
  progress("Compiling each layer both ways", 0, 0);
  Module copy = module.clone();
  Plan plan(functionOf(copy), report.scheme);
  llvm::BitVector isReachable;
  for (const Layer &layer : plan.layers)
    isReachable.push_back(!plan.unreachable.contains(layer.result()));
  auto choices =
      llvm::map_to_vector(report.layers, [](LayerReport &layer) { return layer.choice; });
  Simulation simulation = simulatePlan(plan, report.table, choices);

  SmallVector<Value> outputs = computableOutputs(plan.function);
  size_t outputCount = outputs.size();
  std::vector<size_t> candidates;
  OpBuilder builder(plan.function.front().getTerminator());
  for (auto [i, results] : llvm::enumerate(simulation.results)) {
    auto [exact, rounded] = results;
    if (!exact || !isReachable[i])
      continue;
    candidates.push_back(i);
    GraphBuilder graph(builder, exact.getLoc());
    if (measuresLayers)
      outputs.append(
          {sumOfSquares(graph, graph.binary<SubOp>(rounded, exact)), sumOfSquares(graph, exact)});
  }
  llvm::Expected<Runner> runner = Runner::compile(std::move(copy), outputs);
  if (!runner)
    return runner.takeError();
  Simulator simulator(std::move(*runner), std::move(simulation), report, progress);
  simulator.candidates = std::move(candidates);
  if (llvm::Error error = simulator.keepSamples(samples, outputCount))
    return std::move(error);
  return simulator;
}

SmallVector<bool> Simulator::switchesFor(const llvm::BitVector &inFloat) const {
  return llvm::map_to_vector(simulation.switches, [&](ArrayRef<size_t> owners) {
    return llvm::any_of(owners, [&](size_t layer) { return !inFloat[layer]; });
  });
}

/// Takes samples from all over the data, and with all layers in float measures each one's own
/// error.
llvm::Error Simulator::keepSamples(const Samples &samples, size_t outputCount) {
  SmallVector<bool> allOff(simulation.switches.size(), false);
  std::vector<double> sums;
  int64_t seen = 0, wanted = std::min(report->sampleCount, kMostKeptSamples);
  llvm::Error error = samples("Measuring layers", [&](const Sample &sample) -> llvm::Error {
    if (seen++ * wanted < int64_t(kept.size()) * report->sampleCount)
      return llvm::Error::success();
    llvm::Expected<SmallVector<Array>> results = runner.run(sample, allOff);
    if (!results)
      return results.takeError();
    kept.push_back(
        {sample, llvm::map_to_vector(ArrayRef(*results).take_front(outputCount), copyOf)});
    sums.resize(results->size() - outputCount);
    for (auto [sum, result] : llvm::zip(sums, llvm::drop_begin(*results, outputCount)))
      sum += result.getFloat(0);
    return llvm::Error::success();
  });
  for (size_t i = 0; i < sums.size() / 2; ++i)
    report->layers[candidates[i]].ownError = relativeError(sums[2 * i], sums[2 * i + 1]);
  return error;
}

llvm::Expected<double> Simulator::errorWith(const llvm::BitVector &inFloat, size_t sampleCount) {
  SmallVector<bool> switches = switchesFor(inFloat);
  ErrorMeter meter;
  for (const Kept &one : ArrayRef(kept).take_front(sampleCount)) {
    llvm::Expected<SmallVector<Array>> results = runner.run(one.sample, switches);
    if (!results)
      return results.takeError();
    meter.add(*results, one.expected);
  }
  return meter.worst();
}

llvm::Error Simulator::rankLayers() {
  double work = 1;
  for (const LayerReport &layer : report->layers)
    work += layer.multiplications * double(candidates.size());
  auto sampleCount = size_t(std::max(kMultiplicationsToRank / work, kFewestRankingSamples));
  for (auto [done, layer] : llvm::enumerate(candidates)) {
    progress("Ranking layers", int64_t(done), int64_t(candidates.size()));
    llvm::BitVector inFloat(report->layers.size(), true);
    llvm::Expected<double> error = errorWith(inFloat.reset(layer), sampleCount);
    if (!error)
      return error.takeError();
    report->layers[layer].outputError = *error;
  }
  llvm::sort(candidates, [&](size_t a, size_t b) {
    return std::pair(*report->layers[b].outputError, a) <
           std::pair(*report->layers[a].outputError, b);
  });
  return llvm::Error::success();
}

llvm::Expected<llvm::BitVector> Simulator::search(double bound, size_t least) {
  auto mostSensitive = [&](size_t count) {
    llvm::BitVector inFloat(report->layers.size());
    for (size_t layer : ArrayRef(candidates).take_front(count))
      inFloat.set(layer);
    return inFloat;
  };
  auto attempt = [&](const llvm::BitVector &inFloat) {
    progress("Choosing layers to keep in float", 0, 0);
    return errorWith(inFloat);
  };
  size_t enough = candidates.size();
  double reached = 0;
  for (size_t low = least; low < enough;) {
    size_t middle = (low + enough) / 2;
    llvm::Expected<double> error = attempt(mostSensitive(middle));
    if (!error)
      return error.takeError();
    if (*error <= bound)
      std::tie(enough, reached) = std::pair(middle, *error);
    else
      low = middle + 1;
  }

  // A layer that ranks high may still be one that can be done without.
  llvm::BitVector inFloat = mostSensitive(enough);
  for (size_t layer :
       llvm::reverse(ArrayRef(candidates).take_front(enough).drop_back(enough > 0))) {
    if (inFloat.count() <= least ||
        std::hypot(reached, *report->layers[layer].outputError) > bound * kPredictionSlack)
      break;
    llvm::Expected<double> error = attempt(inFloat.reset(layer));
    if (!error)
      return error.takeError();
    if (*error <= bound)
      reached = *error;
    else
      inFloat.set(layer);
  }
  return inFloat;
}

} // namespace tinsmith::quantization
