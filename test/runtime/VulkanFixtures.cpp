// The scripted model, its oracle, and the spy.
#include "VulkanFixtures.h"

#include <numeric>

namespace tinsmith::test {
namespace {

template <auto member, typename Function>
struct Watch;

template <auto member, typename Result, typename... Arguments>
struct Watch<member, Result(VKAPI_PTR *)(Arguments...)> {
  static void install(runtime::vulkan::Api &api, const char *function) {
    name = function;
    real = std::exchange(api.*member, call);
  }

  static Result VKAPI_CALL call(Arguments... arguments) {
    ++Spy::calls[name];
    // Pretending that a wait failed must not leave work running.
    if constexpr (std::is_same_v<Result, VkResult>) {
      if ((Spy::failingFunction.empty() || Spy::failingFunction == name) &&
          Spy::fallibleCalls++ == Spy::failingCall) {
        if (name == "WaitForFences")
          real(arguments...);
        return Spy::error;
      }
    }
    return real(arguments...);
  }

  static inline Result(VKAPI_PTR *real)(Arguments...);
  static inline std::string name;
};

} // namespace

Program scriptProgram(std::vector<std::string> deviceFeatures, int64_t weightCells) {
  Program program;
  program.triple = "x86_64-unknown-linux-gnu";
  program.cpu = "x86-64";
  program.deviceFeatures = std::move(deviceFeatures);
  program.weightBytes = weightCells * cellBytes;
  program.weights = {{0, program.weightBytes, [=](std::byte *to) {
                        for (int32_t word = 0; word < weightCells * cellWords; ++word)
                          reinterpret_cast<int32_t *>(to)[word] = 2 * word;
                      }}};
  std::string code = contentsOf(TIN_ENTRY_IMAGES "/add.spv");
  Shader &shader = program.shaders.emplace_back(std::vector<uint32_t>(code.size() / 4), 3, 1);
  code.copy(reinterpret_cast<char *>(shader.words.data()), code.size());

  EntryPoint &entry = addEntry(program, "script");
  entry.inputs = {{"steps", TIN_TYPE_INT64, {{std::nullopt, "steps"}, {sizeof(Step) / 8, ""}}},
                  {"x", TIN_TYPE_INT32, {{std::nullopt, "words"}}}};
  entry.outputs = {{"y", TIN_TYPE_INT32, {{std::nullopt, "words"}}}};
  entry.launches = {{"first", "vulkan", {"/First"}},
                    {"second", "vulkan", {"/Second"}},
                    {"sort", "cpu", {"/TopK"}, "no shader sorts"}};
  return program;
}

Script::Script(std::vector<Step> steps, int64_t cells)
    : steps(std::move(steps)), x(cells * cellWords) {
  std::iota(x.begin(), x.end(), 1000);
}

Script Script::simple(int64_t cells) {
  tin_abi_region input = arena(0, cells), middle = arena(cells, cells);
  tin_abi_region result = arena(2 * cells, cells);
  std::vector<Step> steps = {reserve(3 * cells), upload(input)};
  for (int64_t cell = 0; cell < cells; ++cell)
    steps.push_back(add(arena(cells + cell), arena(cell), weight(1)));
  steps.insert(steps.end(), {add(result, middle, input, 1), download(result), synchronize});
  return {steps, cells};
}

tin_status Script::run(const Session &session) const {
  int64_t shape[] = {static_cast<int64_t>(steps.size()), sizeof(Step) / 8};
  int64_t words = x.size();
  require(tin_session_set_input(session.get(), 0, TIN_TYPE_INT64, 2, shape, steps.data()));
  require(tin_session_set_input(session.get(), 1, TIN_TYPE_INT32, 1, &words, x.data()));
  return tin_session_run(session.get());
}

std::vector<int32_t> Script::expected() const {
  std::vector<uint32_t> memory;
  std::vector<int32_t> y(x.size());
  auto read = [&](const tin_abi_region &region, int64_t index) -> uint32_t {
    index += region.offset / 4;
    return region.space == TIN_ABI_DEVICE_WEIGHTS ? 2 * index : memory[index];
  };
  for (const Step &step : steps) {
    const tin_abi_region &first = step.regions[0];
    if (step.action == RESERVE)
      memory.resize(step.number / 4);
    for (int64_t index = 0; index < first.bytes / 4; ++index) {
      uint32_t &word = memory[first.offset / 4 + index];
      if (step.action == DOWNLOAD)
        y[step.number + index] = word;
      else if (step.action == ADD)
        word = read(step.regions[1], index) + read(step.regions[2], index);
      else
        word = (step.action == UPLOAD ? x : y)[step.number + index];
    }
  }
  return y;
}

void Script::check(const Session &session) const {
  ASSERT_EQ(outcome(run(session)), "ok");
  EXPECT_TRUE(outputOf<int32_t>(session) == expected());
}

Spy::Spy(const Model &model) {
  calls.clear();
  failingCall = -1;
  fallibleCalls = 0;
  failingFunction.clear();
#define TIN_WATCH(name)                                                                            \
  Watch<&runtime::vulkan::Api::name, PFN_vk##name>::install(model->devices->api, #name);
  TIN_VULKAN_FUNCTIONS(TIN_WATCH)
#undef TIN_WATCH
}

tin_device &deviceOf(const Model &model) { return *const_cast<tin_device *>(model->device); }

VulkanTest::VulkanTest() {
  tin_model_options_init(&options);
  setEnvironment("VK_ICD_FILENAMES", TIN_LAVAPIPE);
  setEnvironment("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation");
  setEnvironment("VK_LAYER_SETTINGS_PATH", TIN_LAYER_SETTINGS);
  setEnvironment("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT");
  setEnvironment("MESA_SHADER_CACHE_DISABLE", "true");
  testing::internal::CaptureStdout();
}

VulkanTest::~VulkanTest() {
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
  for (const auto &[name, value] : formerEnvironment)
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
}

void VulkanTest::setEnvironment(const std::string &name, const std::string &value) {
  const char *former = getenv(name.c_str());
  formerEnvironment.try_emplace(name, former ? std::optional<std::string>(former) : std::nullopt);
  setenv(name.c_str(), value.c_str(), 1);
}

std::string VulkanTest::takeMessages() {
  std::string messages = testing::internal::GetCapturedStdout();
  testing::internal::CaptureStdout();
  return messages;
}

} // namespace tinsmith::test
