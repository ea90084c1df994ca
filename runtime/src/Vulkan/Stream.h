// One session's side of a device: its arena, and the work that it queues, records and replays.
#pragma once

#include "Vulkan/Recording.h"

namespace tinsmith::runtime::vulkan {

class Stream : Immovable {
public:
  Stream(const tin_allocator &allocator, Context &context, const format::Entry &entry)
      : allocator(allocator), context(context), entry(entry), submitter(context.device) {}
  ~Stream();

  /// Gpu.h describes these.
  void startRun();
  bool owesResults() const;
  tin_status reserveArena(int64_t bytes);
  tin_status transfer(Command::Kind direction, int64_t offset, void *data, int64_t bytes);
  tin_status dispatch(const tin_abi_dispatch &dispatch);
  tin_status synchronize(tin_kernel_profile *profile, const format::Kernel *&failedKernel);

  tin_allocator allocator;

private:
  /// What belongs to a command but not to its recording.
  struct Extra {
    void *data;
    int64_t operations;
  };
  struct Slot {
    Recording recording;
    /// A hash of the work and the targets, or 0.
    uint64_t key;
    uint64_t lastRun;
  };

  tin_status checkRegion(const tin_abi_region &region, const format::Kernel &kernel) const;
  tin_status queue(Command command, const tin_abi_region *regions, uint64_t stagedBytes,
                   Extra extra);
  tin_status grow(Buffer &buffer, uint64_t bytes, Placement placement, const char *purpose);
  tin_status reserveTimestamps();
  Slot &findSlot(uint64_t key);
  tin_status execute(bool timed);
  tin_status addToProfile(tin_kernel_profile *profile, bool timed);
  void clear();

  Context &context;
  const format::Entry &entry;
  Submitter submitter;
  Targets targets;
  uint32_t timestampCount = 0;
  /// Counts the times that a target was replaced.
  uint64_t generation = 0;
  int64_t arenaBytes = 0;

  Work work;
  List<Extra> extras;
  Slot slots[256] = {};
  uint64_t run = 0;
};

} // namespace tinsmith::runtime::vulkan
