// The layout of an artifact's weights.
#pragma once

#include "../Kernels/Packing.h"

#include "tinsmith/Conversion/Program.h"
#include "tinsmith/Dialect/Tin/IR/Array.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"

#include <map>

namespace tinsmith::cpu {

/// Gives each constant its offset, once for each order in which kernels read it. Weights follow
/// each other in the order of their first use, which is the order in which they stream in.
class WeightLayout {
public:
  /// With `comparesContents`, equal constants of different modules share their place too.
  explicit WeightLayout(uint64_t alignment, bool comparesContents = false)
      : alignment(alignment), comparesContents(comparesContents) {}

  uint64_t offsetOf(mlir::ElementsAttr constant, const std::optional<Packing> &packing);
  uint64_t offsetOfZeros(uint64_t bytes);

  std::vector<WeightChunk> chunks;
  uint64_t totalBytes = 0;

private:
  uint64_t append(uint64_t bytes);

  const void *firstEqualTo(const tin::Array &array, const void *identity);

  uint64_t alignment;
  bool comparesContents;
  std::multimap<uint64_t, std::pair<tin::Array, const void *>> byHash;
  std::map<std::pair<const void *, std::optional<Packing>>, uint64_t> offsets;
  uint64_t zerosOffset = 0, zerosBytes = 0;
};

} // namespace tinsmith::cpu
