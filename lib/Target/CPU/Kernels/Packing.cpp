// Weights in the order in which a kernel reads them.
#include "Packing.h"

#include "llvm/Support/MathExtras.h"

namespace tinsmith::cpu {

int64_t Packing::stepCount() const {
  int64_t count = 1;
  for (const Axis &axis : steps)
    count *= axis.extent;
  return count;
}

int64_t Packing::batchSize() const { return stepCount() * llvm::alignTo(columns.extent, lanes); }

void Packing::apply(const float *source, float *packed) const {
  std::vector<int64_t> stepOffsets{start};
  for (const Axis &axis : steps) {
    std::vector<int64_t> finer;
    for (int64_t offset : stepOffsets)
      for (int64_t i = 0; i < axis.extent; ++i)
        finer.push_back(offset + i * axis.stride);
    stepOffsets = std::move(finer);
  }
  int64_t stride = columns.stride;
  for (int64_t item = 0; item < batch.extent; ++item)
    for (int64_t first = 0; first < columns.extent; first += panelWidth) {
      int64_t count = std::min(panelWidth, columns.extent - first);
      int64_t width = llvm::alignTo(count, lanes);
      for (int64_t offset : stepOffsets) {
        const float *row = source + (item * batch.stride + first * stride + offset);
        for (int64_t column = 0; column < count; ++column)
          packed[column] = row[column * stride];
        packed += width;
      }
    }
}

} // namespace tinsmith::cpu
