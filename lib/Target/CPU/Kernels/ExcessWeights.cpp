// int8 weights for an instruction that saturates the sum of two products at int16.
#include "ExcessWeights.h"

namespace tinsmith::cpu {
namespace {

int64_t tapCount(const Packing &packing) {
  int64_t taps = 1;
  for (const Packing::Axis &axis : llvm::drop_end(packing.steps))
    taps *= axis.extent;
  return taps;
}

} // namespace

int64_t excessListCount(const Packing &packing) {
  return packing.batch.extent * llvm::divideCeilSigned(packing.columns.extent, packing.lanes) *
         tapCount(packing);
}

double shareOfExcessSteps(Packing packing, const std::byte *source) {
  constexpr int64_t kSampledVectors = 8;
  packing.batch.extent = 1;
  packing.columns.extent = std::min(packing.columns.extent, kSampledVectors * packing.lanes);
  packing.format = PackFormat::Int8Excess;
  int64_t lists = excessListCount(packing), words = packing.byteSize(source) / packing.wordBytes();
  int64_t entries = (words - lists - 1) / (packing.lanes + 1);
  return 4.0 * double(entries) / double(lists * packing.steps.back().extent);
}

} // namespace tinsmith::cpu
