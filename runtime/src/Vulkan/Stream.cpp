// Checks and queues work, and replays a recording of it if there is one.
#include "Vulkan/Stream.h"

#include <algorithm>

namespace tinsmith::runtime::vulkan {
namespace {

constexpr int64_t mostGroups = 65535;
/// A shader with specializations numbers its groups in rows of so many.
constexpr int64_t groupsPerRow = 1 << 15;
/// A recording is kept for this many runs, so that a few shapes can take turns.
constexpr uint64_t runsToKeep = 8;
constexpr uint64_t leastStaging = 64 << 10;
/// A loop on the device could queue any number.
constexpr size_t mostCommands = 4096;
/// For the budget, writing a byte counts as so many operations.
constexpr int64_t costOfByte = 16;
/// A full submission that takes under a quarter of this is made four times as large.
constexpr int64_t submissionNanoseconds = 100'000'000;
constexpr const char *queued = "the device's commands";

template <typename T>
uint64_t hashOf(const List<T> &list, uint64_t seed) {
  return format::checksum(list.begin(), list.size() * sizeof(T), seed);
}

bool regionFits(int64_t offset, int64_t bytes, int64_t limit) {
  return offset >= 0 && bytes >= 0 && offset <= limit && bytes <= limit - offset;
}

tin_status refuseTensor(const format::Kernel &kernel, int64_t bytes, const char *why,
                        uint64_t limit) {
  Failure failure(TIN_ERROR_UNSUPPORTED);
  failure << "a tensor";
  return locate(failure, kernel)
         << " takes " << bytes << " bytes, and " << why << limit
         << "; use smaller inputs, --precision f16, another device or --target cpu";
}

} // namespace

Stream::~Stream() {
  Device &device = context.device;
  for (const Slot &slot : slots)
    if (slot.recording.descriptors)
      device.api.DestroyDescriptorPool(device.handle, slot.recording.descriptors, nullptr);
  device.api.DestroyQueryPool(device.handle, timestamps, nullptr);
  device.release(staging);
  device.release(scratch);
}

void Stream::clear() {
  work.commands.clear();
  work.regions.clear();
  work.dispatchCount = 0;
  work.stagedBytes = 0;
  extras.clear();
  queuedCost = 0;
}

void Stream::startRun(tin_kernel_profile *totals) {
  clear();
  profile = totals;
  failedKernel = nullptr;
  ++run;
}

bool Stream::owesResults() const {
  return std::any_of(work.commands.begin(), work.commands.end(),
                     [](const Command &command) { return command.kind == Command::download; });
}

tin_status Stream::reserveArena(int64_t space, int64_t kept, int64_t bytes) {
  if (tin_status status = context.device.checkAlive())
    return status;
  if (arenas.mustMove(space, bytes)) {
    if (tin_status status = flush())
      return status;
    ++generation;
  }
  return arenas.reserve(space, kept, bytes, submitter);
}

tin_status Stream::queue(Command command, const tin_abi_region *regions, Extra extra) {
  if (work.commands.size() == mostCommands)
    if (tin_status status = flush())
      return status;
  command.firstRegion = work.regions.size();
  for (uint32_t index = 0; index < command.regionCount; ++index)
    if (!work.regions.append(allocator, regions[index], queued))
      return TIN_ERROR_OUT_OF_MEMORY;
  if (!extras.append(allocator, extra, queued) || !work.commands.append(allocator, command, queued))
    return TIN_ERROR_OUT_OF_MEMORY;
  work.dispatchCount += command.kind == Command::dispatch;
  return TIN_OK;
}

tin_status Stream::copy(const tin_abi_copy &copy) {
  if (copy.bytes == 0 || copy.count == 0)
    return TIN_OK;
  Command command{};
  command.kind = Command::copy;
  command.runBytes = copy.bytes;
  command.runCount = copy.count;
  command.pitch = copy.pitch;
  int64_t reach = (copy.count - 1) * copy.pitch + copy.bytes;
  tin_abi_region regions[2];
  void *data = nullptr;
  for (const tin_abi_region &side : {tin_abi_region{copy.to_space, copy.to_offset, reach},
                                     tin_abi_region{copy.from_space, copy.from_offset, reach}}) {
    if (side.space == zerosSpace && command.kind == Command::copy && command.regionCount == 1) {
      command.kind = Command::clear;
      continue;
    }
    if (side.space == TIN_ABI_HOST_MEMORY && !data) {
      command.kind = command.regionCount == 0 ? Command::download : Command::upload;
      data = static_cast<unsigned char *>(copy.host) + side.offset;
      continue;
    }
    if (copy.bytes < 0 || copy.count < 0 || copy.pitch < 0 ||
        !regionFits(side.offset, reach, arenas.sizeOf(side.space)))
      return brokenContract("copied bytes that lie outside the device's arena");
    if (!arenas.find(side).buffer)
      return Failure(TIN_ERROR_UNSUPPORTED)
             << "a tensor of " << reach << " bytes is too large for the device; use smaller inputs";
    regions[command.regionCount++] = side;
  }
  return queue(command, regions, {data, 0});
}

tin_status Stream::checkRegion(const tin_abi_region &region, const format::Kernel &kernel) const {
  constexpr const char *tooLarge = "this device can allocate only ";
  const tin_device &device = context.device.physical;
  if (region.bytes > 0 && static_cast<uint64_t>(region.bytes) > device.largestAllocation)
    return refuseTensor(kernel, region.bytes, tooLarge, device.largestAllocation);
  bool isWeight = region.space == TIN_ABI_DEVICE_WEIGHTS;
  int64_t space = isWeight
                      ? format::alignUp(context.variant.weights()->size(), TIN_ABI_DEVICE_ALIGNMENT)
                      : arenas.sizeOf(region.space);
  if (region.bytes == 0 || region.offset % TIN_ABI_DEVICE_ALIGNMENT != 0 ||
      !regionFits(region.offset, region.bytes, space))
    return brokenContract("bound a region that is empty, misaligned or out of bounds");
  if (!isWeight && !arenas.find(region).buffer)
    return refuseTensor(kernel, region.bytes, tooLarge, device.largestAllocation / 2);
  return TIN_OK;
}

tin_status Stream::countPieces(const tin_abi_dispatch &dispatch, Pieces &pieces) const {
  const tin_device &device = context.device.physical;
  const format::Kernel &kernel = *entry.kernels()->Get(dispatch.index);
  uint64_t bindings = dispatch.region_count;
  uint32_t most =
      std::min(device.properties.limits.maxPerStageDescriptorStorageBuffers - 1, mostBindings);
  for (int64_t index = 0; index < dispatch.region_count; ++index) {
    uint64_t bytes = dispatch.regions[index].bytes;
    if (tin_status status = checkRegion(dispatch.regions[index], kernel))
      return status;
    if (bytes <= device.largestBinding())
      continue;
    uint64_t further = (bytes - 1) / device.pieceBytes();
    if ((bindings += further) > most)
      return refuseTensor(kernel, dispatch.regions[index].bytes,
                          "this device has too few buffers to bind it in pieces of ",
                          device.pieceBytes());
    pieces.further[index] = further;
  }
  return TIN_OK;
}

/// A submission ends before the dispatch that would overrun the budget, or else within it.
tin_status Stream::queueInSlices(Command command, const tin_abi_dispatch &dispatch) {
  int64_t left = command.groups[0], operations = dispatch.operations;
  int64_t each = (operations + costOfByte * dispatch.regions[0].bytes) / left + 1;
  while (left > 0) {
    if (queuedCost + left * each > budget && queuedCost > 0)
      if (tin_status status = flush())
        return status;
    int64_t groups = std::clamp<int64_t>(budget / each, 1, left);
    command.groups[0] = groups;
    if (tin_status status =
            queue(command, dispatch.regions, {nullptr, std::exchange(operations, 0)}))
      return status;
    queuedCost += groups * each;
    command.firstGroup += groups;
    left -= groups;
  }
  return TIN_OK;
}

tin_status Stream::queueSteps(Command command, const tin_abi_dispatch &dispatch,
                              const Specialized &pipelines) {
  const format::Specialization *choice = pipelines.choice;
  format::Extents extents = context.pipelines.extentsOf(dispatch);
  uint32_t count = choice ? choice->stepCountAt(extents) : 1;
  if (uint64_t bytes = count > 1 ? choice->scratchBytes.at(extents) : 0; bytes > scratch.bytes) {
    if (tin_status status = flush())
      return status;
    // A decoder needs a little more for each token.
    bytes = std::clamp<uint64_t>(2 * scratch.bytes, bytes, choice->mostScratchBytes);
    context.device.release(scratch);
    ++generation;
    if (tin_status status =
            context.device.allocate(scratch, bytes, Placement::device, "intermediate tensors"))
      return status;
  }
  tin_abi_dispatch part = dispatch;
  for (uint32_t step = 0; step < count; ++step) {
    command.pipeline = pipelines.steps[step];
    command.step = count > 1 ? step + 1 : 0;
    if (choice) {
      int64_t groups = choice->steps[step].groups.at(extents);
      command.groups[0] = std::min(groups, groupsPerRow);
      command.groups[1] = (groups + groupsPerRow - 1) / groupsPerRow;
    }
    // The step before the last does the multiplying.
    part.operations = count == 1 || step + 2 == count ? dispatch.operations : 0;
    if (tin_status status = command.groups[0] == 0 ? TIN_OK : queueInSlices(command, part))
      return status;
  }
  return TIN_OK;
}

tin_status Stream::dispatch(const tin_abi_dispatch &dispatch) {
  if (static_cast<uint64_t>(dispatch.index) >= entry.kernels()->size() ||
      static_cast<uint64_t>(dispatch.shader) >= context.variant.shaders()->size())
    return brokenContract("dispatched a kernel that it does not list");
  const format::Shader &shader = *context.variant.shaders()->Get(dispatch.shader);
  if (dispatch.region_count != shader.region_count() ||
      dispatch.symbol_count != shader.symbol_count() ||
      dispatch.regions[0].space < TIN_ABI_DEVICE_ARENA)
    return brokenContract("gave a shader the wrong arguments");
  if (dispatch.groups[0] == 0 || dispatch.groups[1] == 0 || dispatch.groups[2] == 0)
    return TIN_OK;
  Specialized pipelines{static_cast<uint32_t>(dispatch.shader)};
  if (tin_status status = countPieces(dispatch, pipelines.pieces))
    return status;

  Command command{};
  command.kind = Command::dispatch;
  command.regionCount = dispatch.region_count;
  command.bindingCount = shader.region_count() + pipelines.pieces.total();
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
    return locate(failure, *entry.kernels()->Get(dispatch.index))
           << " is too large for a GPU; use smaller inputs or --target cpu";
  }
  if (tin_status status = tune(command, dispatch, pipelines))
    return status;
  if (tin_status status =
          context.pipelines.select(context.pipelines.extentsOf(dispatch), pipelines))
    return status;
  return queueSteps(command, dispatch, pipelines);
}

tin_status Stream::reserveTimestamps() {
  if (2 * work.dispatchCount <= timestampCount)
    return TIN_OK;
  const Device &device = context.device;
  device.api.DestroyQueryPool(device.handle, timestamps, nullptr);
  ++generation;
  VkQueryPoolCreateInfo info{VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0,
                             VK_QUERY_TYPE_TIMESTAMP, 2 * work.dispatchCount};
  tin_status status = make(device, device.api.CreateQueryPool, info, timestamps, "create timers");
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

/// The host writes before all other commands, and reads after them. It reads slowly past its cache.
bool Stream::canBeDirect(const Command &command) const {
  if (command.kind != Command::upload && command.kind != Command::download)
    return false;
  bool isUpload = command.kind == Command::upload;
  const Buffer &buffer = *arenas.find(*work.regionsOf(command)).buffer;
  return buffer.mapped && (isUpload || buffer.isCached) &&
         std::none_of(isUpload ? work.commands.begin() : &command + 1,
                      isUpload ? &command : work.commands.end(),
                      [&](const Command &other) { return work.conflict(command, other); });
}

tin_status Stream::prepareStaging() {
  Device &device = context.device;
  uint64_t alignment = std::max<uint64_t>(
      device.physical.properties.limits.minStorageBufferOffsetAlignment, statusBytes);
  for (Command &command : work.commands) {
    command.isDirect = canBeDirect(command);
    command.staged = work.stagedBytes;
    if (command.isStaged())
      work.stagedBytes +=
          format::alignUp(std::max(command.runBytes * command.runCount, statusBytes), alignment);
  }
  if (staging.handle && work.stagedBytes <= staging.bytes)
    return TIN_OK;
  // With room to spare, sizes that creep up seldom need a new buffer.
  uint64_t ample = std::min(std::max(staging.bytes + staging.bytes / 4, leastStaging),
                            device.physical.largestAllocation);
  device.release(staging);
  ++generation;
  return device.allocate(staging, std::max(ample, work.stagedBytes), Placement::staging,
                         "inputs and outputs");
}

/// The host's half of an upload or a download. Staged runs have no gaps.
void Stream::copyOnHost(const Command &command, void *data) const {
  Arenas::Place place = command.isDirect ? arenas.find(*work.regionsOf(command))
                                         : Arenas::Place{&staging, command.staged};
  for (uint64_t index = 0; index < command.runCount; ++index) {
    unsigned char *from = static_cast<unsigned char *>(data) + index * command.pitch;
    unsigned char *to = place.buffer->mapped + place.offset +
                        index * (command.isDirect ? command.pitch : command.runBytes);
    if (command.kind == Command::download)
      std::swap(from, to);
    memcpy(to, from, command.runBytes);
  }
}

tin_status Stream::execute(bool timed) {
  if (tin_status status = prepareStaging())
    return status;
  if (timed)
    if (tin_status status = reserveTimestamps())
      return status;
  uint64_t key = hashOf(work.commands, hashOf(work.regions, 2 * generation + timed)) | 1;
  Slot &slot = findSlot(key);
  slot.lastRun = run;
  if (slot.key != key) {
    slot.key = 0;
    Targets used{arenas, staging, scratch, timed ? timestamps : VK_NULL_HANDLE};
    if (tin_status status = slot.recording.record(context, submitter, work, used))
      return status;
    slot.key = key;
  }
  for (size_t index = 0; index < extras.size(); ++index) {
    const Command &command = work.commands[index];
    if (command.kind == Command::upload)
      copyOnHost(command, extras[index].data);
    else if (command.kind == Command::dispatch)
      memset(staging.mapped + command.staged, 0, sizeof(uint32_t));
  }
  int64_t start = platform::nanosecondsNow();
  tin_status status = submitter.execute(slot.recording.commands);
  int64_t elapsed = platform::nanosecondsNow() - start;
  busyNanoseconds += elapsed;
  if (elapsed > 4 * submissionNanoseconds && budget > firstBudget)
    budget /= 4;
  else if (elapsed < submissionNanoseconds / 4 && queuedCost > budget / 2 && budget < INT64_MAX / 8)
    budget *= 4;
  return status;
}

tin_status Stream::addToProfile(bool timed) {
  const Device &device = context.device;
  uint32_t query = 0;
  for (size_t index = 0; index < extras.size(); ++index) {
    const Command &command = work.commands[index];
    if (command.kind != Command::dispatch)
      continue;
    tin_kernel_profile &totals = profile[command.constants[0] - 1];
    totals.calls += command.firstGroup == 0 && command.step <= 1;
    totals.operations += extras[index].operations;
    if (!timed)
      continue;
    uint64_t ticks[2];
    if (tin_status status =
            check(device.api.GetQueryPoolResults(device.handle, timestamps, query, 2, sizeof ticks,
                                                 ticks, sizeof ticks[0],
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

tin_status Stream::flush() {
  if (work.commands.size() == 0)
    return TIN_OK;
  context.pipelines.save();
  bool timed = profile && context.device.physical.timestampBits > 0;
  if (tin_status status = execute(timed))
    return status;
  for (size_t index = 0; index < extras.size() && !failedKernel; ++index) {
    const Command &command = work.commands[index];
    if (command.kind == Command::download)
      copyOnHost(command, extras[index].data);
    if (command.kind != Command::dispatch)
      continue;
    int32_t word = *reinterpret_cast<const int32_t *>(staging.mapped + command.staged);
    if (word != 0)
      failedKernel = entry.kernels()->Get(command.constants[0] - 1);
    if (word == TIN_ABI_LOOPS_CUT_SHORT) {
      Failure failure(TIN_ERROR_UNSUPPORTED);
      failure << "the Vulkan driver ended a long loop";
      return locate(failure, *takeFailedKernel()) << " early; use another device or --target cpu";
    }
  }
  tin_status status = profile ? addToProfile(timed) : TIN_OK;
  clear();
  return status;
}

} // namespace tinsmith::runtime::vulkan
