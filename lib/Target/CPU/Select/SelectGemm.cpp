// Chooses the method, the instruction, the tile and the packing of a matmul or a convolution.
#include "../Kernels/ExcessWeights.h"
#include "GemmCosts.h"
#include "Select.h"

#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Dialect/Tin/IR/Array.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

/// With fewer channels, rounding to 16 bits costs more than it gains.
constexpr int64_t kFewestChannelsToRound = 16;
/// For so few rows, storing dequantized weights in a panel costs more than it saves.
constexpr int64_t kMostRowsToDequantizeFor = 2;

class GemmSelector {
public:
  GemmSelector(const Gemm &gemm, const Target &target, const SelectOptions &options)
      : gemm(gemm), problem(gemm.problem), target(target), options(options),
        kernel(problem.result.getDefiningOp()->getParentOfType<KernelOp>()),
        rows(isInChain(kernel) ? shapeOf(problem.result)[2] : problem.rows),
        trial(options.tuning ? options.tuning->trial.value_or(0) : 0),
        narrowsWeights(target.precision != Precision::F32 && !problem.isInteger() && gemm.weights &&
                       constantsFitF16(kernel)),
        instruction(chooseInstruction()) {}

  Selection run() {
    if (std::optional<LoweringSpec> winograd = tryWinograd()) {
      selection.lowering = *winograd;
    } else if (provablyAtMost(rows, mostRowsToStream())) {
      selection.lowering = streaming(chooseTile(1));
    } else {
      selection.lowering = chooseTile(rows);
      if (problem.mayHaveOneRow() && !isInChain(kernel))
        selection.version = versionForFewRows();
    }
    return std::move(selection);
  }

private:
  const Instruction &chooseInstruction() const {
    NumberKind wanted = NumberKind::F32;
    if (narrowsWeights && provablyAtMost(kFewestChannelsToRound, problem.depth))
      wanted = target.precision == Precision::BF16  ? NumberKind::BF16
               : target.precision == Precision::F16 ? NumberKind::F16
                                                    : NumberKind::F32;
    auto bestOf = [&](NumberKind kind) {
      return bestInstruction(target, [&](const Instruction &x) {
        return gemm.canTake(x) && (x.isInteger() || x.lhs == kind) &&
               (x.m == 1 || !provablyBelow(rows, x.m));
      });
    };
    const Instruction *best = bestOf(wanted);
    if (best && (best->form == LhsForm::Paired || best->form == LhsForm::Split))
      if (const Instruction *bounded = boundedIfCheaper(*best))
        return *bounded;
    if (best && best->takesLane && paysToPackRows())
      if (const Instruction *packed = bestInstruction(target, [&](const Instruction &x) {
            return x.takesLane && x.copiesLhs() && gemm.canTake(x);
          }))
        return *packed;
    return best ? *best : *bestOf(NumberKind::F32);
  }

  /// In place, each panel shifts the rows again, and finds the address of each tap again.
  bool paysToPackRows() const {
    constexpr int64_t kFewestColumns = 48, kFewestColumnsWithTaps = 32;
    return provablyAtMost(product(problem.taps) == 1 ? kFewestColumns : kFewestColumnsWithTaps,
                          problem.columns);
  }

  /// In cycles for one step of one accumulator, as measured with AVX2.
  const Instruction *boundedIfCheaper(const Instruction &usual) const {
    constexpr double kPairedCycles = 1.6, kSplitCycles = 2.2, kBoundedCycles = 1.1;
    // An excess step has a broadcast for each accumulator, and each list may be mispredicted.
    constexpr double kExcessCycles = 1.2, kListCycles = 2;
    const Instruction *bounded = bestInstruction(target, [&](const Instruction &x) {
      return x.form == LhsForm::Bounded && gemm.canTake(x);
    });
    if (!bounded)
      return nullptr;
    Packing layout = gemm.weights->packing;
    layout.lanes = target.floatLanes();
    Array source = *Array::ofConstant(kernel->getOperand(gemm.weights->operand));
    double cycles = kBoundedCycles + kExcessCycles * shareOfExcessSteps(layout, source.bytes()) +
                    kListCycles / double(*problem.stepsPerTap().constant());
    return cycles < (usual.form == LhsForm::Paired ? kPairedCycles : kSplitCycles) ? bounded
                                                                                   : nullptr;
  }

  PackFormat packing() const {
    if (!gemm.weights)
      return PackFormat::RunTime;
    return narrowsWeights && target.precision != Precision::BF16 ? PackFormat::F16
                                                                 : instruction.packing();
  }

  /// Up to so many rows, the right operand is better read where it lies than packed at run time.
  int64_t mostRowsToStream() const {
    if (gemm.weights || !gemm.canStreamWeights())
      return -1;
    return gemm.hasQuantizedWeights() ? kMostRowsToDequantizeFor : 1;
  }

  LoweringSpec streaming(const LoweringSpec &oneRow) const {
    return {.method = LoweringMethod::Gemv,
            .instruction = instruction.name,
            .tile = oneRow.tile,
            .block = mostRowsToStream()};
  }

  std::optional<Selection::Version> versionForFewRows() const {
    if (mostRowsToStream() > 0)
      return {{rows, mostRowsToStream(), streaming(rankTiles(1).front())}};
    const LoweringSpec &general = selection.lowering;
    if (remainderTileRows(instruction, general.tile[0]) == instruction.m)
      return std::nullopt;
    // It has the same panels, so that the weights are stored once.
    return {{rows,
             instruction.m,
             {.method = LoweringMethod::Gemm,
              .instruction = instruction.name,
              .tile = {instruction.m, general.tile[1]},
              .block = instruction.m,
              .packing = general.packing}}};
  }

  std::vector<LoweringSpec> rankTiles(const Dim &rowCount) const {
    int64_t vectors = 0, lanes = target.floatLanes();
    if (options.sharesWeights && gemm.weights)
      vectors =
          GemmCosts(gemm, instruction, target, Dim::symbol("tin.rows")).rankTiles()[0].tile[1] /
          lanes;
    // Panels of whole strips, and on wide vectors enough of them to hide an accumulator's latency.
    if ((gemm.hasQuantizedWeights() && provablyAtMost(4 * kWeightStripWidth, problem.columns)) ||
        gemm.hasWeightsInStrips())
      vectors = lanes == kWeightStripWidth ? 4 : kWeightStripWidth / lanes;
    return GemmCosts(gemm, instruction, target, rowCount).rankTiles(vectors);
  }

  std::string nameOfTile(const LoweringSpec &spec) const {
    return llvm::formatv("{0}x{1}", spec.tile[0], spec.tile[1] / target.floatLanes());
  }

  LoweringSpec chooseTile(const Dim &rowCount) {
    std::vector<LoweringSpec> tiles = rankTiles(rowCount);
    auto names = llvm::map_to_vector(tiles, [&](const LoweringSpec &x) { return nameOfTile(x); });
    LoweringSpec chosen = tiles[choose("tile", names)];
    if (gemm.hasWeightsInStrips())
      chosen.prefetchWeights = false;
    else
      chosen.packing = packing();
    return chosen;
  }

  std::optional<LoweringSpec> tryWinograd() {
    // An instruction on four int8 does as much as Winograd's method does with pairs of int16.
    const Instruction *onPoints = &instruction;
    if (instruction.form == LhsForm::Paired || instruction.form == LhsForm::Bounded)
      onPoints =
          bestInstruction(target, [](const Instruction &x) { return x.lhs == NumberKind::S16; });
    else if (packing() != PackFormat::F32)
      return std::nullopt;
    if (!onPoints || !(gemm.canUseWinograd() || gemm.canUseRowWinograd()) ||
        kernels::isDisabled(kernel, kernels::Switch::Winograd))
      return std::nullopt;
    auto plans = GemmCosts(gemm, *onPoints, target, rows).rankWinogradPlans();
    auto names = llvm::map_to_vector(plans, [&](const std::optional<LoweringSpec> &x) {
      return x ? "winograd" + std::to_string(x->outputTile) + " " + nameOfTile(*x) : "direct";
    });
    return plans[choose("method", names)];
  }

  /// The position of the candidate to take. The first is the cost model's. The problem's text and
  /// the candidates' names are those of tuning files.
  size_t choose(StringRef subject, ArrayRef<std::string> candidates) {
    if (!options.tuning || candidates.size() == 1)
      return 0;
    std::string text =
        llvm::formatv("{0} of {1}, taps {2}, {3} to a word, {4} lanes", subject,
                      str(Shape{problem.batch, rows, problem.columns, problem.depth}),
                      str(problem.taps), instruction.k, target.floatLanes());
    size_t position = std::exchange(trial, trial / candidates.size()) % candidates.size();
    if (auto stored = options.tuning->choices.find(text); stored != options.tuning->choices.end())
      position = (llvm::find(candidates, stored->second) - candidates.begin()) % candidates.size();
    selection.decisions.emplace_back(text, candidates[position]);
    return position;
  }

  const Gemm &gemm;
  const Contraction &problem;
  const Target &target;
  const SelectOptions &options;
  KernelOp kernel;
  /// Those that are divided into tiles: all, or in a chain those of one row of the image.
  Dim rows;
  /// What is left of the tuning's number, after the choices so far.
  size_t trial;
  bool narrowsWeights;
  const Instruction &instruction;
  Selection selection;
};

} // namespace

const Instruction *bestInstruction(const Target &target,
                                   function_ref<bool(const Instruction &)> accepts) {
  for (const Instruction &instruction : allInstructions())
    if (instruction.existsOn(target) && accepts(instruction))
      return &instruction;
  return nullptr;
}

Selection selectGemm(const Gemm &gemm, const Target &target, const SelectOptions &options) {
  return GemmSelector(gemm, target, options).run();
}

} // namespace tinsmith::cpu
