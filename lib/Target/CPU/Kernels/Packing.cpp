// Weights in the order in which a kernel reads them.
#include "Packing.h"

#include "Winograd.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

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

/// To the nearest even. The float must not be too large.
uint16_t toShortFloat(float x) {
  constexpr int kDropped = 13, kRebias = (127 - 15) << 10;
  uint32_t bits = llvm::bit_cast<uint32_t>(std::abs(x));
  uint32_t size = std::abs(x) < 0x1p-14F
                      ? uint32_t(std::nearbyint(std::abs(x) * 0x1p24F))
                      : ((bits + 0xFFF + (bits >> kDropped & 1)) >> kDropped) - kRebias;
  return size | uint32_t(std::signbit(x)) << 15;
}

uint16_t toBrainFloat(float x) {
  auto bits = llvm::bit_cast<uint32_t>(x);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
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

  void pairs(const float *source, uint32_t *packed, int64_t depth, uint16_t (*round)(float)) const {
    for (auto [step, offset] : llvm::enumerate(offsets)) {
      int64_t k = int64_t(step) % depth;
      uint32_t *row = packed + (step / depth * llvm::divideCeil(depth, 2) + k / 2) * width;
      for (int64_t column = 0; column < columns; ++column)
        row[column] |= uint32_t(round(source[offset + column * stride])) << (k % 2 * 16);
    }
  }

  void points(const float *source, float *packed, int64_t depth, int64_t tile) const {
    auto transform = winograd::weightTransform(tile);
    auto side = int64_t(transform.size());
    auto dot = [](const std::array<double, 3> &g, auto term) {
      return g[0] * term(0) + g[1] * term(1) + g[2] * term(2);
    };
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t y = 0; y < side; ++y)
        for (int64_t column = 0; column < columns; ++column) {
          std::array<double, 3> row;
          for (int64_t x = 0; x < 3; ++x)
            row[x] = dot(transform[y], [&](int64_t i) {
              return source[offsets[(3 * i + x) * depth + k] + column * stride];
            });
          for (int64_t x = 0; x < side; ++x)
            packed[((y * side + x) * depth + k) * width + column] =
                float(dot(transform[x], [&](int64_t i) { return row[i]; }));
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
  if (winogradTile != 0)
    return (winogradTile + 2) * (winogradTile + 2) * steps.back().extent;
  int64_t count = 1, perWord = format == Format::Quads ? 4 : 1 + holdsPairs();
  for (const Axis &axis : steps)
    count *= &axis == &steps.back() ? llvm::divideCeil(axis.extent, perWord) : axis.extent;
  return count + 2 * (format == Format::Quads);
}

int64_t Packing::batchSize() const {
  return wordsPerColumn() * llvm::alignTo(columns.extent, lanes);
}

void Packing::apply(const std::byte *source, std::byte *destination) const {
  std::vector<int64_t> offsets = stepOffsets(*this);
  const auto *bytes = reinterpret_cast<const uint8_t *>(source);
  for (int64_t item = 0; item < batch.extent; ++item)
    for (int64_t first = 0; first < columns.extent; first += panelWidth) {
      int64_t count = std::min(panelWidth, columns.extent - first);
      int64_t origin = item * batch.stride + first * columns.stride;
      PanelCopy panel{offsets, count, columns.stride, int64_t(llvm::alignTo(count, lanes))};
      auto *packed = reinterpret_cast<uint32_t *>(destination);
      const float *floats = reinterpret_cast<const float *>(source) + origin;
      if (winogradTile != 0)
        panel.points(floats, reinterpret_cast<float *>(packed), steps.back().extent, winogradTile);
      else if (format == Format::Floats)
        panel.words(floats, reinterpret_cast<float *>(packed), [](float x) { return x; });
      else if (format == Format::ShortFloats)
        panel.words(floats, reinterpret_cast<uint16_t *>(packed), toShortFloat);
      else if (holdsPairs())
        panel.pairs(floats, packed, steps.back().extent,
                    format == Format::BrainPairs ? toBrainFloat : toShortFloat);
      else if (format == Format::Halves)
        panel.words(bytes + origin, packed,
                    [&](uint8_t x) { return uint16_t(isUnsigned ? x : int8_t(x)); });
      else
        panel.quads(bytes + origin, packed, steps.back().extent, isUnsigned ? 0x80 : 0);
      destination += wordsPerColumn() * panel.width * wordBytes();
    }
}

} // namespace tinsmith::cpu
