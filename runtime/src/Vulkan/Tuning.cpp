// Times a shader's specializations on a real dispatch, and keeps the fastest.
//
// A dispatch only writes its result, so it can be repeated where it stands in the run, with the
// sizes and the data that it really has.
#include "Vulkan/Stream.h"

#include <cmath>

namespace tinsmith::runtime::vulkan {
namespace {

/// A submission is timed by the host's clock, so it should last about this long.
constexpr float nanosecondsOfSample = 2e6F;
constexpr int mostRepeats = 64, samples = 3;
/// A smaller gain may be noise, and after one sample a larger loss is none.
constexpr float clearGain = 0.97F, clearLoss = 1.3F;

bool overwritesOperand(const tin_abi_dispatch &dispatch) {
  return std::any_of(dispatch.regions + 1, dispatch.regions + dispatch.region_count,
                     [&](const tin_abi_region &x) { return overlap(x, dispatch.regions[0]); });
}

} // namespace

tin_status Stream::time(const Command &command, const tin_abi_dispatch &dispatch,
                        const Specialized &pipelines, float toBeat, float &nanoseconds) {
  // The first submission tells how many repeats the others need, and lets the driver warm up.
  int repeats = 1;
  nanoseconds = INFINITY;
  for (int sample = 0; sample <= samples && (sample < 2 || nanoseconds < clearLoss * toBeat);
       ++sample) {
    int64_t before = busyNanoseconds;
    for (int repeat = 0; repeat < repeats; ++repeat)
      if (tin_status status = queueSteps(command, dispatch, pipelines))
        return status;
    if (tin_status status = flush())
      return status;
    nanoseconds = std::min(nanoseconds, float(busyNanoseconds - before + 1) / float(repeats));
    repeats = 1 + int(std::min<float>(nanosecondsOfSample / nanoseconds, mostRepeats));
  }
  return TIN_OK;
}

tin_status Stream::tune(const Command &command, const tin_abi_dispatch &dispatch,
                        Specialized first) {
  Pipelines &all = context.pipelines;
  size_t shader = dispatch.shader;
  if (!context.isTuning || all.isTuned(shader) || overwritesOperand(dispatch))
    return TIN_OK;
  if (tin_status status = flush())
    return status;
  Lock lock(context.tuningMutex);
  if (all.isTuned(shader) || !context.isTuning)
    return TIN_OK;
  int64_t start = platform::nanosecondsNow();
  auto secondsSpent = [&] { return 1e-9 * double(platform::nanosecondsNow() - start); };
  double allowed = context.tuningSeconds * all.shareOfUntuned(shader);
  format::Extents extents = all.extentsOf(dispatch);
  if (tin_status status = all.select(extents, first))
    return status;
  tin_kernel_profile *totals = std::exchange(profile, nullptr);

  float fastest = INFINITY;
  tin_status status = time(command, dispatch, first, INFINITY, fastest);
  Pipelines::Choice choice = nullptr, best = first.choice;
  bool wasCompared = false;
  while (!status && secondsSpent() < allowed) {
    choice = all.nextBest(first, extents, choice);
    wasCompared |= choice != first.choice;
    if (!choice)
      break;
    Specialized rival{first.shader, choice, first.pieces};
    // One that the driver refuses is only a rival less.
    if (choice == first.choice || all.compile(rival, VK_NULL_HANDLE) != VK_SUCCESS)
      continue;
    float nanoseconds = INFINITY;
    status = time(command, dispatch, rival, fastest, nanoseconds);
    if (!status && nanoseconds < clearGain * fastest) {
      best = choice;
      fastest = nanoseconds;
    }
    all.destroy(rival);
    ++generation;
  }
  // A shader that had no time for any rival is left for a later process.
  all.settle(shader, wasCompared ? best : nullptr);
  profile = totals;
  context.tuningSeconds -= secondsSpent();
  context.isTuning = context.tuningSeconds > 0;
  return status;
}

} // namespace tinsmith::runtime::vulkan
