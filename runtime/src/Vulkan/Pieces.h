// Rewrites a shader for tensors that are larger than the range which the device can bind.
#pragma once

#include "ArtifactFormat.h"
#include "Memory.h"

#include <algorithm>
#include <numeric>

namespace tinsmith::runtime::vulkan {

/// The most bindings of a shader, beside its status word, with all their pieces.
inline constexpr uint32_t mostBindings = 63;

using Words = flatbuffers::span<const uint32_t>;

/// A region's first piece takes its own binding. The others follow the last region, in order.
struct Pieces {
  uint32_t total() const { return std::accumulate(std::begin(further), std::end(further), 0U); }
  bool operator==(const Pieces &other) const {
    return std::equal(std::begin(further), std::end(further), other.further);
  }

  /// For each region, how many it has beyond the first.
  uint8_t further[format::mostRegions];
};

/// Appends to `edited` a module in which each access to such a region goes to the piece
/// that has its element. `pieceBytes` is a power of two. It can only fail for lack of memory.
tin_status bindInPieces(const Words &module, uint32_t regionCount, const Pieces &pieces,
                        uint32_t pieceBytes, const tin_allocator &allocator,
                        List<uint32_t> &edited);

} // namespace tinsmith::runtime::vulkan
