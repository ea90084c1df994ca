// The cost model that sizes a GEMM's register tile and cache blocks for a processor.
#pragma once

#include "../Kernels/Gemm.h"

#include "tinsmith/Dialect/Tin/IR/Codegen.h"

namespace tinsmith::cpu {

/// The vector registers that a tile takes.
int64_t registersOfTile(const Gemm &gemm, const Instruction &instruction, int64_t rows,
                        int64_t vectors);

/// Each list comes best first.
class GemmCosts {
public:
  /// `rows` are those that are divided into tiles.
  GemmCosts(const Gemm &gemm, const Instruction &instruction, const Target &target, tin::Dim rows);

  /// The best tile of each width; or unless `onlyVectors` is 0, of that width. The packing is left
  /// to choose.
  std::vector<tin::LoweringSpec> rankTiles(int64_t onlyVectors = 0) const;
  /// The direct convolution is among them, as an absent one.
  std::vector<std::optional<tin::LoweringSpec>> rankWinogradPlans() const;

private:
  struct Tile {
    int64_t rows, vectors;
  };

  int64_t typical(const tin::Dim &dim) const;
  bool fitsRegisters(Tile tile) const;
  /// Of one step, for a result of so many rows and vectors.
  double stepCycles(Tile whole, Tile tile) const;
  int64_t mostTileRows(int64_t rowCount) const;
  int64_t kBlocksFor(int64_t vectors) const;
  tin::LoweringSpec withBlocks(Tile tile) const;
  /// In cycles.
  std::pair<double, tin::LoweringSpec> priceWinograd(int64_t outputTile, Tile tile) const;
  std::pair<double, tin::LoweringSpec> priceIntegerWinograd(Tile tile) const;
  std::pair<double, tin::LoweringSpec> priceRowWinograd(Tile tile) const;

  const Gemm &gemm;
  Contraction problem;
  const Instruction &instruction;
  const Target &target;
  tin::Dim rows;
  /// Typical sizes: of the sum in 32-bit words, of the columns in vectors, and of the result.
  int64_t depthWords, columnVectors;
  llvm::SmallVector<int64_t> resultShape;
};

} // namespace tinsmith::cpu
