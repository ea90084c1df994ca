// What each stage's quantization costs, and the search for the fewest stages to raise.
#include "Sensitivity.h"

#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::quantization {
namespace {

/// A search runs the model some twenty times on each kept sample, and ranking once for each stage.
/// So a large model gets fewer samples.
constexpr double kMultiplicationsOfATrial = 3e10, kMultiplicationsToRank = 2e11;
constexpr double kFewestKeptSamples = 16, kMostKeptSamples = 128;
constexpr double kFewestRankingSamples = 3, kMostRankingSamples = 16;
/// Each sample of a language model has many rows of logits.
constexpr double kFewestKeptTexts = 2, kFewestRankingTexts = 1;
/// Where one text for each stage is still too much work, stages are ranked in so many groups.
constexpr size_t kRankedGroups = 24;
/// Of the samples and their results, beyond the fewest.
constexpr double kMostKeptBytes = 0x1p27;
/// Errors of stages add roughly as squares. A set that this puts further out is not tried.
constexpr double kPredictionSlack = 1.05;

Value sumOfSquares(GraphBuilder &graph, Value x) {
  return graph.reduce(ReduceKind::Sum, graph.binary<MulOp>(x, x),
                      llvm::to_vector(llvm::seq(rankOf(x))));
}

/// Unlike the count of changed decisions, this is smooth on few samples, and adds up over stages.
double costOfErrors(const Verdict &verdict) {
  double cost = 0;
  for (const PartError &part : verdict.parts)
    cost = std::max(cost, part.error / part.slack);
  return cost;
}

double multiplicationsOf(const Report &report) {
  return llvm::sum_of(llvm::map_range(report.layers, std::mem_fn(&LayerReport::multiplications)),
                      1.0);
}

} // namespace

llvm::Expected<Simulator> Simulator::make(Trials &trials, Report &report, Raise raise,
                                          bool measuresLayers) {
  trials.progress("Compiling each layer both ways", 0, 0);
  Module copy = trials.model.clone();
  Plan plan(functionOf(copy), report.scheme);
  Choices choices;
  llvm::BitVector isCandidate(report.layers.size());
  for (const LayerReport &stage : report.layers)
    choices.push_back(stage.choice);
  llvm::BitVector isUnreachable(choices.size()), isInBody(choices.size()), isWide(choices.size());
  for (auto [i, layer] : llvm::enumerate(plan.layers)) {
    isUnreachable[i] = plan.unreachable.contains(layer.result());
    isInBody[i] = isInBodyOf(plan.function, layer.result());
    isWide[i] = report.scheme.weightBits < 8 && plan.fourBitChannels[i] == 0;
  }
  Simulation simulation = simulatePlan(plan, report.table, choices, raise);
  for (ArrayRef<size_t> stages : simulation.switches)
    for (size_t i : stages)
      isCandidate[i] =
          !isUnreachable[i] && !((choices[i].isWider || isWide[i]) && raise == Raise::Wider);
  std::vector<size_t> candidates(isCandidate.set_bits_begin(), isCandidate.set_bits_end());

  SmallVector<Value> outputs = judgedValues(plan.function);
  OpBuilder builder(plan.function.front().getTerminator());
  for (size_t i : candidates)
    if (measuresLayers && i < simulation.results.size() && !isInBody[i]) {
      auto [exact, rounded] = simulation.results[i];
      GraphBuilder graph(builder, exact.getLoc());
      outputs.append(
          {sumOfSquares(graph, graph.binary<SubOp>(rounded, exact)), sumOfSquares(graph, exact)});
    }
  llvm::Expected<Runner> runner = Runner::compile(std::move(copy), outputs);
  if (!runner)
    return runner.takeError();
  Simulator simulator(std::move(*runner), std::move(simulation), trials, report);
  simulator.candidates = std::move(candidates);
  if (llvm::Error error = simulator.keepSamples())
    return std::move(error);
  if (llvm::Error error = measuresLayers ? simulator.measureLayers() : llvm::Error::success())
    return std::move(error);
  return simulator;
}

SmallVector<bool> Simulator::switchesFor(const llvm::BitVector &raised) const {
  return llvm::map_to_vector(simulation.switches, [&](ArrayRef<size_t> owners) {
    return llvm::any_of(owners, [&](size_t stage) { return !raised[stage]; });
  });
}

llvm::BitVector Simulator::allCandidates() const {
  llvm::BitVector all(report->layers.size());
  for (size_t stage : candidates)
    all.set(stage);
  return all;
}

/// Takes samples from all over the data.
llvm::Error Simulator::keepSamples() {
  double seen = 0,
         wanted = std::min(kMultiplicationsOfATrial / multiplicationsOf(*report), kMostKeptSamples);
  double fewest = trials->judgesTokens() ? kFewestKeptTexts : kFewestKeptSamples;
  auto keep = [&](const Sample &sample) -> llvm::Error {
    if (seen++ * std::max(wanted, fewest) < double(kept.size() * report->sampleCount))
      return llvm::Error::success();
    llvm::Expected<Trials::Expectation> expected = trials->expectationFor(sample);
    if (!expected)
      return expected.takeError();
    kept.push_back({sample,
                    {llvm::map_to_vector(expected->values, std::mem_fn(&Array::copy)),
                     llvm::map_to_vector(expected->partMaps, std::mem_fn(&Array::copy))}});
    double bytes = 1;
    for (const Array &array :
         llvm::concat<const Array>(sample.inputs, expected->values, expected->partMaps))
      bytes += double(array.byteSize());
    wanted = std::min(wanted, kMostKeptBytes / bytes);
    return llvm::Error::success();
  };
  return trials->samples("Measuring layers", keep);
}

/// With all stages raised, so that each layer's error is its own.
llvm::Error Simulator::measureLayers() {
  SmallVector<bool> allRaised(simulation.switches.size(), false);
  std::vector<double> sums;
  for (const Kept &one : kept) {
    llvm::Expected<SmallVector<Array>> results = runner.run(one.sample, allRaised);
    if (!results)
      return results.takeError();
    ArrayRef<Array> own = ArrayRef(*results).drop_front(one.expected.values.size());
    sums.resize(own.size());
    for (auto [sum, result] : llvm::zip_equal(sums, own))
      sum += result.getFloat(0);
  }
  for (size_t i = 0; i < sums.size() / 2; ++i)
    report->layers[candidates[i]].ownError = relativeError(sums[2 * i], sums[2 * i + 1]);
  return llvm::Error::success();
}

llvm::Expected<Verdict> Simulator::verdictWith(const llvm::BitVector &raised, size_t sampleCount) {
  SmallVector<bool> switches = switchesFor(raised);
  ErrorMeter meter = trials->meter();
  sampleCount = std::min(sampleCount, kept.size());
  for (size_t i = 0; i < sampleCount; ++i) {
    const Kept &one = kept[i * kept.size() / sampleCount];
    llvm::Expected<SmallVector<Array>> results = runner.run(one.sample, switches);
    if (!results)
      return results.takeError();
    meter.add(*results, one.expected.values, one.expected.partMaps);
  }
  return meter.verdict();
}

double Simulator::affordableRankingSamples() const {
  return kMultiplicationsToRank / (multiplicationsOf(*report) * double(candidates.size()));
}

bool Simulator::ranksInGroups() const {
  return trials->judgesTokens() && affordableRankingSamples() < kFewestRankingTexts;
}

llvm::Error Simulator::rankStages() {
  double fewest = trials->judgesTokens() ? kFewestRankingTexts : kFewestRankingSamples;
  auto sampleCount = size_t(std::clamp(affordableRankingSamples(), fewest, kMostRankingSamples));
  size_t size = ranksInGroups() ? llvm::divideCeil(candidates.size(), kRankedGroups) : 1;
  // Layers of one size and at a like depth do the same job.
  std::ranges::stable_sort(candidates, {},
                           [&](size_t stage) { return report->layers[stage].weightCount; });
  costs.assign(report->layers.size(), 0);
  for (size_t done = 0; done < candidates.size(); done += size) {
    trials->progress("Ranking layers", int64_t(done), int64_t(candidates.size()));
    ArrayRef<size_t> group = ArrayRef(candidates).drop_front(done).take_front(size);
    llvm::BitVector raised(report->layers.size(), true);
    for (size_t stage : group)
      raised.reset(stage);
    llvm::Expected<Verdict> alone = verdictWith(raised, sampleCount);
    if (!alone)
      return alone.takeError();
    for (size_t stage : group) {
      report->layers[stage].outputError = alone->error() / std::sqrt(group.size());
      costs[stage] = costOfErrors(*alone) / std::sqrt(group.size());
    }
  }
  llvm::sort(candidates,
             [&](size_t a, size_t b) { return std::pair(costs[b], a) < std::pair(costs[a], b); });
  return llvm::Error::success();
}

llvm::Expected<llvm::BitVector> Simulator::search(Aim aim, const llvm::BitVector &start) {
  auto others = llvm::filter_to_vector(candidates, [&](size_t stage) { return !start[stage]; });
  auto withMostSensitive = [&](size_t count) {
    llvm::BitVector raised = start;
    for (size_t stage : ArrayRef(others).take_front(count))
      raised.set(stage);
    return raised;
  };
  double reached = 0;
  auto meetsBound = [&](const llvm::BitVector &raised) -> llvm::Expected<bool> {
    trials->progress("Choosing layers to raise", 0, 0);
    llvm::Expected<Verdict> verdict = verdictWith(raised);
    if (!verdict)
      return verdict.takeError();
    bool meets = costOfErrors(*verdict) <= aim.error &&
                 llvm::all_of(verdict->parts, [&](const PartError &part) {
                   return part.changed.value_or(0) <= aim.changed;
                 });
    if (meets)
      reached = costOfErrors(*verdict);
    return meets;
  };
  size_t enough = others.size();
  for (size_t low = 1; low < enough;) {
    size_t middle = (low + enough) / 2;
    llvm::Expected<bool> meets = meetsBound(withMostSensitive(middle));
    if (!meets)
      return meets.takeError();
    if (*meets)
      enough = middle;
    else
      low = middle + 1;
  }

  // A stage that ranks high may still be one that can be done without.
  llvm::BitVector raised = withMostSensitive(enough);
  if (ranksInGroups())
    return raised;
  for (size_t stage : llvm::reverse(ArrayRef(others).take_front(enough).drop_back(enough > 0))) {
    if (std::hypot(reached, costs[stage]) > aim.error * kPredictionSlack)
      break;
    llvm::Expected<bool> meets = meetsBound(raised.reset(stage));
    if (!meets)
      return meets.takeError();
    raised[stage] = !*meets;
  }
  return raised;
}

} // namespace tinsmith::quantization
