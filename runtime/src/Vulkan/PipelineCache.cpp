// A cache file is a Stamp, and then the driver's own data.
#include "Vulkan/PipelineCache.h"

#include "File.h"

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tinsmith::runtime::vulkan {
namespace {

/// Drivers are known to crash on damaged data, so none reaches them.
struct Stamp {
  Stamp(const void *data, size_t bytes) : checksum(format::checksum(data, bytes)) {}

  char magic[4] = {'T', 'I', 'N', 'P'};
  uint32_t version = 1;
  uint64_t checksum;
};

constexpr char temporarySuffix[] = ".XXXXXX";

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
  if (access(path, R_OK) != 0 || source.open(path) || source.size() <= sizeof(Stamp) ||
      file.reserveFor(source) || source.read(file.data(), 0, file.size()))
    return false;
  Stamp stamp(file.data() + sizeof(Stamp), file.size() - sizeof(Stamp));
  return memcmp(file.data(), &stamp, sizeof stamp) == 0;
}

tin_status cannotWrite(const char *folder, int error) {
  return Failure(TIN_ERROR_SYSTEM) << "cannot write the pipeline cache in '" << folder
                                   << "': " << strerror(error) << "; name another folder";
}

/// Readers, which may be other processes, see the whole file or none. Returns errno, or 0.
int replaceFile(const char *path, const void *data, size_t bytes) {
  char temporary[PATH_MAX + sizeof temporarySuffix];
  snprintf(temporary, sizeof temporary, "%s%s", path, temporarySuffix);
  int file = mkostemp(temporary, O_CLOEXEC);
  if (file < 0)
    return errno;
  // A short write sets no error.
  errno = ENOSPC;
  bool written = write(file, data, bytes) == static_cast<ssize_t>(bytes);
  if (close(file) == 0 && written && rename(temporary, path) == 0)
    return 0;
  int error = errno;
  unlink(temporary);
  return error;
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
    return cannotWrite(folder, ENAMETOOLONG);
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
  if (mkdir(folder, 0777) != 0 && errno != EEXIST)
    return cannotWrite(folder, errno);
  int error = replaceFile(path, file.data(), sizeof(Stamp) + bytes);
  return error ? cannotWrite(folder, error) : TIN_OK;
}

} // namespace tinsmith::runtime::vulkan
