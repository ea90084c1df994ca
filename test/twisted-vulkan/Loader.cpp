// A libvulkan.so.1 that passes everything to the real loader, but twists the shaders on their way.
#include "Twists.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <dlfcn.h>

namespace tinsmith::testing {
namespace {

PFN_vkCreateShaderModule realCreateShaderModule;
PFN_vkGetPhysicalDeviceProperties2 realGetProperties;

VkResult createShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                            const VkAllocationCallbacks *allocator, VkShaderModule *module) {
  std::vector<uint32_t> code = twistShader({info->pCode, info->codeSize / 4});
  VkShaderModuleCreateInfo twisted = *info;
  twisted.pCode = code.data();
  twisted.codeSize = 4 * code.size();
  return realCreateShaderModule(device, &twisted, allocator, module);
}

void getProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
  realGetProperties(device, properties);
  for (auto *next = static_cast<VkBaseOutStructure *>(properties->pNext); next; next = next->pNext)
    if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)
      reinterpret_cast<VkPhysicalDeviceFloatControlsProperties *>(next)
          ->shaderDenormPreserveFloat16 = wants("controls");
}

template <typename Function>
PFN_vkVoidFunction intercept(PFN_vkVoidFunction found, Function &real, Function ours) {
  real = reinterpret_cast<Function>(found);
  return reinterpret_cast<PFN_vkVoidFunction>(ours);
}

} // namespace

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
  return found;
}

} // namespace tinsmith::testing
