// Weights in the order in which a kernel reads them.
#include "Packing.h"

#include "ExcessWeights.h"
#include "Winograd.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cmath>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

/// To the nearest even. The float must not be too large.
uint16_t toF16(float x) {
  constexpr int kDropped = 13, kRebias = (127 - 15) << 10;
  uint32_t bits = llvm::bit_cast<uint32_t>(std::abs(x));
  uint32_t size = std::abs(x) < 0x1p-14F
                      ? uint32_t(std::nearbyint(std::abs(x) * 0x1p24F))
                      : ((bits + 0xFFF + (bits >> kDropped & 1)) >> kDropped) - kRebias;
  return size | uint32_t(std::signbit(x)) << 15;
}

uint16_t toBF16(float x) {
  auto bits = llvm::bit_cast<uint32_t>(x);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

using Filter = std::array<float, winograd::kTaps>;
using Triple = std::array<double, 3>;

double dot(const Triple &x, const Triple &y) { return x[0] * y[0] + x[1] * y[1] + x[2] * y[2]; }

Triple combineRows(const Triple &factors, const Filter &filter) {
  auto down = [&](size_t x) { return dot(factors, {filter[x], filter[3 + x], filter[6 + x]}); };
  return {down(0), down(1), down(2)};
}

void sumChannelEnergies(const Packing &packing, const float *source, float *energies) {
  // A subnormal factor would slow the kernel down.
  constexpr double kLeast = 0x1p-40;
  std::vector<int64_t> offsets = packing.stepOffsets();
  std::vector<double> sums(packing.steps.back().extent);
  for (int64_t column = 0; column < packing.columns.extent; ++column)
    for (size_t first = 0; first < offsets.size(); first += sums.size())
      for (size_t k = 0; k < sums.size(); ++k) {
        double weight = source[offsets[first + k] + column * packing.columns.stride];
        sums[k] += weight * weight;
      }
  double largest = *llvm::max_element(sums);
  llvm::transform(sums, energies,
                  [&](double sum) { return sum > kLeast * largest ? sum / largest : kLeast; });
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

  void pairs(const float *source, uint32_t *packed, int64_t depth, int64_t group,
             uint16_t (*round)(float)) const {
    int64_t stepsPerTap = llvm::divideCeil(depth, group), words = group / 2;
    for (auto [position, offset] : llvm::enumerate(offsets)) {
      int64_t k = int64_t(position) % depth,
              step = int64_t(position) / depth * stepsPerTap + k / group;
      uint32_t *row = packed + step * words * width + k % group / 2;
      for (int64_t column = 0; column < columns; ++column)
        row[column * words] |= uint32_t(round(source[offset + column * stride])) << (k % 2 * 16);
    }
  }

  Filter filterAt(const float *source, int64_t depth, int64_t k, int64_t column) const {
    Filter filter;
    for (int64_t tap = 0; tap < winograd::kTaps; ++tap)
      filter[tap] = source[offsets[tap * depth + k] + column * stride];
    return filter;
  }

  void points(const float *source, float *packed, int64_t depth, int64_t tile) const {
    auto transform = winograd::weightTransform(tile);
    auto side = int64_t(transform.size());
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t column = 0; column < columns; ++column) {
        Filter filter = filterAt(source, depth, k, column);
        for (int64_t y = 0; y < side; ++y) {
          Triple row = combineRows(transform[y], filter);
          for (int64_t x = 0; x < side; ++x)
            packed[((y * side + x) * depth + k) * width + column] = float(dot(transform[x], row));
        }
      }
  }

  void corrections(const float *source, uint32_t *packed, int64_t depth, int64_t tile) const {
    auto transform = winograd::weightTransform(tile);
    auto edges = winograd::edgeTaps(tile);
    auto side = int64_t(transform.size());
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t column = 0; column < columns; ++column) {
        Filter filter = filterAt(source, depth, k, column);
        auto stored = [&](int64_t point) -> double {
          return float(dot(transform[point % side], combineRows(transform[point / side], filter)));
        };
        uint32_t *words = packed + 2 * k * width + column;
        words[0] = llvm::bit_cast<uint32_t>(filter[winograd::kCentreTap]);
        for (auto [i, edge] : llvm::enumerate(edges)) {
          double first = stored(edge.first), second = stored(edge.second);
          double unit = winograd::kCorrectionUnit * (std::abs(first) + std::abs(second));
          double lost = filter[edge.tap] * edge.divisor - (first - second);
          // Only subnormal points can have lost more.
          double units = unit == 0 ? 0 : std::clamp<double>(lost / unit, INT8_MIN, INT8_MAX);
          words[width] |= uint32_t(uint8_t(std::lrint(units))) << (8 * i);
        }
      }
  }

  void int8(const uint8_t *source, uint32_t *packed, int64_t depth, int64_t group, uint8_t flip,
            bool boundsPairs) const {
    int64_t stepsPerTap = llvm::divideCeil(depth, group), words = group / 4;
    uint32_t *sums = packed + int64_t(offsets.size()) / depth * stepsPerTap * words * width;
    for (auto [position, offset] : llvm::enumerate(offsets)) {
      int64_t k = int64_t(position) % depth,
              step = int64_t(position) / depth * stepsPerTap + k / group;
      uint32_t *word = packed + step * words * width + k % group / 4;
      for (int64_t column = 0; column < columns; ++column, word += words) {
        auto weight = int8_t(source[offset + column * stride] ^ flip);
        sums[column] += weight;
        if (k % 2) {
          auto before = int8_t(*word >> (k % 4 * 8 - 8));
          sums[width + column] += weight * before;
          weight = boundsPairs ? boundedBeside(before, weight) : weight;
        }
        *word |= uint32_t(uint8_t(weight)) << (k % 4 * 8);
      }
    }
  }
};

} // namespace

std::optional<PackedOperand> planPacking(const kernels::Accesses &accesses, Value tensor,
                                         ArrayRef<Dim> index, const Dim &batch, ArrayRef<Dim> steps,
                                         const Dim &column) {
  auto address = accesses.addressOf(tensor, index);
  if (!address || !accesses.kernel.getInputs()[address->operand].getDefiningOp<ConstantOp>())
    return std::nullopt;
  Dim rest = address->position;
  bool isStatic = true;
  auto axisOf = [&](const Dim &variable) -> Packing::Axis {
    Dim extent = variable.asAtom() ? variable.asAtom()->operands[0] : 1;
    Dim stride = kernels::strideAlong(rest, variable).value_or(0);
    rest = rest - stride * variable;
    isStatic &= extent.isConstant() && stride.isConstant();
    return {extent.constantTerm(), stride.constantTerm()};
  };
  Packing packing{.batch = axisOf(batch),
                  .columns = axisOf(column),
                  .isUnsigned = elementTypeOf(tensor).isUnsignedInteger()};
  for (const Dim &step : steps)
    packing.steps.push_back(axisOf(step));
  if (!isStatic || !rest.isConstant())
    return std::nullopt;
  packing.start = *rest.constant();
  return PackedOperand{address->operand, packing};
}

Packing Packing::of(PackingAttr attribute, Value constant) {
  std::vector<Axis> axes;
  for (auto [extent, stride] :
       llvm::zip_equal(attribute.getExtents().asArrayRef(), attribute.getStrides().asArrayRef()))
    axes.push_back({extent, stride});
  return {attribute.getStart(),
          axes.front(),
          {axes.begin() + 1, axes.end() - 1},
          axes.back(),
          attribute.getPanel(),
          attribute.getLanes(),
          attribute.getFormat(),
          attribute.getGroup(),
          elementTypeOf(constant).isUnsignedInteger(),
          attribute.getOutputTile()};
}

PackingAttr Packing::toAttribute(MLIRContext *context) const {
  SmallVector<int64_t> extents, strides;
  for (const Axis &axis : llvm::concat<const Axis>(ArrayRef(batch), steps, ArrayRef(columns))) {
    extents.push_back(axis.extent);
    strides.push_back(axis.stride);
  }
  return PackingAttr::get(context, format, start, DenseI64ArrayAttr::get(context, extents),
                          DenseI64ArrayAttr::get(context, strides), panelWidth, lanes, group,
                          winogradTile);
}

std::vector<int64_t> Packing::stepOffsets() const {
  std::vector<int64_t> offsets{start};
  for (const Axis &axis : steps) {
    std::vector<int64_t> finer;
    for (int64_t offset : offsets)
      for (int64_t i = 0; i < axis.extent; ++i)
        finer.push_back(offset + i * axis.stride);
    offsets = std::move(finer);
  }
  return offsets;
}

int64_t Packing::wordsPerColumn() const {
  if (format == PackFormat::TapCorrections)
    return 2 * steps.back().extent;
  if (winogradTile != 0)
    return (winogradTile + 2) * (winogradTile + 2) * steps.back().extent;
  int64_t count = wordsPerGroup();
  for (const Axis &axis : steps)
    count *= &axis == &steps.back() ? llvm::divideCeil(axis.extent, group) : axis.extent;
  return count + 2 * isInt8();
}

int64_t Packing::batchSize() const {
  if (format == PackFormat::ChannelEnergies)
    return llvm::alignTo(steps.back().extent, lanes);
  return wordsPerColumn() * llvm::alignTo(columns.extent, lanes);
}

int64_t Packing::byteSize(const std::byte *source) const {
  return wordBytes() * (format == PackFormat::Int8Excess ? int64_t(packExcess(*this, source).size())
                                                         : batch.extent * batchSize());
}

void Packing::apply(const std::byte *source, std::byte *destination) const {
  if (format == PackFormat::Int8Excess) {
    llvm::copy(packExcess(*this, source), reinterpret_cast<uint32_t *>(destination));
    return;
  }
  if (format == PackFormat::ChannelEnergies)
    return sumChannelEnergies(*this, reinterpret_cast<const float *>(source),
                              reinterpret_cast<float *>(destination));
  std::vector<int64_t> offsets = stepOffsets();
  const auto *bytes = reinterpret_cast<const uint8_t *>(source);
  for (int64_t batchIndex = 0; batchIndex < batch.extent; ++batchIndex)
    for (int64_t first = 0; first < columns.extent; first += panelWidth) {
      int64_t count = std::min(panelWidth, columns.extent - first);
      int64_t origin = batchIndex * batch.stride + first * columns.stride;
      PanelCopy panel{offsets, count, columns.stride, int64_t(llvm::alignTo(count, lanes))};
      auto *packed = reinterpret_cast<uint32_t *>(destination);
      const float *floats = reinterpret_cast<const float *>(source) + origin;
      if (format == PackFormat::TapCorrections)
        panel.corrections(floats, packed, steps.back().extent, winogradTile);
      else if (winogradTile != 0)
        panel.points(floats, reinterpret_cast<float *>(packed), steps.back().extent, winogradTile);
      else if (format == PackFormat::F32)
        panel.words(floats, reinterpret_cast<float *>(packed), [](float x) { return x; });
      else if (isInt8())
        panel.int8(bytes + origin, packed, steps.back().extent, group, isUnsigned ? 0x80 : 0,
                   format == PackFormat::Int8Bounded);
      else if (format == PackFormat::Int16)
        panel.words(bytes + origin, packed,
                    [&](uint8_t x) { return uint16_t(isUnsigned ? x : int8_t(x)); });
      else if (group == 1)
        panel.words(floats, reinterpret_cast<uint16_t *>(packed), toF16);
      else
        panel.pairs(floats, packed, steps.back().extent, group,
                    format == PackFormat::BF16 ? toBF16 : toF16);
      destination += wordsPerColumn() * panel.width * wordBytes();
    }
}

} // namespace tinsmith::cpu
