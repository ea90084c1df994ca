// What each stage's quantization costs, and the search for the fewest stages to raise.
#pragma once

#include "Trials.h"

namespace tinsmith::quantization {

/// What a search is to reach.
struct Aim {
  /// For each error, over its slack.
  double error;
  /// For each share of changed decisions.
  double changed;
};

/// One compiled model holds each stage both as it is chosen and raised, and inputs choose between
/// them, so trying a set of stages takes no compilation. It keeps a bounded number of samples.
class Simulator {
public:
  /// `report` has each stage's choice, and must outlive this. `measuresLayers` fills in
  /// `LayerReport::ownError`.
  static llvm::Expected<Simulator> make(Trials &trials, Report &report, Raise raise,
                                        bool measuresLayers);

  /// Fills in `LayerReport::outputError`.
  llvm::Error rankStages();
  /// After ranking: the stages of `start` and few others, but at least one, with which raised the
  /// kept samples reach the aim. All of them, if nothing less does.
  llvm::Expected<llvm::BitVector> search(Aim aim, const llvm::BitVector &start);
  /// On the first `sampleCount` of the kept samples.
  llvm::Expected<Verdict> verdictWith(const llvm::BitVector &raised, size_t sampleCount = SIZE_MAX);
  llvm::BitVector allCandidates() const;

  /// The stages that can be raised, the most sensitive first once they are ranked.
  std::vector<size_t> candidates;

private:
  Simulator(Runner runner, Simulation simulation, Trials &trials, Report &report)
      : runner(std::move(runner)), simulation(std::move(simulation)), trials(&trials),
        report(&report) {}

  llvm::SmallVector<bool> switchesFor(const llvm::BitVector &raised) const;
  double affordableRankingSamples() const;
  bool ranksInGroups() const;
  llvm::Error keepSamples();
  llvm::Error measureLayers();

  struct Kept {
    Sample sample;
    Trials::Expectation expected;
  };

  Runner runner;
  Simulation simulation;
  Trials *trials;
  Report *report;
  std::vector<Kept> kept;
  /// By stage, when it alone is not raised.
  std::vector<double> costs;
};

} // namespace tinsmith::quantization
