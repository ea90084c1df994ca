// A variant's shaders, as the driver has compiled them for the constants that suit its device.
#pragma once

#include "Vulkan/Pieces.h"
#include "Vulkan/PipelineCache.h"
#include "tinsmith/abi.h"

namespace tinsmith::runtime::vulkan {

struct Layout {
  VkDescriptorSetLayout set;
  VkPipelineLayout pipeline;
};

/// A shader with one of its specializations, for tensors in so many pieces.
struct Specialized {
  uint32_t stepCount() const { return choice ? choice->stepCount() : 1; }

  uint32_t shader;
  /// Null for a shader that has none.
  const format::Specialization *choice;
  Pieces pieces;
  VkPipeline steps[format::Specialization::mostSteps];
};

class Pipelines : Immovable {
public:
  using Choice = const format::Specialization *;

  /// `file` is the start of the artifact.
  Pipelines(const Device &device, const tin_allocator &allocator, const unsigned char *file,
            const format::Variant &variant)
      : device(device), allocator(allocator), file(file), variant(variant),
        cache(device, allocator, variant) {}
  ~Pipelines();

  /// Takes the choices that were kept in `cacheFolder`, which may be null, or else the model's.
  tin_status create(const char *cacheFolder, FeatureSet disabled);

  format::Extents extentsOf(const tin_abi_dispatch &dispatch) const;
  /// Completes `wanted`, which has its shader and its pieces. Pipelines that no earlier dispatch
  /// needed are compiled now.
  tin_status select(const format::Extents &extents, Specialized &wanted);
  /// Adds those to the cache.
  void save();
  const Layout &layout(size_t bindingCount) const { return layouts[bindingCount]; }

  // For tuning. Only one thread at a time may call these but the first two.

  /// Whether a shader has no other choice, or its choices have been timed.
  bool isTuned(size_t shader) const {
    return entries[shader].isTuned.load(std::memory_order_acquire);
  }
  /// Of the choices that can serve `wanted`, the one that the model ranks next after `last`, or
  /// first if that is null. Null at the end.
  Choice nextBest(const Specialized &wanted, const format::Extents &extents, Choice last) const;
  /// The part that a shader has in the estimated time of all that are not yet tuned.
  float shareOfUntuned(size_t shader) const;
  /// A failure leaves nothing to destroy.
  VkResult compile(Specialized &pipelines, VkPipelineCache known) const;
  void destroy(Specialized &pipelines) const;
  /// Ends a shader's tuning. `best` is null if there was no time to compare.
  void settle(size_t shader, Choice best);

private:
  struct Entry {
    /// For the typical sizes, or what the cache had kept.
    Specialized first;
    /// Null until timing has found it.
    std::atomic<Choice> fastest;
    std::atomic<bool> isTuned;
  };

  tin_status createLayout(uint32_t bindingCount);
  Choice choicesOf(size_t shader) const;
  bool canServe(Choice choice, const Specialized &wanted, const format::Extents &extents) const;
  float cyclesOf(Choice choice, const format::Extents &extents) const;
  Choice choose(const Specialized &wanted, const format::Extents &extents) const;
  VkResult compileAll();

  const Device &device;
  const tin_allocator &allocator;
  const unsigned char *file;
  const format::Variant &variant;
  uint32_t mostThreads = 0, mostSharedBytes = 0;
  Array<Entry> entries;

  /// Once sessions run, it guards changes to what follows. Pipelines stay as long as the model,
  /// since a session may have recorded them.
  Mutex mutex;
  PipelineCache cache;
  Layout layouts[mostBindings + 1] = {};
  List<Specialized> later;
  std::atomic<bool> hasUnsaved = false;
};

} // namespace tinsmith::runtime::vulkan
