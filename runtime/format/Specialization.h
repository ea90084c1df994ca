// The ways to run one shader.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace tinsmith::format {

/// The dynamic sizes that a shader's work follows from. They are a dispatch's last symbols.
using Extents = std::array<uint32_t, 3>;

/// `ceil((factor * tiles + offset) / divisor)`, where `tiles` is how many cover the extents.
struct Count {
  /// No device has so many of anything.
  static constexpr uint32_t largest = INT32_MAX;

  uint32_t at(const Extents &extents) const {
    uint64_t count = factor;
    for (size_t axis = 0; axis < extents.size(); ++axis)
      if (tile[axis] != 0)
        count = std::min<uint64_t>(
            count * (extents[axis] / tile[axis] + (extents[axis] % tile[axis] != 0)), UINT32_MAX);
    return divisor ? uint32_t(std::min<uint64_t>((count + offset + divisor - 1) / divisor, largest))
                   : 0;
  }

  uint32_t factor, offset;
  /// With a divisor of 0, the count is 0. A side of 0 leaves that extent out.
  uint16_t divisor, tile[std::tuple_size_v<Extents>];
};

/// Values for a shader's specialization constants, and what follows from them.
///
/// A .tin file holds these as they are, so nothing here may move or be numbered anew.
struct Specialization {
  /// The ids that mean the same in every shader. The runtime sets the step, from 0 on.
  enum Id : uint32_t { threadsId, stepId, firstFreeId };
  enum Flags : uint16_t {
    /// At other extents than the typical ones, the runtime may take another specialization.
    adapts = 1,
    /// It reads a tensor in a way that binding it in pieces would break.
    needsWholeTensors = 2
  };
  static constexpr uint32_t mostConstants = 16, mostSteps = 3;
  /// Every device can bind so much.
  static constexpr uint32_t mostScratchBytes = 1 << 27;

  /// One dispatch. All but `groups` is what one thread does, at the typical sizes.
  struct Step {
    Count groups;
    float instructions;
    /// In words of 32 bits.
    float sharedAccesses, globalAccesses;
    /// How often it waits for a load or a barrier with nothing else to do.
    float waits;
  };

  uint32_t threads() const { return constants[threadsId]; }
  uint32_t stepCount() const {
    return 1 + (steps[1].groups.divisor != 0) + (steps[2].groups.divisor != 0);
  }
  uint32_t stepCountAt(const Extents &extents) const {
    return oneStepUpTo != 0 && extents[extentCount - 1] <= oneStepUpTo ? 1 : stepCount();
  }
  bool fitsScratchAt(const Extents &extents) const {
    return scratchBytes.at(extents) <= mostScratchBytes;
  }

  uint32_t constants[mostConstants];
  /// These three are the same in all of a shader's specializations, but for `needsWholeTensors`.
  Extents typical;
  uint16_t extentCount, flags;
  /// Unless this is 0, the first step does all while the last extent is no larger.
  uint32_t oneStepUpTo;
  uint32_t sharedBytes;
  /// An estimate of the words that a thread holds at once.
  uint32_t registers;
  /// The steps pass their results on in so much memory, which they find at binding 0.
  Count scratchBytes;
  /// Those that are not used are zeros.
  Step steps[mostSteps];
};
static_assert(sizeof(Specialization) == 204);

} // namespace tinsmith::format
