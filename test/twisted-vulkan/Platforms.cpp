// Gives the device a queue that cannot draw, or MoltenVK's rules, and ends a process that ignores
// them.
#include "Platforms.h"

#include "Twists.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tinsmith::testing {
namespace {

constexpr char kSubset[] = "VK_KHR_portability_subset";
/// Lavapipe has one family of queues. This one follows it, and stands for it.
constexpr uint32_t kComputeFamily = 1;

PFN_vkCreateInstance realCreateInstance;
PFN_vkEnumerateDeviceExtensionProperties realListExtensions;
PFN_vkGetPhysicalDeviceQueueFamilyProperties realListFamilies;
PFN_vkCreateDevice realCreateDevice;
PFN_vkGetDeviceQueue realGetQueue;
PFN_vkCreateCommandPool realCreatePool;

void expect(bool holds, const char *rule) {
  if (holds)
    return;
  std::fprintf(stderr, "the process should %s\n", rule);
  std::abort();
}

uint32_t realFamilyOf(uint32_t family) {
  expect(family == (wants("queues") ? kComputeFamily : 0), "use the queue that cannot draw");
  return 0;
}

VkResult createInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                        VkInstance *instance) {
  if (wants("molten") && !(info->flags & VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR))
    return VK_ERROR_INCOMPATIBLE_DRIVER;
  return realCreateInstance(info, allocator, instance);
}

VkResult listExtensions(VkPhysicalDevice device, const char *layer, uint32_t *count,
                        VkExtensionProperties *extensions) {
  if (!wants("molten"))
    return realListExtensions(device, layer, count, extensions);
  *count -= extensions != nullptr;
  VkResult result = realListExtensions(device, layer, count, extensions);
  if (extensions)
    std::ranges::copy(kSubset, extensions[*count].extensionName);
  ++*count;
  return result;
}

void listFamilies(VkPhysicalDevice device, uint32_t *count, VkQueueFamilyProperties *families) {
  realListFamilies(device, count, families);
  if (!wants("queues"))
    return;
  *count = kComputeFamily + 1;
  if (families) {
    families[kComputeFamily] = families[0];
    families[kComputeFamily].queueFlags &= ~VK_QUEUE_GRAPHICS_BIT;
  }
}

VkResult createDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                      const VkAllocationCallbacks *allocator, VkDevice *device) {
  std::vector<const char *> names(info->ppEnabledExtensionNames,
                                  info->ppEnabledExtensionNames + info->enabledExtensionCount);
  size_t subsets = std::erase_if(names, [](const char *x) { return std::strcmp(x, kSubset) == 0; });
  expect(subsets == size_t{wants("molten")}, "enable the portability subset where there is one");
  VkDeviceQueueCreateInfo queue = *info->pQueueCreateInfos;
  queue.queueFamilyIndex = realFamilyOf(queue.queueFamilyIndex);
  VkDeviceCreateInfo real = *info;
  real.pQueueCreateInfos = &queue;
  real.enabledExtensionCount = names.size();
  real.ppEnabledExtensionNames = names.data();
  return realCreateDevice(physical, &real, allocator, device);
}

void getQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue *queue) {
  realGetQueue(device, realFamilyOf(family), index, queue);
}

VkResult createPool(VkDevice device, const VkCommandPoolCreateInfo *info,
                    const VkAllocationCallbacks *allocator, VkCommandPool *pool) {
  VkCommandPoolCreateInfo real = *info;
  real.queueFamilyIndex = realFamilyOf(info->queueFamilyIndex);
  return realCreatePool(device, &real, allocator, pool);
}

} // namespace

PFN_vkVoidFunction twistPlatform(std::string_view name, PFN_vkVoidFunction found) {
  if (name == "vkCreateInstance")
    return intercept(found, realCreateInstance, createInstance);
  if (name == "vkEnumerateDeviceExtensionProperties")
    return intercept(found, realListExtensions, listExtensions);
  if (name == "vkGetPhysicalDeviceQueueFamilyProperties")
    return intercept(found, realListFamilies, listFamilies);
  if (name == "vkCreateDevice")
    return intercept(found, realCreateDevice, createDevice);
  if (name == "vkGetDeviceQueue")
    return intercept(found, realGetQueue, getQueue);
  if (name == "vkCreateCommandPool")
    return intercept(found, realCreatePool, createPool);
  return found;
}

} // namespace tinsmith::testing
