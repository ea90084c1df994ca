// Chooses each shader's constants, and creates its pipelines and a layout for its number of
// regions.
#include "Vulkan/Pipelines.h"

namespace tinsmith::runtime::vulkan {
namespace {

constexpr const char *compiling = "compile a shader";
constexpr size_t mostCompilers = 16;
/// What Vulkan promises of any device.
constexpr uint32_t leastThreads = 128, leastSharedBytes = 16 << 10;

} // namespace

Pipelines::~Pipelines() {
  for (Entry &entry : entries)
    destroy(entry.first);
  for (Specialized &pipelines : later)
    destroy(pipelines);
  for (const Layout &layout : layouts) {
    if (layout.set) {
      device.api.DestroyPipelineLayout(device.handle, layout.pipeline, nullptr);
      device.api.DestroyDescriptorSetLayout(device.handle, layout.set, nullptr);
    }
  }
}

tin_status Pipelines::createLayout(uint32_t bindingCount) {
  Layout &layout = layouts[bindingCount];
  if (layout.set)
    return TIN_OK;
  VkDescriptorSetLayoutBinding bindings[mostBindings + 1];
  for (uint32_t binding = 0; binding <= bindingCount; ++binding)
    bindings[binding] = {binding, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                         VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayoutCreateInfo set{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr,
                                      0, bindingCount + 1, bindings};
  if (tin_status status =
          make(device, device.api.CreateDescriptorSetLayout, set, layout.set, compiling))
    return status;
  VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                sizeof(uint32_t[1 + format::mostSymbols])};
  VkPipelineLayoutCreateInfo info{
      VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, 1, &layout.set, 1, &constants};
  return make(device, device.api.CreatePipelineLayout, info, layout.pipeline, compiling);
}

Pipelines::Choice Pipelines::choicesOf(size_t shader) const {
  const format::Section *section = variant.shaders()->Get(shader)->specializations();
  return section ? reinterpret_cast<Choice>(file + section->offset()) : nullptr;
}

format::Extents Pipelines::extentsOf(const tin_abi_dispatch &dispatch) const {
  format::Extents extents{};
  if (Choice any = choicesOf(dispatch.shader))
    std::copy_n(dispatch.symbols + dispatch.symbol_count - any->extentCount, any->extentCount,
                extents.begin());
  return extents;
}

bool Pipelines::canServe(Choice choice, const Specialized &wanted,
                         const format::Extents &extents) const {
  return choice && choice->threads() <= mostThreads && choice->sharedBytes <= mostSharedBytes &&
         choice->fitsScratchAt(extents) &&
         !(choice->flags & choice->needsWholeTensors && wanted.pieces.total() > 0);
}

float Pipelines::cyclesOf(Choice choice, const format::Extents &extents) const {
  return estimateCycles(*choice, device.physical.features.model, extents);
}

Pipelines::Choice Pipelines::nextBest(const Specialized &wanted, const format::Extents &extents,
                                      Choice last) const {
  using Rank = std::pair<float, Choice>;
  Rank after{last ? cyclesOf(last, extents) : -1, last}, best{};
  Choice first = choicesOf(wanted.shader);
  for (Choice x = first; x != first + choiceCountOf(*variant.shaders()->Get(wanted.shader)); ++x)
    if (Rank rank{cyclesOf(x, extents), x};
        canServe(x, wanted, extents) && after < rank && (!best.second || rank < best))
      best = rank;
  return best.second;
}

/// It depends on the sizes alone, and not on what is compiled already, so that runs repeat their
/// bits.
Pipelines::Choice Pipelines::choose(const Specialized &wanted,
                                    const format::Extents &extents) const {
  const Entry &entry = entries[wanted.shader];
  if (Choice fastest = entry.fastest; canServe(fastest, wanted, extents))
    return fastest;
  Choice first = entry.first.choice;
  if (!canServe(first, wanted, extents))
    return nextBest(wanted, extents, nullptr);
  if (!(first->flags & first->adapts) || extents == first->typical)
    return first;
  Choice best = nextBest(wanted, extents, nullptr);
  return cyclesOf(best, extents) < format::clearlyFaster * cyclesOf(first, extents) ? best : first;
}

tin_status Pipelines::select(const format::Extents &extents, Specialized &wanted) {
  wanted.choice = choose(wanted, extents);
  auto takes = [&](const Specialized &known) {
    bool isSame = known.shader == wanted.shader && known.choice == wanted.choice &&
                  known.pieces == wanted.pieces;
    if (isSame)
      wanted = known;
    return isSame;
  };
  if (takes(entries[wanted.shader].first))
    return TIN_OK;
  Lock lock(mutex);
  if (std::any_of(later.begin(), later.end(), takes))
    return TIN_OK;
  uint32_t regionCount = variant.shaders()->Get(wanted.shader)->region_count();
  if (tin_status status = createLayout(regionCount + wanted.pieces.total()))
    return status;
  if (tin_status status = check(compile(wanted, cache.handle), compiling))
    return status;
  hasUnsaved = true;
  if (later.append(allocator, wanted, "the pipelines"))
    return TIN_OK;
  destroy(wanted);
  return TIN_ERROR_OUT_OF_MEMORY;
}

void Pipelines::save() {
  if (!hasUnsaved.exchange(false))
    return;
  Lock lock(mutex);
  cache.savePipelines();
}

float Pipelines::shareOfUntuned(size_t shader) const {
  auto cycles = [&](const Entry &x) { return cyclesOf(x.first.choice, x.first.choice->typical); };
  float total = 0;
  for (const Entry &entry : entries)
    total += entry.isTuned ? 0 : cycles(entry);
  return cycles(entries[shader]) / total;
}

void Pipelines::destroy(Specialized &pipelines) const {
  for (VkPipeline &step : pipelines.steps)
    if (step)
      device.api.DestroyPipeline(device.handle, std::exchange(step, {}), nullptr);
}

void Pipelines::settle(size_t shader, Choice best) {
  entries[shader].fastest = best;
  entries[shader].isTuned.store(true, std::memory_order_release);
  Lock lock(mutex);
  if (best)
    cache.choices[shader] = best - choicesOf(shader);
  cache.saveChoices();
}

VkResult Pipelines::compile(Specialized &pipelines, VkPipelineCache known) const {
  const format::Shader &shader = *variant.shaders()->Get(pipelines.shader);
  Words stored(reinterpret_cast<const uint32_t *>(file + shader.code()->offset()),
               static_cast<size_t>(shader.code()->size() / sizeof(uint32_t)));
  List<uint32_t> edited;
  if (pipelines.pieces.total() > 0 && bindInPieces(stored, shader.region_count(), pipelines.pieces,
                                                   device.physical.pieceBytes(), allocator, edited))
    return VK_ERROR_OUT_OF_HOST_MEMORY;
  Words words = edited.size() > 0 ? Words(edited.begin(), edited.size()) : stored;
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .flags = VK_PIPELINE_CREATE_DISPATCH_BASE,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .pName = "main"},
      .layout = layouts[shader.region_count() + pipelines.pieces.total()].pipeline};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr,
      shader.subgroup_size()};
  if (shader.subgroup_size() != 0) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (device.physical.features.choosesSubgroupSize)
      info.stage.pNext = &size;
  }
  uint32_t constants[format::Specialization::mostConstants];
  VkSpecializationMapEntry places[std::size(constants)];
  VkSpecializationInfo values{std::size(places), places, sizeof constants, constants};
  if (pipelines.choice) {
    memcpy(constants, pipelines.choice->constants, sizeof constants);
    for (uint32_t id = 0; id < std::size(places); ++id)
      places[id] = {id, id * uint32_t{sizeof id}, sizeof id};
    info.stage.pSpecializationInfo = &values;
  }
  VkShaderModuleCreateInfo code{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
                                words.size_bytes(), words.data()};
  VkResult result =
      device.api.CreateShaderModule(device.handle, &code, nullptr, &info.stage.module);
  if (result != VK_SUCCESS)
    return result;
  for (uint32_t step = 0; step < pipelines.stepCount() && result == VK_SUCCESS; ++step) {
    constants[format::Specialization::stepId] = step;
    result = device.api.CreateComputePipelines(device.handle, known, 1, &info, nullptr,
                                               &pipelines.steps[step]);
  }
  device.api.DestroyShaderModule(device.handle, info.stage.module, nullptr);
  if (result != VK_SUCCESS)
    destroy(pipelines);
  return result;
}

/// A driver takes up to a second for a shader, so all processors share them.
VkResult Pipelines::compileAll() {
  struct Job {
    Pipelines &all;
    std::atomic<size_t> next;
    std::atomic<VkResult> result;
  } job{*this, {0}, {VK_SUCCESS}};
  auto work = [](void *argument) {
    auto &[all, next, result] = *static_cast<Job *>(argument);
    for (size_t shader = next++; shader < all.entries.size() && !result; shader = next++)
      if (VkResult own = all.compile(all.entries[shader].first, all.cache.handle))
        result = own;
  };
  platform::Thread helpers[mostCompilers - 1];
  size_t started = 0;
  for (size_t wanted = std::min({platform::processorCount(), entries.size(), mostCompilers});
       started + 1 < wanted; ++started) {
    helpers[started] = {work, &job};
    if (platform::startThread(helpers[started]))
      break;
  }
  work(&job);
  std::for_each_n(helpers, started, platform::joinThread);
  return job.result;
}

tin_status Pipelines::create(const char *cacheFolder, FeatureSet disabled) {
  const VkPhysicalDeviceLimits &limits = device.physical.properties.limits;
  bool isSmall = disabled & findFeature("large_groups");
  mostThreads =
      isSmall ? leastThreads
              : std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  mostSharedBytes = isSmall ? leastSharedBytes : limits.maxComputeSharedMemorySize;
  if (!entries.create(allocator, variant.shaders()->size(), "the pipelines"))
    return TIN_ERROR_OUT_OF_MEMORY;
  if (tin_status status = cache.open(cacheFolder))
    return status;
  for (size_t shader = 0; shader < entries.size(); ++shader) {
    if (tin_status status = createLayout(variant.shaders()->Get(shader)->region_count()))
      return status;
    Entry &entry = entries[shader];
    entry.first.shader = shader;
    if (Choice all = choicesOf(shader)) {
      uint32_t kept = cache.choices[shader];
      if (kept != cache.untuned && canServe(all + kept, entry.first, {}))
        entry.fastest = all + kept;
      entry.first.choice =
          entry.fastest ? entry.fastest.load() : nextBest(entry.first, all->typical, nullptr);
    }
    entry.isTuned = entry.fastest || !entry.first.choice;
  }
  if (tin_status status = cache.readPipelines())
    return status;
  if (tin_status status = check(compileAll(), compiling))
    return status;
  cache.savePipelines();
  return TIN_OK;
}

} // namespace tinsmith::runtime::vulkan
