// A cache file is a Stamp, and then the driver's own data.
#include "Vulkan/PipelineCache.h"

#include "File.h"

#include <cinttypes>
#include <cstdio>

namespace tinsmith::runtime::vulkan {
namespace {

/// Drivers are known to crash on damaged data, so none reaches them.
struct Stamp {
  Stamp(const void *data, size_t bytes) : checksum(format::checksum(data, bytes)) {}

  char magic[4] = {'T', 'I', 'N', 'P'};
  uint32_t version = 1;
  uint64_t checksum;
};

uint64_t keyOf(const VkPhysicalDeviceProperties &device, const format::Variant &variant) {
  uint32_t driver[] = {device.vendorID, device.deviceID, device.driverVersion};
  uint64_t key = format::checksum(device.pipelineCacheUUID, VK_UUID_SIZE,
                                  format::checksum(driver, sizeof driver));
  for (const format::Shader *shader : *variant.shaders()) {
    uint64_t identity[] = {shader->code()->checksum(), shader->subgroup_size()};
    key = format::checksum(identity, sizeof identity, key);
  }
  return key;
}

/// False unless the file is there and intact.
bool readInto(Mapping &file, const char *path) {
  File source;
  if (!platform::isReadable(path) || source.open(path) || source.size() <= sizeof(Stamp) ||
      file.reserveFor(source) || source.read(file.data(), 0, file.size()))
    return false;
  Stamp stamp(file.data() + sizeof(Stamp), file.size() - sizeof(Stamp));
  return memcmp(file.data(), &stamp, sizeof stamp) == 0;
}

tin_status cannotWrite(const char *folder, const char *reason) {
  return Failure(TIN_ERROR_SYSTEM) << "cannot write the pipeline cache in '" << folder
                                   << "': " << reason << "; name another folder";
}

} // namespace

PipelineCache::~PipelineCache() {
  if (handle)
    device.api.DestroyPipelineCache(device.handle, handle, nullptr);
}

tin_status PipelineCache::open(const char *where, const format::Variant &variant) {
  folder = where;
  int length = snprintf(path, sizeof path, "%s/%016" PRIx64 ".pipelines", folder,
                        keyOf(device.physical.properties, variant));
  if (static_cast<size_t>(length) >= sizeof path)
    return cannotWrite(folder, "the path is too long");
  Mapping file;
  wasRead = readInto(file, path);
  VkPipelineCacheCreateInfo info{VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
  if (wasRead) {
    info.initialDataSize = file.size() - sizeof(Stamp);
    info.pInitialData = file.data() + sizeof(Stamp);
  }
  return make(device, device.api.CreatePipelineCache, info, handle, "create a pipeline cache");
}

tin_status PipelineCache::save() {
  if (!handle || wasRead)
    return TIN_OK;
  size_t bytes = 0;
  device.api.GetPipelineCacheData(device.handle, handle, &bytes, nullptr);
  Block file;
  if (!file.reserve(allocator, sizeof(Stamp) + bytes, "the pipeline cache"))
    return TIN_ERROR_OUT_OF_MEMORY;
  unsigned char *data = file.data() + sizeof(Stamp);
  if (tin_status status =
          check(device.api.GetPipelineCacheData(device.handle, handle, &bytes, data),
                "read the pipeline cache"))
    return status;
  new (file.data()) Stamp(data, bytes);
  platform::Error error = platform::createFolder(folder);
  if (!error)
    error = platform::replaceFile(path, file.data(), sizeof(Stamp) + bytes);
  return error ? cannotWrite(folder, platform::describe(error).text) : TIN_OK;
}

} // namespace tinsmith::runtime::vulkan
