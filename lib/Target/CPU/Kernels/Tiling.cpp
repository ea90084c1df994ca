// Sizes a contraction's register tile and cache block for a target.
#include "Tiling.h"

#include "llvm/Support/MathExtras.h"

using llvm::divideCeil;
using tinsmith::tin::estimate;

namespace tinsmith::cpu {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr double kMultiplyAddsPerCycle = 2, kLoadsPerCycle = 2, kMultiplyAddLatency = 4;
constexpr int64_t kMostVectors = 8;
/// Each row with an address of its own takes a general register.
constexpr int64_t kMostAddressedRows = 8, kMostRows = 14;

/// The cycles of one step of a tile.
double stepCycles(int64_t rows, int64_t vectors) {
  if (rows == 0 || vectors == 0)
    return 0;
  double loads = double(rows + vectors) / kLoadsPerCycle;
  double busy = std::max({rows * vectors / kMultiplyAddsPerCycle, loads, kMultiplyAddLatency});
  // Nothing overlaps perfectly: of two tiles that could both run at peak, prefer fewer loads.
  return busy + 0.1 * loads;
}

/// The same with wide rows: four instructions for each sum, and three to split each weight.
double wideStepCycles(int64_t rows, int64_t vectors) {
  constexpr double kInstructionsPerCycle = 4;
  double loads = double(2 * rows + vectors) / kLoadsPerCycle;
  return rows * vectors ? std::max((4 * rows + 3) * vectors / kInstructionsPerCycle, loads) : 0;
}

double totalCycles(int64_t rows, int64_t vectors, const Tiling &tile, bool widensRows) {
  auto *cycles = widensRows ? wideStepCycles : stepCycles;
  int64_t down = rows / tile.rows, across = vectors / tile.vectors;
  auto overRows = [&](int64_t width) {
    return down * cycles(tile.rows, width) + cycles(rows % tile.rows, width);
  };
  return across * overRows(tile.vectors) + overRows(vectors % tile.vectors);
}

/// The sums, one step of the panel, and one word of a row. A single row loads as it adds.
int64_t registersFor(const Contraction &problem, const Target &target, int64_t rows,
                     int64_t vectors, bool widensRows) {
  if (widensRows)
    return (rows + 2) * vectors + (vectors > 1 ? 4 : 3);
  int64_t sums = rows * (vectors + problem.needsRowSums());
  int64_t operands = (rows > 1 ? vectors : 0) + 1;
  // Without byte products, each operand is split in two, and there are a mask and a product.
  bool splits = problem.isInteger() && !target.hasByteProducts();
  return sums + problem.needsRowSums() + (splits ? 2 * operands + 2 : operands);
}

Tiling chooseTile(const Contraction &problem, const Target &target, bool widensRows) {
  int64_t rows = std::max<int64_t>(estimate(problem.rows), 1);
  int64_t vectors =
      divideCeil(std::max<int64_t>(estimate(problem.columns), 1), target.floatLanes());
  // A free number of rows is no multiple of any tile in particular.
  if (!problem.rows.isConstant() && rows >= 64)
    rows = 840;
  bool isPointwise = (widensRows || tin::product(problem.taps) == 1) && problem.depth.isConstant();
  int64_t mostRows = std::min(rows, isPointwise ? kMostRows : kMostAddressedRows);
  if (!problem.rows.isConstant())
    mostRows = std::max<int64_t>(mostRows, 4);

  Tiling best;
  double fewest = INFINITY;
  for (int64_t width = 1; width <= std::min(vectors, kMostVectors); ++width)
    for (int64_t height = problem.rows.isConstant() ? 1 : 3; height <= mostRows; ++height) {
      if (registersFor(problem, target, height, width, widensRows) > target.vectorRegisters)
        break;
      Tiling tile{height, width};
      double cycles = totalCycles(rows, vectors, tile, widensRows) *
                      (1 + problem.needsRowSums() / double(width));
      int64_t panelBytes = estimate(problem.steps()) * width * target.vectorBytes;
      if (rows > height && panelBytes > target.level2Bytes / 2)
        cycles *= 1 + 0.5 / double(height);
      if (cycles < fewest)
        std::tie(best, fewest) = std::pair(tile, cycles);
    }
  return best;
}

} // namespace

Tiling chooseTiling(const Contraction &problem, const Target &target, bool packsPanels,
                    bool widensRows) {
  Tiling tiling = chooseTile(problem, target, widensRows);
  int64_t rhsBytes = estimate(problem.steps() * problem.columns) * kWordBytes;
  int64_t rowWords = widensRows ? 2 * estimate(problem.steps()) : problem.freshWordsPerRow();
  int64_t tileBytes = std::max<int64_t>(rowWords, 1) * tiling.rows * kWordBytes;

  if (packsPanels) {
    tiling.tilesPerBlock = 64; // So that packing is a small share.
  } else if (rhsBytes <= target.level2Bytes / 2) {
    // All panels stay near, so the block's rows can stay in the first level.
    tiling.tilesPerBlock = std::clamp<int64_t>(target.level1Bytes / 2 / tileBytes, 2, 8);
  } else {
    // The rows stay in the second level, and the panels stream past them.
    tiling.tilesPerBlock =
        std::clamp<int64_t>(target.level2Bytes * 3 / 8 / tileBytes, widensRows ? 2 : 10, 48);
    tiling.prefetches = true;
  }
  if (std::optional<int64_t> rows = problem.rows.constant()) {
    int64_t tiles = divideCeil(*rows, tiling.rows);
    tiling.tilesPerBlock = divideCeil(tiles, divideCeil(tiles, tiling.tilesPerBlock));
  }
  return tiling;
}

} // namespace tinsmith::cpu
