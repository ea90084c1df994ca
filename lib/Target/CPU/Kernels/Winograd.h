// Winograd's minimal filtering F(m, 3), for m of 2 and 4: y = A((G w) * (B x)) along each axis.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace tinsmith::cpu::winograd {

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

} // namespace tinsmith::cpu::winograd
