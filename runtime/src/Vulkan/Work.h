// The work that compiled code has queued since it last waited for the device.
#pragma once

#include "ArtifactFormat.h"
#include "Memory.h"
#include "Vulkan/Api.h"
#include "tinsmith/abi.h"

namespace tinsmith::runtime::vulkan {

/// The size of the binding that starts with the status word.
inline constexpr uint64_t statusBytes = 16;

/// Only the runtime itself copies from this space, and only whole words.
inline constexpr int64_t zerosSpace = INT64_MIN;

inline bool overlap(const tin_abi_region &a, const tin_abi_region &b) {
  return a.space == b.space && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

/// It has no padding and no pointers to the host's data, so that equal work is equal bytes.
struct Command {
  enum Kind : uint32_t { upload, download, copy, clear, dispatch };

  /// All but a download write their first region.
  bool writes() const { return kind != download; }

  bool isStaged() const { return !isDirect && kind != copy && kind != clear; }

  /// Where the staging buffer has a transfer's bytes, or a dispatch's status word.
  uint64_t staged;
  /// A transfer's regions reach from the first of its runs to the end of the last.
  uint64_t runBytes, pitch;
  VkPipeline pipeline;
  uint32_t runCount;
  Kind kind;
  /// The host itself reads or writes the arena, after or before all other commands.
  uint32_t isDirect;
  uint32_t firstRegion, regionCount;
  /// More than the regions, where the shader takes the large ones in pieces.
  uint32_t bindingCount;
  /// Along the first axis. It is 0 unless a long dispatch is cut.
  uint32_t firstGroup;
  /// 0 for a kernel of one dispatch. Several count from 1, and share the scratch memory.
  uint32_t step;
  uint32_t groups[3];
  /// The kernel's index + 1, and then the symbols.
  uint32_t constants[1 + format::mostSymbols];
};
static_assert(std::has_unique_object_representations_v<Command>);

struct Work {
  const tin_abi_region *regionsOf(const Command &command) const {
    return &regions[command.firstRegion];
  }

  /// Whether the order of two commands matters.
  bool conflict(const Command &a, const Command &b) const {
    return (a.step != 0 && b.step != 0) || (a.writes() && touches(b, *regionsOf(a))) ||
           (b.writes() && touches(a, *regionsOf(b)));
  }
  bool touches(const Command &command, const tin_abi_region &written) const {
    for (uint32_t index = 0; index < command.regionCount; ++index)
      if (overlap(regionsOf(command)[index], written))
        return true;
    return false;
  }

  List<Command> commands;
  List<tin_abi_region> regions;
  uint32_t dispatchCount = 0;
  uint64_t stagedBytes = 0;
};

} // namespace tinsmith::runtime::vulkan
