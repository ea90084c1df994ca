// Quantizes copies of a calibrated model, and measures each against the float one.
#pragma once

#include "ErrorMeter.h"

#include "tinsmith/Backend/QuantizationRules.h"

namespace tinsmith::quantization {

using Choices = std::vector<Plan::Choice>;

/// All that it is given must outlive it.
class Trials {
public:
  Trials(const Module &model, const Scheme &scheme, const RangeTable &table,
         const QuantizationRules *rules, const Samples &samples, const Progress &progress)
      : model(model), scheme(scheme), table(table), rules(rules), samples(samples),
        progress(progress) {}

  llvm::Expected<Module> quantize(llvm::ArrayRef<Plan::Choice> choices) const;

  /// Compiles the float model, which all that follows needs. The number is for `ErrorMeter`.
  llvm::Error prepareToMeasure(int64_t slackSampleCount);
  /// On all of the samples.
  llvm::Expected<Verdict> measure(const Module &quantized);

  struct Expectation {
    llvm::SmallVector<tin::Array> values, partMaps;
  };
  /// It lasts until the next call.
  llvm::Expected<Expectation> expectationFor(const Sample &sample);
  bool judgesTokens() const { return parts->hasTokenLogits(); }
  ErrorMeter meter() const { return ErrorMeter(*parts, samplesForSlack); }

  const Module &model;
  const Scheme &scheme;
  const RangeTable &table;
  /// Null if the target has none.
  const QuantizationRules *rules;
  const Samples &samples;
  const Progress &progress;

private:
  std::optional<Runner> reference;
  std::optional<OutputParts> parts;
  int64_t samplesForSlack = 0;
};

} // namespace tinsmith::quantization
