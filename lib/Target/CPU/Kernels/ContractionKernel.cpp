// The contraction generator: register tiles of multiply-adds, for matmul and convolution.
//
// The right operand is read in panels, a few vectors wide and contiguous along the sum. The left
// one is read where it lies, an element at a time, so a convolution needs no copy of its input.
#include "Generators.h"
#include "Tiling.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

constexpr int64_t kUnroll = 4;
/// A sum this short is emitted without a loop.
constexpr int64_t kLongestUnrolledSum = 24;
constexpr int64_t kCacheLine = 64;
/// With fewer tiles to a panel, the hardware's own prefetcher keeps up as well as any.
constexpr int64_t kFewestTilesToPrefetch = 3;

/// Some columns of the right operand, packed as `[steps][vectors * lanes]`.
struct Panel {
  Dim item, firstColumn;
  int64_t vectors;
  /// How many of its columns exist.
  Dim columns;
  Value data;
};

class ContractionKernel {
public:
  ContractionKernel(KernelBuilder &builder, const Contraction &problem)
      : builder(builder), loops(builder.loops), emitter(builder.emitter), problem(problem),
        f32(builder.b.getF32Type()), lanes(Lanes::full(builder.target.floatLanes())),
        lhsShape(shapeOf(problem.lhs)), paddedAxes(problem.paddedAxes()) {}

  bool tryEmit() {
    Dim item = indexVariable("item", problem.batch), k = indexVariable("k", problem.depth);
    Dim row = indexVariable("row", problem.rows), column = indexVariable("column", problem.columns);
    Shape taps = indexVariables(problem.taps), steps = taps;
    steps.push_back(k);

    auto address = emitter.addressOf(problem.lhs, problem.lhsIndex(item, row, taps, k));
    std::optional<Dim> stride = address ? strideAlong(address->position, k) : std::nullopt;
    if (!stride)
      return false;
    lhsStride = *stride;
    // Rows in the padding read zeros, with the same stride.
    if (!paddedAxes.empty() && !(zeroRowLength().isConstant() && provablyNonNegative(lhsStride)))
      return false;

    if (!isa<MatMulOp>(problem.result.getDefiningOp()) || problem.batch == 1)
      packed = builder.planPacking(problem.rhs, problem.rhsIndex(item, taps, k, column), item,
                                   steps, column, 0);
    tiling = chooseTiling(problem, builder.target, !packed);
    if (packed)
      packed->packing.panelWidth = panelWidth();
    emitBlocks();
    return true;
  }

private:
  int64_t panelWidth() const { return tiling.vectors * lanes.count; }
  Dim zeroRowLength() const { return problem.depth * lhsStride + 1; }

  /// A unit of work is one panel for one block of rows.
  void emitBlocks() {
    int64_t width = panelWidth(), blockRows = tiling.rows * tiling.tilesPerBlock;
    Shape units{problem.batch, ceilDiv(problem.rows, blockRows), ceilDiv(problem.columns, width)};
    int64_t cost = std::min(blockRows, estimate(problem.rows)) * tiling.vectors *
                   (estimate(problem.steps()) / 2 + 2);
    builder.parallelFor(product(units), cost, [&](const Dim &unit) {
      Shape at = delinearize(unit, units);
      Dim whole = floorDiv(problem.columns, width), rest = problem.columns - whole * width;
      int64_t restVectors = llvm::divideCeil(rest.constant().value_or(width), lanes.count);
      auto lastPanel = [&] {
        if (rest != 0)
          emitBlock({at[0], whole * width, restVectors, rest}, at[1]);
      };
      loops.ifLess(
          at[2], whole, [&] { emitBlock({at[0], at[2] * width, tiling.vectors, width}, at[1]); },
          lastPanel);
    });
  }

  void emitBlock(Panel panel, const Dim &block) {
    panel.data = packed ? builder.advance(builder.packedPointer(*packed),
                                          panel.item * packed->packing.batchSize() +
                                              panel.firstColumn * problem.steps(),
                                          f32)
                        : pack(panel);
    int64_t height = tiling.rows;
    Dim wholeTiles = floorDiv(problem.rows, height), rest = problem.rows - wholeTiles * height;
    Dim first = block * tiling.tilesPerBlock, end = first + tiling.tilesPerBlock;
    loops.loop(first, min(end, wholeTiles), wholeTiles, [&](const Dim &tile) {
      emitTile(panel, consecutive(tile * height, height), tile - first);
    });
    if (rest == 0)
      return;
    loops.ifLess(wholeTiles, end, [&] {
      if (std::optional<int64_t> count = rest.constant())
        return emitTile(panel, consecutive(wholeTiles * height, *count), wholeTiles - first);
      // Any number of rows is covered by short tiles, in which the last row may repeat.
      int64_t shortHeight = llvm::divideCeil(height, 2);
      loops.loop(ceilDiv(rest, shortHeight), [&](const Dim &tile) {
        Shape rows = consecutive(wholeTiles * height + tile * shortHeight, shortHeight);
        for (Dim &row : rows)
          row = loops.bind(loops.value(min(row, problem.rows - 1)), problem.rows);
        emitTile(panel, rows, wholeTiles - first);
      });
    });
  }

  static Shape consecutive(const Dim &first, int64_t count) {
    return llvm::map_to_vector<4>(llvm::seq(count), [&](int64_t i) { return first + i; });
  }

  /// Visits the vectors of a panel that have columns.
  void forEachVector(const Panel &panel,
                     function_ref<void(int64_t vector, const Dim &column, const Lanes &)> visit) {
    for (int64_t vector = 0; vector < panel.vectors; ++vector) {
      Dim left = panel.columns - vector * lanes.count;
      loops.ifLess(0, left, [&] {
        Lanes active = Lanes::partial(lanes.count, min(left, lanes.count));
        visit(vector, panel.firstColumn + vector * lanes.count + active.variable, active);
      });
    }
  }

  /// Copies a panel of an operand that is only known at run time into the thread's scratch memory.
  Value pack(const Panel &panel) {
    int64_t width = panel.vectors * lanes.count;
    Value buffer = builder.scratch(problem.steps() * panelWidth() * elementBytes(f32));
    Shape extents = problem.taps;
    extents.push_back(problem.depth);
    loops.nest(extents, {}, [&](ArrayRef<Dim> step, ValueRange) {
      Dim position = linearize(step, denseStrides(extents)) * width;
      // Stale bytes could be subnormal numbers, which are slow to multiply.
      for (int64_t vector = 0; vector < panel.vectors && !panel.columns.isConstant(); ++vector)
        builder.store(zeroVector(), buffer, position + vector * lanes.count, lanes);
      forEachVector(panel, [&](int64_t vector, const Dim &column, const Lanes &active) {
        Shape index = problem.rhsIndex(panel.item, step.drop_back(), step.back(), column);
        builder.store(emitter.element(problem.rhs, index, active), buffer,
                      position + vector * lanes.count, lanes);
      });
      return Values();
    });
    return buffer;
  }

  Value zeroVector() {
    return arith::ConstantOp::create(builder.b, builder.b.getZeroAttr(lanes.typeOf(f32)));
  }

  void emitTile(const Panel &panel, ArrayRef<Dim> rows, const Dim &placeInBlock) {
    Values sums(rows.size() * panel.vectors, zeroVector());
    auto biasAt = [&](const Dim &column, const Lanes &active) {
      return emitter.element(problem.bias, panel.item * problem.columns + column, active);
    };
    bool startsFromBias = problem.bias && panel.columns.isConstant();
    if (startsFromBias)
      forEachVector(panel, [&](int64_t vector, const Dim &column, const Lanes &active) {
        Value bias = biasAt(column, active);
        for (size_t row = 0; row < rows.size(); ++row)
          sums[row * panel.vectors + vector] = bias;
      });

    // With very few channels, a loop over the last axis of taps would cost more than its body.
    Shape looped = problem.taps;
    int64_t unrolledTaps = 1;
    if (!looped.empty() && provablyAtMost(looped.back() * problem.depth, kLongestUnrolledSum))
      unrolledTaps = *std::exchange(looped.back(), 1).constant();
    sums = loops.nest(looped, sums, [&](ArrayRef<Dim> outer, ValueRange carried) {
      Values totals(carried);
      Shape tap(outer);
      for (int64_t i = 0; i < unrolledTaps; ++i) {
        totals = emitTap(panel, rows, tap, placeInBlock, totals);
        if (!tap.empty())
          tap.back() += 1;
      }
      return totals;
    });

    for (auto [position, row] : llvm::enumerate(rows))
      forEachVector(panel, [&](int64_t vector, const Dim &column, const Lanes &active) {
        Value sum = sums[position * panel.vectors + vector];
        if (problem.bias && !startsFromBias)
          sum = arith::AddFOp::create(builder.b, sum, biasAt(column, active));
        emitter.finish(problem.result, sum, problem.resultIndex(panel.item, row, column), active);
      });
  }

  Value rowPointer(const Panel &panel, const Dim &row, ArrayRef<Dim> tap) {
    Shape index = problem.lhsIndex(panel.item, row, tap, 0);
    ElementEmitter::Address address = *emitter.addressOf(problem.lhs, index);
    Value pointer = builder.advance(builder.operandPointer(address.operand), address.position, f32);
    Value inside;
    for (size_t axis : paddedAxes)
      inside = loops.within(index[axis], lhsShape[axis], inside);
    if (!inside)
      return pointer;
    Value zeros = builder.zeros(*zeroRowLength().constant() * elementBytes(f32));
    return arith::SelectOp::create(builder.b, inside, pointer, zeros);
  }

  /// The sum over the channels of one tap.
  Values emitTap(const Panel &panel, ArrayRef<Dim> rows, ArrayRef<Dim> tap, const Dim &placeInBlock,
                 Values sums) {
    Values pointers;
    for (const Dim &row : rows)
      pointers.push_back(rowPointer(panel, row, tap));
    int64_t width = panel.vectors * lanes.count;
    Dim firstStep = linearize(tap, denseStrides(problem.taps)) * problem.depth;
    Value weights = builder.advance(panel.data, firstStep * width, f32);

    auto addSteps = [&](const Dim &first, int64_t count, Values totals) {
      for (const Dim &k : consecutive(first, count)) {
        Values right;
        for (int64_t vector = 0; vector < panel.vectors; ++vector)
          right.push_back(builder.load(weights, k * width + vector * lanes.count, f32, lanes));
        Value *total = totals.begin();
        for (Value pointer : pointers) {
          Value left = loops.splat(builder.load(pointer, k * lhsStride, f32, {}), lanes);
          for (Value vector : right) {
            *total = builder.multiplyAdd(left, vector, *total);
            ++total;
          }
        }
      }
      return totals;
    };

    bool isShort = provablyAtMost(problem.depth, 2 * kUnroll - 1);
    Dim rounds = isShort ? 0 : floorDiv(problem.depth, kUnroll);
    sums = loops.loop(0, rounds, rounds, sums, [&](const Dim &round, ValueRange totals) {
      prefetchNextPanel(panel, placeInBlock, firstStep + round * kUnroll);
      return addSteps(round * kUnroll, kUnroll, totals);
    });
    Dim done = rounds * kUnroll;
    if (std::optional<int64_t> rest = (problem.depth - done).constant())
      return addSteps(done, *rest, sums);
    return loops.loop(done, problem.depth, problem.depth, sums,
                      [&](const Dim &k, ValueRange totals) { return addSteps(k, 1, totals); });
  }

  /// Each tile of a block asks for its share of the next panel, a little with every round.
  void prefetchNextPanel(const Panel &panel, const Dim &placeInBlock, const Dim &step) {
    int64_t tiles = std::min<int64_t>(tiling.tilesPerBlock,
                                      llvm::divideCeil(estimate(problem.rows), tiling.rows));
    if (!tiling.prefetches || tiles < kFewestTilesToPrefetch)
      return;
    int64_t stepBytes = panel.vectors * builder.target.vectorBytes;
    int64_t shareBytes = llvm::divideCeil(stepBytes, tiles);
    Dim offset = problem.steps() * (stepBytes + placeInBlock * shareBytes) + step * shareBytes;
    for (int64_t line = 0; line < shareBytes * kUnroll; line += kCacheLine)
      builder.prefetch(panel.data, offset + line);
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  const Contraction &problem;
  Type f32;
  Lanes lanes;
  Shape lhsShape;
  SmallVector<size_t> paddedAxes;
  Dim lhsStride;
  std::optional<KernelBuilder::PackedOperand> packed;
  Tiling tiling;
};

} // namespace

bool tryContraction(KernelBuilder &builder, Operation *anchor) {
  std::optional<Contraction> problem = Contraction::of(anchor);
  return problem && problem->steps() != 0 && ContractionKernel(builder, *problem).tryEmit();
}

} // namespace tinsmith::cpu
