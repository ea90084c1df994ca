// The cost model that sizes a GEMM's register tile and cache blocks for a processor.
#include "GemmCosts.h"

#include "../Kernels/RowWinograd.h"

#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

#include "llvm/Support/MathExtras.h"

using llvm::divideCeil;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr int64_t kMostVectors = 8;
constexpr size_t kMostCandidates = 4;
constexpr int64_t kPageBytes = 4096, kMostRowsInOneSet = 6;
constexpr int64_t kFewestStepsToHideLoads = 32;
/// Each row with an address of its own takes a general register.
constexpr int64_t kMostAddressedRows = 8, kMostRows = 14;
/// A dynamic number of rows is no multiple of any tile in particular. So from `kManyRows` on it is
/// priced as one that leaves no remainder for tiles of up to 8 rows.
constexpr int64_t kManyRows = 64, kRowsWithoutRemainder = 840;
/// Whatever their typical number, dynamic rows may be many, and lower tiles would be bound by
/// loads.
constexpr int64_t kFewestDynamicTileRows = 3;
/// With so many tiles to a block, packing a panel at run time is a small share of the work.
constexpr int64_t kTilesPerPackedPanel = 64;

template <typename Plan>
std::vector<Plan> cheapestFirst(std::vector<std::pair<double, Plan>> priced, size_t most) {
  llvm::stable_sort(priced, llvm::less_first());
  priced.resize(std::min(priced.size(), most));
  auto plans = llvm::make_second_range(priced);
  return {plans.begin(), plans.end()};
}

} // namespace

int64_t registersOfTile(const Gemm &gemm, const Instruction &instruction, int64_t rows,
                        int64_t vectors) {
  // Each row's own sum has an accumulator, and those share a vector of ones.
  return instruction.model.registers(rows, vectors) + (gemm.problem.needsRowSums() ? rows + 1 : 0);
}

GemmCosts::GemmCosts(const Gemm &gemm, const Instruction &instruction, const Target &target,
                     Dim rows)
    : gemm(gemm), problem(gemm.problem), instruction(instruction), target(target),
      rows(std::move(rows)) {
  problem.depthPerStep = instruction.k;
  depthWords = typical(problem.steps()) * instruction.wordsPerStep();
  columnVectors = divideCeil(typical(problem.columns), target.floatLanes());
  for (const Dim &extent : shapeOf(problem.result))
    resultShape.push_back(typical(extent));
}

int64_t GemmCosts::typical(const Dim &dim) const {
  return std::max<int64_t>(typicalSize(dim, problem.result.getDefiningOp()), 1);
}

bool GemmCosts::fitsRegisters(Tile tile) const {
  return registersOfTile(gemm, instruction, tile.rows, tile.vectors) <= target.vectorRegisters;
}

double GemmCosts::stepCycles(Tile whole, Tile tile) const {
  auto cycles = [&](int64_t height, int64_t width) {
    return height * width == 0 ? 0 : instruction.model.cycles(height, width);
  };
  int64_t down = whole.rows / tile.rows, across = whole.vectors / tile.vectors;
  auto overRows = [&](int64_t width) {
    return double(down) * cycles(tile.rows, width) + cycles(whole.rows % tile.rows, width);
  };
  return double(across) * overRows(tile.vectors) + overRows(whole.vectors % tile.vectors);
}

int64_t GemmCosts::mostTileRows(int64_t rowCount) const {
  bool rowsAreEvenlySpaced =
      (instruction.copiesLhs() || product(problem.taps) == 1) && problem.depth.isConstant();
  int64_t most = std::min(rowCount, rowsAreEvenlySpaced ? kMostRows : kMostAddressedRows);
  if (!rows.isConstant())
    most = std::max(most, kFewestDynamicTileRows + 1);
  // Rows that are whole pages apart compete for one set of the L1 cache, with the panel.
  if (!instruction.copiesLhs() && mod(problem.stepsPerTap() * kWordBytes, kPageBytes) == 0)
    most = std::min(most, kMostRowsInOneSet);
  return int64_t(llvm::alignTo(most, instruction.m));
}

/// K-blocking keeps each block of a panel in the L2 cache, which pays if many rows read it.
int64_t GemmCosts::kBlocksFor(int64_t vectors) const {
  constexpr int64_t kMostBlocks = 32;
  if (!gemm.canSplitDepth(instruction, 1) || typical(rows) <= kMostRows)
    return 1;
  for (int64_t blocks = 1; blocks <= kMostBlocks; ++blocks)
    if (depthWords % blocks == 0 &&
        depthWords / blocks * vectors * target.vectorBytes <= target.level2Bytes / 4)
      return blocks;
  return 1;
}

LoweringSpec GemmCosts::withBlocks(Tile tile) const {
  LoweringSpec spec{.method = LoweringMethod::Gemm,
                    .instruction = instruction.name,
                    .tile = {tile.rows, tile.vectors * target.floatLanes()},
                    .kBlocks = kBlocksFor(tile.vectors)};
  bool isPaired = instruction.form == LhsForm::Paired;
  int64_t rhsBytes = depthWords * typical(problem.columns) * kWordBytes;
  int64_t rowWords = instruction.copiesLhs() ? (1 + isPaired) * depthWords
                                             : typical(problem.stepsPerTap()) *
                                                   problem.freshTapsPerRow() / spec.kBlocks;
  int64_t tileBytes = std::max<int64_t>(rowWords, 1) * tile.rows * kWordBytes;

  int64_t tiles = kTilesPerPackedPanel;
  if (gemm.weights && rhsBytes <= target.level2Bytes / 2) {
    // All panels stay near, so the block's rows can stay in the L1 cache.
    tiles = std::clamp<int64_t>(target.level1Bytes / 2 / tileBytes, 2, 8);
  } else if (gemm.weights) {
    // The rows stay in the L2 cache, and the panels stream past them.
    tiles = std::clamp<int64_t>(target.level2Bytes * 3 / 8 / tileBytes, isPaired ? 2 : 10, 48);
    spec.prefetchWeights = true;
  }
  if (std::optional<int64_t> count = rows.constant()) {
    int64_t all = divideCeil(*count, tile.rows);
    tiles = divideCeil(all, divideCeil(all, tiles));
  }
  spec.block = tiles * tile.rows;
  int64_t resultBytes = typical(product(shapeOf(problem.result))) * kWordBytes;
  spec.prefetchResult = !problem.isInteger() && spec.kBlocks == 1 &&
                        resultBytes > target.level2Bytes / 2 &&
                        depthWords >= kFewestStepsToHideLoads;
  return spec;
}

std::vector<LoweringSpec> GemmCosts::rankTiles(int64_t onlyVectors) const {
  Tile whole{typical(rows), columnVectors};
  if (!rows.isConstant() && whole.rows >= kManyRows)
    whole.rows = kRowsWithoutRemainder;
  int64_t m = instruction.m, mostRows = mostTileRows(whole.rows);
  auto fewestRows = int64_t(llvm::alignTo(rows.isConstant() ? 1 : kFewestDynamicTileRows, m));
  bool needsRowSums = problem.needsRowSums();

  std::vector<std::pair<double, Tile>> priced;
  for (int64_t width = 1; width <= std::min(whole.vectors, kMostVectors); ++width) {
    if (onlyVectors != 0 && width != onlyVectors)
      continue;
    int64_t panelBytes = depthWords * width * target.vectorBytes / kBlocksFor(width);
    std::pair<double, Tile> best{INFINITY, {m, width}};
    for (Tile tile{fewestRows, width}; tile.rows <= mostRows && fitsRegisters(tile);
         tile.rows += m) {
      double cycles = stepCycles(whole, tile) * (1 + needsRowSums / double(width));
      // Each tile waits for a panel that the cache cannot hold.
      if (whole.rows > tile.rows && panelBytes > target.level2Bytes / 2)
        cycles *= 1 + 0.5 / double(tile.rows);
      if (cycles < best.first)
        best = {cycles, tile};
    }
    if (width == std::max<int64_t>(onlyVectors, 1) || std::isfinite(best.first))
      priced.push_back(best);
  }
  std::vector<LoweringSpec> specs;
  for (Tile tile : cheapestFirst(priced, kMostCandidates))
    specs.push_back(withBlocks(tile));
  return specs;
}

std::pair<double, LoweringSpec> GemmCosts::priceWinograd(int64_t outputTile, Tile tile) const {
  constexpr double kWeightBytesPerCycle = 10;
  int64_t channels = *problem.depth.constant(), points = (outputTile + 2) * (outputTile + 2);
  int64_t tiles = resultShape[0] * int64_t(divideCeil(resultShape[1], outputTile) *
                                           divideCeil(resultShape[2], outputTile));
  int64_t weightBytes = points * channels * columnVectors * target.vectorBytes;
  bool weightsStream = weightBytes > target.level2Bytes / 4;
  // A block shares the L2 cache with the weights, unless those have to stream past it.
  int64_t tileBytes = points * (channels * kWordBytes + tile.vectors * target.vectorBytes);
  int64_t mostTiles = std::clamp<int64_t>(target.level2Bytes / (weightsStream ? 2 : 4) / tileBytes,
                                          weightsStream ? 16 : 1, 48);
  int64_t groups = divideCeil(tiles, tile.rows);
  int64_t blocks = divideCeil(groups, divideCeil(mostTiles, tile.rows));

  double gemms =
      stepCycles({groups * tile.rows, columnVectors}, tile) * double(points * (channels + 4));
  double streaming = weightsStream ? double(weightBytes * blocks) / kWeightBytesPerCycle : 0;
  auto transforms = double(tiles * points * (outputTile + 1) *
                           (int64_t(divideCeil(channels, target.floatLanes())) + columnVectors));
  return {std::max(gemms, streaming) + 0.1 * streaming + transforms,
          {.method = LoweringMethod::Winograd,
           .instruction = instruction.name,
           .tile = {tile.rows, tile.vectors * target.floatLanes()},
           .block = int64_t(divideCeil(groups, blocks)) * tile.rows,
           .outputTile = outputTile,
           .packing = PackFormat::F32,
           .prefetchWeights = weightsStream}};
}

std::pair<double, LoweringSpec> GemmCosts::priceIntegerWinograd(Tile tile) const {
  constexpr int64_t kPoints = 16, kFewestTiles = 48, kMostTiles = 96;
  // Of a vector, with its stores.
  constexpr int64_t kInputCycles = 32, kWeightCycles = 24, kResultCycles = 24;
  auto pairs = int64_t(divideCeil(*problem.depth.constant(), 2));
  int64_t tiles =
      resultShape[0] * int64_t(divideCeil(resultShape[1], 2) * divideCeil(resultShape[2], 2));
  // Each block transforms all weights again, so it is as large as the L2 cache allows.
  int64_t mostTiles =
      std::clamp(target.level2Bytes / 2 / (kPoints * pairs * kWordBytes), kFewestTiles, kMostTiles);
  auto groups = int64_t(divideCeil(tiles, tile.rows));
  int64_t blocks = llvm::divideNearest(uint64_t(std::max(tiles, mostTiles)), uint64_t(mostTiles));
  double gemms =
      stepCycles({groups * tile.rows, columnVectors}, tile) * double(kPoints * (pairs + 4));
  int64_t transforms = tiles * (int64_t(divideCeil(pairs, target.floatLanes())) * kInputCycles +
                                columnVectors * kResultCycles) +
                       blocks * pairs * columnVectors * kWeightCycles;
  return {gemms + double(transforms),
          {.method = LoweringMethod::Winograd,
           .instruction = instruction.name,
           .tile = {tile.rows, tile.vectors * target.floatLanes()},
           .block = int64_t(divideCeil(groups, blocks)) * tile.rows,
           .outputTile = 2,
           .packing = PackFormat::Int8}};
}

std::pair<double, LoweringSpec> GemmCosts::priceRowWinograd(Tile tile) const {
  constexpr int64_t kFewestTiles = 36, kMostTiles = 144;
  // For one vector of one point, with its loads and stores; and for a tile's addresses and test.
  constexpr int64_t kInputCycles = 5, kWeightCycles = 4, kResultCycles = 4, kTileCycles = 100;
  RowTiling tiling(problem.result.getDefiningOp<ConvOp>());
  int64_t tiles = typical(tiling.tiles()), channels = *problem.depth.constant();
  int64_t otherTaps = *product(llvm::ArrayRef(problem.taps).drop_back()).constant();
  int64_t depth = otherTaps * channels;
  // Each block transforms all weights again, so it is as large as the L2 cache allows.
  int64_t tileBytes = tiling.points * (depth * kWordBytes + tile.vectors * target.vectorBytes);
  int64_t mostTiles = std::clamp(target.level2Bytes * 3 / 8 / tileBytes, kFewestTiles, kMostTiles);
  int64_t groups = divideCeil(tiles, tile.rows), blocks = divideCeil(tiles, mostTiles);
  double gemms = stepCycles({groups * tile.rows, columnVectors}, tile) *
                 double(tiling.points * (tiling.chunks * depth + 4));
  int64_t perTile = otherTaps * int64_t(divideCeil(channels, target.floatLanes())) * kInputCycles +
                    columnVectors * kResultCycles;
  int64_t transforms =
      tiles * (tiling.points * perTile + kTileCycles) +
      blocks * tiling.points * tiling.chunks * depth * columnVectors * kWeightCycles;
  // A point's weights and a block's inputs that leave the L2 cache cost more than they save.
  int64_t heldBytes = tiling.chunks * depth * tile.vectors * target.vectorBytes;
  return {
      (gemms + double(transforms)) * (heldBytes > target.level2Bytes / 2 ? 1.25 : 1),
      {.method = LoweringMethod::Winograd,
       .instruction = instruction.name,
       .tile = {tile.rows, tile.vectors * target.floatLanes()},
       .block = int64_t(divideCeil(rows.isConstant() ? groups : divideCeil(mostTiles, tile.rows),
                                   rows.isConstant() ? blocks : 1)) *
                tile.rows,
       .outputTile = RowTiling::kTile,
       .packing = PackFormat::F32}};
}

std::vector<std::optional<LoweringSpec>> GemmCosts::rankWinogradPlans() const {
  constexpr double kMultiplyAddsPerCycle = 2;
  constexpr int64_t kWidestPanel = 4;
  constexpr size_t kPlansPerOutputTile = 3;
  double direct = double(typical(problem.rows)) * double(columnVectors * depthWords);
  bool isAlongRows = !gemm.canUseWinograd();
  // The direct method in int8 also widens and splits its operands.
  constexpr double kIntegerOverhead = 1.25;
  std::vector<std::pair<double, std::optional<LoweringSpec>>> priced{
      {direct / kMultiplyAddsPerCycle * (problem.isInteger() ? kIntegerOverhead : 1),
       std::nullopt}};
  for (int64_t outputTile = isAlongRows ? 4 : 2; outputTile <= (problem.isInteger() ? 2 : 4);
       outputTile += 2) {
    std::vector<std::pair<double, LoweringSpec>> ofTile;
    for (int64_t width = 1; width <= std::min(columnVectors, kWidestPanel); ++width) {
      std::vector<std::pair<double, LoweringSpec>> ofWidth;
      for (Tile tile{1, width}; tile.rows <= kMostRows && fitsRegisters(tile); ++tile.rows)
        ofWidth.push_back(problem.isInteger() ? priceIntegerWinograd(tile)
                          : isAlongRows       ? priceRowWinograd(tile)
                                              : priceWinograd(outputTile, tile));
      if (!ofWidth.empty())
        ofTile.push_back(*llvm::min_element(ofWidth, llvm::less_first()));
    }
    llvm::stable_sort(ofTile, llvm::less_first());
    llvm::append_range(priced, llvm::ArrayRef(ofTile).take_front(kPlansPerOutputTile));
  }
  return cheapestFirst(priced, priced.size());
}

} // namespace tinsmith::cpu
