// Weights in the order in which a kernel reads them.
#include "Packing.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace tinsmith::cpu {
namespace {

/// Where each step of a column lies in the source.
std::vector<int64_t> stepOffsets(const Packing &packing) {
  std::vector<int64_t> offsets{packing.start};
  for (const Packing::Axis &axis : packing.steps) {
    std::vector<int64_t> finer;
    for (int64_t offset : offsets)
      for (int64_t i = 0; i < axis.extent; ++i)
        finer.push_back(offset + i * axis.stride);
    offsets = std::move(finer);
  }
  return offsets;
}

struct PanelCopy {
  const std::vector<int64_t> &offsets;
  int64_t columns, stride, width;

  template <typename From, typename To, typename Convert>
  void words(const From *source, To *packed, Convert convert) const {
    for (int64_t offset : offsets) {
      for (int64_t column = 0; column < columns; ++column)
        packed[column] = convert(source[offset + column * stride]);
      packed += width;
    }
  }

  void quads(const uint8_t *source, uint32_t *packed, int64_t depth, uint8_t flip) const {
    int64_t wordsPerTap = llvm::divideCeil(depth, 4);
    uint32_t *sums = packed + int64_t(offsets.size()) / depth * wordsPerTap * width;
    for (auto [step, offset] : llvm::enumerate(offsets)) {
      int64_t k = step % depth;
      uint32_t *row = packed + (step / depth * wordsPerTap + k / 4) * width;
      for (int64_t column = 0; column < columns; ++column) {
        uint8_t byte = source[offset + column * stride] ^ flip;
        row[column] |= uint32_t(byte) << (k % 4 * 8);
        sums[column] += int8_t(byte);
        if (k % 2)
          sums[width + column] += int8_t(byte) * int8_t(row[column] >> (k % 4 * 8 - 8));
      }
    }
  }
};

} // namespace

int64_t Packing::wordsPerColumn() const {
  int64_t count = 1;
  for (const Axis &axis : steps)
    count *= format == Format::Quads && &axis == &steps.back() ? llvm::divideCeil(axis.extent, 4)
                                                               : axis.extent;
  return count + 2 * (format == Format::Quads);
}

int64_t Packing::batchSize() const {
  return wordsPerColumn() * llvm::alignTo(columns.extent, lanes);
}

void Packing::apply(const std::byte *source, std::byte *destination) const {
  std::vector<int64_t> offsets = stepOffsets(*this);
  auto *packed = reinterpret_cast<uint32_t *>(destination);
  const auto *bytes = reinterpret_cast<const uint8_t *>(source);
  for (int64_t item = 0; item < batch.extent; ++item)
    for (int64_t first = 0; first < columns.extent; first += panelWidth) {
      int64_t count = std::min(panelWidth, columns.extent - first);
      int64_t origin = item * batch.stride + first * columns.stride;
      PanelCopy panel{offsets, count, columns.stride, int64_t(llvm::alignTo(count, lanes))};
      if (format == Format::Floats)
        panel.words(reinterpret_cast<const float *>(source) + origin,
                    reinterpret_cast<float *>(packed), [](float x) { return x; });
      else if (format == Format::Halves)
        panel.words(bytes + origin, packed,
                    [&](uint8_t x) { return uint16_t(isUnsigned ? x : int8_t(x)); });
      else
        panel.quads(bytes + origin, packed, steps.back().extent, isUnsigned ? 0x80 : 0);
      packed += wordsPerColumn() * panel.width;
    }
}

} // namespace tinsmith::cpu
