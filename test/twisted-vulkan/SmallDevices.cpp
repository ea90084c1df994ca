// The limits and features of small GPUs, which lavapipe can be made to report and to keep to.
#include "SmallDevices.h"

#include "Twists.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace tinsmith::testing {
namespace {

/// None has integers of 8, 16 or 64 bits here, nor f64, nor buffers of 8 or 16 bits. A driver
/// that has some of those only has it easier.
struct SmallDevice {
  std::string_view twist;
  uint32_t buffers, range, sharedBytes;
  bool hasFloat16, hasSubgroupArithmetic;
};
constexpr SmallDevice kSmallDevices[] = {{"raspberry", 8, 1 << 30, 16 << 10, false, false},
                                         {"adreno618", 32, 1 << 27, 32 << 10, true, true},
                                         {"narrow", 32, 1 << 16, 32 << 10, true, true}};

const SmallDevice *smallDevice() {
  for (const SmallDevice &device : kSmallDevices)
    if (wants(device.twist))
      return &device;
  return nullptr;
}

template <typename Structure>
Structure *findInChain(void *chain, VkStructureType type) {
  auto *next = static_cast<VkBaseOutStructure *>(chain);
  while (next && next->sType != type)
    next = next->pNext;
  return reinterpret_cast<Structure *>(next);
}

void expectWithin(uint64_t used, uint64_t limit, const char *what) {
  if (used <= limit)
    return;
  std::fprintf(stderr, "the device's limit on %s is exceeded\n", what);
  std::abort();
}

} // namespace

void lowerLimits(VkPhysicalDeviceLimits &limits) {
  const SmallDevice *device = smallDevice();
  if (!device)
    return;
  limits.maxPerStageDescriptorStorageBuffers = device->buffers;
  limits.maxStorageBufferRange = device->range;
  limits.maxComputeSharedMemorySize = device->sharedBytes;
  limits.maxComputeWorkGroupInvocations = std::min(limits.maxComputeWorkGroupInvocations, 256U);
}

void lowerProperties(VkPhysicalDeviceProperties2 &properties) {
  lowerLimits(properties.properties.limits);
  auto *subgroups = findInChain<VkPhysicalDeviceSubgroupProperties>(
      properties.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  if (subgroups && smallDevice() && !smallDevice()->hasSubgroupArithmetic)
    subgroups->supportedOperations = VK_SUBGROUP_FEATURE_BASIC_BIT;
}

void lowerFeatures(VkPhysicalDeviceFeatures2 &features) {
  if (!smallDevice())
    return;
  VkPhysicalDeviceFeatures &core = features.features;
  core.shaderFloat64 = core.shaderInt64 = core.shaderInt16 = VK_FALSE;
  if (auto *types = findInChain<VkPhysicalDeviceShaderFloat16Int8Features>(
          features.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES)) {
    types->shaderInt8 = VK_FALSE;
    types->shaderFloat16 &= smallDevice()->hasFloat16;
  }
  if (auto *storage = findInChain<VkPhysicalDevice8BitStorageFeatures>(
          features.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES))
    storage->storageBuffer8BitAccess = VK_FALSE;
  if (auto *storage = findInChain<VkPhysicalDevice16BitStorageFeatures>(
          features.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES))
    storage->storageBuffer16BitAccess = VK_FALSE;
}

void enforceLimits(const VkDescriptorSetLayoutCreateInfo &layout) {
  if (smallDevice())
    expectWithin(layout.bindingCount, smallDevice()->buffers, "buffers");
}

void enforceLimits(const VkWriteDescriptorSet &write) {
  // Scratch memory may take all of the range that Vulkan promises.
  if (wants("narrow") && write.dstBinding == 0)
    return;
  for (uint32_t index = 0; smallDevice() && index < write.descriptorCount; ++index)
    expectWithin(write.pBufferInfo[index].range, smallDevice()->range, "a buffer's range");
}

} // namespace tinsmith::testing
