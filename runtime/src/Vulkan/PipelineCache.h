// Keeps the driver's compiled shaders and the results of tuning, from one process to the next.
//
// Both only save time, so it is no error if a file cannot be read or written.
#pragma once

#include "Vulkan/Device.h"

namespace tinsmith::runtime::vulkan {

inline uint32_t choiceCountOf(const format::Shader &shader) {
  const format::Section *section = shader.specializations();
  return section ? section->size() / sizeof(format::Specialization) : 0;
}

class PipelineCache : Immovable {
public:
  static constexpr uint32_t untuned = UINT32_MAX;

  PipelineCache(const Device &device, const tin_allocator &allocator,
                const format::Variant &variant)
      : device(device), allocator(allocator), variant(variant) {}
  ~PipelineCache();

  /// Reads `choices`. The folder may be null, and must otherwise outlive this.
  tin_status open(const char *folder);
  void saveChoices();
  /// Makes `handle`, with the pipelines that were stored for these choices.
  tin_status readPipelines();
  /// Writes them, if there are more than the file has.
  void savePipelines();

  /// For each shader, the position of the specialization that was timed to be its fastest.
  Array<uint32_t> choices;
  /// Null without a folder.
  VkPipelineCache handle = VK_NULL_HANDLE;

private:
  /// Null if there is no such file to be had.
  const char *pathOf(const char *suffix);
  bool read(const char *suffix, Mapping &file);
  void write(const char *suffix, const void *data, size_t bytes);
  void readChoices();
  uint64_t checksumOf(const void *pipelines, size_t bytes) const;

  const Device &device;
  const tin_allocator &allocator;
  const format::Variant &variant;
  const char *folder = nullptr;
  char path[platform::longestPath] = {};
  size_t storedBytes = 0;
};

} // namespace tinsmith::runtime::vulkan
