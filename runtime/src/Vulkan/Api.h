// The part of Vulkan that the runtime uses. Nothing links to the library: it is loaded on demand.
#pragma once

#include "Failure.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// Every function is looked up through the instance, which serves all of its devices.
#define TIN_VULKAN_FUNCTIONS(X)                                                                    \
  X(DestroyInstance)                                                                               \
  X(EnumeratePhysicalDevices)                                                                      \
  X(EnumerateDeviceExtensionProperties)                                                            \
  X(GetPhysicalDeviceProperties)                                                                   \
  X(GetPhysicalDeviceProperties2)                                                                  \
  X(GetPhysicalDeviceFeatures2)                                                                    \
  X(GetPhysicalDeviceMemoryProperties)                                                             \
  X(GetPhysicalDeviceQueueFamilyProperties)                                                        \
  X(CreateDevice)                                                                                  \
  X(DestroyDevice)                                                                                 \
  X(GetDeviceQueue)                                                                                \
  X(QueueSubmit)                                                                                   \
  X(CreateFence)                                                                                   \
  X(DestroyFence)                                                                                  \
  X(ResetFences)                                                                                   \
  X(WaitForFences)                                                                                 \
  X(CreateBuffer)                                                                                  \
  X(DestroyBuffer)                                                                                 \
  X(GetBufferMemoryRequirements)                                                                   \
  X(AllocateMemory)                                                                                \
  X(FreeMemory)                                                                                    \
  X(BindBufferMemory)                                                                              \
  X(MapMemory)                                                                                     \
  X(CreateShaderModule)                                                                            \
  X(DestroyShaderModule)                                                                           \
  X(CreateDescriptorSetLayout)                                                                     \
  X(DestroyDescriptorSetLayout)                                                                    \
  X(CreatePipelineLayout)                                                                          \
  X(DestroyPipelineLayout)                                                                         \
  X(CreatePipelineCache)                                                                           \
  X(DestroyPipelineCache)                                                                          \
  X(GetPipelineCacheData)                                                                          \
  X(CreateComputePipelines)                                                                        \
  X(DestroyPipeline)                                                                               \
  X(CreateDescriptorPool)                                                                          \
  X(DestroyDescriptorPool)                                                                         \
  X(AllocateDescriptorSets)                                                                        \
  X(UpdateDescriptorSets)                                                                          \
  X(CreateQueryPool)                                                                               \
  X(DestroyQueryPool)                                                                              \
  X(GetQueryPoolResults)                                                                           \
  X(CreateCommandPool)                                                                             \
  X(DestroyCommandPool)                                                                            \
  X(AllocateCommandBuffers)                                                                        \
  X(ResetCommandBuffer)                                                                            \
  X(BeginCommandBuffer)                                                                            \
  X(EndCommandBuffer)                                                                              \
  X(CmdBindPipeline)                                                                               \
  X(CmdBindDescriptorSets)                                                                         \
  X(CmdPushConstants)                                                                              \
  X(CmdDispatch)                                                                                   \
  X(CmdDispatchBase)                                                                               \
  X(CmdFillBuffer)                                                                                 \
  X(CmdCopyBuffer)                                                                                 \
  X(CmdPipelineBarrier)                                                                            \
  X(CmdResetQueryPool)                                                                             \
  X(CmdWriteTimestamp)

namespace tinsmith::runtime::vulkan {

/// VK_KHR_cooperative_matrix, which is newer than Debian 12's headers.
namespace matrices {

inline constexpr auto featuresType = static_cast<VkStructureType>(1000506000);
inline constexpr auto shapeType = static_cast<VkStructureType>(1000506001);
inline constexpr uint32_t float16 = 0, float32 = 1, subgroupScope = 3;

struct Features {
  VkStructureType sType;
  void *pNext;
  VkBool32 supported;
  VkBool32 robustAccess;
};

struct Shape {
  VkStructureType sType;
  void *pNext;
  uint32_t m, n, k;
  uint32_t aType, bType, cType, resultType;
  VkBool32 saturates;
  uint32_t scope;
};

using ListShapes = VkResult(VKAPI_PTR *)(VkPhysicalDevice, uint32_t *count, Shape *);

} // namespace matrices

struct Api {
#define TIN_MEMBER(name) PFN_vk##name name;
  TIN_VULKAN_FUNCTIONS(TIN_MEMBER)
#undef TIN_MEMBER
  /// Null under a loader that does not know the extension.
  matrices::ListShapes ListMatrixShapes;
};

/// Loads Vulkan and creates an instance. Returns `missingLoader` if the library is not installed.
VkResult createInstance(Api &api, VkInstance &instance);
inline constexpr VkResult missingLoader = VK_RESULT_MAX_ENUM;

/// TIN_OK for success. Otherwise sets the message, in which `action` follows "cannot".
tin_status check(VkResult result, const char *action);

} // namespace tinsmith::runtime::vulkan
