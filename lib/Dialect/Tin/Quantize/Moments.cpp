// The second moments of a matmul's input, and their factors for compensating rounding errors.
#include "Lanes.h"

#include <cmath>
#include <random>

using namespace mlir;

namespace tinsmith::quantization {
namespace {

/// Channels that are further apart are taken to be unrelated. The sums of a section take 16 MB.
constexpr int64_t kWidestSection = 2048;
/// So many rows are multiplied at once. Two panels of them fit the first-level cache.
constexpr int64_t kRowsPerFlush = 128;
/// A row's sum of squares counts as at most so many times the median row's.
constexpr double kLargestRowPower = 16;
/// Few rows show correlations that are chance. So the median channel's power is added to each
/// channel, times `kLeastDamping + kDampingByScarcity * channels / rows`.
constexpr double kLeastDamping = 0.1, kDampingByScarcity = 2, kMostDamping = 4;
/// And this share of the mean power, which keeps the factorisation sound in f32.
constexpr double kDampingOfMean = 1e-3;
/// Each round has a probe in each lane. So many leave an estimate within about a tenth.
constexpr int kProbeRounds = 8;

int64_t inWholePanels(int64_t channels) { return int64_t(llvm::alignTo(channels, kLaneCount)); }

template <typename T>
T medianOf(std::vector<T> values) {
  auto middle = values.begin() + std::ptrdiff_t(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

TINSMITH_VECTORIZED void addMomentsOfPanel(const Lanes *rows, int64_t rowCount, int64_t panel,
                                           int64_t width, Lanes *sums) {
  for (int64_t k = panel * kLaneCount; k < width; k += kTileRows) {
    Tile tile;
    multiplyPanels(tile, rows + k / kLaneCount * kRowsPerFlush, k % kLaneCount,
                   rows + panel * kRowsPerFlush, rowCount);
    for (int64_t r = 0; r < kTileRows; ++r)
      sums[panel * width + k + r] += tile[r];
  }
}

/// Cholesky's factor, in place, of a matrix in panels of rows. No pivot is below `leastPivot`.
TINSMITH_VECTORIZED void factorInPlace(Lanes *matrix, int64_t width, float leastPivot) {
  for (int64_t first = 0; first < width; first += kTileRows) {
    const Lanes *diagonal = matrix + first / kLaneCount * width;
    std::array<float, kTileRows> roots{};
    for (int64_t index = first / kLaneCount; index < width / kLaneCount; ++index) {
      Lanes *panel = matrix + index * width;
      Tile known;
      multiplyPanels(known, diagonal, first % kLaneCount, panel, first);
      for (int64_t k = first; k < first + kTileRows; ++k) {
        Lanes rest = panel[k] - known[k - first];
        for (int64_t i = first; i < k; ++i)
          rest -= laneOf(diagonal[i], k % kLaneCount) * panel[i];
        if (panel == diagonal) {
          laneOf(rest, k % kLaneCount) = std::max(laneOf(rest, k % kLaneCount), leastPivot);
          roots[k - first] = std::sqrt(laneOf(rest, k % kLaneCount));
        }
        panel[k] = rest / roots[k - first];
      }
    }
  }
}

/// Of the sums in panels of columns, of which only the lower triangle is known.
float momentOf(ArrayRef<Lanes> sums, int64_t width, int64_t a, int64_t b) {
  auto [column, row] = std::minmax(a, b);
  return laneOf(sums[column / kLaneCount * width + row], column % kLaneCount);
}

/// Cholesky's factor of a section's moments over `unit`, with `damping` on their diagonal. The
/// strongest channels come last.
class Cholesky {
public:
  Cholesky(ArrayRef<Lanes> sums, int64_t count, float unit, float damping)
      : width(inWholePanels(count)), order(width - count, -1), matrix(sums.size()) {
    llvm::append_range(order, llvm::seq(count));
    std::stable_sort(order.end() - count, order.end(), [&](int64_t a, int64_t b) {
      return momentOf(sums, width, a, a) < momentOf(sums, width, b, b);
    });
    for (int64_t row = 0; row < width; ++row) {
      for (int64_t column = width - count; column <= row; ++column)
        at(row, column) = momentOf(sums, width, order[row], order[column]) / unit;
      at(row, row) += damping;
    }
    factorInPlace(matrix.data(), width, damping);
  }

  /// The strongest channels are rounded first, while there are the most others to make up for them.
  Guidance::Section asFeedback(int64_t firstChannel) {
    Guidance::Section section{order, std::vector<Lanes>(matrix.size())};
    for (int64_t column = 0; column < width; ++column)
      for (int64_t row = column + 1; row < width; ++row)
        laneOf(section.factors[column / kLaneCount * width + row], column % kLaneCount) =
            at(row, column) / at(column, column);
    for (int64_t &channel : section.order)
      channel += channel < 0 ? 0 : firstChannel;
    return section;
  }

  /// Adds the diagonal of the moments to the power of -3, as the mean squares of random signs
  /// that pass through three triangular solves.
  void addInverseCube(MutableArrayRef<float> diagonal) {
    std::mt19937 random;
    std::vector<Lanes> probes(width);
    for (int round = 0; round < kProbeRounds; ++round) {
      for (Lanes &signs : probes)
        for (int64_t lane = 0; lane < kLaneCount; ++lane)
          laneOf(signs, lane) = random() % 2 ? 1 : -1;
      solveTransposed(probes);
      solve(probes);
      solveTransposed(probes);
      for (auto [channel, lanes] : llvm::zip_equal(order, probes))
        for (int64_t lane = 0; channel >= 0 && lane < kLaneCount; ++lane)
          diagonal[channel] += laneOf(lanes, lane) * laneOf(lanes, lane);
    }
  }

private:
  float &at(int64_t row, int64_t column) {
    return laneOf(matrix[row / kLaneCount * width + column], row % kLaneCount);
  }

  void solve(std::vector<Lanes> &x) {
    for (int64_t row = 0; row < width; ++row) {
      for (int64_t column = 0; column < row; ++column)
        x[row] -= at(row, column) * x[column];
      x[row] /= at(row, row);
    }
  }

  void solveTransposed(std::vector<Lanes> &x) {
    for (int64_t row = width - 1; row >= 0; --row) {
      x[row] /= at(row, row);
      for (int64_t column = 0; column < row; ++column)
        x[column] -= at(row, column) * x[row];
    }
  }

  int64_t width;
  /// As that of a `Guidance::Section`, counted from the section's first channel.
  std::vector<int64_t> order;
  /// In panels of rows.
  std::vector<Lanes> matrix;
};

} // namespace

std::vector<float> tameOutlierRows(ArrayRef<float> rows, int64_t width) {
  std::vector<double> powers;
  for (; !rows.empty(); rows = rows.drop_front(width)) {
    double power = 0;
#pragma clang loop vectorize(enable)
    for (int64_t i = 0; i < width; ++i)
      power += double(rows.data()[i]) * rows.data()[i];
    powers.push_back(std::isnan(power) ? HUGE_VAL : power);
  }
  double most = powers.empty() ? 0 : kLargestRowPower * medianOf(powers);
  std::vector<float> factors;
  factors.reserve(powers.size());
  for (double power : powers)
    factors.push_back(most > 0 && power > most ? float(std::sqrt(most / power)) : 1);
  return factors;
}

InputMoments::InputMoments(int64_t channels) : channels(channels) {
  int64_t width = inWholePanels(
      llvm::divideCeilSigned(channels, llvm::divideCeilSigned(channels, kWidestSection)));
  for (int64_t first = 0; first < channels; first += width)
    sections.push_back({first, std::min(width, channels - first)});
}

void InputMoments::add(ArrayRef<float> rows) {
  for (float factor : tameOutlierRows(rows, channels)) {
    for (Section &section : sections) {
      section.waiting.resize(inWholePanels(section.count) / kLaneCount * kRowsPerFlush);
      for (int64_t k = 0; k < section.count; k += kLaneCount) {
        Lanes &lanes = section.waiting[k / kLaneCount * kRowsPerFlush + waitingRows];
        std::memcpy(&lanes, &rows[section.first + k],
                    std::min(kLaneCount, section.count - k) * sizeof(float));
        lanes *= factor;
      }
    }
    rows = rows.drop_front(channels);
    ++rowCount;
    if (++waitingRows == kRowsPerFlush)
      flush();
  }
}

void InputMoments::flush() {
  for (Section &section : sections) {
    int64_t width = inWholePanels(section.count), panels = width / kLaneCount;
    section.sums.resize(panels * width);
    forEachOnThreads(panels, [&](int64_t panel) {
      addMomentsOfPanel(section.waiting.data(), waitingRows, panel, width, section.sums.data());
    });
  }
  waitingRows = 0;
}

std::vector<float> InputMoments::diagonal() {
  std::vector<float> powers;
  if (rowCount == 0)
    return powers;
  flush();
  for (const Section &section : sections)
    for (int64_t k = 0; k < section.count; ++k)
      powers.push_back(momentOf(section.sums, inWholePanels(section.count), k, k));
  return powers;
}

Guidance InputMoments::finish() {
  Guidance guidance{diagonal()};
  std::vector<Section> all = std::move(sections);
  float mean = meanOf(guidance.importance);
  if (!std::isnormal(mean))
    return {};
  double scarcity = double(all.front().count) / double(rowCount);
  double share = std::min(kLeastDamping + kDampingByScarcity * scarcity, kMostDamping);
  auto damping = float(share * medianOf(guidance.importance) / mean + kDampingOfMean);
  for (float &importance : guidance.importance)
    importance = importance / mean + damping;
  guidance.sections.resize(all.size());
  forEachOnThreads(int64_t(all.size()), [&](int64_t i) {
    guidance.sections[i] =
        Cholesky(all[i].sums, all[i].count, mean, damping).asFeedback(all[i].first);
  });
  return guidance;
}

std::vector<float> InputMoments::sharesOfWeakDirections() {
  float mean = meanOf(diagonal());
  std::vector<float> shares(channels);
  if (!std::isnormal(mean))
    return shares;
  for (const Section &section : sections)
    Cholesky(section.sums, section.count, mean, kDampingOfMean)
        .addInverseCube(MutableArrayRef(shares).slice(section.first, section.count));
  float unit = meanOf(shares);
  for (float &share : shares)
    share = std::isnormal(unit) ? share / unit : 0;
  return shares;
}

} // namespace tinsmith::quantization
