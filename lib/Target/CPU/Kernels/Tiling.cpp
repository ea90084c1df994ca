// Sizes a contraction's register tile and cache block for a target.
#include "Tiling.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

using llvm::divideCeil;
using tinsmith::tin::estimate;

namespace tinsmith::cpu {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr double kMultiplyAddsPerCycle = 2, kLoadsPerCycle = 2, kMultiplyAddLatency = 4;
constexpr int64_t kMostVectors = 8;
constexpr size_t kMostCandidates = 4;
constexpr int64_t kPageBytes = 4096, kMostRowsInOneSet = 6;
constexpr int64_t kFewestStepsToHideLoads = 32, kFewestWinogradChannels = 8;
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

bool multipliesByLane(const Contraction &problem, const Target &target) {
  return target.multipliesByLane() && !problem.roundsToShortFloats &&
         (!problem.isInteger() || target.hasByteProducts());
}

/// The sums, one step of the panel, and words of the rows. A single row loads as it adds.
int64_t registersFor(const Contraction &problem, const Target &target, int64_t rows,
                     int64_t vectors, bool widensRows) {
  if (widensRows)
    return (rows + 2) * vectors + (vectors > 1 ? 4 : 3);
  int64_t sums = rows * (vectors + problem.needsRowSums());
  int64_t operands = (rows > 1 ? vectors : 0) + (multipliesByLane(problem, target) ? rows : 1);
  // Without byte products, each operand is split in two, and there are a mask and a product.
  bool splits = problem.isInteger() && !target.hasByteProducts();
  return sums + problem.needsRowSums() + (splits ? 2 * operands + 2 : operands);
}

template <typename Plan>
std::vector<Plan> cheapestFirst(std::vector<std::pair<double, Plan>> priced, size_t most) {
  llvm::stable_sort(priced, llvm::less_first());
  priced.resize(std::min(priced.size(), most));
  auto plans = llvm::make_second_range(priced);
  return {plans.begin(), plans.end()};
}

/// Only a product of floats without taps, and with many rows, can have more than one.
int64_t partsFor(const Contraction &problem, const Target &target, int64_t vectors) {
  constexpr int64_t kMostParts = 32;
  std::optional<int64_t> depth = problem.depth.constant();
  if (!depth || problem.elementsPerWord() != 1 || tin::product(problem.taps) != 1 ||
      estimate(problem.rows) <= kMostRows)
    return 1;
  for (int64_t parts = 1; parts <= kMostParts; ++parts)
    if (*depth % parts == 0 &&
        *depth / parts * vectors * target.vectorBytes <= target.level2Bytes / 4)
      return parts;
  return 1;
}

/// The best tile of each width.
std::vector<Tiling> rankTiles(const Contraction &problem, const Target &target, bool packsPanels,
                              bool widensRows, int64_t onlyWidth) {
  int64_t rows = std::max<int64_t>(estimate(problem.rows), 1);
  int64_t vectors =
      divideCeil(std::max<int64_t>(estimate(problem.columns), 1), target.floatLanes());
  // A free number of rows is no multiple of any tile in particular.
  if (!problem.rows.isConstant() && rows >= 64)
    rows = 840;
  bool isPointwise =
      (widensRows || problem.roundsToShortFloats || tin::product(problem.taps) == 1) &&
      problem.depth.isConstant();
  int64_t mostRows = std::min(rows, isPointwise ? kMostRows : kMostAddressedRows);
  if (!problem.rows.isConstant())
    mostRows = std::max<int64_t>(mostRows, 4);
  // Rows that are whole pages apart compete for one set of the first level, with the panel.
  if (!widensRows && !problem.roundsToShortFloats &&
      mod(problem.wordsPerTap() * kWordBytes, kPageBytes) == 0)
    mostRows = std::min(mostRows, kMostRowsInOneSet);

  std::vector<std::pair<double, Tiling>> priced;
  for (int64_t width = 1; width <= std::min(vectors, kMostVectors); ++width) {
    if (onlyWidth != 0 && width != onlyWidth)
      continue;
    std::pair<double, Tiling> best{INFINITY, {.vectors = width}};
    for (int64_t height = problem.rows.isConstant() ? 1 : 3; height <= mostRows; ++height) {
      if (registersFor(problem, target, height, width, widensRows) > target.vectorRegisters)
        break;
      Tiling tile{.rows = height,
                  .vectors = width,
                  .parts = packsPanels ? 1 : partsFor(problem, target, width)};
      double cycles = totalCycles(rows, vectors, tile, widensRows) *
                      (1 + problem.needsRowSums() / double(width));
      int64_t panelBytes = estimate(problem.steps()) * width * target.vectorBytes / tile.parts;
      if (rows > height && panelBytes > target.level2Bytes / 2)
        cycles *= 1 + 0.5 / double(height);
      if (cycles < best.first)
        best = {cycles, tile};
    }
    if (width == std::max<int64_t>(onlyWidth, 1) || std::isfinite(best.first))
      priced.push_back(best);
  }
  return cheapestFirst(priced, kMostCandidates);
}

void chooseBlock(Tiling &tiling, const Contraction &problem, const Target &target, bool packsPanels,
                 bool widensRows) {
  int64_t rhsBytes = estimate(problem.steps() * problem.columns) * kWordBytes;
  int64_t rowWords = widensRows || problem.roundsToShortFloats
                         ? (1 + widensRows) * estimate(problem.steps())
                         : problem.freshWordsPerRow() / tiling.parts;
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
  int64_t resultBytes = estimate(tin::product(tin::shapeOf(problem.result))) * kWordBytes;
  tiling.prefetchesResult = !problem.isInteger() && tiling.parts == 1 &&
                            resultBytes > target.level2Bytes / 2 &&
                            estimate(problem.steps()) >= kFewestStepsToHideLoads;
}

/// The size of an image to plan for. The estimate of a free one is too small after a few strides.
int64_t typicalExtent(const tin::Dim &extent) {
  constexpr int64_t kSmallestFree = 20;
  return extent.constant().value_or(std::max(estimate(extent), kSmallestFree));
}

/// In cycles.
std::pair<double, WinogradPlan> priceWinograd(const Contraction &problem, const Target &target,
                                              WinogradPlan plan) {
  constexpr double kWeightBytesPerCycle = 10;
  tin::Shape shape = tin::shapeOf(problem.result);
  int64_t depth = *problem.depth.constant(), points = (plan.tile + 2) * (plan.tile + 2);
  int64_t vectors = divideCeil(*problem.columns.constant(), target.floatLanes());
  int64_t tiles =
      std::max<int64_t>(estimate(shape[0]) * divideCeil(typicalExtent(shape[1]), plan.tile) *
                            divideCeil(typicalExtent(shape[2]), plan.tile),
                        1);
  int64_t weightBytes = points * depth * vectors * target.vectorBytes;
  plan.prefetches = weightBytes > target.level2Bytes / 4;
  // A block shares the second level with the weights, unless those have to stream past it.
  int64_t tileBytes = points * (depth * kWordBytes + plan.vectors * target.vectorBytes);
  int64_t mostTiles = std::clamp<int64_t>(
      target.level2Bytes / (plan.prefetches ? 2 : 4) / tileBytes, plan.prefetches ? 16 : 1, 48);
  int64_t groups = divideCeil(tiles, plan.rows);
  int64_t blocks = divideCeil(groups, divideCeil(mostTiles, plan.rows));
  plan.groups = divideCeil(groups, blocks);

  double products = totalCycles(groups * plan.rows, vectors, {plan.rows, plan.vectors}, false) *
                    double(points * (depth + 4));
  double streaming = plan.prefetches ? double(weightBytes * blocks) / kWeightBytesPerCycle : 0;
  auto transforms = double(tiles * points * (plan.tile + 1) *
                           (int64_t(divideCeil(depth, target.floatLanes())) + vectors));
  return {std::max(products, streaming) + 0.1 * streaming + transforms, plan};
}

} // namespace

std::vector<Tiling> rankTilings(const Contraction &problem, const Target &target, bool packsPanels,
                                bool widensRows, int64_t width) {
  std::vector<Tiling> tilings = rankTiles(problem, target, packsPanels, widensRows, width);
  for (Tiling &tiling : tilings)
    chooseBlock(tiling, problem, target, packsPanels, widensRows);
  return tilings;
}

std::string WinogradPlan::name() const {
  return tile == 0 ? "direct" : llvm::formatv("winograd{0} {1}x{2}", tile, rows, vectors).str();
}

tin::Shape winogradTiles(const Contraction &problem, int64_t tile) {
  tin::Shape shape = tin::shapeOf(problem.result);
  return {shape[0], ceilDiv(shape[1], tile), ceilDiv(shape[2], tile)};
}

std::vector<WinogradPlan> rankWinogradPlans(const Contraction &problem, const Target &target) {
  auto conv = problem.result.getDefiningOp<tin::ConvOp>();
  auto areOnes = [](llvm::ArrayRef<int64_t> values) { return llvm::count(values, 1) == 2; };
  if (!conv || problem.taps != tin::Shape{3, 3} || problem.batch != 1 ||
      !areOnes(conv.getStrides()) || !areOnes(conv.getDilations()) ||
      *problem.depth.constant() < kFewestWinogradChannels)
    return {WinogradPlan()};
  tin::Shape shape = tin::shapeOf(problem.result);
  int64_t vectors = divideCeil(*problem.columns.constant(), target.floatLanes());
  auto direct = double(estimate(shape[0]) * typicalExtent(shape[1]) * typicalExtent(shape[2]) *
                       vectors * estimate(problem.steps()));
  std::vector<std::pair<double, WinogradPlan>> priced{{direct / kMultiplyAddsPerCycle, {}}};
  for (int64_t tile : {2, 4}) {
    std::vector<std::pair<double, WinogradPlan>> ofTile;
    for (int64_t width = 1; width <= std::min<int64_t>(vectors, 4); ++width) {
      std::vector<std::pair<double, WinogradPlan>> ofWidth;
      for (int64_t rows = 1; rows <= kMostRows && registersFor(problem, target, rows, width,
                                                               false) <= target.vectorRegisters;
           ++rows)
        ofWidth.push_back(priceWinograd(problem, target, {tile, rows, width}));
      ofTile.push_back(*llvm::min_element(ofWidth, llvm::less_first()));
    }
    llvm::stable_sort(ofTile, llvm::less_first());
    llvm::append_range(priced, llvm::ArrayRef(ofTile).take_front(3));
  }
  return cheapestFirst(priced, priced.size());
}

} // namespace tinsmith::cpu
