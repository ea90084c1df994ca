// The layout of an artifact's weights.
#pragma once

#include "../Kernels/Packing.h"

#include "tinsmith/Conversion/Program.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"

#include <map>

namespace tinsmith::cpu {

/// Gives each constant its offset, once for each order in which kernels read it. Weights follow
/// each other in the order of their first use, which is the order in which they stream in.
class WeightLayout {
public:
  explicit WeightLayout(uint64_t alignment) : alignment(alignment) {}

  uint64_t offsetOf(mlir::ElementsAttr constant, const std::optional<Packing> &packing);
  uint64_t offsetOfZeros(uint64_t bytes);

  std::vector<WeightChunk> chunks;
  uint64_t totalBytes = 0;

private:
  uint64_t append(uint64_t bytes);

  uint64_t alignment;
  std::map<std::pair<const void *, std::optional<Packing>>, uint64_t> offsets;
  uint64_t zerosOffset = 0, zerosBytes = 0;
};

} // namespace tinsmith::cpu
