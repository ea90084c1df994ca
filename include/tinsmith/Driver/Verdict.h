// How far a model's outputs are from the right ones: by output, by part, and in their decisions.
#pragma once

#include "tinsmith/Dialect/Tin/IR/Array.h"
#include "tinsmith/Driver/Module.h"

namespace tinsmith::quantization {

struct Sample {
  /// What messages call it, such as the path of its file.
  std::string name;
  /// In the order of the model's inputs.
  llvm::SmallVector<tin::Array> inputs;
};

/// Of an output, or of one of the tensors that were concatenated into it.
struct PartError {
  std::string output;
  /// The node that computes the part. Empty for a whole output.
  std::string part;
  /// The relative L2 error. For labels, the share that differs of those that are not 0 in both.
  double error = 0;
  /// The share of its argmax or threshold decisions that changed, other than near ties. Nothing if
  /// it is not of a kind that decisions are taken from.
  std::optional<double> changed;
  /// How many times the budget its error may be.
  double slack = 1;

  /// The least budget that it meets.
  double cost() const;
  /// Such as "the part of 'y' from 'scores'".
  std::string title() const;
};

/// A budget allows this share of itself in changed decisions.
constexpr double kDecisionsPerError = 0.25;

struct Verdict {
  /// The part with the greatest cost. There is at least one part.
  const PartError &worst() const;
  double cost() const { return worst().cost(); }
  double error() const;

  std::vector<PartError> parts;
};

/// Compares one run's outputs, where both are given. The module tells what parts they have.
llvm::Expected<Verdict> judgeOutputs(const Module &module, const Sample &sample,
                                     llvm::ArrayRef<tin::Array> actual,
                                     llvm::ArrayRef<tin::Array> expected);

} // namespace tinsmith::quantization
