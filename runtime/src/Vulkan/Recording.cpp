// Records commands, with a barrier only where one depends on another.
#include "Vulkan/Recording.h"

namespace tinsmith::runtime::vulkan {
namespace {

constexpr const char *binding = "bind buffers";

bool touches(const Work &work, const Command &command, const tin_abi_region &written) {
  for (uint32_t index = 0; index < command.regionCount; ++index) {
    const tin_abi_region &region = work.regionsOf(command)[index];
    if (region.space == written.space && region.offset < written.offset + written.bytes &&
        written.offset < region.offset + region.bytes)
      return true;
  }
  return false;
}

/// Whether `command` has to wait for any of those from `first` up to it.
bool dependsOnEarlier(const Work &work, const Command *first, const Command &command) {
  for (const Command *earlier = first; earlier != &command; ++earlier)
    if ((earlier->writes() && touches(work, command, *work.regionsOf(*earlier))) ||
        (command.writes() && touches(work, *earlier, *work.regionsOf(command))))
      return true;
  return false;
}

void recordTransfer(const Api &api, VkCommandBuffer commands, const Command &command,
                    const tin_abi_region &region, const Targets &targets) {
  VkBuffer from = targets.staging.handle, to = targets.arena.handle;
  VkBufferCopy range{command.staged, static_cast<uint64_t>(region.offset),
                     static_cast<uint64_t>(region.bytes)};
  if (command.kind == Command::download) {
    std::swap(from, to);
    std::swap(range.srcOffset, range.dstOffset);
  }
  api.CmdCopyBuffer(commands, from, to, 1, &range);
}

tin_status recordDispatch(Context &context, const Recording &recording, const Command &command,
                          const tin_abi_region *regions, const Targets &targets) {
  const Api &api = context.device.api;
  const Layout &layout = context.pipelines.layout(command.regionCount);
  VkDescriptorSetAllocateInfo setInfo{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                      recording.descriptors, 1, &layout.set};
  VkDescriptorSet set = VK_NULL_HANDLE;
  if (tin_status status =
          check(api.AllocateDescriptorSets(context.device.handle, &setInfo, &set), binding))
    return status;
  // Each dispatch has a status word of its own, so that no two race for one.
  VkDescriptorBufferInfo buffer{targets.staging.handle, command.staged, statusBytes};
  VkWriteDescriptorSet write{VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, set};
  write.descriptorCount = 1;
  write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
  write.pBufferInfo = &buffer;
  api.UpdateDescriptorSets(context.device.handle, 1, &write, 0, nullptr);
  for (const tin_abi_region *region = regions; region != regions + command.regionCount; ++region) {
    if (region->space == TIN_ABI_DEVICE_WEIGHTS)
      buffer = context.weights.find(*region);
    else
      buffer = {targets.arena.handle, static_cast<uint64_t>(region->offset),
                static_cast<uint64_t>(region->bytes)};
    ++write.dstBinding;
    api.UpdateDescriptorSets(context.device.handle, 1, &write, 0, nullptr);
  }

  VkCommandBuffer commands = recording.commands;
  api.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, context.pipelines[command.shader]);
  api.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout.pipeline, 0, 1, &set,
                            0, nullptr);
  api.CmdPushConstants(commands, layout.pipeline, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       sizeof command.constants, command.constants);
  api.CmdDispatch(commands, command.groups[0], command.groups[1], command.groups[2]);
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
  VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                            static_cast<uint32_t>(work.regions.size() + work.dispatchCount)};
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
    if (stages != 0 && (timed || dependsOnEarlier(work, sinceBarrier, command))) {
      submitter.barrier(commands, std::exchange(stages, 0));
      sinceBarrier = &command;
    }
    if (command.kind != Command::dispatch) {
      recordTransfer(api, commands, command, *work.regionsOf(command), targets);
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
