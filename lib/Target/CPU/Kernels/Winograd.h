// Winograd's minimal filtering F(m, 3), for m of 2 and 4: y = A((G w) * (B x)) along each axis.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace tinsmith::cpu::winograd {

/// A tile is even if its energy, the weighted sum of its squares, is under this many times that of
/// each of its parts. Equal pixels give 9, and trained networks on photos reach about 120. At the
/// limit, the largest error is about 7e-5 of a typical result.
constexpr double kMostEnergyRatio = 1024;

/// The polynomials are evaluated at 0, at each of these and its negative, and at infinity. These
/// round several times better than the usual 1 and 2.
inline std::vector<double> pointsFor(int64_t tile) {
  return tile == 2 ? std::vector{1.0} : std::vector{0.625, 1.5};
}

/// G, with a row for each point.
inline std::vector<std::array<double, 3>> weightTransform(int64_t tile) {
  std::vector<double> points{0};
  for (double point : pointsFor(tile))
    points.insert(points.end(), {point, -point});
  std::vector<std::array<double, 3>> rows;
  for (double point : points) {
    double scale = 1;
    for (double other : points)
      scale /= other == point ? 1 : point - other;
    rows.push_back({scale, scale * point, scale * point * point});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

/// The taps can be had back from the points, which saves storing both. A corner is a multiple of
/// one point. The centre is stored. A tap between two corners is the difference of two points, and
/// a stored byte makes up for their rounding, which would cost a small tap its digits:
///   tap = (first - second + byte * kCorrectionUnit * (|first| + |second|)) / divisor
struct TapSource {
  /// Both count row by row.
  int64_t tap, first, second;
  double divisor;
};
constexpr int64_t kTaps = 9, kCentreTap = 4;
constexpr double kCorrectionUnit = 0x1p-30;

/// They have no second point.
inline std::array<TapSource, 4> cornerTaps(int64_t tile) {
  int64_t side = tile + 2, last = side - 1;
  double scale = weightTransform(tile)[0][0];
  return {{{0, 0, 0, scale * scale},
           {2, last, 0, scale},
           {6, last * side, 0, scale},
           {8, last * side + last, 0, 1}}};
}

/// In the order of their bytes.
inline std::array<TapSource, 4> edgeTaps(int64_t tile) {
  int64_t side = tile + 2, last = side - 1;
  auto rows = weightTransform(tile);
  double scale = rows[0][0], slope = rows[1][1] - rows[2][1];
  return {{{1, 1, 2, scale * slope},
           {3, side, 2 * side, scale * slope},
           {5, side + last, 2 * side + last, slope},
           {7, last * side + 1, last * side + 2, slope}}};
}

} // namespace tinsmith::cpu::winograd
