// The ways in which a shader can be run, and which of them are worth keeping for the runtime.
#pragma once

#include "ShaderBuilder.h"
#include "Specialization.h"

namespace tinsmith::vulkan {

using format::Count;
using format::Specialization;

/// The most that any choice asks of a device.
constexpr Variant kLargeWorkgroups{.largeWorkgroups = true};

/// With more shared memory for each thread, fewer than eight subgroups fit one of AMD's SIMDs,
/// which is too few to cover their barriers.
constexpr int64_t kSharedBytesOfThread = 160;

/// Of one loop. Lavapipe ends a thread's loops after 65,535 rounds in all.
constexpr int64_t kMostRounds = 1 << 14;

/// Up to so many rows, each gets the very bits that it would get alone, as a decoder's drafts need.
constexpr int64_t kMostDraftRows = 8;

/// A size that a shader's work follows from.
struct Extent {
  int64_t typical = 1;
  /// Among those that the runtime is told. Absent for a static one.
  std::optional<size_t> position;
  /// The largest that the choices should suit.
  int64_t largest = typical;
};

/// How many tiles with such sides cover the extents, times `factor`, plus `offset`, and divided by
/// `divisor`.
Count countOf(std::initializer_list<std::pair<Extent, int64_t>> sides, int64_t factor = 1,
              int64_t divisor = 1, int64_t offset = 0);

/// Whether it is one dispatch, within the limits that every device has.
bool suitsAnyEngine(const Specialization &choice);

/// Scratch memory takes the binding of the word with which a gather reports a wrong index.
bool mayHaveSteps(tin::KernelOp kernel);

class ChoiceList {
public:
  explicit ChoiceList(tin::KernelOp kernel) : kernel(kernel) {}

  /// Without a `typical` size, it takes the module's.
  Extent extent(const Dim &size, int64_t typical = 0);
  /// The same for one by which the runtime may choose anew in each run. The order of the shader's
  /// sums then depends on it.
  Extent adaptingExtent(const Dim &size, int64_t typical = 0);
  /// The same for a decoder's rows, where another version of the kernel takes the few.
  Extent manyRows(const Dim &size, int64_t typical = 0);
  Dim expressionOf(const Count &count) const;

  std::vector<Specialization> specializations;
  /// The dynamic extents.
  Shape extents;

protected:
  void add(int64_t threads, Specialization choice);
  /// The positions of those that are among the best on some kind of device. The first has one step,
  /// and suits any engine if any does.
  llvm::SmallVector<size_t> shortlist(double products) const;

private:
  tin::KernelOp kernel;
  format::Extents typical{};
  llvm::SmallVector<size_t> adapting;
};

/// Each specialization has a plan, from which the generator takes its constants.
template <typename Plan>
struct Choices : ChoiceList {
  using ChoiceList::ChoiceList;

  /// The extents must all be known. One that is beyond every device's limits is left out.
  void add(const Plan &plan, int64_t threads, const Specialization &choice) {
    if (threads > kLargeWorkgroups.mostThreads() ||
        choice.sharedBytes > kLargeWorkgroups.sharedBytes())
      return;
    plans.push_back(plan);
    ChoiceList::add(threads, choice);
  }

  /// `products` is the kernel's work at its typical sizes.
  void keepShortlist(double products) {
    llvm::SmallVector<size_t> kept = shortlist(products);
    auto keep = [&](auto &all) {
      auto chosen = llvm::map_range(kept, [&](size_t position) { return all[position]; });
      all = std::decay_t<decltype(all)>(chosen.begin(), chosen.end());
    };
    keep(plans);
    keep(specializations);
  }

  std::vector<Plan> plans;
};

} // namespace tinsmith::vulkan
