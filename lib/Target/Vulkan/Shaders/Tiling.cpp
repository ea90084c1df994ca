// Lists a GEMM's tilings, and counts what a thread does in each.
#include "Tiling.h"

#include "CooperativeMatrices.h"
#include "Winograd.h"

#include "tinsmith/Dialect/Tin/IR/DimSizes.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;
using llvm::divideCeil;

namespace tinsmith::vulkan {
namespace {

constexpr int64_t kFewestThreads = 32;
/// More lines than this would take too many registers while they are on their way.
constexpr int64_t kMostStagedLines = 8;
/// Of a round, where the sum may have any length. That keeps its rounds few.
constexpr int64_t kFewestQuadsOfAnySum = 8;
/// So many workgroups fill any device without a split.
constexpr int64_t kEnoughWorkgroups = 256;
/// Threads that read the same vector of shared memory share the read, but a matrix's share none.
constexpr float kMatrixReadFactor = 2;
/// In instructions: of a thread's start, of a line's first address and of each later one, of a
/// round, and of the epilogue of a vector.
constexpr float kStartCost = 30, kLineCost = 10, kAddressCost = 2, kRoundCost = 6, kResultCost = 24;
/// The same for the two barriers of a staged round.
constexpr float kBarriersCost = 20;
/// The same for a line that may lie in the padding.
constexpr float kPaddingCost = 7;
/// The same for finding its tap, in a round where that is not the same for all threads.
constexpr float kTapCost = 30;
/// The words that a thread holds besides those that are counted.
constexpr int64_t kOtherRegisters = 20;

/// The sizes of a GEMM, and what its operands are like.
struct GemmSizes {
  Extent batch, rows, vectors;
  int64_t quads = 1;
  /// The words that are loaded for a quad of either operand, and the instructions that prepare it.
  float words = kLanes, preparation = 0;
  /// Of one tap, if there are several.
  int64_t quadsOfTap = 0;
  bool isPadded = false, isInteger = false, hasLeftMatrices = false;
};

float wordsOfQuad(const ShaderBuilder &builder, const Contraction &problem) {
  bool loadsHalves = builder.variant.f16Storage && !problem.isInteger();
  return loadsHalves ? kLanes / 2 : kLanes;
}

int64_t workgroupsOf(const GemmSizes &sizes, const Tiling &tile) {
  // Typical sizes may be too large to run, but must not overflow.
  double groups = double(sizes.batch.typical) *
                  double(divideCeil(sizes.rows.typical, tile.rows())) *
                  double(divideCeil(sizes.vectors.typical, tile.vectors())) * double(tile.splits);
  return int64_t(std::min<double>(groups, INT32_MAX));
}

int64_t roundsOf(const GemmSizes &sizes, const Tiling &tile) {
  return divideCeil(sizes.quads, tile.quadsPerRound() * tile.splits);
}

std::pair<int64_t, int64_t> linesOf(const Tiling &tile) {
  if (!tile.isStaged)
    return {tile.tall, kLanes * tile.wide};
  return {tile.loadsLeftMatrices ? 0
                                 : divideCeil(tile.rows() * tile.quadsPerRound(), tile.threads()),
          divideCeil(kLanes * tile.vectors() * tile.quadsPerRound(), tile.threads())};
}

int64_t registersOf(const GemmSizes &sizes, const Tiling &tile) {
  auto [left, right] = linesOf(tile);
  int64_t addresses = left * (1 + sizes.isPadded) + right;
  int64_t sums = tile.tall * tile.wide * tile.form.rows() * tile.form.vectors() * kLanes /
                 tile.form.threadsPerWorker();
  int64_t operands = kLanes * (kLanes * tile.wide + (tile.isStaged ? 2 : tile.tall));
  // Some devices hold each operand twice, in the two halves of a subgroup.
  if (const std::optional<Matrices> &shape = tile.form.matrices)
    operands =
        (tile.tall * shape->rows + tile.wide * shape->columns) * shape->depth / shape->subgroup;
  // Those of two rounds, in halves.
  if (tile.loadsLeftMatrices)
    operands +=
        2 * tile.tall * tile.form.rows() * kLanes * tile.quads / tile.form.threadsPerWorker();
  // Intel's compiler gives a half a whole register. All start on a round's later quads early.
  int64_t ahead = kLanes * ((tile.isStaged ? left + right : 0) + tile.quads - 1);
  // Integers also sum their columns, for the zero point.
  sums += sizes.isInteger ? kLanes * tile.wide : 0;
  return sums + operands + ahead + addresses + kOtherRegisters;
}

Specialization::Step multiplyingStep(const GemmSizes &sizes, const Tiling &tile) {
  auto [left, right] = linesOf(tile);
  auto lines = float(left + right), rounds = float(roundsOf(sizes, tile));
  float vectors = float(tile.tall * tile.wide * tile.form.rows() * tile.form.vectors()) /
                  float(tile.form.threadsPerWorker());
  float products = vectors * kLanes * kLanes * float(tile.quads);
  float reads = tile.isStaged ? kLanes * float(tile.quads * (tile.tall + kLanes * tile.wide)) : 0;
  float ownLines = 0;
  if (const std::optional<Matrices> &shape = tile.form.matrices) {
    products /= kMatrixRate;
    reads = kMatrixReadFactor * float(kLanes * tile.quads * tile.wide * shape->columns) /
            float(shape->subgroup);
    float ofLeft = float(tile.quads * tile.tall * shape->rows) / float(shape->subgroup);
    if (tile.loadsLeftMatrices)
      ownLines = ofLeft;
    else
      reads += kMatrixReadFactor * kLanes * ofLeft;
  }
  float shared = tile.isStaged ? reads + lines * kLanes / float(tile.form.elementsPerVector()) : 0;
  float round = products + shared / kLanes + kRoundCost + (tile.isStaged ? kBarriersCost : 0) +
                (lines + ownLines) * (1 + kAddressCost + sizes.preparation) +
                (sizes.isPadded ? kPaddingCost * float(left) : 0) +
                (sizes.quadsOfTap % tile.quadsPerRound() != 0 ? kTapCost : 0);
  float results = vectors / float(tile.slices);
  float passes = tile.sumsThroughMemory()
                     ? float(tile.tall * tile.wide) / float(tile.accumulatorsPerPass())
                     : 0;
  // A pass that has too few results for its threads leaves some idle.
  float epilogues = passes > 0 ? passes * std::ceil(results / passes) : results;
  // A staged round's loads are on their way during the round before it. Any other waits for its
  // own, and longer for many, as they lie in different cache lines.
  constexpr float kBarrierWait = 0.2F, kStagedWait = 0.5F, kWaitForLine = 0.125F,
                  kEpilogueWait = 0.25F;
  float wait = tile.isStaged ? kStagedWait : 1 + kWaitForLine * lines;
  return {countOf({{sizes.batch, 1}, {sizes.rows, tile.rows()}, {sizes.vectors, tile.vectors()}},
                  tile.splits),
          kStartCost + kLineCost * lines + rounds * round + epilogues * kResultCost +
              (passes > 0 ? (2 + kLanes) * vectors : 0),
          rounds * shared + (passes > 0 ? 2 * kLanes * vectors : 0),
          rounds * (lines + ownLines) * sizes.words + results * kLanes,
          2 + rounds * wait + passes * kBarrierWait + (passes > 0 ? epilogues * kEpilogueWait : 0)};
}

Specialization describe(const GemmSizes &sizes, const Tiling &tile) {
  Specialization choice{
      .flags = uint16_t(tile.loadsLeftMatrices ? Specialization::needsWholeTensors : 0),
      .sharedBytes = uint32_t(tile.sharedBytes()),
      .registers = uint32_t(registersOf(sizes, tile)),
      .steps = {multiplyingStep(sizes, tile)}};
  if (tile.splits > 1) {
    auto ofResults = [&](int64_t factor, int64_t divisor) {
      return countOf({{sizes.batch, 1}, {sizes.rows, 1}, {sizes.vectors, 1}}, factor, divisor);
    };
    auto parts = float(tile.splits);
    choice.scratchBytes = ofResults(16 * tile.splits, 1);
    choice.steps[1] = {ofResults(1, tile.threads()), kStartCost + kResultCost + kLanes * parts, 0,
                       kLanes * (parts + 1), 2};
  }
  return choice;
}

/// Calls `visit` with each shape of tile and workgroup that is not far larger than the result.
void forEachShape(const GemmSizes &sizes, const GemmForm &form, function_ref<void(Tiling)> visit) {
  // Seven rows divide the images of most networks.
  const SmallVector<int64_t> talls =
      form.matrices ? SmallVector<int64_t>{1, 2, 4} : SmallVector<int64_t>{1, 2, 4, 7, 8, 16};
  for (int64_t tall : talls)
    for (int64_t wide : {1, 2, 4})
      for (int64_t down : {1, 2, 4, 8, 16, 32})
        for (int64_t across : {1, 2, 4, 8, 16, 32}) {
          Tiling tile{{form, tall, wide, down, across, 1, 1}};
          bool isTooTall = tall * down > 1 && tile.rows() >= 2 * sizes.rows.largest;
          bool isTooWide = wide * across > 1 && tile.vectors() >= 2 * sizes.vectors.largest;
          // However small the result is, one shape has enough threads.
          bool isSmallest = tall == 1 && wide == 1 && down == 1;
          for (; (isSmallest || !(isTooTall || isTooWide)) &&
                 tile.threads() <= kLargeWorkgroups.mostThreads() && tile.slices <= kFewestThreads;
               tile.slices *= 2)
            if (tile.threads() >= kFewestThreads)
              visit(tile);
        }
}

void addTilings(const GemmSizes &sizes, const GemmForm &form, bool hasFixedDepth, bool maySplit,
                function_ref<void(const Tiling &, Specialization)> add) {
  auto addSplits = [&](Tiling tile) {
    if (!tile.isPossible() || tile.sharedBytes() > kLargeWorkgroups.sharedBytes() ||
        (!hasFixedDepth && tile.quadsPerRound() < kFewestQuadsOfAnySum))
      return;
    if (!form.matrices && tile.sharedBytes() > kSharedBytesOfThread * tile.threads())
      return;
    bool isAsDeepAsCanBe = tile.workers() == tile.slices;
    do {
      if (roundsOf(sizes, tile) <= kMostRounds || isAsDeepAsCanBe)
        add(tile, describe(sizes, tile));
      tile.splits *= 2;
    } while (maySplit && workgroupsOf(sizes, tile) <= 2 * kEnoughWorkgroups &&
             sizes.quads >= 2 * tile.splits * tile.quadsPerRound());
  };
  forEachShape(sizes, form, [&](Tiling tile) {
    int64_t fewest = form.matrices ? std::max<int64_t>(form.matrices->depth / kLanes, 2) : 1;
    for (tile.quads = fewest; tile.quads <= 4 * fewest; tile.quads *= 2) {
      addSplits(tile);
      Tiling direct = tile;
      direct.loadsLeftMatrices = true;
      if (sizes.hasLeftMatrices && tile.tall * tile.quads <= kMostLines * form.quadsPerStep())
        addSplits(direct);
    }
    tile.quads = 1;
    tile.isStaged = false;
    addSplits(tile);
  });
}

} // namespace

GemmForm GemmForm::of(const Accesses &accesses, const Contraction &problem, StringRef instruction,
                      const Variant &variant) {
  GemmForm form;
  if (instruction == kCooperativeMatrix)
    form.matrices = variant.matrices;
  if (problem.isInteger())
    return form;
  Dim quad = indexVariable("quad", max(quadsPerTap(problem), 2)), term = indexVariable("k", kLanes);
  Dim column = indexVariable("column", problem.columns);
  Shape index = problem.rhsIndex(0, Shape(problem.taps.size(), 0), quad * kLanes + term, column);
  accesses.forEachRead(problem.rhs, index, [&](const Element &read) {
    std::optional<Accesses::Address> address = accesses.addressOf(read.tensor, read.index);
    if (address && strideAlong(address->position, term) == Dim(1) &&
        strideAlong(address->position, column) != Dim(1))
      form.rhsOrder =
          strideAlong(address->position, quad) == Dim(kLanes) ? Order::Columns : Order::Quads;
  });
  return form;
}

int64_t Tiling::stagedLength() const {
  if (!isStaged)
    return 0;
  int64_t left = loadsLeftMatrices ? 0 : rows(),
          stride = std::max<int64_t>(threads() / quadsPerRound(), 1);
  bool hasSpares = left % stride != 0 || kLanes * vectors() % stride != 0;
  return left * lhsStride() + rhsLines() * rhsStride() + (hasSpares ? threads() : 0);
}

/// As many as fit where the tiles were, and more while some threads would have no result.
int64_t Tiling::accumulatorsPerPass() const {
  int64_t ample = std::min(kSharedBytesOfThread * threads(), kLargeWorkgroups.sharedBytes()) *
                  form.elementsPerVector() / 16;
  int64_t best = 1;
  for (int64_t count = 2; sumsThroughMemory() && count <= tall * wide; ++count) {
    bool leavesIdle = best * form.rows() * form.vectors() < slices * form.threadsPerWorker();
    if (tall * wide % count == 0 &&
        count * lengthOfSums() <= std::max(stagedLength(), leavesIdle ? ample : 0))
      best = count;
  }
  return best;
}

bool Tiling::isPossible() const {
  auto [left, right] = linesOf(*this);
  bool fitsMatrices =
      !form.matrices || (isStaged && quads % 2 == 0 && kLanes * quads % form.matrices->depth == 0);
  return llvm::isPowerOf2_64(wide * workers() * quads) && quadsPerRound() <= threads() &&
         tall * wide <= kMostAccumulators && tall <= kMostLines && kLanes * wide <= kMostLines &&
         (!isStaged || std::max(left, right) <= kMostStagedLines) && fitsMatrices;
}

std::optional<Tiling> Tiling::of(const LoweringSpec &lowering, const GemmForm &form) {
  ArrayRef<int64_t> tile = lowering.tile, workers = lowering.workgroup;
  int64_t columns = kLanes * form.vectors();
  if (tile[0] % form.rows() != 0 || tile[1] % columns != 0 || tile[2] % kLanes != 0)
    return std::nullopt;
  return Tiling{{form, tile[0] / form.rows(), tile[1] / columns, workers[0], workers[1], workers[2],
                 tile[2] / kLanes}};
}

bool hasTilings(const Matrices &shape) {
  bool isFound = false;
  addTilings({}, {shape}, /*hasFixedDepth=*/false, /*maySplit=*/false,
             [&](const Tiling &tile, const Specialization &) {
               isFound |= tile.threads() <= Variant().mostThreads() &&
                          tile.sharedBytes() <= Variant().sharedBytes();
             });
  return isFound;
}

Choices<Tiling> tilingsOf(const ShaderBuilder &builder, const Contraction &problem,
                          const LoweringSpec &lowering) {
  GemmForm form = GemmForm::of(builder.emitter, problem, lowering.instruction, builder.variant);
  Dim quads = product(problem.taps) * quadsPerTap(problem);
  Choices<Tiling> choices(builder.kernel);
  GemmSizes sizes{choices.extent(problem.batch),
                  lowering.block == 1 ? choices.extent(problem.rows, 1)
                                      : choices.adaptingExtent(problem.rows, lowering.block),
                  choices.extent(ceilDiv(problem.columns, kLanes)),
                  std::clamp<int64_t>(typicalSize(quads, builder.kernel), 1, INT32_MAX),
                  wordsOfQuad(builder, problem)};
  sizes.hasLeftMatrices =
      form.matrices && LeftMatrices::of(builder.emitter, problem, *form.matrices);
  sizes.isInteger = problem.isInteger();
  sizes.quadsOfTap =
      product(problem.taps) == 1 ? 0 : typicalSize(quadsPerTap(problem), builder.kernel);
  sizes.isPadded = !problem.paddedAxes().empty();
  // Halves are widened, by their bits if the device cannot be trusted with that.
  constexpr float kWideningByBits = 24;
  if (sizes.words < kLanes && !form.matrices)
    sizes.preparation = builder.variant.f16Controls ? kLanes : kWideningByBits;

  auto add = [&](const Tiling &tile, const Specialization &choice) {
    choices.add(tile, tile.threads(), choice);
  };
  if (!lowering.tile.empty()) {
    Tiling tile = *Tiling::of(lowering, form);
    add(tile, describe(sizes, tile));
    return choices;
  }

  // A sum of any length needs the status word, to report that it was cut short.
  bool hasSteps = quads.isConstant() && mayHaveSteps(builder.kernel);
  if (lowering.outputTile && hasSteps) {
    WinogradSizes points(problem);
    Extent tiles = choices.adaptingExtent(points.tiles);
    addTilings({{kWinogradPoints}, tiles, {points.outputVectors}, points.inputVectors}, {},
               /*hasFixedDepth=*/true, /*maySplit=*/false,
               [&](Tiling tile, const Specialization &choice) {
                 tile.isWinograd = true;
                 add(tile, points.withTransforms(choice, tiles, tile.threads()));
               });
  }
  addTilings(sizes, form, quads.isConstant(), hasSteps, add);
  choices.keepShortlist(double(sizes.batch.typical) * double(sizes.rows.typical) *
                        double(sizes.vectors.typical) * double(sizes.quads) * kLanes * kLanes);
  return choices;
}

} // namespace tinsmith::vulkan
