// A libvulkan.so.1 that passes everything to the real loader, but twists the shaders on their way.
#include "Platforms.h"
#include "SmallDevices.h"
#include "Twists.h"

#include <atomic>
#include <dlfcn.h>

namespace tinsmith::testing {
namespace {

PFN_vkCreateShaderModule realCreateShaderModule;
PFN_vkGetPhysicalDeviceProperties2 realGetProperties;
PFN_vkGetPhysicalDeviceProperties realGetCoreProperties;
PFN_vkGetPhysicalDeviceFeatures2 realGetFeatures;
PFN_vkCreateDescriptorSetLayout realCreateLayout;
PFN_vkUpdateDescriptorSets realUpdateSets;
PFN_vkQueueSubmit realSubmit;
PFN_vkCmdCopyBuffer realCopy;
std::atomic<uint64_t> submissions, copiedBytes, modules;

VkResult createShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                            const VkAllocationCallbacks *allocator, VkShaderModule *module) {
  std::vector<uint32_t> code = twistShader({info->pCode, info->codeSize / 4});
  VkShaderModuleCreateInfo twisted = *info;
  twisted.pCode = code.data();
  twisted.codeSize = 4 * code.size();
  ++modules;
  return realCreateShaderModule(device, &twisted, allocator, module);
}

void getProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
  realGetProperties(device, properties);
  lowerProperties(*properties);
  for (auto *next = static_cast<VkBaseOutStructure *>(properties->pNext); next; next = next->pNext)
    if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)
      reinterpret_cast<VkPhysicalDeviceFloatControlsProperties *>(next)
          ->shaderDenormPreserveFloat16 = wants("controls");
}

void getCoreProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
  realGetCoreProperties(device, properties);
  lowerLimits(properties->limits);
  if (wants("discrete"))
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

void getFeatures(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *features) {
  realGetFeatures(device, features);
  lowerFeatures(*features);
}

VkResult createLayout(VkDevice device, const VkDescriptorSetLayoutCreateInfo *info,
                      const VkAllocationCallbacks *allocator, VkDescriptorSetLayout *layout) {
  enforceLimits(*info);
  return realCreateLayout(device, info, allocator, layout);
}

void updateSets(VkDevice device, uint32_t writeCount, const VkWriteDescriptorSet *writes,
                uint32_t copyCount, const VkCopyDescriptorSet *copies) {
  for (const VkWriteDescriptorSet &write : std::span(writes, writeCount))
    enforceLimits(write);
  realUpdateSets(device, writeCount, writes, copyCount, copies);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *batches, VkFence fence) {
  submissions += count;
  return realSubmit(queue, count, batches, fence);
}

void copy(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
          const VkBufferCopy *ranges) {
  for (const VkBufferCopy &range : std::span(ranges, count))
    copiedBytes += range.size;
  realCopy(commands, from, to, count, ranges);
}

} // namespace

/// For tests: how many submissions there have been, for how many bytes copies were recorded, and
/// how many shaders were compiled.
extern "C" [[gnu::visibility("default")]] uint64_t twistedSubmissions() { return submissions; }
extern "C" [[gnu::visibility("default")]] uint64_t twistedCopiedBytes() { return copiedBytes; }
extern "C" [[gnu::visibility("default")]] uint64_t twistedShaders() { return modules; }

/// The runtime finds every function through this one.
extern "C" [[gnu::visibility("default")]] PFN_vkVoidFunction
vkGetInstanceProcAddr(VkInstance instance, const char *name) {
  // Without deep binding, the real loader would call this function for its own.
  static auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(TIN_REAL_LOADER, RTLD_NOW | RTLD_DEEPBIND), "vkGetInstanceProcAddr"));
  PFN_vkVoidFunction found = find(instance, name);
  if (std::string_view(name) == "vkCreateShaderModule")
    return intercept(found, realCreateShaderModule, createShaderModule);
  if (std::string_view(name) == "vkGetPhysicalDeviceProperties2")
    return intercept(found, realGetProperties, getProperties);
  if (std::string_view(name) == "vkGetPhysicalDeviceProperties")
    return intercept(found, realGetCoreProperties, getCoreProperties);
  if (std::string_view(name) == "vkGetPhysicalDeviceFeatures2")
    return intercept(found, realGetFeatures, getFeatures);
  if (std::string_view(name) == "vkCreateDescriptorSetLayout")
    return intercept(found, realCreateLayout, createLayout);
  if (std::string_view(name) == "vkUpdateDescriptorSets")
    return intercept(found, realUpdateSets, updateSets);
  if (std::string_view(name) == "vkQueueSubmit")
    return intercept(found, realSubmit, submit);
  if (std::string_view(name) == "vkCmdCopyBuffer")
    return intercept(found, realCopy, copy);
  return twistPlatform(name, found);
}

} // namespace tinsmith::testing
