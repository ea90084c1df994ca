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

/// What the bounded word of four weights lacks.
uint32_t excessOfWord(const uint8_t *column, const int64_t *offsets, uint8_t flip) {
  uint32_t word = 0;
  for (int k : {1, 3}) {
    auto first = int8_t(column[offsets[k - 1]] ^ flip), second = int8_t(column[offsets[k]] ^ flip);
    word |= uint32_t(uint8_t(second - boundedBeside(first, second))) << (8 * k);
  }
  return word;
}

} // namespace

int64_t excessListCount(const Packing &packing) {
  return packing.batch.extent * llvm::divideCeilSigned(packing.columns.extent, packing.lanes) *
         tapCount(packing);
}

std::vector<uint32_t> packExcess(const Packing &packing, const std::byte *source) {
  std::vector<int64_t> offsets = packing.stepOffsets();
  int64_t depth = packing.steps.back().extent;
  std::vector<uint32_t> starts, entries, vector(packing.lanes);
  auto addList = [&](const uint8_t *columns, int64_t count, const int64_t *ofTap) {
    starts.push_back(entries.size() / (packing.lanes + 1));
    llvm::fill(vector, 0);
    for (int64_t step = 0; step < depth / 4; ++step) {
      for (int64_t lane = 0; lane < count; ++lane)
        vector[lane] = excessOfWord(columns + lane * packing.columns.stride, ofTap + 4 * step,
                                    packing.isUnsigned ? 0x80 : 0);
      if (llvm::count(vector, 0) == packing.lanes)
        continue;
      entries.push_back(step);
      llvm::append_range(entries, vector);
    }
  };
  for (int64_t batch = 0; batch < packing.batch.extent; ++batch)
    for (int64_t first = 0; first < packing.columns.extent; first += packing.lanes)
      for (size_t tap = 0; tap < offsets.size(); tap += depth)
        addList(reinterpret_cast<const uint8_t *>(source) + batch * packing.batch.stride +
                    first * packing.columns.stride,
                std::min(packing.lanes, packing.columns.extent - first), &offsets[tap]);
  starts.push_back(entries.size() / (packing.lanes + 1));
  llvm::append_range(starts, entries);
  return starts;
}

double shareOfExcessSteps(Packing packing, const std::byte *source) {
  constexpr int64_t kSampledVectors = 8;
  packing.batch.extent = 1;
  packing.columns.extent = std::min(packing.columns.extent, kSampledVectors * packing.lanes);
  int64_t lists = excessListCount(packing);
  return 4.0 * packExcess(packing, source)[lists] / double(lists * packing.steps.back().extent);
}

} // namespace tinsmith::cpu
