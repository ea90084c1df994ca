// Keeps the driver's compiled shaders in a file, from one process to the next.
#pragma once

#include "Vulkan/Device.h"

namespace tinsmith::runtime::vulkan {

class PipelineCache : Immovable {
public:
  PipelineCache(const Device &device, const tin_allocator &allocator)
      : device(device), allocator(allocator) {}
  ~PipelineCache();

  /// Reads the file of this variant and driver. One that is missing or damaged counts as empty.
  tin_status open(const char *folder, const format::Variant &variant);
  /// Writes the file, unless it was read.
  tin_status save();

  /// Null until the cache is open.
  VkPipelineCache handle = VK_NULL_HANDLE;

private:
  const Device &device;
  const tin_allocator &allocator;
  const char *folder = nullptr;
  char path[platform::longestPath] = {};
  bool wasRead = false;
};

} // namespace tinsmith::runtime::vulkan
