// What each layer's quantization costs, and the search for the fewest layers to keep in float.
#pragma once

#include "Runner.h"

namespace tinsmith::quantization {

/// One compiled model holds each layer both in float and quantized, and inputs choose between
/// them, so trying a set of layers takes no compilation. It keeps a bounded number of samples.
class Simulator {
public:
  /// `report` has the table and each layer's choice, and must outlive this.
  static llvm::Expected<Simulator> make(const Module &module, Report &report, bool measuresLayers,
                                        const Samples &samples, const Progress &progress);

  /// Fills in `LayerReport::outputError`.
  llvm::Error rankLayers();
  /// After ranking: few layers, and at least `least`, with which in float the kept samples meet the
  /// bound. All of them, if nothing less does.
  llvm::Expected<llvm::BitVector> search(double bound, size_t least);
  /// On the first `sampleCount` of the kept samples.
  llvm::Expected<double> errorWith(const llvm::BitVector &inFloat, size_t sampleCount = SIZE_MAX);

private:
  Simulator(Runner runner, Simulation simulation, Report &report, Progress progress)
      : runner(std::move(runner)), simulation(std::move(simulation)), report(&report),
        progress(std::move(progress)) {}

  llvm::SmallVector<bool> switchesFor(const llvm::BitVector &inFloat) const;
  llvm::Error keepSamples(const Samples &samples, size_t outputCount);

  struct Kept {
    Sample sample;
    llvm::SmallVector<tin::Array> expected;
  };

  Runner runner;
  Simulation simulation;
  Report *report;
  Progress progress;
  std::vector<Kept> kept;
  /// The layers that can be quantized, the most sensitive first once they are ranked.
  std::vector<size_t> candidates;
};

} // namespace tinsmith::quantization
