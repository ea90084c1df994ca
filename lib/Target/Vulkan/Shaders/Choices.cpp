// The ways in which a shader can be run, and which of them are worth keeping for the runtime.
#include "Choices.h"

#include "DeviceModel.h"

#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::vulkan {
namespace {

/// No choice can speed up so little work, and each makes the shader longer.
constexpr double kFewProducts = 1 << 15;
/// The model may be wrong by so much, which timing would show.
constexpr float kModelError = 1.5F;
/// So few can all be timed.
constexpr size_t kFewChoices = 4;
/// A shader that adapts also has choices for sizes so far from the typical ones.
constexpr int64_t kLarger = 16, kSmaller = 8;

int64_t withinCount(int64_t number) { return std::clamp<int64_t>(number, 1, Count::largest); }

std::vector<format::DeviceModel> referenceDevices() {
  std::vector<format::DeviceModel> devices;
  auto add = [&](format::DeviceModel device, std::initializer_list<uint32_t> sizes) {
    for (uint32_t units : sizes) {
      device.units = units;
      devices.push_back(device);
    }
  };
  add(format::desktopGpu, {10, 32, 64, 100});
  add(format::intelGpu, {6, 24});
  add(format::mobileGpu, {4});
  add(format::softwareGpu, {4});
  return devices;
}

} // namespace

Count countOf(std::initializer_list<std::pair<Extent, int64_t>> sides, int64_t factor,
              int64_t divisor, int64_t offset) {
  Count count{.offset = uint32_t(std::min<int64_t>(offset, Count::largest)),
              .divisor = uint16_t(divisor)};
  for (const auto &[extent, side] : sides)
    if (extent.position)
      count.tile[*extent.position] = uint16_t(side);
    else
      factor = withinCount(factor) * llvm::divideCeilSigned(extent.typical, side);
  count.factor = uint32_t(withinCount(factor));
  return count;
}

bool suitsAnyEngine(const Specialization &choice) {
  return choice.stepCount() == 1 && !(choice.flags & Specialization::needsWholeTensors) &&
         choice.threads() <= Variant().mostThreads() &&
         choice.sharedBytes <= Variant().sharedBytes();
}

bool mayHaveSteps(KernelOp kernel) {
  return llvm::none_of(*kernel.getBody(), llvm::IsaPred<GatherOp, GatherElementsOp>);
}

Extent ChoiceList::extent(const Dim &size, int64_t usual) {
  if (size.isConstant())
    return {withinCount(*size.constant())};
  usual = withinCount(usual ? usual : typicalSize(size, kernel));
  typical.at(extents.size()) = uint32_t(usual);
  extents.push_back(size);
  return {usual, extents.size() - 1};
}

Extent ChoiceList::adaptingExtent(const Dim &size, int64_t usual) {
  Extent added = extent(size, usual);
  if (added.position) {
    adapting.push_back(*added.position);
    added.largest = withinCount(kLarger * added.typical);
  }
  return added;
}

Extent ChoiceList::manyRows(const Dim &size, int64_t usual) {
  usual = usual ? usual : typicalSize(size, kernel);
  return adaptingExtent(size, usual > kMostDraftRows ? usual : kUsualSize);
}

Dim ChoiceList::expressionOf(const Count &count) const {
  Dim tiles = int64_t(count.factor);
  for (auto [size, side] : llvm::zip(extents, count.tile))
    tiles *= side ? ceilDiv(size, int64_t(side)) : 1;
  return ceilDiv(tiles + int64_t(count.offset), int64_t(count.divisor));
}

void ChoiceList::add(int64_t threads, Specialization choice) {
  choice.constants[Specialization::threadsId] = uint32_t(threads);
  choice.typical = typical;
  choice.extentCount = uint16_t(extents.size());
  choice.flags |= adapting.empty() ? 0 : Specialization::adapts;
  specializations.push_back(choice);
}

SmallVector<size_t> ChoiceList::shortlist(double products) const {
  ArrayRef<Specialization> all = specializations;
  llvm::SmallSetVector<size_t, 32> kept;
  std::vector<float> cycles(all.size());
  auto estimateFor = [&](const format::DeviceModel &device, const format::Extents &sizes) {
    llvm::transform(all, cycles.begin(), [&](const Specialization &x) {
      return x.fitsScratchAt(sizes) ? estimateCycles(x, device, sizes) : INFINITY;
    });
  };
  auto keepBest = [&](float limit, auto isEligible) {
    std::optional<size_t> best;
    for (size_t position = 0; position < all.size(); ++position)
      if (cycles[position] < (best ? cycles[*best] : limit) && isEligible(all[position]))
        best = position;
    if (best)
      kept.insert(*best);
    return best.value_or(0);
  };
  auto any = [](const Specialization &) { return true; };

  // The defaults must not spill on any desktop's GPU.
  format::DeviceModel usual = format::desktopGpu;
  usual.registers = format::intelGpu.registers;
  estimateFor(usual, typical);
  keepBest(INFINITY, suitsAnyEngine);
  if (kept.empty())
    keepBest(INFINITY, [](const Specialization &x) { return x.stepCount() == 1; });
  if (products * double(adapting.empty() ? 1 : kLarger) < kFewProducts)
    return {kept.front()};
  if (all.size() <= kFewChoices)
    kept.insert_range(llvm::seq(all.size()));

  format::Extents larger = typical, smaller = typical;
  for (size_t position : adapting) {
    larger[position] = uint32_t(withinCount(kLarger * typical[position]));
    smaller[position] = uint32_t(withinCount(typical[position] / kSmaller));
  }
  for (const format::DeviceModel &device : referenceDevices()) {
    estimateFor(device, typical);
    size_t first = keepBest(INFINITY, any);
    // Its rivals are those that work in another way, since timing tells little of near twins.
    const Specialization &best = all[first];
    float limit = kModelError * cycles[first];
    keepBest(limit, [&](const auto &x) { return x.stepCount() != best.stepCount(); });
    keepBest(limit, [&](const auto &x) { return x.flags != best.flags; });
    keepBest(limit, [&](const auto &x) { return 4 * x.registers < 3 * best.registers; });
    for (const format::Extents &sizes : {larger, smaller}) {
      if (sizes == typical)
        continue;
      estimateFor(device, sizes);
      keepBest(format::clearlyFaster * cycles[first], any);
    }
  }
  return SmallVector<size_t>(kept.getArrayRef());
}

} // namespace tinsmith::vulkan
