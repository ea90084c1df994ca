// Chooses the GEMMs that a matrix unit computes, and checks what has been chosen.
#include "SelectMatrixGemm.h"

#include "../Kernels/MatrixInstructions.h"

#include "tinsmith/Conversion/Kernels/Constraints.h"
#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

KernelOp kernelOfGemm(const Gemm &gemm) {
  return gemm.problem.result.getDefiningOp()->getParentOfType<KernelOp>();
}

PackFormat matrixPacking(const Gemm &gemm, const MatrixInstruction &instruction) {
  return gemm.weights ? instruction.twin().packing() : PackFormat::RunTime;
}

class MatrixSelector {
public:
  MatrixSelector(const Gemm &gemm, const Target &target, const MatrixInstruction &instruction,
                 const SelectOptions &options)
      : gemm(gemm), problem(gemm.problem), target(target), instruction(instruction),
        kernel(kernelOfGemm(gemm)), runs(Runs::of(gemm, instruction)),
        rows(isInChain(kernel) ? shapeOf(problem.result)[2] : problem.rows),
        sharesPanels(options.sharesWeights && gemm.weights && problem.taps.empty()) {}

  /// The estimates are rough, and cores may share a unit, so it has to win clearly.
  bool pays() const {
    constexpr double kLeastGain = 1.5;
    // Where the rows may be one, a version serves that. Otherwise they may as well be many.
    bool mayBeMany = sharesPanels || problem.mayHaveOneRow();
    int64_t count = std::max(typical(rows), mayBeMany ? kMatrixTile : 1);
    return kLeastGain * matrixCycles(count) < vectorCycles(count);
  }

  Selection run() const {
    if (gemm.weights && provablyAtMost(rows, 1))
      return {forOneRow()};
    Selection selection{{.method = LoweringMethod::MatrixGemm,
                         .instruction = instruction.name,
                         .tile = {kMatrixTile, kMatrixTile},
                         .block = blockRows(),
                         .packing = matrixPacking(gemm, instruction)}};
    if (!problem.mayHaveOneRow() || isInChain(kernel))
      return selection;
    if (gemm.weights)
      selection.version = {rows, 1, forOneRow()};
    else
      selection.version = selectGemm(gemm, target, {}).version;
    return selection;
  }

private:
  /// The rows and the columns that the table's cycles are for.
  static constexpr int64_t kSide = 16;

  int64_t typical(const Dim &dim) const { return std::max<int64_t>(typicalSize(dim, kernel), 1); }

  /// Of one batch item.
  double vectorCycles(int64_t rowCount) const {
    auto columns = int64_t(llvm::alignTo(typical(problem.columns), target.floatLanes()));
    return double(rowCount) * double(columns) / (kSide * kSide) * double(runs.stepsOfRow()) *
           instruction.vectorCycles;
  }

  double matrixCycles(int64_t rowCount) const {
    // A tile's way through memory to the epilogue; a run's address; and a vector of 16 steps.
    constexpr double kTileCycles = 48, kRunCycles = 4, kCopyCycles = 2;
    // Configuring the tiles, or for each panel a switch to streaming mode and back.
    constexpr double kStartCycles = 300;
    bool isAmx = instruction.unit == MatrixInstruction::Unit::Amx;
    auto tilesOf = [&](int64_t extent) {
      return double(llvm::alignTo(extent, isAmx ? kSide : kMatrixTile)) / kSide;
    };
    int64_t columns = typical(problem.columns);
    auto steps = double(llvm::alignTo(runs.stepsOfRow(), isAmx ? kSide : 1));
    double products =
        tilesOf(rowCount) * tilesOf(columns) * (steps * instruction.cycles + kTileCycles);
    double copies = double(rowCount) * double(runs.count()) *
                    (kRunCycles + kCopyCycles * double(llvm::divideCeil(runs.steps, kSide)));
    double starts = isAmx ? 1 : 1 + double(llvm::divideCeil(columns, kMatrixTile));
    return products + copies + starts * kStartCycles;
  }

  /// The block stays in the L2 cache, and the panels stream past it.
  int64_t blockRows() const {
    constexpr int64_t kFewestTiles = 2, kMostTiles = 8;
    int64_t tileBytes = 4 * runs.stepsOfRow() * kMatrixTile;
    int64_t tiles = std::clamp(target.level2Bytes / 2 / tileBytes, kFewestTiles, kMostTiles);
    // A panel that is packed at run time is packed again for each block.
    if (!gemm.weights)
      tiles = kMostTiles;
    if (std::optional<int64_t> count = rows.constant()) {
      int64_t all = llvm::divideCeil(*count, kMatrixTile);
      tiles = llvm::divideCeil(all, llvm::divideCeil(all, tiles));
    }
    return tiles * kMatrixTile;
  }

  /// It has the same panels, so that the weights are packed once.
  LoweringSpec forOneRow() const {
    return {.method = LoweringMethod::Gemm,
            .instruction = instruction.twinName,
            .tile = {1, kMatrixTile},
            .block = 1,
            .packing = matrixPacking(gemm, instruction)};
  }

  const Gemm &gemm;
  const Contraction &problem;
  const Target &target;
  const MatrixInstruction &instruction;
  KernelOp kernel;
  Runs runs;
  /// Those that are divided into blocks: all, or in a chain those of one row of the image.
  Dim rows;
  /// With other entry points, whose rows differ.
  bool sharesPanels;
};

/// The same layers are rounded as on vectors, so that variants agree.
bool mayRoundToBF16(const Gemm &gemm, const Target &target) {
  constexpr int64_t kFewestChannels = 16;
  return target.precision == Precision::BF16 &&
         provablyAtMost(kFewestChannels, gemm.problem.depth) && constantsFitF16(kernelOfGemm(gemm));
}

bool usesMatrixUnit(KernelOp kernel, const Target &target) {
  if (kernels::isEmpty(kernel) || fitsWindowKernel(kernel.getAnchor()))
    return false;
  std::optional<Gemm> gemm = Gemm::of(kernels::Accesses(kernel));
  return gemm && selectMatrixGemm(*gemm, target, {});
}

} // namespace

std::optional<Selection> selectMatrixGemm(const Gemm &gemm, const Target &target,
                                          const SelectOptions &options) {
  for (const MatrixInstruction &instruction : allMatrixInstructions()) {
    if (!instruction.existsOn(target) || !instruction.canCompute(gemm) ||
        (instruction.twin().lhs == NumberKind::BF16 && !mayRoundToBF16(gemm, target)))
      continue;
    if (MatrixSelector selector(gemm, target, instruction, options); selector.pays())
      return selector.run();
  }
  return std::nullopt;
}

void checkMatrixGemm(const Gemm &gemm, const Target &target, const LoweringSpec &lowering) {
  kernels::expectFields(lowering, {"instruction", "tile", "block", "packing"});
  SmallVector<StringRef> names;
  for (const MatrixInstruction &x : allMatrixInstructions())
    if (x.existsOn(target) && x.canCompute(gemm))
      names.push_back(x.name);
  expect(!names.empty(), "this variant for '", target.cpu,
         "' has no matrix instruction for these operands, or the left one is not contiguous along "
         "a static depth; take the method gemm");
  expect(llvm::is_contained(names, lowering.instruction), "on '", target.cpu,
         "', the matrix instructions for these operands are: ", llvm::join(names, ", "));
  expect(ArrayRef(lowering.tile) == ArrayRef({kMatrixTile, kMatrixTile}), "the tile must be [",
         kMatrixTile, ", ", kMatrixTile, "]");
  expect(lowering.block % kMatrixTile == 0, "the block must be a multiple of the tile's ",
         kMatrixTile, " rows");
  PackFormat packing = matrixPacking(gemm, *matrixInstructionNamed(lowering.instruction));
  expect(lowering.packing == packing, "the packing must be ", stringifyPackFormat(packing));
  expect(packing != PackFormat::BF16 || constantsFitF16(kernelOfGemm(gemm)),
         "16 bits cannot hold the weights");
}

std::vector<Target> variantsFor(ArrayRef<Target> targets, ArrayRef<KernelOp> kernels,
                                bool sharesWeights) {
  std::vector<Target> variants;
  for (auto [position, target] : llvm::enumerate(targets)) {
    Target plain = withoutMatrixUnit(target);
    if (plain.features == target.features) {
      variants.push_back(target);
      continue;
    }
    // Modules that share an artifact must have the same variants.
    bool needsUnit = sharesWeights || llvm::any_of(kernels, [&](KernelOp kernel) {
                       return usesMatrixUnit(kernel, target);
                     });
    if (needsUnit)
      variants.push_back(target);
    auto standsIn = [&](const Target &later) {
      bool runsThere = llvm::all_of(later.features, [&](StringRef x) { return plain.has(x); });
      return runsThere && (needsUnit || later.features == plain.features);
    };
    if (llvm::none_of(targets.drop_front(position + 1), standsIn))
      variants.push_back(plain);
  }
  return variants;
}

} // namespace tinsmith::cpu
