// One session's side of a device: its arenas, and the work that it queues, records and replays.
#pragma once

#include "Vulkan/Recording.h"

namespace tinsmith::runtime::vulkan {

class Stream : Immovable {
public:
  Stream(const tin_allocator &allocator, Context &context, const format::Entry &entry)
      : allocator(allocator), context(context), entry(entry), submitter(context.device),
        arenas(context.device, this->allocator) {}
  ~Stream();

  /// Gpu.h describes these.
  void startRun(tin_kernel_profile *totals);
  bool owesResults() const;
  tin_status reserveArena(int64_t space, int64_t kept, int64_t bytes);
  tin_status copy(const tin_abi_copy &copy);
  tin_status dispatch(const tin_abi_dispatch &dispatch);
  tin_status flush();
  const format::Kernel *takeFailedKernel() { return std::exchange(failedKernel, nullptr); }

  /// The most work in one submission, in arithmetic operations. Systems reset a GPU that is busy
  /// with one for half a second or more, and a Raspberry Pi does about so much in a quarter. It
  /// rises on a device that turns out to be faster.
  static constexpr int64_t firstBudget = int64_t{1} << 30;
  int64_t budget = firstBudget;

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
  tin_status countPieces(const tin_abi_dispatch &dispatch, Pieces &pieces) const;
  tin_status queue(Command command, const tin_abi_region *regions, Extra extra);
  tin_status queueInSlices(Command command, const tin_abi_dispatch &dispatch);
  tin_status queueSteps(Command command, const tin_abi_dispatch &dispatch,
                        const Specialized &pipelines);
  /// Finds the fastest pipelines for a dispatch's shader, if that is wanted and not yet done.
  tin_status tune(const Command &command, const tin_abi_dispatch &dispatch, Specialized first);
  tin_status time(const Command &command, const tin_abi_dispatch &dispatch,
                  const Specialized &pipelines, float toBeat, float &nanoseconds);
  bool canBeDirect(const Command &command) const;
  tin_status prepareStaging();
  void copyOnHost(const Command &command, void *data) const;
  tin_status reserveTimestamps();
  Slot &findSlot(uint64_t key);
  tin_status execute(bool timed);
  tin_status addToProfile(bool timed);
  void clear();

  Context &context;
  const format::Entry &entry;
  Submitter submitter;
  Arenas arenas;
  Buffer staging, scratch;
  VkQueryPool timestamps = VK_NULL_HANDLE;
  uint32_t timestampCount = 0;
  /// Counts the times that a target was replaced.
  uint64_t generation = 0;
  /// The time that all submissions have taken.
  int64_t busyNanoseconds = 0;

  /// Of the current run.
  tin_kernel_profile *profile = nullptr;
  const format::Kernel *failedKernel = nullptr;

  Work work;
  List<Extra> extras;
  int64_t queuedCost = 0;
  Slot slots[256] = {};
  uint64_t run = 0;
};

} // namespace tinsmith::runtime::vulkan
