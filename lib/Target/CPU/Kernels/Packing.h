// Weights in the order in which a kernel reads them.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

namespace tinsmith::cpu {

/// Rearranges f32 weights into `[batch][panel][steps...][column in panel]`. The last panel of a
/// batch is only as wide as it has to be, in whole vectors, and is filled up with zeros.
struct Packing {
  struct Axis {
    int64_t extent, stride;
    auto operator<=>(const Axis &) const = default;
  };
  /// The source, in elements.
  int64_t start = 0;
  Axis batch{1, 0};
  std::vector<Axis> steps;
  Axis columns{1, 0};

  int64_t panelWidth = 1;
  int64_t lanes = 1;

  auto operator<=>(const Packing &) const = default;

  int64_t stepCount() const;
  /// The elements of one batch's panels.
  int64_t batchSize() const;
  int64_t byteSize() const { return batch.extent * batchSize() * int64_t(sizeof(float)); }
  /// `packed` starts as zeros.
  void apply(const float *source, float *packed) const;
};

} // namespace tinsmith::cpu
