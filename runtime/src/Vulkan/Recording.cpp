// Records commands, with a barrier only where one depends on another.
#include "Vulkan/Recording.h"

#include <algorithm>

namespace tinsmith::runtime::vulkan {
namespace {

constexpr const char *binding = "bind buffers";

/// Whether `command` has to wait for any of those from `first` up to it.
bool dependsOnEarlier(const Work &work, const Command *first, const Command &command) {
  for (const Command *earlier = first; earlier != &command; ++earlier)
    if (!earlier->isDirect && work.conflict(*earlier, command))
      return true;
  return false;
}

void recordTransfer(const Api &api, VkCommandBuffer commands, const Command &command,
                    const tin_abi_region *regions, const Targets &targets) {
  bool isStaged = command.isStaged();
  Arenas::Place own = targets.arenas.find(regions[0]);
  if (command.kind == Command::clear) {
    for (uint64_t index = 0; index < command.runCount; ++index)
      api.CmdFillBuffer(commands, own.buffer->handle, own.offset + index * command.pitch,
                        command.runBytes, 0);
    return;
  }
  Arenas::Place other =
      isStaged ? Arenas::Place{&targets.staging, command.staged} : targets.arenas.find(regions[1]);
  for (uint64_t index = 0; index < command.runCount; ++index) {
    VkBuffer from = other.buffer->handle, to = own.buffer->handle;
    VkBufferCopy range{other.offset + index * (isStaged ? command.runBytes : command.pitch),
                       own.offset + index * command.pitch, command.runBytes};
    if (command.kind == Command::download) {
      std::swap(from, to);
      std::swap(range.srcOffset, range.dstOffset);
    }
    api.CmdCopyBuffer(commands, from, to, 1, &range);
  }
}

VkDescriptorBufferInfo bufferOf(Context &context, const Targets &targets,
                                const tin_abi_region &region) {
  if (region.space == TIN_ABI_DEVICE_WEIGHTS)
    return context.weights.find(region);
  Arenas::Place place = targets.arenas.find(region);
  return {place.buffer->handle, place.offset, static_cast<uint64_t>(region.bytes)};
}

tin_status recordDispatch(Context &context, const Recording &recording, const Command &command,
                          const tin_abi_region *regions, const Targets &targets) {
  const Api &api = context.device.api;
  const Layout &layout = context.pipelines.layout(command.bindingCount);
  VkDescriptorSetAllocateInfo setInfo{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                      recording.descriptors, 1, &layout.set};
  VkDescriptorSet set = VK_NULL_HANDLE;
  if (tin_status status =
          check(api.AllocateDescriptorSets(context.device.handle, &setInfo, &set), binding))
    return status;
  // Each dispatch has a status word of its own, so that no two race for one.
  VkDescriptorBufferInfo buffers[1 + mostBindings];
  buffers[0] = {targets.staging.handle, command.staged, statusBytes};
  if (command.step != 0)
    buffers[0] = {targets.scratch.handle, 0, targets.scratch.bytes};
  const tin_device &device = context.device.physical;
  VkDescriptorBufferInfo *further = buffers + 1 + command.regionCount;
  for (uint32_t index = 0; index < command.regionCount; ++index) {
    VkDescriptorBufferInfo whole = bufferOf(context, targets, regions[index]);
    uint64_t piece = whole.range > device.largestBinding() ? device.pieceBytes() : whole.range;
    for (uint64_t start = 0; start < whole.range; start += piece)
      *(start == 0 ? &buffers[1 + index] : further++) = {whole.buffer, whole.offset + start,
                                                         std::min(piece, whole.range - start)};
  }
  VkWriteDescriptorSet writes[std::size(buffers)];
  for (uint32_t index = 0; index <= command.bindingCount; ++index)
    writes[index] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                     .dstSet = set,
                     .dstBinding = index,
                     .descriptorCount = 1,
                     .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                     .pBufferInfo = &buffers[index]};
  api.UpdateDescriptorSets(context.device.handle, command.bindingCount + 1, writes, 0, nullptr);

  VkCommandBuffer commands = recording.commands;
  api.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, command.pipeline);
  api.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout.pipeline, 0, 1, &set,
                            0, nullptr);
  api.CmdPushConstants(commands, layout.pipeline, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       sizeof command.constants, command.constants);
  if (command.firstGroup == 0)
    api.CmdDispatch(commands, command.groups[0], command.groups[1], command.groups[2]);
  else
    api.CmdDispatchBase(commands, command.firstGroup, 0, 0, command.groups[0], command.groups[1],
                        command.groups[2]);
  return TIN_OK;
}

} // namespace

tin_status Recording::record(Context &context, Submitter &submitter, const Work &work,
                             const Targets &targets) {
  const Device &device = context.device;
  const Api &api = device.api;
  if (tin_status status = context.weights.upload(work.regions))
    return status;
  if (tin_status status = submitter.begin(commands))
    return status;
  api.DestroyDescriptorPool(device.handle, std::exchange(descriptors, {}), nullptr);
  VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, work.dispatchCount};
  for (const Command &command : work.commands)
    size.descriptorCount += command.bindingCount;
  VkDescriptorPoolCreateInfo pool{
      VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, work.dispatchCount, 1, &size};
  if (work.dispatchCount > 0)
    if (tin_status status = make(device, api.CreateDescriptorPool, pool, descriptors, binding))
      return status;

  bool timed = targets.timestamps && work.dispatchCount > 0;
  uint32_t timestamp = 0;
  auto stamp = [&] {
    if (timed)
      api.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, targets.timestamps,
                            timestamp++);
  };
  if (timed)
    api.CmdResetQueryPool(commands, targets.timestamps, 0, 2 * work.dispatchCount);

  const Command *sinceBarrier = work.commands.begin();
  VkPipelineStageFlags stages = 0;
  for (const Command &command : work.commands) {
    if (command.isDirect)
      continue;
    if (stages != 0 && (timed || dependsOnEarlier(work, sinceBarrier, command))) {
      submitter.barrier(commands, std::exchange(stages, 0));
      sinceBarrier = &command;
    }
    if (command.kind != Command::dispatch) {
      recordTransfer(api, commands, command, work.regionsOf(command), targets);
      stages |= VK_PIPELINE_STAGE_TRANSFER_BIT;
      continue;
    }
    stamp();
    if (tin_status status =
            recordDispatch(context, *this, command, work.regionsOf(command), targets))
      return status;
    stamp();
    stages |= VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  }
  return submitter.end(commands);
}

} // namespace tinsmith::runtime::vulkan
