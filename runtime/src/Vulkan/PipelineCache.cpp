// A variant has two files for each driver. That of its pipelines is a Stamp, and then the driver's
// own data. That of its choices is text: a heading, and "SHADER CHOICE/COUNT" for each shader that
// has several, where the choice is "?" until it is timed.
#include "Vulkan/PipelineCache.h"

#include "File.h"

#include <charconv>
#include <cinttypes>
#include <cstdio>

namespace tinsmith::runtime::vulkan {
namespace {

constexpr char pipelinesSuffix[] = "pipelines", choicesSuffix[] = "choices";
constexpr char choicesHeading[] = "tinsmith-choices 1\n";
constexpr const char *caching = "the pipeline cache";

/// Drivers are known to crash on damaged data, so none reaches them.
struct Stamp {
  explicit Stamp(uint64_t checksum) : checksum(checksum) {}

  char magic[4] = {'T', 'I', 'N', 'P'};
  uint32_t version = 1;
  uint64_t checksum;
};

uint64_t keyOf(const VkPhysicalDeviceProperties &device, const format::Variant &variant) {
  uint32_t driver[] = {device.vendorID, device.deviceID, device.driverVersion};
  uint64_t key = format::checksum(device.pipelineCacheUUID, VK_UUID_SIZE,
                                  format::checksum(driver, sizeof driver));
  for (const format::Shader *shader : *variant.shaders()) {
    uint64_t choices = shader->specializations() ? shader->specializations()->checksum() : 0;
    uint64_t identity[] = {shader->code()->checksum() ^ choices, shader->subgroup_size()};
    key = format::checksum(identity, sizeof identity, key);
  }
  return key;
}

} // namespace

PipelineCache::~PipelineCache() {
  if (handle)
    device.api.DestroyPipelineCache(device.handle, handle, nullptr);
}

const char *PipelineCache::pathOf(const char *suffix) {
  if (!folder)
    return nullptr;
  int length = snprintf(path, sizeof path, "%s/%016" PRIx64 ".%s", folder,
                        keyOf(device.physical.properties, variant), suffix);
  return static_cast<size_t>(length) < sizeof path ? path : nullptr;
}

/// False for a file that is too short to have more than its heading.
bool PipelineCache::read(const char *suffix, Mapping &file) {
  File source;
  return pathOf(suffix) && platform::isReadable(path) && !source.open(path) &&
         source.size() >= sizeof choicesHeading && !file.reserveFor(source) &&
         !source.read(file.data(), 0, file.size());
}

void PipelineCache::write(const char *suffix, const void *data, size_t bytes) {
  if (pathOf(suffix) && !platform::createFolder(folder))
    platform::replaceFile(path, data, bytes);
}

tin_status PipelineCache::open(const char *where) {
  folder = where;
  if (!choices.create(allocator, variant.shaders()->size(), caching))
    return TIN_ERROR_OUT_OF_MEMORY;
  std::fill(choices.begin(), choices.end(), untuned);
  readChoices();
  return TIN_OK;
}

void PipelineCache::readChoices() {
  Mapping file;
  if (!read(choicesSuffix, file) ||
      memcmp(file.data(), choicesHeading, strlen(choicesHeading)) != 0)
    return;
  const char *next = reinterpret_cast<const char *>(file.data()), *end = next + file.size();
  auto numberBefore = [&](char separator) {
    uint32_t number = untuned;
    next = std::from_chars(next + (next != end), end, number).ptr;
    return next != end && *next == separator ? number : untuned;
  };
  while ((next = std::find(next, end, '\n')) != end) {
    uint32_t shader = numberBefore(' '), choice = numberBefore('/');
    if (shader < choices.size() && choice < choiceCountOf(*variant.shaders()->Get(shader)))
      choices[shader] = choice;
  }
}

void PipelineCache::saveChoices() {
  constexpr size_t longestLine = 36;
  Block file;
  if (!folder ||
      !file.reserve(allocator, sizeof choicesHeading + longestLine * choices.size(), caching))
    return;
  char *start = reinterpret_cast<char *>(file.data());
  char *next = start + snprintf(start, sizeof choicesHeading, "%s", choicesHeading);
  for (uint32_t shader = 0; shader < choices.size(); ++shader) {
    uint32_t count = choiceCountOf(*variant.shaders()->Get(shader));
    if (count > 0)
      next += choices[shader] == untuned
                  ? snprintf(next, longestLine, "%u ?/%u\n", shader, count)
                  : snprintf(next, longestLine, "%u %u/%u\n", shader, choices[shader], count);
  }
  write(choicesSuffix, start, next - start);
}

/// With other choices the pipelines are others too, and the file counts as damaged.
uint64_t PipelineCache::checksumOf(const void *pipelines, size_t bytes) const {
  return format::checksum(pipelines, bytes,
                          format::checksum(choices.begin(), choices.size() * sizeof(uint32_t)));
}

tin_status PipelineCache::readPipelines() {
  if (!folder)
    return TIN_OK;
  Mapping file;
  VkPipelineCacheCreateInfo info{VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
  if (read(pipelinesSuffix, file)) {
    Stamp stamp(checksumOf(file.data() + sizeof(Stamp), file.size() - sizeof(Stamp)));
    if (memcmp(file.data(), &stamp, sizeof stamp) == 0) {
      info.initialDataSize = storedBytes = file.size() - sizeof(Stamp);
      info.pInitialData = file.data() + sizeof(Stamp);
    }
  }
  return make(device, device.api.CreatePipelineCache, info, handle, "create a pipeline cache");
}

void PipelineCache::savePipelines() {
  size_t bytes = 0;
  Block file;
  if (handle && !device.api.GetPipelineCacheData(device.handle, handle, &bytes, nullptr) &&
      bytes > storedBytes && file.reserve(allocator, sizeof(Stamp) + bytes, caching)) {
    unsigned char *data = file.data() + sizeof(Stamp);
    if (!device.api.GetPipelineCacheData(device.handle, handle, &bytes, data)) {
      new (file.data()) Stamp(checksumOf(data, bytes));
      write(pipelinesSuffix, file.data(), sizeof(Stamp) + bytes);
      storedBytes = bytes;
    }
  }
}

} // namespace tinsmith::runtime::vulkan
