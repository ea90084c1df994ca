// A model of what a shader's specialization costs on a device.
//
// The compiler keeps those that are best on some kind of device, and the runtime chooses among them
// for the one that it has.
#pragma once

#include "Specialization.h"

#include <algorithm>

namespace tinsmith::format {

/// What the model knows of a device. Times are in cycles, and costs in instructions of one lane.
struct DeviceModel {
  /// Each runs whole groups: a compute unit, a multiprocessor or a core.
  uint32_t units;
  /// The lanes of a unit, and the threads that run in lockstep.
  uint32_t lanes, width;
  /// In words: what a thread can hold without spilling, and a unit's threads together.
  uint32_t registers, registersOfUnit;
  uint32_t sharedBytesOfUnit;
  float sharedCost, globalCost;
  float latency, dispatchTime;
};

/// The units are those of a typical member of each kind.
inline constexpr DeviceModel desktopGpu{32, 64, 64, 128, 64 << 10, 64 << 10, 0.75F, 8, 500, 4000},
    // A thread of Intel's has 128 registers, and its compiler needs some for messages.
    intelGpu{8, 128, 16, 94, 128 << 10, 64 << 10, 1, 10, 500, 6000},
    // Their shared memory is only the cache.
    mobileGpu{4, 64, 16, 84, 32 << 10, 32 << 10, 4, 4, 300, 12000},
    // It reads a vector lane by lane, and spills cheaply, but compiles large tiles slowly.
    softwareGpu{4, 8, 8, 200, 1 << 20, 1 << 20, 16, 16, 0, 60000};

/// At other sizes than the typical ones, a specialization is compiled only if it promises to take
/// less of the time than this.
inline constexpr float clearlyFaster = 0.75F;

inline float estimateCycles(const Specialization &choice, const DeviceModel &device,
                            const Extents &extents) {
  // A thread starts an instruction no more often than this, and a group costs so much to start.
  constexpr float issueTime = 2, groupTime = 200;
  constexpr float spillFactor = 4;
  auto divideUp = [](uint32_t x, uint32_t y) { return x / y + (x % y != 0); };
  uint32_t threads = divideUp(choice.threads(), device.width) * device.width;
  uint32_t resident = std::min(device.registersOfUnit / threads / std::max(choice.registers, 1U),
                               device.sharedBytesOfUnit / std::max(choice.sharedBytes, 1U));
  float total = 0;
  for (uint32_t index = 0; index < choice.stepCountAt(extents); ++index) {
    const Specialization::Step &step = choice.steps[index];
    uint32_t groups = divideUp(step.groups.at(extents), device.units);
    float work = step.instructions + device.sharedCost * step.sharedAccesses +
                 device.globalCost * step.globalAccesses;
    float busy = float(groups) * (work * float(threads) / float(device.lanes) + groupTime);
    float waiting = float(divideUp(groups, std::max(resident, 1U))) *
                    (step.waits * device.latency + step.instructions * issueTime);
    // A group that waits is covered only by those that run beside it.
    float exposedShare = 1 / float(1 + std::min(groups, resident));
    total += std::max(busy, waiting) + exposedShare * std::min(busy, waiting) + device.dispatchTime;
  }
  return choice.registers > device.registers ? total * spillFactor : total;
}

} // namespace tinsmith::format
