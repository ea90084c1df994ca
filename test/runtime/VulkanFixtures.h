// A model whose calls to the device a test writes itself, and the means to watch the driver.
#pragma once

#include "Fixtures.h"
#include "Model.h"
#include "Vulkan/DeviceList.h"
#include "entries/script.h"

namespace tinsmith::test {

/// Regions are whole cells of this many 32-bit words.
inline constexpr int64_t cellWords = 64, cellBytes = 4 * cellWords;

inline tin_abi_region arena(int64_t cell, int64_t cells = 1) {
  return {TIN_ABI_DEVICE_ARENA, cell * cellBytes, cells * cellBytes};
}
inline tin_abi_region weight(int64_t cell, int64_t cells = 1) {
  return {TIN_ABI_DEVICE_WEIGHTS, cell * cellBytes, cells * cellBytes};
}
inline Step reserve(int64_t cells) { return {RESERVE, cells * cellBytes}; }
inline Step upload(tin_abi_region to, int64_t cell = 0) { return {UPLOAD, cell * cellWords, {to}}; }
inline Step download(tin_abi_region from, int64_t cell = 0) {
  return {DOWNLOAD, cell * cellWords, {from}};
}
inline Step add(tin_abi_region sum, tin_abi_region a, tin_abi_region b, int64_t kernel = 0) {
  return {ADD, sum.bytes / 4, {sum, a, b}, kernel};
}
inline constexpr Step synchronize = {SYNCHRONIZE};

/// entries/script.c with entries/add.spvasm. Word i of the weights is 2 * i.
Program scriptProgram(std::vector<std::string> deviceFeatures = {}, int64_t weightCells = 4);

struct Script {
  /// x + weights + x, in two kernels, for `cells` cells.
  static Script simple(int64_t cells = 1);
  Script(std::vector<Step> steps, int64_t cells = 1);

  tin_status run(const Session &session) const;
  /// The same steps, one after another on the host.
  std::vector<int32_t> expected() const;
  /// Runs, and compares with `expected`.
  void check(const Session &session) const;

  std::vector<Step> steps;
  std::vector<int32_t> x;
};

/// Stands between a model and the driver: counts the calls of each function, and can fail one.
struct Spy {
  explicit Spy(const Model &model);

  static inline std::map<std::string, int> calls;
  /// The call with this number, among those that can fail, returns `error`.
  static inline int failingCall, fallibleCalls;
  static inline VkResult error;
  /// Empty, or the one function that counts as able to fail.
  static inline std::string failingFunction;
};

/// The description of the model's device, for a test to lower its limits.
tin_device &deviceOf(const Model &model);

/// Runs on lavapipe under the validation layer, and fails if the layer says anything.
class VulkanTest : public FolderTest {
protected:
  VulkanTest();
  ~VulkanTest() override;

  /// Sets a variable until the end of the test.
  void setEnvironment(const std::string &name, const std::string &value);
  /// What the layer has said so far, which then no longer fails the test.
  std::string takeMessages();

  tin_model_options options;

private:
  std::map<std::string, std::optional<std::string>> formerEnvironment;
};

} // namespace tinsmith::test
