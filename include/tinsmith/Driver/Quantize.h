// Post-training quantization: calibrates on compiled code, rewrites, and measures what it cost.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Plan.h"
#include "tinsmith/Driver/Module.h"

namespace tinsmith::quantization {

struct Sample {
  /// What messages call it, such as the path of its file.
  std::string name;
  /// In the order of the model's inputs.
  llvm::SmallVector<tin::Array> inputs;
};

/// Hands out each sample in turn, and stops at the first error. It is called once for each pass
/// over the data, and `activity` says what the pass is for.
using Samples = std::function<llvm::Error(llvm::StringRef activity,
                                          llvm::function_ref<llvm::Error(const Sample &)>)>;
/// Hears of the work that is no pass over the samples. A `total` of 0 is unknown.
using Progress = std::function<void(llvm::StringRef activity, int64_t done, int64_t total)>;

struct Options {
  /// A scheme's name, or "int8" to choose by the graph and by whether there are samples.
  std::string name = "int8";
  /// As for `compile`. Only an NPU makes a difference.
  std::string target = "cpu";
  /// Its precision and bits are taken from `name`.
  Scheme scheme;
  /// "minmax", "percentile", "entropy" or "mse". The default is the last, but the first for int16.
  std::optional<std::string> method;
  double percentile = 99.999;
  bool equalizes = true;
  /// Stands in for calibration. Samples then only measure.
  std::optional<RangeTable> table;
  std::vector<std::string> exclusions;
  /// A bound on `Report::error`, for which the fewest layers stay in float.
  std::optional<double> maxError;
  bool measuresLayers = false;
};

struct LayerReport {
  std::string name;
  llvm::StringRef kind;
  Plan::Choice choice;
  int64_t weightCount = 0;
  double multiplications = 0;
  /// Of its input.
  std::optional<TensorRange> range;
  /// Relative L2 errors when it alone is quantized: of its result, and of the model's outputs.
  std::optional<double> ownError, outputError;
};

struct Report {
  Scheme scheme;
  std::string method;
  RangeTable table;
  std::vector<LayerReport> layers;
  int64_t sampleCount = 0;
  /// Against the float model over all samples, for the worst output: the relative L2 error, or for
  /// integers the share of elements that differ. Outputs behind unknown ops do not count.
  std::optional<double> error;
};

/// Simplifies and quantizes the module, or leaves it as it is. `samples` may be null.
llvm::Expected<Report> quantize(Module &module, const Options &options, const Samples &samples,
                                const Progress &progress);

} // namespace tinsmith::quantization
