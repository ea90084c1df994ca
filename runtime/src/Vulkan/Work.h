// The work that compiled code has queued since it last waited for the device.
#pragma once

#include "ArtifactFormat.h"
#include "Memory.h"
#include "tinsmith/abi.h"

namespace tinsmith::runtime::vulkan {

/// The size of the binding that starts with the status word.
inline constexpr uint64_t statusBytes = 16;

/// It has no padding and no pointers, so that equal work is equal bytes.
struct Command {
  enum Kind : uint32_t { upload, download, dispatch };

  /// All but a download write their first region.
  bool writes() const { return kind != download; }

  /// Where the staging buffer has a transfer's bytes, or a dispatch's status word.
  uint64_t staged;
  Kind kind;
  uint32_t firstRegion, regionCount;
  uint32_t shader;
  uint32_t groups[3];
  /// The kernel's index + 1, and then the symbols.
  uint32_t constants[1 + format::mostSymbols];
};
static_assert(std::has_unique_object_representations_v<Command>);

struct Work {
  const tin_abi_region *regionsOf(const Command &command) const {
    return &regions[command.firstRegion];
  }

  List<Command> commands;
  List<tin_abi_region> regions;
  uint32_t dispatchCount = 0;
  uint64_t stagedBytes = 0;
};

} // namespace tinsmith::runtime::vulkan
