// A variant's shaders, as the driver has compiled them.
#pragma once

#include "Vulkan/Device.h"

namespace tinsmith::runtime::vulkan {

struct Layout {
  VkDescriptorSetLayout set;
  VkPipelineLayout pipeline;
};

class Pipelines : Immovable {
public:
  explicit Pipelines(const Device &device) : device(device) {}
  ~Pipelines();

  /// `file` is the start of the artifact. `cacheFolder` may be null.
  tin_status create(const tin_allocator &allocator, const unsigned char *file,
                    const format::Variant &variant, const char *cacheFolder);

  VkPipeline operator[](size_t shader) const { return pipelines[shader]; }
  const Layout &layout(size_t regionCount) const { return layouts[regionCount]; }

private:
  tin_status createLayout(uint32_t regionCount);
  tin_status compile(const unsigned char *file, const format::Shader &shader, VkPipelineCache cache,
                     VkPipeline &pipeline);

  const Device &device;
  Layout layouts[format::mostRegions + 1] = {};
  Array<VkPipeline> pipelines;
};

} // namespace tinsmith::runtime::vulkan
