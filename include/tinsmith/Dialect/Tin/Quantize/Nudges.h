// Rounds int8 weights by the error in their layer's output, and not each by itself.
#pragma once

#include "tinsmith/Dialect/Tin/Quantize/Guidance.h"
#include "tinsmith/Dialect/Tin/Quantize/Layers.h"
#include "tinsmith/Dialect/Tin/Quantize/RangeTable.h"

namespace tinsmith::quantization {

/// Adds up the second moments of what a layer's weights are multiplied by.
class PatchMoments {
public:
  explicit PatchMoments(const Layer &layer);

  /// The layer's input, with its channels last.
  void add(const tin::Array &input);
  /// Later weights make up for the errors of earlier ones, as in GPTQ. It spends the moments.
  Nudges round(bool perTensor, bool isUnsigned);

private:
  /// Copies, as the layer's function may be gone by then. A matmul has no window.
  tin::Array weight;
  std::optional<tin::Window> window;
  /// The depth counts the weights of one output.
  int64_t outputs, depth;
  /// For each group.
  std::vector<InputMoments> moments;
  int64_t position = 0;
};

/// Moves the levels of `weight`, and the numbers that they stand for.
void applyNudges(const Layer &layer, const Nudges &nudges, QuantizedArray &weight,
                 tin::Array &real);

} // namespace tinsmith::quantization
