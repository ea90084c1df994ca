// Sizes a GEMM's tile for a workgroup.
//
// The model is a mid-sized GPU. A round costs its instructions, spread over the chip's lanes, but
// never less than a load from memory takes. So small problems get small tiles and split sums.
#include "Select.h"

#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

#include "llvm/Support/MathExtras.h"

using llvm::divideCeil;
using tinsmith::kernels::Contraction;

namespace tinsmith::vulkan {
namespace {

constexpr double kLanesOfChip = 4096, kMemoryLatency = 400;
/// In cycles of one lane.
constexpr double kGlobalLoad = 24, kSharedLoad = 4, kBarriers = 40, kStore = 40;
/// The multiply-adds that a lane's share of a matrix unit does in a cycle.
constexpr double kMatrixRate = 8;

int64_t sharedBytes(const Tiling &tile, bool inF16) {
  int64_t vectors = tile.rows() * tile.lhsStride() + 4 * tile.quadsPerRound() * tile.rhsStride();
  return vectors * (inF16 ? 8 : 16) +
         (tile.sumsThroughMemory() ? 4 * tile.slices * tile.rows() * tile.columns() : 0);
}

/// The typical sizes of a GEMM. The sum counts quads.
struct GemmSizes {
  int64_t batch, rows, columns, quads;
};

double cycles(const GemmSizes &sizes, const Tiling &tile) {
  double workgroups = double(sizes.batch) * double(divideCeil(sizes.rows, tile.rows())) *
                      double(divideCeil(sizes.columns, tile.columns()));
  double rounds = divideCeil(sizes.quads, tile.quadsPerRound());
  double multiplyAdds =
      4.0 * tile.workerRows * tile.workerColumns / (tile.usesMatrices() ? kMatrixRate : 1);
  double work = tile.quads * (multiplyAdds + kSharedLoad * (tile.workerRows + tile.workerColumns)) /
                tile.threadsPerWorker;
  int64_t loads = divideCeil(tile.quadsPerRound() * tile.rows(), tile.threads()) +
                  divideCeil(tile.quadsPerRound() * tile.columns(), tile.threads());
  double waves = std::max(1.0, workgroups * tile.threads() / kLanesOfChip);
  double round = std::max(kMemoryLatency, (work + kGlobalLoad * loads + kBarriers) * waves);
  double results = divideCeil(tile.rows() * tile.columns() / 4, tile.threads());
  return rounds * round + waves * results * (kStore + 2 * kSharedLoad * tile.slices);
}

} // namespace

llvm::SmallVector<llvm::StringRef> instructionsFor(const Contraction &problem,
                                                   const Variant &variant) {
  if (problem.isInteger())
    return variant.dotProducts ? llvm::SmallVector<llvm::StringRef>{kSuDot, kMulInt8}
                               : llvm::SmallVector<llvm::StringRef>{kMulInt8};
  // Only a matrix unit or an f16 with controls is trusted to keep small products.
  bool mayRound = problem.result.getDefiningOp()->getParentOp()->hasAttr(kMultipliesF16);
  llvm::SmallVector<llvm::StringRef> names;
  if (mayRound && variant.matrices)
    names.push_back(kCooperativeMatrix);
  if (mayRound && variant.f16Controls)
    names.push_back(kFmaF16);
  names.push_back(kFma);
  return names;
}

std::vector<Tiling> tilingsFor(llvm::StringRef instruction, const Variant &variant) {
  constexpr int64_t kFewestThreads = 64, kSubgroupsPerWorkgroup = 4;
  bool usesMatrices = instruction == kCooperativeMatrix;
  std::vector<Tiling> tiles;
  for (int64_t down : {1, 2, 4, 8, 16})
    for (int64_t across : {1, 2, 4, 8, 16})
      for (int64_t slices : {1, 2, 4, 8, 16, 32}) {
        int64_t workers = down * across * slices;
        if (!usesMatrices && workers >= kFewestThreads && across >= 2)
          for (int64_t rows : {1, 2, 4, 8})
            for (int64_t quads : {1, 2, 4})
              tiles.push_back({rows, 4, down, across, slices, quads});
        if (!usesMatrices || workers != kSubgroupsPerWorkgroup)
          continue;
        const Matrices &shape = *variant.matrices;
        for (int64_t tall : {1, 2, 4})
          for (int64_t wide : {1, 2})
            tiles.push_back({tall * shape.rows, wide * shape.columns, down, across, slices,
                             shape.depth / 2, shape.subgroup});
      }
  llvm::erase_if(tiles, [&](const Tiling &tile) {
    return tile.threads() > variant.mostThreads() ||
           sharedBytes(tile, roundsToF16(instruction)) > variant.sharedBytes();
  });
  return tiles;
}

LoweringSpec chooseGemm(const Contraction &problem, int64_t rows, const Variant &variant) {
  auto count = [&](const Dim &dim) {
    return std::max<int64_t>(typicalSize(dim, problem.result.getDefiningOp()), 1);
  };
  GemmSizes sizes{count(problem.batch), count(rows), count(problem.columns),
                  count(tin::product(problem.taps) * quadsPerTap(problem))};
  llvm::SmallVector<llvm::StringRef> instructions = instructionsFor(problem, variant);
  // Matrices win wherever one of them can be half filled.
  llvm::erase_if(instructions, [&](llvm::StringRef name) {
    return name == kCooperativeMatrix &&
           (2 * rows < variant.matrices->rows || tilingsFor(name, variant).empty());
  });
  std::vector<Tiling> tiles = tilingsFor(instructions.front(), variant);
  auto isCheaper = [&](const Tiling &a, const Tiling &b) {
    return cycles(sizes, a) < cycles(sizes, b);
  };
  return llvm::min_element(tiles, isCheaper)->toLowering(instructions.front());
}

} // namespace tinsmith::vulkan
