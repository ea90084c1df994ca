// Chooses a kernel's method, and the sizes of all methods but the GEMMs.
#include "Select.h"
#include "../Kernels/DotGemm.h"

#include "../Kernels/Narrowing.h"
#include "../Kernels/Transposition.h"
#include "../Kernels/Traversal.h"
#include "SelectMatrixGemm.h"
#include "SelectTrees.h"

#include "tinsmith/Conversion/Kernels/Constraints.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// An axis shorter than this wastes most of a vector.
constexpr int64_t kShortestRun = 4;
/// A reduction takes so many vectors at once, since each addition waits for the one before it.
constexpr int64_t kMostVectorsInFlight = 4;
/// Top-k tests so many vectors at once. One candidate among them sends all through scalar code.
constexpr int64_t kTopKVectors = 2;
/// Enough independent accumulators to keep two multiply-add units of latency 4 busy.
constexpr int64_t kWidestWindowTile = 8;
/// Beside three weights and an input, as many as a Cortex-M has registers for.
constexpr int64_t kWindowTileOfMicrocontrollers = 3;

class MethodSelector {
public:
  MethodSelector(KernelOp kernel, const Target &target)
      : kernel(kernel), anchor(kernel.getAnchor()), accesses(kernel), target(target),
        lanes(target.floatLanes()) {}

  Selection run(const SelectOptions &options) const {
    if (isEmpty(kernel))
      return {};
    LoweringMethod only = onlyMethodFor(anchor);
    if (only == LoweringMethod::Normalization)
      return {normalization()};
    if (only == LoweringMethod::BlockGemm)
      return selectBlockGemm(cast<BlockMatMulOp>(anchor), target);
    if (only == LoweringMethod::Trees)
      return {selectTrees(anchor, target)};
    if (only == LoweringMethod::Sort && options.tuned && takesFewOfRow())
      return {{.method = LoweringMethod::TopK, .tile = {kTopKVectors * lanes}}};
    if (only != LoweringMethod::Generic)
      return {{only}};
    if (!options.tuned)
      return {generic()};
    if (auto op = dyn_cast_if_present<AttentionOp>(anchor); op && fitsAttentionKernel(op))
      return selectAttention(accesses, target);
    if (fitsWindowKernel(anchor))
      return {window()};
    if (std::optional<Gemm> gemm = Gemm::of(accesses)) {
      for (const DotInstruction &best : DotInstruction::allOn(target))
        if (fitsDotGemm(*gemm))
          return {{.method = LoweringMethod::DotGemm,
                   .instruction = best.name,
                   .tile = {best.rows, best.columns}}};
      if (std::optional<LoweringSpec> narrowGroups = grouped(*gemm))
        return {*narrowGroups};
      std::optional<Selection> matrix = selectMatrixGemm(*gemm, target, options);
      return matrix ? *matrix : selectGemm(*gemm, target, options);
    }
    std::optional<LoweringSpec> special = !anchor                    ? transposition()
                                          : isa<ArgReduceOp>(anchor) ? rowSearch()
                                                                     : rowReduction();
    return {special ? *special : generic()};
  }

private:
  int64_t typical(const Dim &dim) const { return typicalSize(dim, kernel); }

  /// Of a sort. Where the sizes are dynamic, selecting is never much slower, and may be far faster.
  bool takesFewOfRow() const {
    Dim length = shapeOf(anchor->getOperand(0)).back();
    return !provablyAtMost(length, 2 * shapeOf(anchor->getResult(0)).back()) &&
           !provablyAtMost(length, kTopKVectors * lanes);
  }

  /// The lanes for a row of the anchor's input from an axis on.
  int64_t rowLanes(int64_t firstAxis) const {
    return lanesFor(product(ArrayRef<Dim>(shapeOf(anchor->getOperand(0))).drop_front(firstAxis)));
  }

  int64_t lanesFor(const Dim &length) const {
    return lanes * std::clamp<int64_t>(llvm::bit_floor<uint64_t>(typical(length) / (4 * lanes)), 1,
                                       kMostVectorsInFlight);
  }

  /// Of the reads of the anchor's input, along a run of its axes.
  Spacing inputSpacing(const Traversal &run) const {
    Dim step = indexVariable("run", run.runLength());
    return spacingOfReads(
        accesses, {anchor->getOperand(0), run.index(indexVariables(run.outerShape()), step)}, step);
  }

  /// The same for the stores of a result that has the input's shape.
  Spacing resultSpacing(const Traversal &run) const {
    Dim step = indexVariable("run", run.runLength());
    Shape index = run.index(indexVariables(run.outerShape()), step);
    return spacingOf(accesses.resultPosition(anchor->getResult(0), index), step);
  }

  /// The axes along which each lane should have a row of its own: where the rows are columns in
  /// memory, or so short that most lanes would be idle.
  std::optional<Traversal> runAcrossRows(size_t axis) const {
    Shape shape = shapeOf(anchor->getOperand(0));
    auto spacing = [&](const Traversal &run) {
      return std::max(inputSpacing(run), resultSpacing(run));
    };
    Traversal row{shape, axis, shape.size()};
    bool isShort = provablyAtMost(row.runLength(), kShortestRun);
    if (!isShort && spacing(row) <= Spacing::Consecutive)
      return std::nullopt;
    for (Spacing wanted : {Spacing::Consecutive, Spacing::Strided})
      for (size_t end = axis; end > 0 && (isShort || wanted == Spacing::Consecutive); --end) {
        Traversal run{shape, end - 1, end};
        while (run.runBegin > 0 && spacing({shape, run.runBegin - 1, end}) <= wanted)
          --run.runBegin;
        if (spacing(run) == wanted && typical(run.runLength()) >= lanes / 2)
          return run;
      }
    return std::nullopt;
  }

  LoweringSpec normalization() const {
    int64_t axis = anchor->getAttrOfType<IntegerAttr>("axis").getInt();
    std::optional<Traversal> run = runAcrossRows(axis);
    if (!run)
      return {.method = LoweringMethod::Normalization, .tile = {rowLanes(axis)}};
    bool isDense = inputSpacing(*run) == Spacing::Consecutive;
    return {.method = LoweringMethod::Normalization,
            .tile = {isDense ? lanesFor(run->runLength()) : lanes},
            .axes = {int64_t(run->runBegin), int64_t(run->runEnd)}};
  }

  /// It cuts a row into equal tiles.
  int64_t pixelsOfTile(int64_t most) const {
    Shape shape = shapeOf(anchor->getResult(0));
    std::optional<int64_t> pixels = shape[shape.size() - 2].constant();
    return pixels > 0 ? int64_t(llvm::divideCeil(*pixels, llvm::divideCeil(*pixels, most))) : most;
  }

  std::optional<LoweringSpec> grouped(const Gemm &gemm) const {
    const Instruction *instruction = bestInstruction(
        target, [&](const Instruction &x) { return fitsGroupedKernel(accesses, gemm, x, target); });
    if (!instruction)
      return std::nullopt;
    return {{.method = LoweringMethod::Grouped,
             .instruction = instruction->name,
             .tile = {pixelsOfTile(kWidestWindowTile)}}};
  }

  LoweringSpec window() const {
    if (target.family == Target::Family::CortexM && isa<ConvOp>(anchor) &&
        !elementTypeOf(anchor->getResult(0)).isF32())
      return {.method = LoweringMethod::Window,
              .tile = {pixelsOfTile(kWindowTileOfMicrocontrollers)}};
    LoweringSpec spec{.method = LoweringMethod::Window, .tile = {pixelsOfTile(kWidestWindowTile)}};
    if (std::optional<PackedOperand> weights = planDepthwisePacking(accesses, target))
      spec.packing = weights->packing.format;
    return spec;
  }

  /// Whether the axes of a tensor from one on lie in memory as a single axis.
  bool areOneRun(Value tensor, size_t firstAxis) const {
    Shape shape = shapeOf(tensor);
    ArrayRef<Dim> run = ArrayRef(shape).drop_front(firstAxis);
    Dim step = indexVariable("run", product(run));
    Shape index = indexVariables(ArrayRef(shape).take_front(firstAxis));
    index.append(delinearize(step, run));
    bool strided = true;
    accesses.forEachRead(tensor, index, [&](const Element &read) {
      if (auto address = accesses.addressOf(read.tensor, read.index))
        strided &= strideAlong(address->position, step).has_value();
    });
    return strided;
  }

  /// The row takes as many trailing axes as are reduced and lie in memory as one.
  std::optional<LoweringSpec> rowReduction() const {
    auto reduce = dyn_cast_if_present<ReduceOp>(anchor);
    if (!reduce)
      return std::nullopt;
    Shape input = shapeOf(reduce.getInput()), result = shapeOf(reduce);
    auto rank = int64_t(input.size()), first = rank;
    while (first > 0 && result[first - 1] == 1 && areOneRun(reduce.getInput(), first - 1))
      --first;
    if (typical(product(ArrayRef(input).drop_front(first))) < lanes)
      return std::nullopt;
    return {
        {.method = LoweringMethod::Reduction, .tile = {rowLanes(first)}, .axes = {first, rank}}};
  }

  std::optional<LoweringSpec> rowSearch() const {
    Shape input = shapeOf(anchor->getOperand(0));
    auto axis = int64_t(cast<ArgReduceOp>(anchor).getAxis());
    Traversal row{input, size_t(axis), input.size()};
    if (row.runLength() != input[axis] || typical(input[axis]) < lanes ||
        inputSpacing(row) != Spacing::Consecutive)
      return std::nullopt;
    return {{.method = LoweringMethod::Reduction,
             .tile = {rowLanes(axis)},
             .axes = {axis, int64_t(input.size())}}};
  }

  /// Where either run is short, the generic path shuffles whole vectors instead.
  std::optional<LoweringSpec> transposition() const {
    Shape shape = shapeOf(Traversal::tensorOf(kernel));
    for (size_t end = shape.size(); end-- > 1;) {
      Traversal rows{shape, end - 1, end};
      rows.grow(accesses);
      std::optional<Transposition> plan = Transposition::of(accesses, rows.runBegin, end);
      int64_t side =
          plan ? std::min(typical(rows.runLength()), typical(plan->columns.runLength())) : 0;
      if (side <= kShortestRun)
        continue;
      for (Value tensor : plan->transposed)
        side = std::min<int64_t>(side, target.vectorBytes / elementBytes(elementTypeOf(tensor)));
      side =
          std::clamp<int64_t>(llvm::bit_floor<uint64_t>(side), kShortestRun, kWidestTransposedTile);
      return {{.method = LoweringMethod::Transpose,
               .tile = {side},
               .axes = {int64_t(rows.runBegin), int64_t(end)}}};
    }
    return std::nullopt;
  }

  int64_t genericLanes() const {
    if (anchor)
      return kMostVectorsInFlight * lanes;
    bool isAllInt8 = holdsInt8(accesses.kernel) &&
                     llvm::all_of(accesses.kernel.getBody()->without_terminator(),
                                  [](Operation &op) { return holdsInt8(op.getResult(0)); });
    // Four vectors of floats are narrowed to one of bytes; only AVX-512 does as well with one.
    bool narrows =
        holdsInt8(accesses.kernel) && vectorsPerNarrowing(target) > 1 && !target.has("avx512bw");
    return isAllInt8 || narrows ? target.vectorBytes : lanes;
  }

  bool prefersInterleaving(const Shape &shape) const {
    return Traversal::interleaved(accesses) && typical(shape[shape.size() - 2]) >= kShortestRun &&
           !Traversal{shape, shape.size() - 2, shape.size()}.isStrided(accesses);
  }

  /// Along the innermost run of axes that is long enough.
  Traversal traversalOf(const Shape &shape) const {
    std::optional<Traversal> innermost;
    for (size_t end = shape.size(); end > 0; --end) {
      Traversal traversal{shape, end - 1, end};
      if (!anchor)
        traversal.grow(accesses);
      if (typical(traversal.runLength()) >= kShortestRun)
        return traversal;
      if (!innermost && traversal.runLength() != 1)
        innermost = traversal;
    }
    return innermost.value_or(Traversal{shape});
  }

  LoweringSpec generic() const {
    Shape shape = shapeOf(Traversal::tensorOf(kernel));
    if (prefersInterleaving(shape))
      return {.method = LoweringMethod::Interleave, .tile = {genericLanes()}};
    Traversal traversal = traversalOf(shape);
    return {.tile = {genericLanes()},
            .axes = {int64_t(traversal.runBegin), int64_t(traversal.runEnd)}};
  }

  KernelOp kernel;
  Operation *anchor;
  Accesses accesses;
  const Target &target;
  int64_t lanes;
};

} // namespace

Selection selectLowering(KernelOp kernel, const Target &target, const SelectOptions &options) {
  return MethodSelector(kernel, target).run(options);
}

} // namespace tinsmith::cpu
