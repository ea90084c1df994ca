// The Vulkan devices of this machine, and which of them can run a variant.
#pragma once

#include "ArtifactFormat.h"
#include "Vulkan/Features.h"

struct tin_device {
  /// Whether it has Vulkan 1.1 and a queue for compute work. If not, it has no features.
  bool isUsable() const { return queueFamily != VK_QUEUE_FAMILY_IGNORED; }
  bool canRun(const tinsmith::format::Variant &variant,
              tinsmith::runtime::vulkan::FeatureSet disabled) const;
  /// Appends a clause that says why `variant` cannot run.
  void explain(const tinsmith::format::Variant &variant,
               tinsmith::runtime::vulkan::FeatureSet disabled,
               tinsmith::runtime::Failure &failure) const;

  /// A larger region is bound in pieces. Shaders index in 32 bits, with a sign.
  uint32_t largestBinding() const {
    return std::min<uint32_t>(properties.limits.maxStorageBufferRange, INT32_MAX);
  }
  uint32_t pieceBytes() const { return uint32_t{1} << (31 - __builtin_clz(largestBinding())); }

  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties = {};
  VkPhysicalDeviceMemoryProperties memory = {};
  uint64_t largestAllocation = 0;
  uint32_t queueFamily = VK_QUEUE_FAMILY_IGNORED;
  uint32_t timestampBits = 0;
  tinsmith::runtime::vulkan::Abilities features;
};

struct tin_device_list {
  explicit tin_device_list(const tin_allocator &allocator) : allocator(allocator) {}
  ~tin_device_list();

  /// Without a driver this succeeds, and leaves the list empty.
  tin_status open();
  /// Says why the list is empty.
  tin_status refuseEmpty() const;
  /// The child of a fork has none of the driver's threads, so any call to it could wait for ever.
  bool isInherited() const { return tinsmith::runtime::platform::processId() != process; }
  /// Fails if it is.
  tin_status checkProcess() const;
  /// `wanted` is a position in the list, or part of a name.
  tin_status find(const char *wanted, const tin_device *&device) const;

  tin_allocator allocator;
  tinsmith::runtime::vulkan::Api api = {};
  VkInstance instance = VK_NULL_HANDLE;
  VkResult opened = VK_SUCCESS;
  int64_t process = tinsmith::runtime::platform::processId();
  /// In order of preference.
  tinsmith::runtime::Array<tin_device> devices;
};
