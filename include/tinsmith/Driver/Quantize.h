// Post-training quantization: calibrates on compiled code, rewrites, and measures what it cost.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Plan.h"
#include "tinsmith/Driver/Backends.h"
#include "tinsmith/Driver/Verdict.h"

namespace tinsmith::quantization {

/// Hands out each sample in turn, and stops at the first error. It is called once for each pass
/// over the data, and `activity` says what the pass is for.
using Samples = std::function<llvm::Error(llvm::StringRef activity,
                                          llvm::function_ref<llvm::Error(const Sample &)>)>;
/// Hears of the work that is no pass over the samples. A `total` of 0 is unknown.
using Progress = std::function<void(llvm::StringRef activity, int64_t done, int64_t total)>;

struct Options {
  /// A scheme's name, or "int8" to choose by the graph and by whether there are samples.
  std::string name = "int8";
  /// It makes a difference if its back end has `QuantizationRules`.
  std::string target = defaultTarget().str();
  /// Its precision and bits are taken from `name`.
  Scheme scheme;
  /// "minmax", "percentile", "entropy" or "mse". The default is the last, but the first for int16.
  std::optional<std::string> method;
  double percentile = 99.999;
  bool equalizes = true;
  /// Stands in for calibration. Samples then only measure.
  std::optional<RangeTable> table;
  std::vector<std::string> exclusions;
  /// The budget for `Verdict::cost`, which may be infinite. The default depends on the scheme.
  std::optional<double> maxError;
  bool measuresLayers = false;
  /// Whether a model that the target cannot run is refused before it is calibrated.
  bool checksSupport = false;
};

/// Of a stage.
struct LayerReport {
  std::string name;
  /// That of the layer, or "input" or "output".
  llvm::StringRef kind;
  Plan::Choice choice;
  int64_t weightCount = 0;
  double multiplications = 0;
  /// How many of its weights take four bits, unless it is raised.
  int64_t fourBitCount = 0;
  /// Of its input.
  std::optional<TensorRange> range;
  /// Relative L2 errors when it alone is quantized: of its result, and of the model's outputs.
  std::optional<double> ownError, outputError;
};

struct Report {
  Scheme scheme;
  std::string method;
  RangeTable table;
  /// Inputs and outputs are only listed where they were raised.
  std::vector<LayerReport> layers;
  int64_t sampleCount = 0;
  /// Against the float model over all samples. For an NPU, it is that of the ops in its file.
  std::optional<Verdict> verdict;
  double budget = 0;
};

/// Simplifies and quantizes the module, or leaves it as it is. `samples` may be null. With them,
/// the result meets the budget, or else there is none.
llvm::Expected<Report> quantize(Module &module, const Options &options, const Samples &samples,
                                const Progress &progress);

} // namespace tinsmith::quantization
