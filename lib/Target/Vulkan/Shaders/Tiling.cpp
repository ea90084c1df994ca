// Sizes a contraction's tile for a group of threads.
//
// The model is a mid-sized GPU. A round costs its instructions, spread over the chip's lanes, but
// never less than a load from memory takes. So small problems get small tiles and split sums.
#include "Tiling.h"

#include "llvm/Support/MathExtras.h"

using llvm::divideCeil;
using tinsmith::kernels::Contraction;
using tinsmith::tin::estimate;

namespace tinsmith::vulkan {
namespace {

constexpr double kLanesOfChip = 4096, kMemoryLatency = 400;
/// In cycles of one lane.
constexpr double kGlobalLoad = 24, kSharedLoad = 4, kBarriers = 40, kStore = 40;
/// The multiply-adds that a lane's share of a matrix unit does in a cycle.
constexpr double kMatrixRate = 8;

int64_t sharedBytes(const Tiling &tile, bool inHalves) {
  int64_t vectors = tile.rows() * tile.lhsStride() + 4 * tile.quadsPerRound() * tile.rhsStride();
  return vectors * (inHalves ? 8 : 16) +
         (tile.sumsThroughMemory() ? 4 * tile.slices * tile.rows() * tile.columns() : 0);
}

double cycles(const Contraction &problem, const Tiling &tile) {
  auto count = [](const tin::Dim &dim) { return std::max<int64_t>(estimate(dim), 1); };
  double groups = count(problem.batch) * divideCeil(count(problem.rows), tile.rows()) *
                  divideCeil(count(problem.columns), tile.columns());
  double rounds =
      divideCeil(count(tin::product(problem.taps) * quadsPerTap(problem)), tile.quadsPerRound());
  double products =
      4.0 * tile.workerRows * tile.workerColumns / (tile.usesMatrices() ? kMatrixRate : 1);
  double work = tile.quads * (products + kSharedLoad * (tile.workerRows + tile.workerColumns)) /
                tile.threadsPerWorker;
  int64_t loads = divideCeil(tile.quadsPerRound() * tile.rows(), tile.threads()) +
                  divideCeil(tile.quadsPerRound() * tile.columns(), tile.threads());
  double waves = std::max(1.0, groups * tile.threads() / kLanesOfChip);
  double round = std::max(kMemoryLatency, (work + kGlobalLoad * loads + kBarriers) * waves);
  double results = divideCeil(tile.rows() * tile.columns() / 4, tile.threads());
  return rounds * round + waves * results * (kStore + 2 * kSharedLoad * tile.slices);
}

std::vector<Tiling> candidates(const Variant &variant, bool inHalves) {
  std::vector<Tiling> tiles;
  for (int64_t down : {1, 2, 4, 8, 16})
    for (int64_t across : {1, 2, 4, 8, 16})
      for (int64_t slices : {1, 2, 4, 8, 16, 32}) {
        int64_t workers = down * across * slices;
        for (int64_t rows : {1, 2, 4, 8})
          for (int64_t quads : {1, 2, 4})
            if (workers >= 64 && across >= 2)
              tiles.push_back({rows, 4, down, across, slices, quads});
        if (!inHalves || !variant.matrices || workers != 4)
          continue;
        const Matrices &shape = *variant.matrices;
        for (int64_t tall : {1, 2, 4})
          for (int64_t wide : {1, 2})
            tiles.push_back({tall * shape.rows, wide * shape.columns, down, across, slices,
                             shape.depth / 2, shape.subgroup});
      }
  return tiles;
}

} // namespace

tin::Dim quadsPerTap(const Contraction &problem) { return ceilDiv(problem.wordsPerTap(), 4); }

Tiling chooseTiling(const Contraction &problem, const Variant &variant, bool inHalves) {
  std::vector<Tiling> tiles = candidates(variant, inHalves);
  llvm::erase_if(tiles, [&](const Tiling &tile) {
    return tile.threads() > variant.mostThreads() ||
           sharedBytes(tile, inHalves) > variant.sharedBytes();
  });
  // Matrices win wherever one of them can be half filled.
  bool wantsMatrices = variant.matrices && 2 * estimate(problem.rows) >= variant.matrices->rows;
  auto rank = [&](const Tiling &tile) {
    return std::pair(tile.usesMatrices() != wantsMatrices, cycles(problem, tile));
  };
  return *llvm::min_element(tiles,
                            [&](const Tiling &a, const Tiling &b) { return rank(a) < rank(b); });
}

} // namespace tinsmith::vulkan
