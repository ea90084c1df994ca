// Work on the device: its order, its replay, its memory and its failures.
#include "Session.h"
#include "Vulkan/Stream.h"
#include "VulkanFixtures.h"

#include <random>
#include <sys/wait.h>
#include <thread>

namespace tinsmith::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

/// Lavapipe shares the host's memory, which would spare all staging.
Model onDiscreteGpu(Model model) {
  deviceOf(model).properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  return model;
}

class VulkanRun : public VulkanTest {
protected:
  Model model = onDiscreteGpu(load({scriptProgram()}));
};

TEST_F(VulkanRun, IsRefusedInTheChildOfAFork) {
  Session session = createSession(model, nullptr, 1);
  Script::simple().check(session);
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    tin_session *another = nullptr;
    bool isRefused = Script::simple().run(session) == TIN_ERROR_DEVICE_LOST &&
                     tin_session_create(model.get(), nullptr, &another) == TIN_ERROR_DEVICE_LOST;
    session.reset();
    model.reset();
    _exit(isRefused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  Script::simple().check(session);
}

/// Steps on overlapping regions, in several segments.
Script randomScript(std::mt19937 &random) {
  constexpr int64_t cells = 12;
  std::vector<Step> steps = {reserve(cells), upload(arena(0, cells)), download(arena(0, cells)),
                             synchronize};
  while (steps.size() < 60) {
    int64_t size = 1 + random() % 3;
    auto place = [&] { return static_cast<int64_t>(random() % (cells - size + 1)); };
    int64_t to = place(), a = place(), b = place();
    if (uint32_t choice = random() % 10; choice == 0)
      steps.push_back(upload(arena(to, size), a));
    else if (choice == 1)
      steps.insert(steps.end(), {download(arena(a, size), b),
                                 synchronize,
                                 {UPLOAD_RESULT, b * cellWords, {arena(to, size)}},
                                 synchronize});
    else if (choice < 4 && size == 1 && to != a)
      steps.push_back(add(arena(to), arena(a), weight(b % 4)));
    else if (std::abs(to - a) >= size && std::abs(to - b) >= size)
      steps.push_back(add(arena(to, size), arena(a, size), arena(b, size)));
  }
  steps.insert(steps.end(), {download(arena(0, cells)), synchronize});
  return {steps, cells};
}

TEST_F(VulkanRun, WorkTakesEffectInOrder) {
  Session session = createSession(model);
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    Script script = randomScript(random);
    script.check(session);
    script.x[round] += 2;
    script.check(session);
  }
}

TEST_F(VulkanRun, UnifiedMemoryIsStagedOnlyWhereTheOrderNeedsIt) {
  Model unified = load({scriptProgram()});
  Spy spy(unified);
  Session session = createSession(unified);
  Script::simple(3).check(session);
  EXPECT_EQ(Spy::calls["CmdCopyBuffer"], 0);
  EXPECT_EQ(Spy::calls["QueueSubmit"], 1);
  std::mt19937 random(3);
  for (int round = 0; round < 20; ++round)
    randomScript(random).check(session);
  EXPECT_GT(Spy::calls["CmdCopyBuffer"], 0);
}

TEST_F(VulkanRun, FullDeviceMemoryFallsBackToTheHosts) {
  // Before lavapipe's one type comes one for the device alone, which has no room.
  VkPhysicalDeviceMemoryProperties &memory = deviceOf(model).memory;
  memory.memoryTypeCount = 2;
  memory.memoryTypes[1] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  memory.memoryTypes[0].propertyFlags &= ~VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  runtime::vulkan::Api &api = model->devices->api;
  static runtime::vulkan::Api real;
  static int refusals;
  real = api;
  refusals = 0;
  api.GetBufferMemoryRequirements = [](VkDevice device, VkBuffer buffer, VkMemoryRequirements *x) {
    real.GetBufferMemoryRequirements(device, buffer, x);
    x->memoryTypeBits |= 2;
  };
  api.AllocateMemory = [](VkDevice device, const VkMemoryAllocateInfo *info,
                          const VkAllocationCallbacks *callbacks, VkDeviceMemory *result) {
    refusals += info->memoryTypeIndex == 1;
    return info->memoryTypeIndex == 1 ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                                      : real.AllocateMemory(device, info, callbacks, result);
  };
  Script::simple(3).check(createSession(model));
  // The arena and the weights.
  EXPECT_EQ(refusals, 2);
}

TEST_F(VulkanRun, AnArenaMayBeLargerThanAnAllocation) {
  constexpr int64_t cells = 100;
  deviceOf(model).largestAllocation = 16 * cellBytes;
  std::vector<Step> steps = {reserve(cells + 1), upload(arena(0))};
  for (int64_t cell = 0; cell < cells; ++cell)
    steps.push_back(add(arena(cell + 1), arena(cell), arena(cell % 7)));
  steps.insert(steps.end(), {download(arena(cells)), synchronize});
  Script(steps).check(createSession(model));
}

TEST_F(VulkanRun, AFurtherArenaGrowsWithItsContents) {
  constexpr int64_t cells = 9, space = TIN_ABI_DEVICE_ARENA + 3;
  std::vector<Step> steps = {reserve(cells)};
  for (int64_t cell = 0; cell < cells; ++cell)
    steps.insert(steps.end(), {upload(arena(0), cell),
                               {GROW, cell * cellBytes, {{space, 0, (cell + 1) * cellBytes}}},
                               {COPY, 0, {{space, cell * cellBytes, cellBytes}, arena(0)}}});
  steps.insert(steps.end(), {{COPY, 0, {arena(0, cells), {space, 0, cells * cellBytes}}},
                             download(arena(0, cells)),
                             synchronize});
  Script script(steps, cells);
  Session session = createSession(model);
  ASSERT_EQ(outcome(script.run(session)), "ok");
  EXPECT_EQ(outputOf<int32_t>(session), script.x);
}

TEST_F(VulkanRun, LongWorkIsCutIntoSubmissions) {
  Spy spy(model);
  Session session = createSession(model);
  Script script = Script::simple(40);
  script.check(session);
  // Less than one group of the last dispatch, which has forty.
  session->stream->budget = 0;
  Spy::calls.clear();
  script.check(session);
  EXPECT_EQ(Spy::calls["CmdDispatchBase"], 39);
  EXPECT_EQ(Spy::calls["QueueSubmit"], 80);

  // A device that is done at once gets more at a time.
  session->stream->budget = 1 << 12;
  for (int round = 0; round < 3; ++round)
    script.check(session);
  EXPECT_GT(session->stream->budget, 1 << 12);
}

TEST_F(VulkanRun, TheValidationLayerSeesAMissingBarrier) {
  model->devices->api.CmdPipelineBarrier = [](auto...) {};
  EXPECT_EQ(outcome(Script::simple().run(createSession(model))), "ok");
  EXPECT_THAT(takeMessages(), HasSubstr("SYNC-HAZARD-READ-AFTER-WRITE"));
}

TEST_F(VulkanRun, OnlyDependenciesGetBarriers) {
  Spy spy(model);
  Session session = createSession(model);
  Script::simple().check(session);
  Spy::calls.clear();
  Script::simple(8).check(session);
  EXPECT_EQ(Spy::calls["CmdDispatch"], 9);
  // After the upload, the eight independent kernels, the last kernel, and the download.
  EXPECT_EQ(Spy::calls["CmdPipelineBarrier"], 4);
}

TEST_F(VulkanRun, RepeatedRunsOnlySubmit) {
  CountingAllocator allocator;
  Model counted = load({scriptProgram()}, &allocator.modelOptions);
  Spy spy(counted);
  Session session = createSession(counted);
  std::mt19937 random(2);
  Script scripts[] = {randomScript(random), Script::simple(2), Script::simple(3)};
  for (const Script &script : scripts)
    script.check(session);
  size_t allocations = allocator.calls;
  Spy::calls.clear();
  for (int round = 0; round < 12; ++round)
    scripts[round % 3].check(session);
  EXPECT_EQ(allocator.calls, allocations);
  using testing::Key;
  EXPECT_THAT(Spy::calls,
              testing::ElementsAre(Key("QueueSubmit"), Key("ResetFences"), Key("WaitForFences")));
}

TEST_F(VulkanRun, RecordingsDoNotOutliveTheirBuffers) {
  Session session = createSession(model);
  for (int64_t cells : {1, 5, 1, 6, 40, 5, 1})
    Script::simple(cells).check(session);
}

TEST_F(VulkanRun, ARunMayHaveMoreSegmentsThanRecordings) {
  constexpr int64_t cells = 300;
  std::vector<Step> steps = {reserve(cells + 1), upload(arena(0))};
  for (int64_t cell = 0; cell < cells; ++cell)
    steps.insert(steps.end(), {add(arena(cell + 1), arena(cell), weight(0)), synchronize});
  steps.insert(steps.end(), {download(arena(cells)), synchronize});
  Session session = createSession(model);
  Script(steps).check(session);
  Script(steps).check(session);
}

TEST_F(VulkanRun, WeightsAreSplitToSuitTheDeviceAndCopiedOnce) {
  // Three regions of 7 MB, which pass through the staging buffer in two rounds.
  constexpr int64_t cells = 7 * 4096;
  Model large = onDiscreteGpu(load({scriptProgram({}, 4 * cells)}));
  deviceOf(large).largestAllocation = 20 << 20;
  Spy spy(large);
  tin_abi_region first = arena(0, cells), second = arena(cells, cells);
  Script script({reserve(2 * cells), add(first, weight(3 * cells, cells), weight(0, cells)),
                 add(second, first, weight(cells, cells)), download(second), synchronize},
                cells);
  script.check(createSession(large));
  // The arena, its staging, two blocks of weights and theirs.
  EXPECT_EQ(Spy::calls["AllocateMemory"], 5);
  Spy::calls.clear();
  script.check(createSession(large));
  EXPECT_EQ(Spy::calls["AllocateMemory"], 2);
  EXPECT_EQ(Spy::calls["CreateComputePipelines"], 0);
}

TEST_F(VulkanRun, SessionsRunAtOnce) {
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int seed = 0; seed < 8; ++seed)
    threads.emplace_back([&, seed] {
      Session session = createSession(model, nullptr, 1);
      std::mt19937 random(seed);
      for (int round = 0; round < 3; ++round)
        randomScript(random).check(session);
    });
}

TEST_F(VulkanRun, TheFirstKernelOutOfRangeIsNamed) {
  Session session = createSession(model);
  Script script({reserve(3), upload(arena(0)), add(arena(1), arena(0), weight(0), 1),
                 add(arena(2), arena(0), weight(0), 0), download(arena(2)), synchronize});
  script.x[7] = -1;
  EXPECT_EQ(outcome(script.run(session)),
            failure(TIN_ERROR_RUN_FAILED,
                    "an index is out of range in node '/Second'; check the values of the inputs"));
  script.x[7] = 0;
  script.check(session);
}

TEST_F(VulkanRun, ProfilesUseTheDevicesClock) {
  Spy spy(model);
  Session session = createSession(model);
  Script script = Script::simple(3);
  for (bool profiling : {false, true, true, false}) {
    tin_session_set_profiling(session.get(), profiling);
    script.check(session);
  }
  EXPECT_EQ(Spy::calls["CmdWriteTimestamp"], 8);
  const tin_kernel_profile &first = *tin_session_profile(session.get(), 0);
  EXPECT_EQ(first.calls, 6);
  EXPECT_EQ(first.operations, 6 * cellWords);
  EXPECT_GT(first.nanoseconds, 0);
  EXPECT_EQ(tin_session_profile(session.get(), 1)->calls, 2);
}

TEST_F(VulkanRun, EmptyWorkIsSkipped) {
  Script({reserve(1), upload(arena(0, 0)), add(arena(0, 0), arena(0, 0), weight(0, 0)), synchronize,
          upload(arena(0)), download(arena(0)), synchronize})
      .check(createSession(model));
}

TEST_F(VulkanRun, ATensorMayBeLargerThanTheRangeOfABuffer) {
  deviceOf(model).properties.limits.maxStorageBufferRange = cellBytes;
  Script::simple(2).check(createSession(model));
}

TEST_F(VulkanRun, SizesPastTheDevicesLimitsAreRefused) {
  Session session = createSession(model);
  VkPhysicalDeviceLimits &limits = deviceOf(model).properties.limits;
  limits.maxStorageBufferRange = cellBytes;
  limits.maxPerStageDescriptorStorageBuffers = 4;
  EXPECT_THAT(outcome(Script::simple(2).run(session)),
              StartsWith(failure(TIN_ERROR_UNSUPPORTED,
                                 "a tensor in node '/Second' takes 512 bytes, and this device has "
                                 "too few buffers to bind it in pieces of 256; ")));
  EXPECT_THAT(
      outcome(Script({reserve(1), add(arena(0), arena(0, 1 << 30), arena(0))}).run(session)),
      HasSubstr("takes 274877906944 bytes, and this device can allocate only"));
  Step wide = add(arena(0), weight(0), weight(0));
  wide.number = 64 * 65536;
  EXPECT_THAT(outcome(Script({reserve(1), wide}).run(session)),
              HasSubstr("a dimension in node '/First' is too large for a GPU"));
  EXPECT_THAT(outcome(Script({reserve(int64_t{1} << 40)}).run(session)),
              StartsWith(failure(TIN_ERROR_OUT_OF_MEMORY,
                                 "out of device memory: cannot allocate 281474976710656 bytes for "
                                 "intermediate tensors, as the device allocates at most")));
  Script::simple().check(session);
}

TEST_F(VulkanRun, CodeThatBreaksTheContractIsStopped) {
  Session session = createSession(model);
  tin_abi_region misaligned = {TIN_ABI_DEVICE_ARENA, 16, 16};
  for (const Step &step : {upload(arena(2)), download(arena(-1)), add(arena(2), arena(0), arena(0)),
                           add(arena(0), misaligned, arena(1)), add(arena(0), weight(4), arena(1)),
                           add(weight(0), arena(0), arena(1)), add(arena(0), arena(1), arena(1), 3),
                           add(arena(0), weight(0), weight(0, 2))})
    EXPECT_THAT(outcome(Script({reserve(2), step, synchronize}).run(session)),
                StartsWith(failure(TIN_ERROR_INVALID_MODEL, "the model's code ")));
  EXPECT_THAT(outcome(Script({reserve(1), download(arena(0))}).run(session)),
              HasSubstr("did not wait for the device"));
  Script::simple().check(session);
}

/// Creates a session unless there is one, and runs it.
tin_status attempt(const Model &model, Session &session) {
  tin_session *created = nullptr;
  if (!session) {
    if (tin_status status = tin_session_create(model.get(), nullptr, &created))
      return status;
    session.reset(created);
  }
  tin_session_set_profiling(session.get(), true);
  return Script::simple().run(session);
}

TEST_F(VulkanRun, TheDriverMayRunOutOfMemoryInAnyCall) {
  for (int call = 0;; ++call) {
    Model fresh = load({scriptProgram()});
    Spy spy(fresh);
    Spy::failingCall = call;
    Spy::error = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    Session session(nullptr, tin_session_destroy);
    tin_status status = attempt(fresh, session);
    if (Spy::fallibleCalls <= call) {
      EXPECT_GT(call, 30);
      return;
    }
    if (status == TIN_ERROR_DEVICE_LOST)
      continue;
    ASSERT_THAT(outcome(status),
                StartsWith(failure(TIN_ERROR_OUT_OF_MEMORY, "out of device memory: cannot ")));
    ASSERT_EQ(outcome(attempt(fresh, session)), "ok");
    EXPECT_EQ(outputOf<int32_t>(session), Script::simple().expected());
  }
}

TEST_F(VulkanRun, TheCallersAllocatorMayFailInAnyCall) {
  std::string bytes = bytesOf({scriptProgram()});
  for (size_t call = 0;; ++call) {
    CountingAllocator allocator;
    allocator.failingCall = call;
    tin_model *loaded = nullptr;
    tin_status status =
        tin_model_load_memory(bytes.data(), bytes.size(), &allocator.modelOptions, &loaded);
    Model fresh(loaded, tin_model_destroy);
    Session session(nullptr, tin_session_destroy);
    if (status == TIN_OK)
      status = attempt(fresh, session);
    ASSERT_EQ(status, allocator.calls > call ? TIN_ERROR_OUT_OF_MEMORY : TIN_OK);
    if (status == TIN_OK)
      return;
  }
}

TEST_F(VulkanRun, ALostDeviceStaysLostUntilTheModelIsLoadedAgain) {
  for (const char *function : {"QueueSubmit", "WaitForFences"}) {
    Model doomed = load({scriptProgram()});
    Spy spy(doomed);
    Session session = createSession(doomed), other = createSession(doomed);
    Script::simple().check(session);
    Spy::failingFunction = function;
    Spy::failingCall = Spy::fallibleCalls;
    Spy::error = VK_ERROR_DEVICE_LOST;
    std::string lost = failure(TIN_ERROR_DEVICE_LOST,
                               "cannot run the model: the Vulkan device was lost, as it is when "
                               "the driver restarts or a run takes too long; load the model again");
    EXPECT_EQ(outcome(Script::simple().run(session)), lost);
    EXPECT_EQ(outcome(Script::simple().run(other)), lost);
    tin_session *late = nullptr;
    EXPECT_EQ(outcome(tin_session_create(doomed.get(), nullptr, &late)), lost);
  }
  Script::simple().check(createSession(model));
}

} // namespace
} // namespace tinsmith::test
