// The table of features, and the queries behind it.
#include "Vulkan/Features.h"

#include <cstdio>
#include <iterator>

namespace tinsmith::runtime::vulkan {
namespace {

enum Extension : uint32_t {
  storage8Extension = 1 << 0,
  smallTypesExtension = 1 << 1,
  dotProductExtension = 1 << 2,
  memoryModelExtension = 1 << 3,
  sizeControlExtension = 1 << 4,
  matrixExtension = 1 << 5,
  floatControlsExtension = 1 << 6,
  portabilityExtension = 1 << 7,
  driverExtension = 1 << 8,
  amdCoresExtension = 1 << 9,
  nvidiaCoresExtension = 1 << 10,
  armCoresExtension = 1 << 11,
};

/// In the order of their bits.
constexpr const char *extensionNames[FeatureChain::mostExtensions] = {
    "VK_KHR_8bit_storage",
    "VK_KHR_shader_float16_int8",
    "VK_KHR_shader_integer_dot_product",
    "VK_KHR_vulkan_memory_model",
    "VK_EXT_subgroup_size_control",
    "VK_KHR_cooperative_matrix",
    "VK_KHR_shader_float_controls",
    "VK_KHR_portability_subset",
    "VK_KHR_driver_properties",
    "VK_AMD_shader_core_properties2",
    "VK_NV_shader_sm_builtins",
    "VK_ARM_shader_core_builtins"};

struct Properties : Immovable {
  explicit Properties(uint32_t extensions) {
    core.pNext = &subgroups;
    auto link = [&](Extension extension, auto &structure) {
      if (extensions & extension)
        structure.pNext = std::exchange(core.pNext, &structure);
    };
    link(floatControlsExtension, floats);
    link(sizeControlExtension, sizes);
    link(dotProductExtension, dots);
    link(driverExtension, driver);
    link(amdCoresExtension, amdCores);
    link(nvidiaCoresExtension, nvidiaCores);
    link(armCoresExtension, armCores);
  }

  DeviceFacts facts() const {
    return {amdCores.activeComputeUnitCount + nvidiaCores.shaderSMCount + armCores.shaderCoreCount,
            subgroups.subgroupSize, sizes.minSubgroupSize, driver.driverID,
            dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated != VK_FALSE};
  }

  VkPhysicalDeviceProperties2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceSubgroupProperties subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceFloatControlsProperties floats{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceShaderIntegerDotProductProperties dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  VkPhysicalDeviceDriverProperties driver{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES,
                                          nullptr, VK_DRIVER_ID_MAX_ENUM};
  VkPhysicalDeviceShaderCoreProperties2AMD amdCores{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidiaCores{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM armCores{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM};
};

bool hasSubgroups(const Properties &properties) {
  constexpr VkFlags operations = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;
  return (properties.subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
         (properties.subgroups.supportedOperations & operations) == operations;
}

bool keepsSpecialFloats(const Properties &properties) {
  return properties.floats.shaderSignedZeroInfNanPreserveFloat32;
}

bool controlsF16(const Properties &properties) {
  const VkPhysicalDeviceFloatControlsProperties &floats = properties.floats;
  // Shaders set the rounding of f32 too, but leave its subnormal numbers to the device.
  return floats.shaderDenormPreserveFloat16 && floats.shaderSignedZeroInfNanPreserveFloat16 &&
         floats.shaderRoundingModeRTEFloat16 && floats.shaderRoundingModeRTEFloat32 &&
         floats.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
}

bool hasLargeGroups(const Properties &properties) {
  const VkPhysicalDeviceLimits &limits = properties.core.properties.limits;
  return limits.maxComputeWorkGroupInvocations >= 256 && limits.maxComputeWorkGroupSize[0] >= 256 &&
         limits.maxComputeWorkGroupSize[1] >= 256 && limits.maxComputeSharedMemorySize >= 32768;
}

/// A feature is either a switch in the chain or a fact about the properties.
struct Feature {
  const char *name;
  uint32_t extensions;
  VkBool32 &(*toggle)(FeatureChain &);
  bool (*holds)(const Properties &);
};

#define TIN_TOGGLE(field) [](FeatureChain &chain) -> VkBool32 & { return chain.field; }
constexpr Feature features[] = {
    {"float16", smallTypesExtension, TIN_TOGGLE(smallTypes.shaderFloat16)},
    {"float64", 0, TIN_TOGGLE(core.features.shaderFloat64)},
    {"int8", smallTypesExtension, TIN_TOGGLE(smallTypes.shaderInt8)},
    {"int16", 0, TIN_TOGGLE(core.features.shaderInt16)},
    {"int64", 0, TIN_TOGGLE(core.features.shaderInt64)},
    {"storage8", storage8Extension, TIN_TOGGLE(storage8.storageBuffer8BitAccess)},
    {"storage16", 0, TIN_TOGGLE(storage16.storageBuffer16BitAccess)},
    {"subgroups", 0, nullptr, hasSubgroups},
    {"integer_dot_product", dotProductExtension, TIN_TOGGLE(dotProduct.shaderIntegerDotProduct)},
    {"float_controls", floatControlsExtension, nullptr, keepsSpecialFloats},
    {"float16_controls", floatControlsExtension, nullptr, controlsF16},
    {"large_groups", 0, nullptr, hasLargeGroups},
    {"cooperative_matrix", matrixExtension | memoryModelExtension | sizeControlExtension,
     TIN_TOGGLE(cooperative.supported)},
};
#undef TIN_TOGGLE
constexpr size_t matrixRow = std::size(features) - 1;

FeatureSet lookUp(const char *name, size_t length) {
  for (size_t row = 0; row < std::size(features); ++row)
    if (strncmp(features[row].name, name, length) == 0 && features[row].name[length] == '\0')
      return FeatureSet{1} << row;
  return 0;
}

tin_status listExtensions(const Api &api, VkPhysicalDevice device, const tin_allocator &allocator,
                          uint32_t &extensions) {
  uint32_t count = 0;
  api.EnumerateDeviceExtensionProperties(device, nullptr, &count, nullptr);
  Array<VkExtensionProperties> offered;
  if (!offered.create(allocator, count, "a device's extensions"))
    return TIN_ERROR_OUT_OF_MEMORY;
  if (tin_status status =
          check(api.EnumerateDeviceExtensionProperties(device, nullptr, &count, offered.begin()),
                "list a device's extensions"))
    return status;
  for (const VkExtensionProperties &extension : offered)
    for (size_t bit = 0; bit < std::size(extensionNames); ++bit)
      if (strcmp(extension.extensionName, extensionNames[bit]) == 0)
        extensions |= 1u << bit;
  return TIN_OK;
}

bool accumulatesF16InF32(const matrices::Shape &shape) {
  return shape.aType == matrices::float16 && shape.bType == matrices::float16 &&
         shape.cType == matrices::float32 && shape.resultType == matrices::float32 &&
         shape.scope == matrices::subgroupScope && !shape.saturates;
}

} // namespace

FeatureSet findFeature(const char *name) { return lookUp(name, strcspn(name, ":")); }

tin_status parseFeatures(const char *names, FeatureSet &set) {
  for (size_t length = 0; names && *names; names += length + (names[length] == ',')) {
    length = strcspn(names, ",");
    FeatureSet feature = lookUp(names, length);
    if (!feature) {
      Failure failure(TIN_ERROR_INVALID_ARGUMENT);
      (failure << "there is no device feature named '").append(names, length) << "'; there are";
      for (const Feature &known : features)
        failure << (&known == features ? " " : ", ") << known.name;
      return failure;
    }
    set |= feature;
  }
  return TIN_OK;
}

uint32_t extensionsOf(FeatureSet set) {
  uint32_t extensions = 0;
  for (size_t row = 0; row < std::size(features); ++row)
    if (set >> row & 1)
      extensions |= features[row].extensions;
  return extensions;
}

FeatureChain::FeatureChain(uint32_t extensionSet) {
  core.pNext = &storage16;
  auto link = [&](Extension extension, auto &structure) {
    if (extensionSet & extension)
      structure.pNext = std::exchange(core.pNext, &structure);
  };
  link(storage8Extension, storage8);
  link(smallTypesExtension, smallTypes);
  link(dotProductExtension, dotProduct);
  link(memoryModelExtension, memoryModel);
  link(sizeControlExtension, sizeControl);
  link(matrixExtension, cooperative);
  for (size_t bit = 0; bit < mostExtensions; ++bit)
    if (extensionSet >> bit & 1)
      extensions[extensionCount++] = extensionNames[bit];
}

void FeatureChain::enable(FeatureSet set) {
  for (size_t row = 0; row < std::size(features); ++row)
    if ((set >> row & 1) && features[row].toggle)
      features[row].toggle(*this) = VK_TRUE;
  memoryModel.vulkanMemoryModel = cooperative.supported;
  // Beside that model, other shaders' atomics need leave to keep their scope.
  memoryModel.vulkanMemoryModelDeviceScope = cooperative.supported;
  sizeControl.subgroupSizeControl = cooperative.supported;
  sizeControl.computeFullSubgroups = cooperative.supported;
}

tin_status Abilities::query(const Api &api, VkPhysicalDevice device,
                            const tin_allocator &allocator) {
  constexpr const char *purpose = "a device's features";
  uint32_t extensions = 0;
  if (tin_status status = listExtensions(api, device, allocator, extensions))
    return status;
  requiredExtensions = extensions & portabilityExtension;
  FeatureChain chain(extensions);
  api.GetPhysicalDeviceFeatures2(device, &chain.core);
  Properties properties(extensions);
  api.GetPhysicalDeviceProperties2(device, &properties.core);
  model = modelOf(properties.core.properties, properties.facts());

  Name name{};
  for (size_t row = 0; row < matrixRow; ++row) {
    const Feature &feature = features[row];
    snprintf(name.text, sizeof name.text, "%s", feature.name);
    if ((feature.toggle ? feature.toggle(chain) : feature.holds(properties)) &&
        !names.append(allocator, name, purpose))
      return TIN_ERROR_OUT_OF_MEMORY;
  }

  if (!api.ListMatrixShapes || !chain.cooperative.supported ||
      !chain.memoryModel.vulkanMemoryModel || !chain.memoryModel.vulkanMemoryModelDeviceScope ||
      !chain.sizeControl.subgroupSizeControl || !chain.sizeControl.computeFullSubgroups ||
      !hasFastMatrices(properties.core.properties, properties.facts()))
    return TIN_OK;
  choosesSubgroupSize = properties.sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
  // A pipeline that does not ask for a size gets the one that the device reports.
  uint32_t usual = properties.subgroups.subgroupSize;
  uint32_t smallest = choosesSubgroupSize ? properties.sizes.minSubgroupSize : usual;
  uint32_t largest = choosesSubgroupSize ? properties.sizes.maxSubgroupSize : usual;

  uint32_t count = 0;
  api.ListMatrixShapes(device, &count, nullptr);
  Array<matrices::Shape> shapes;
  if (!shapes.create(allocator, count, purpose))
    return TIN_ERROR_OUT_OF_MEMORY;
  for (matrices::Shape &shape : shapes)
    shape.sType = matrices::shapeType;
  api.ListMatrixShapes(device, &count, shapes.begin());
  for (const matrices::Shape &shape : shapes) {
    for (uint32_t size = smallest; size != 0 && size <= largest; size *= 2) {
      snprintf(name.text, sizeof name.text, "%s:%ux%ux%u/%u", features[matrixRow].name, shape.m,
               shape.n, shape.k, size);
      if (accumulatesF16InF32(shape) && !has(name.text) && !names.append(allocator, name, purpose))
        return TIN_ERROR_OUT_OF_MEMORY;
    }
  }
  return TIN_OK;
}

bool Abilities::has(const char *name) const {
  for (const Name &known : names)
    if (strcmp(known.text, name) == 0)
      return true;
  return false;
}

} // namespace tinsmith::runtime::vulkan
