// Checks and queues work, and replays a recording of it if there is one.
#include "Vulkan/Stream.h"

#include <algorithm>

namespace tinsmith::runtime::vulkan {
namespace {

/// Shaders index in 32 bits, with a sign.
constexpr uint64_t largestRegion = INT32_MAX;
constexpr int64_t mostGroups = 65535;
/// A recording is kept for this many runs, so that a few shapes can take turns.
constexpr uint64_t runsToKeep = 8;
constexpr const char *queued = "the device's commands";

template <typename T>
uint64_t hashOf(const List<T> &list, uint64_t seed) {
  return format::checksum(list.begin(), list.size() * sizeof(T), seed);
}

bool regionFits(int64_t offset, int64_t bytes, int64_t limit) {
  return offset >= 0 && bytes >= 0 && offset <= limit && bytes <= limit - offset;
}

} // namespace

Stream::~Stream() {
  Device &device = context.device;
  for (const Slot &slot : slots)
    if (slot.recording.descriptors)
      device.api.DestroyDescriptorPool(device.handle, slot.recording.descriptors, nullptr);
  device.api.DestroyQueryPool(device.handle, targets.timestamps, nullptr);
  device.release(targets.arena);
  device.release(targets.staging);
}

void Stream::clear() {
  work.commands.clear();
  work.regions.clear();
  work.dispatchCount = 0;
  work.stagedBytes = 0;
  extras.clear();
}

void Stream::startRun() {
  clear();
  arenaBytes = 0;
  ++run;
}

bool Stream::owesResults() const {
  return std::any_of(work.commands.begin(), work.commands.end(),
                     [](const Command &command) { return command.kind == Command::download; });
}

tin_status Stream::grow(Buffer &buffer, uint64_t bytes, Placement placement, const char *purpose) {
  if (bytes <= buffer.bytes)
    return TIN_OK;
  Device &device = context.device;
  // As with a Block, sizes that creep up then seldom need a new buffer.
  uint64_t ample = std::min(buffer.bytes + buffer.bytes / 4, device.physical.largestAllocation);
  device.release(buffer);
  ++generation;
  if (ample > bytes && device.allocate(buffer, ample, placement, purpose) == TIN_OK)
    return TIN_OK;
  return device.allocate(buffer, bytes, placement, purpose);
}

tin_status Stream::reserveArena(int64_t bytes) {
  if (tin_status status = context.device.checkAlive())
    return status;
  if (tin_status status = grow(targets.arena, bytes, Placement::device, "intermediate tensors"))
    return status;
  arenaBytes = bytes;
  return TIN_OK;
}

tin_status Stream::queue(Command command, const tin_abi_region *regions, uint64_t stagedBytes,
                         Extra extra) {
  uint64_t alignment = std::max<uint64_t>(
      context.device.physical.properties.limits.minStorageBufferOffsetAlignment, statusBytes);
  command.staged = work.stagedBytes;
  command.firstRegion = work.regions.size();
  for (uint32_t index = 0; index < command.regionCount; ++index)
    if (!work.regions.append(allocator, regions[index], queued))
      return TIN_ERROR_OUT_OF_MEMORY;
  if (!extras.append(allocator, extra, queued) || !work.commands.append(allocator, command, queued))
    return TIN_ERROR_OUT_OF_MEMORY;
  work.stagedBytes += format::alignUp(stagedBytes, alignment);
  work.dispatchCount += command.kind == Command::dispatch;
  return TIN_OK;
}

tin_status Stream::transfer(Command::Kind direction, int64_t offset, void *data, int64_t bytes) {
  if (bytes == 0)
    return TIN_OK;
  if (!regionFits(offset, bytes, arenaBytes))
    return brokenContract("copied bytes that lie outside the device's arena");
  Command command{};
  command.kind = direction;
  command.regionCount = 1;
  tin_abi_region region{TIN_ABI_DEVICE_ARENA, offset, bytes};
  return queue(command, &region, bytes, {data, 0});
}

tin_status Stream::checkRegion(const tin_abi_region &region, const format::Kernel &kernel) const {
  uint64_t limit = std::min<uint64_t>(
      context.device.physical.properties.limits.maxStorageBufferRange, largestRegion);
  if (region.bytes > 0 && static_cast<uint64_t>(region.bytes) > limit) {
    Failure failure(TIN_ERROR_UNSUPPORTED);
    failure << "a tensor";
    return locate(failure, kernel)
           << " takes " << region.bytes << " bytes, and a shader on this device can address only "
           << limit << "; use smaller inputs, --precision f16, another device or --target cpu";
  }
  int64_t space = region.space == TIN_ABI_DEVICE_ARENA ? arenaBytes
                  : region.space == TIN_ABI_DEVICE_WEIGHTS
                      ? format::alignUp(context.variant.weights()->size(), TIN_ABI_DEVICE_ALIGNMENT)
                      : 0;
  if (region.bytes == 0 || region.offset % TIN_ABI_DEVICE_ALIGNMENT != 0 ||
      !regionFits(region.offset, region.bytes, space))
    return brokenContract("bound a region that is empty, misaligned or out of bounds");
  return TIN_OK;
}

tin_status Stream::dispatch(const tin_abi_dispatch &dispatch) {
  if (static_cast<uint64_t>(dispatch.index) >= entry.kernels()->size() ||
      static_cast<uint64_t>(dispatch.shader) >= context.variant.shaders()->size())
    return brokenContract("dispatched a kernel that it does not list");
  const format::Shader &shader = *context.variant.shaders()->Get(dispatch.shader);
  if (dispatch.region_count != shader.region_count() ||
      dispatch.symbol_count != shader.symbol_count() ||
      dispatch.regions[0].space != TIN_ABI_DEVICE_ARENA)
    return brokenContract("gave a shader the wrong arguments");
  if (dispatch.groups[0] == 0 || dispatch.groups[1] == 0 || dispatch.groups[2] == 0)
    return TIN_OK;
  const format::Kernel &kernel = *entry.kernels()->Get(dispatch.index);
  for (int64_t index = 0; index < dispatch.region_count; ++index)
    if (tin_status status = checkRegion(dispatch.regions[index], kernel))
      return status;

  Command command{};
  command.kind = Command::dispatch;
  command.regionCount = dispatch.region_count;
  command.shader = dispatch.shader;
  command.constants[0] = dispatch.index + 1;
  bool fits = true;
  for (int axis = 0; axis < 3; ++axis) {
    command.groups[axis] = dispatch.groups[axis];
    fits &= dispatch.groups[axis] > 0 && dispatch.groups[axis] <= mostGroups;
  }
  for (int64_t index = 0; index < dispatch.symbol_count; ++index) {
    command.constants[1 + index] = dispatch.symbols[index];
    fits &= dispatch.symbols[index] >= INT32_MIN && dispatch.symbols[index] <= INT32_MAX;
  }
  if (!fits) {
    Failure failure(TIN_ERROR_UNSUPPORTED);
    failure << "a dimension";
    return locate(failure, kernel) << " is too large for a GPU; use smaller inputs or --target cpu";
  }
  return queue(command, dispatch.regions, statusBytes, {nullptr, dispatch.operations});
}

tin_status Stream::reserveTimestamps() {
  if (2 * work.dispatchCount <= timestampCount)
    return TIN_OK;
  const Device &device = context.device;
  device.api.DestroyQueryPool(device.handle, targets.timestamps, nullptr);
  ++generation;
  VkQueryPoolCreateInfo info{VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0,
                             VK_QUERY_TYPE_TIMESTAMP, 2 * work.dispatchCount};
  tin_status status =
      make(device, device.api.CreateQueryPool, info, targets.timestamps, "create timers");
  timestampCount = status == TIN_OK ? info.queryCount : 0;
  return status;
}

/// The slot with `key`, or else one to record in. When all are busy the last takes every newcomer,
/// so that a run with more segments than slots still replays most of them.
Stream::Slot &Stream::findSlot(uint64_t key) {
  Slot *spare = nullptr;
  for (Slot &slot : slots) {
    if (slot.key == key)
      return slot;
    if (!spare && (slot.key == 0 || slot.lastRun + runsToKeep < run))
      spare = &slot;
  }
  return spare ? *spare : slots[std::size(slots) - 1];
}

tin_status Stream::execute(bool timed) {
  if (tin_status status =
          grow(targets.staging, work.stagedBytes, Placement::staging, "inputs and outputs"))
    return status;
  if (timed)
    if (tin_status status = reserveTimestamps())
      return status;
  uint64_t key = hashOf(work.commands, hashOf(work.regions, 2 * generation + timed)) | 1;
  Slot &slot = findSlot(key);
  slot.lastRun = run;
  if (slot.key != key) {
    slot.key = 0;
    Targets used{targets.arena, targets.staging, timed ? targets.timestamps : VK_NULL_HANDLE};
    if (tin_status status = slot.recording.record(context, submitter, work, used))
      return status;
    slot.key = key;
  }
  for (size_t index = 0; index < extras.size(); ++index) {
    const Command &command = work.commands[index];
    unsigned char *staged = targets.staging.mapped + command.staged;
    if (command.kind == Command::upload)
      memcpy(staged, extras[index].data, work.regionsOf(command)->bytes);
    else if (command.kind == Command::dispatch)
      memset(staged, 0, sizeof(uint32_t));
  }
  return submitter.execute(slot.recording.commands);
}

tin_status Stream::addToProfile(tin_kernel_profile *profile, bool timed) {
  const Device &device = context.device;
  uint32_t query = 0;
  for (size_t index = 0; index < extras.size(); ++index) {
    const Command &command = work.commands[index];
    if (command.kind != Command::dispatch)
      continue;
    tin_kernel_profile &totals = profile[command.constants[0] - 1];
    totals.calls += 1;
    totals.operations += extras[index].operations;
    if (!timed)
      continue;
    uint64_t ticks[2];
    if (tin_status status =
            check(device.api.GetQueryPoolResults(device.handle, targets.timestamps, query, 2,
                                                 sizeof ticks, ticks, sizeof ticks[0],
                                                 VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                  "read the timers"))
      return status;
    query += 2;
    uint64_t elapsed = (ticks[1] - ticks[0]) & (UINT64_MAX >> (64 - device.physical.timestampBits));
    totals.nanoseconds += static_cast<int64_t>(static_cast<double>(elapsed) *
                                               device.physical.properties.limits.timestampPeriod);
  }
  return TIN_OK;
}

tin_status Stream::synchronize(tin_kernel_profile *profile, const format::Kernel *&failedKernel) {
  if (work.commands.size() == 0)
    return TIN_OK;
  bool timed = profile && context.device.physical.timestampBits > 0;
  if (tin_status status = execute(timed))
    return status;
  for (size_t index = 0; index < extras.size() && !failedKernel; ++index) {
    const Command &command = work.commands[index];
    const unsigned char *staged = targets.staging.mapped + command.staged;
    if (command.kind == Command::download)
      memcpy(extras[index].data, staged, work.regionsOf(command)->bytes);
    else if (command.kind == Command::dispatch && *reinterpret_cast<const uint32_t *>(staged) != 0)
      failedKernel = entry.kernels()->Get(command.constants[0] - 1);
  }
  tin_status status = profile ? addToProfile(profile, timed) : TIN_OK;
  clear();
  return status;
}

} // namespace tinsmith::runtime::vulkan
