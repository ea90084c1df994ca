// The GEMM generator: register tiles of multiply-adds, for matmul and convolution.
//
// The right operand is read in panels, a few vectors wide and contiguous along the sum. Most
// instructions read the left one where it lies, so a convolution is an implicit GEMM.
//
// 8-bit integers are multiplied as they are stored. With zero points a and b, and n terms:
//   sum (x - a)(w - b) = sum xw - a sum w - b (sum x - n a)
#include "Epilogues.h"
#include "Generators.h"
#include "Narrowing.h"
#include "PairedRows.h"
#include "Panels.h"
#include "RegisterTile.h"
#include "VectorOps.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// A sum of so few steps is emitted without a loop.
constexpr int64_t kLongestUnrolledSum = 24;
/// With fewer tiles to a panel, the hardware's own prefetcher keeps up as well as any.
constexpr int64_t kFewestTilesToPrefetch = 3;

class GemmKernel {
public:
  GemmKernel(KernelBuilder &builder, const Gemm &gemm, const Instruction &instruction,
             const LoweringSpec &lowering)
      : builder(builder), loops(builder.loops), emitter(builder.emitter), problem(gemm.problem),
        instruction(instruction), lowering(lowering), element(signless(elementTypeOf(problem.lhs))),
        lhsShape(shapeOf(problem.lhs)), paddedAxes(problem.paddedAxes()), lhsStride(gemm.lhsStride),
        padding(paddedAxes.empty() ? Value() : preparePadding()),
        panels(builder, gemm, instruction, lowering), lanes(panels.lanes),
        m(builder.b, panels.word), height(lowering.tile[0]), width(lowering.tile[1]),
        tilesPerBlock(lowering.block / height),
        rowCount(builder.stage ? shapeOf(problem.result)[2] : problem.rows) {
    if (instruction.form == LhsForm::Paired)
      paired.emplace(builder, problem, instruction, lowering.block,
                     gemm.hasAdjacentTaps && mod(problem.depth, instruction.k) == 0);
    if (instruction.form == LhsForm::Packed)
      packed.emplace(builder, problem, instruction, lowering.block, height);
    defersEpilogue = hasLongEpilogue(builder.kernel) && !problem.needsRowSums() &&
                     builder.target.family != Target::Family::CortexM;
    if (lowering.kBlocks > 1 || defersEpilogue)
      spilled = builder.scratch(4 * lowering.block * width);
  }

  /// A unit of work is one panel for one block of rows.
  void emit() {
    int64_t vectors = width / lanes.count, blockRows = lowering.block;
    Shape image = shapeOf(problem.result);
    Shape units{builder.stage ? image[0] * image[1] : problem.batch, ceilDiv(rowCount, blockRows),
                ceilDiv(problem.columns, width)};
    int64_t cost = std::min(blockRows, builder.typical(rowCount)) * vectors *
                   (builder.typical(problem.steps()) / 2 + 2);
    builder.parallelFor(product(units), cost, [&](const Dim &unit) {
      Shape at = delinearize(unit, units);
      if (builder.stage)
        firstRow = std::exchange(at[0], 0) * rowCount;
      Dim begin = firstRow + at[1] * blockRows,
          end = firstRow + min((at[1] + 1) * blockRows, rowCount);
      auto source = [&](const Dim &row, ArrayRef<Dim> tap) { return rowPointer(at[0], row, tap); };
      if (paired)
        paired->fill(floorDiv(unit, units[2]), begin, end, source);
      if (packed)
        packed->fill(floorDiv(unit, units[2]), begin, end, source);
      Dim whole = floorDiv(problem.columns, width), rest = problem.columns - whole * width;
      int64_t restVectors = llvm::divideCeil(rest.constant().value_or(width), lanes.count);
      auto lastPanel = [&] {
        if (rest != 0)
          emitBlock({at[0], whole * width, restVectors, rest}, at[1]);
      };
      loops.ifLess(
          at[2], whole, [&] { emitBlock({at[0], at[2] * width, vectors, width}, at[1]); },
          lastPanel);
    });
  }

private:
  /// Rows in the padding read a buffer of what stands for zero, with the same stride.
  Value preparePadding() {
    int64_t length = *(problem.depth * lhsStride + 1).constant();
    if (!problem.isInteger())
      return builder.zeros(length * elementBytes(element));
    Lanes bytes = Lanes::full(builder.target.vectorBytes);
    Value zeroPoint = emitter.element(problem.lhsZeroPoint, Shape(lhsShape.size(), 0), bytes);
    return builder.repeatedByte(zeroPoint, length);
  }

  void emitBlock(Panel panel, const Dim &block) {
    panels.fetch(panel);
    loops.loop(lowering.kBlocks, [&](const Dim &number) {
      kBlock = number;
      emitTiles(panel, block * tilesPerBlock);
    });
    if (defersEpilogue)
      finishBlock(panel, block * lowering.block);
  }

  void finishBlock(const Panel &panel, const Dim &first) {
    blockStart = firstRow + first;
    auto finishRows = [&](const Dim &row, int64_t count) {
      Shape rows = consecutive(firstRow + row, count);
      finishTile(panel, rows, loadSpilled(panel, rows), startsFromBias(panel));
    };
    int64_t together = std::max<int64_t>(kEpilogueVectors / panel.vectors, 1);
    Dim count = min(rowCount - first, lowering.block), groups = floorDiv(count, together);
    loops.loop(0, groups, lowering.block, [&](const Dim &i) {
      finishRows(loops.bind(loops.value(first + i * together), rowCount - (together - 1)),
                 together);
    });
    if (together > 1)
      loops.loop(first + groups * together, first + count, rowCount,
                 [&](const Dim &row) { finishRows(row, 1); });
  }

  /// Where the `i`-th accumulator of some rows is spilled.
  Dim slotOf(const Panel &panel, ArrayRef<Dim> rows, size_t i) const {
    return ((rows[i / panel.vectors] - blockStart) * panel.vectors + int64_t(i % panel.vectors)) *
           lanes.count;
  }

  Values loadSpilled(const Panel &panel, ArrayRef<Dim> rows) {
    return llvm::map_to_vector(llvm::seq<size_t>(rows.size() * panel.vectors), [&](size_t i) {
      return builder.load(spilled, slotOf(panel, rows, i), panels.word, lanes);
    });
  }

  bool startsFromBias(const Panel &panel) const {
    return problem.bias && panel.columns.isConstant();
  }

  void emitTiles(const Panel &panel, const Dim &first) {
    Dim wholeTiles = floorDiv(rowCount, height), rest = rowCount - wholeTiles * height;
    Dim end = first + tilesPerBlock;
    blockStart = firstRow + first * height;
    loops.loop(first, min(end, wholeTiles), wholeTiles, [&](const Dim &tile) {
      emitTile(panel, consecutive(firstRow + tile * height, height), tile - first);
    });
    if (rest == 0)
      return;
    loops.ifLess(wholeTiles, end, [&] {
      if (std::optional<int64_t> count = rest.constant())
        return emitTile(panel, consecutive(firstRow + wholeTiles * height, *count),
                        wholeTiles - first);
      // Any number of rows is covered by short tiles, in which the last row may repeat.
      int64_t shortHeight = remainderTileRows(instruction, height);
      loops.loop(ceilDiv(rest, shortHeight), [&](const Dim &tile) {
        Shape rows = consecutive(wholeTiles * height + tile * shortHeight, shortHeight);
        for (Dim &row : rows)
          row = firstRow + loops.bind(loops.value(min(row, rowCount - 1)), rowCount);
        emitTile(panel, rows, wholeTiles - first);
      });
    });
  }

  static Shape consecutive(const Dim &first, int64_t count) {
    return llvm::map_to_vector<4>(llvm::seq(count), [&](int64_t i) { return first + i; });
  }

  /// Each row has one for each vector of the panel, and perhaps one for the sum of its own
  /// elements.
  int64_t accumulatorsPerRow(const Panel &panel) const {
    return panel.vectors + problem.needsRowSums();
  }

  Value biasAt(const Panel &panel, const Dim &column, const Lanes &active) {
    return emitter.element(problem.bias, panel.batchIndex * problem.columns + column, active);
  }

  Value lhsZeroPoint(const Panel &panel, const Dim &row) {
    Shape index = problem.lhsIndex(panel.batchIndex, row, Shape(problem.taps.size(), 0), 0);
    Value byte = emitter.element(problem.lhsZeroPoint, index, {});
    return arith::ExtUIOp::create(builder.b, panels.word, byte);
  }

  Values startAccumulators(const Panel &panel, ArrayRef<Dim> rows, bool withBias) {
    Values first(accumulatorsPerRow(panel), m.identity(ReduceKind::Sum, lanes.typeOf(panels.word))),
        accumulators;
    if (withBias)
      panels.forEachVector(panel, [&](int64_t vector, const Dim &column, const Lanes &active) {
        first[vector] = biasAt(panel, column, active);
      });
    for (const Dim &row : rows) {
      Value *mine = accumulators.insert(accumulators.end(), first.begin(), first.end());
      if (!problem.isInteger())
        continue;
      Value zeroPoint = loops.splat(lhsZeroPoint(panel, row), lanes);
      // A signed instruction sees each element 128 lower, also those that only fill a step up.
      int64_t shift = instruction.lhs == NumberKind::S8 ? 128 : 0;
      Value seenZeroPoint = shift ? m.sub(zeroPoint, m.number(128, zeroPoint)) : zeroPoint;
      for (int64_t vector = 0; vector < panel.vectors; ++vector) {
        Value &sum = mine[vector];
        sum = m.sub(sum, m.mul(seenZeroPoint, panels.loadTrailer(panel, 0, vector)));
        if (paired)
          sum = m.sub(m.sub(sum, panels.loadTrailer(panel, 1, vector)), paired->pairProducts(row));
      }
      if (problem.needsRowSums()) {
        auto number = [&](const Dim &x) {
          return loops.splat(arith::TruncIOp::create(builder.b, panels.word, loops.value(x)),
                             lanes);
        };
        mine[panel.vectors] =
            m.sub(number(instruction.k * shift * problem.steps()),
                  m.mul(zeroPoint, number(product(problem.taps) * problem.depth)));
      }
    }
    return accumulators;
  }

  /// The zero points of the weights in a panel, which are signed.
  Value rhsZeroPoints(const Panel &panel, const Dim &column, const Lanes &active) {
    Type type = elementTypeOf(problem.rhs);
    Shape index = problem.rhsIndex(panel.batchIndex, Shape(problem.taps.size(), 0), 0, column);
    Value given = ScalarMath(builder.b, type)
                      .cast(emitter.element(problem.rhsZeroPoint, index, active), panels.word);
    return type.isUnsignedInteger() ? m.sub(given, m.number(128, given)) : given;
  }

  void emitTile(const Panel &panel, ArrayRef<Dim> rows, const Dim &placeInBlock) {
    Values accumulators = startAccumulators(panel, rows, startsFromBias(panel));
    if (lowering.kBlocks > 1)
      accumulators = loops.branch(
          loops.less(0, kBlock), ValueRange(accumulators).getTypes(),
          [&] { return loadSpilled(panel, rows); }, [&] { return accumulators; });
    if (lowering.prefetchResult)
      prefetchEpilogue(panel, rows);
    accumulators = paired   ? addPairedSteps(panel, rows, placeInBlock, accumulators)
                   : packed ? addPackedSteps(panel, rows, placeInBlock, accumulators)
                            : addTaps(panel, rows, placeInBlock, accumulators);
    auto spill = [&] {
      for (auto [i, sum] : llvm::enumerate(accumulators))
        builder.store(sum, spilled, slotOf(panel, rows, i), lanes);
    };
    if (defersEpilogue)
      return spill();
    loops.ifLess(kBlock, lowering.kBlocks - 1, spill,
                 [&] { finishTile(panel, rows, accumulators, startsFromBias(panel)); });
  }

  /// A large tensor that the epilogue reads or writes would stall it.
  void prefetchEpilogue(const Panel &panel, ArrayRef<Dim> rows) {
    for (const Dim &row : rows)
      for (int64_t column = 0; column < panel.vectors * lanes.count;
           column += Target::kCacheLine / 4) {
        Shape index = problem.resultIndex(panel.batchIndex, row, panel.firstColumn + column);
        if (!builder.stage || !builder.stage->result)
          builder.prefetch(builder.resultPointer(),
                           emitter.resultPosition(problem.result, index) *
                               elementBytes(elementTypeOf(builder.kernel)));
        for (const auto &[operand, position] : emitter.streamsAfter(problem.result, index))
          builder.prefetch(builder.operandPointer(operand),
                           position *
                               elementBytes(elementTypeOf(builder.kernel.getInputs()[operand])));
      }
  }

  /// How many of a row's vectors, from `first` on, go through the epilogue as one.
  size_t vectorsToJoin(const Panel &panel, int64_t first) const {
    int64_t whole = panel.columns.constant().value_or(0) / lanes.count;
    int64_t most = holdsInt8(builder.kernel) ? vectorsPerNarrowing(builder.target) : 1;
    return llvm::bit_floor<size_t>(std::clamp<int64_t>(whole - first, 1, most));
  }

  void finishTile(const Panel &panel, ArrayRef<Dim> rows, const Values &accumulators,
                  bool hasBias) {
    Values waiting;
    for (auto [position, row] : llvm::enumerate(rows))
      panels.forEachVector(panel, [&](int64_t vector, const Dim &column, const Lanes &active) {
        ArrayRef<Value> mine =
            ArrayRef(accumulators)
                .slice(position * accumulatorsPerRow(panel), accumulatorsPerRow(panel));
        Value sum = mine[vector];
        if (problem.needsRowSums())
          sum = m.sub(sum, m.mul(mine.back(), rhsZeroPoints(panel, column, active)));
        if (problem.bias && !hasBias)
          sum = m.add(sum, biasAt(panel, column, active));
        int64_t first = vector - int64_t(waiting.size());
        waiting.push_back(sum);
        if (waiting.size() < vectorsToJoin(panel, first))
          return;
        Value joined = joinVectors(builder.b, std::exchange(waiting, {}));
        Lanes all = first == vector ? active : Lanes::full(lanesOf(joined));
        Dim columns = panel.firstColumn + first * lanes.count + all.variable;
        emitter.finish(problem.result, joined, problem.resultIndex(panel.batchIndex, row, columns),
                       all);
      });
  }

  Values addTaps(const Panel &panel, ArrayRef<Dim> rows, const Dim &placeInBlock,
                 ValueRange accumulators) {
    // With very few channels, a loop over the last axis of taps would cost more than its body.
    Shape looped = problem.taps;
    int64_t unrolledTaps = 1;
    if (!looped.empty() &&
        provablyAtMost(looped.back() * problem.stepsPerTap(), kLongestUnrolledSum))
      unrolledTaps = *std::exchange(looped.back(), 1).constant();
    return loops.nest(looped, accumulators, [&](ArrayRef<Dim> outer, ValueRange carried) {
      Values totals(carried);
      Shape tap(outer);
      for (int64_t i = 0; i < unrolledTaps; ++i) {
        totals = emitTap(panel, rows, tap, placeInBlock, totals);
        if (!tap.empty())
          tap.back() += 1;
      }
      return totals;
    });
  }

  /// One step in each round: given more, LLVM sums the products first, and runs out of registers.
  Values addPairedSteps(const Panel &panel, ArrayRef<Dim> rows, const Dim &placeInBlock,
                        ValueRange accumulators) {
    Dim steps = problem.steps();
    return loops.loop(0, steps, steps, accumulators, [&](const Dim &step, ValueRange carried) {
      prefetch(panel, placeInBlock, step, 1);
      return paired->addStep(rows, step, vectorsAt(panel, step), carried);
    });
  }

  Values addPackedSteps(const Panel &panel, ArrayRef<Dim> rows, const Dim &placeInBlock,
                        ValueRange accumulators) {
    RegisterTile tile{builder,
                      instruction,
                      int64_t(rows.size()),
                      [&](int64_t row, const Dim &step) { return packed->load(rows[row], step); },
                      [&](const Dim &step) { return vectorsAt(panel, step); },
                      [&](const Dim &step) { prefetch(panel, placeInBlock, step); }};
    tile.leftRun = [&](int64_t row, const Dim &step) { return packed->loadRun(rows[row], step); };
    return tile.addSteps(problem.steps(), accumulators);
  }

  Values vectorsAt(const Panel &panel, const Dim &step) {
    Values vectors = panels.load(panel, step);
    if (problem.needsRowSums())
      vectors.append(instruction.m, m.number(0x01010101, vectors.front()));
    return vectors;
  }

  Value rowPointer(const Dim &batchIndex, const Dim &row, ArrayRef<Dim> tap) {
    Shape index = problem.lhsIndex(batchIndex, row, tap, 0);
    ElementEmitter::Address address = *emitter.addressOf(problem.lhs, index);
    Value pointer =
        builder.advance(builder.operandPointer(address.operand), address.position, element);
    Value inside;
    for (size_t axis : paddedAxes)
      inside = loops.within(index[axis], lhsShape[axis], inside);
    return inside ? arith::SelectOp::create(builder.b, inside, pointer, padding) : pointer;
  }

  /// Word `k` of a row, which has `count` elements. No byte past them is read.
  Value lhsWord(Value pointer, const Dim &k, const Dim &count) {
    if (!problem.isInteger())
      return builder.load(pointer, k * lhsStride, element, {});
    if (count == 4 && lhsStride == 1) {
      Value bytes = builder.load(pointer, 4 * k, element, Lanes::full(4));
      return LLVM::BitcastOp::create(builder.b, panels.word, bytes);
    }
    return composeWords(loops, count, {}, [&](const Dim &i) {
      return builder.load(pointer, (4 * k + i) * lhsStride, element, {});
    });
  }

  /// The sum over the channels of one tap.
  Values emitTap(const Panel &panel, ArrayRef<Dim> rows, ArrayRef<Dim> tap, const Dim &placeInBlock,
                 Values accumulators) {
    Dim words = floorDiv(problem.depth, instruction.k * lowering.kBlocks);
    Values pointers;
    for (const Dim &row : rows)
      pointers.push_back(builder.advance(rowPointer(panel.batchIndex, row, tap),
                                         kBlock * words * lhsStride, element));
    Dim firstStep = linearize(tap, denseStrides(problem.taps)) * problem.stepsPerTap();
    Panel ofKBlock = panels.from(panel, kBlock * words), ofTap = panels.from(ofKBlock, firstStep);

    Dim filled = instruction.k;
    RegisterTile tile{builder,
                      instruction,
                      int64_t(rows.size()),
                      [&](int64_t row, const Dim &k) { return lhsWord(pointers[row], k, filled); },
                      [&](const Dim &k) { return vectorsAt(ofTap, k); },
                      [&](const Dim &k) { prefetch(ofKBlock, placeInBlock, firstStep + k); }};
    if (lhsStride == 1)
      tile.leftRun = [&](int64_t row, const Dim &k) -> Value {
        int64_t perWord = instruction.k;
        Value run = builder.load(pointers[row], k * perWord, element,
                                 Lanes::full(RegisterTile::kUnroll * perWord));
        return LLVM::BitcastOp::create(builder.b,
                                       Lanes::full(RegisterTile::kUnroll).typeOf(panels.word), run);
      };
    accumulators = tile.addSteps(words, accumulators);
    if (!problem.isInteger())
      return accumulators;
    if (instruction.form == LhsForm::Bounded)
      return addExcess(panel, linearize(tap, denseStrides(problem.taps)), tile, accumulators);
    // At most one word is left, and it is not full.
    filled = problem.depth - words * instruction.k;
    return loops.loop(words, problem.stepsPerTap(), problem.stepsPerTap(), accumulators,
                      [&](const Dim &, ValueRange totals) { return tile.addStep(words, totals); });
  }

  Values addExcess(const Panel &panel, const Dim &tap, RegisterTile tile, Values accumulators) {
    int64_t stride = accumulatorsPerRow(panel);
    for (int64_t vector = 0; vector < panel.vectors; ++vector) {
      Values column = llvm::map_to_vector(
          llvm::seq(tile.rows), [&](int64_t row) { return accumulators[row * stride + vector]; });
      column = panels.forEachExcess(panel, vector, tap, column,
                                    [&](const Dim &step, Value weights, ValueRange totals) {
                                      tile.right = [=](const Dim &) { return Values{weights}; };
                                      return tile.addStep(step, totals);
                                    });
      for (auto [row, total] : llvm::enumerate(column))
        accumulators[row * stride + vector] = total;
    }
    return accumulators;
  }

  void prefetch(const Panel &panel, const Dim &placeInBlock, const Dim &step,
                int64_t count = RegisterTile::kUnroll) {
    int64_t tiles =
        std::min<int64_t>(tilesPerBlock, llvm::divideCeil(builder.typical(rowCount), height));
    if (lowering.prefetchWeights && tiles >= kFewestTilesToPrefetch)
      prefetchNextPanel(
          builder, panel.data,
          floorDiv(panels.wordsPerColumn(), lowering.kBlocks * instruction.wordsPerStep()),
          panels.stepBytes(panel), placeInBlock, tiles, step, count);
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  const Contraction &problem;
  const Instruction &instruction;
  const LoweringSpec &lowering;
  /// Of the left operand.
  Type element;
  Shape lhsShape;
  SmallVector<size_t> paddedAxes;
  Dim lhsStride;
  Value padding;
  Panels panels;
  Lanes lanes;
  ScalarMath m;
  /// Of a register tile.
  int64_t height, width, tilesPerBlock;
  std::optional<PairedRows> paired;
  std::optional<PackedRows> packed;
  /// The rows that are divided into blocks: all, or in a chain those of one row of the image.
  Dim firstRow, rowCount, blockStart;
  bool defersEpilogue = false;
  /// Of K-blocking.
  Dim kBlock;
  /// A block's accumulators, between two K-blocks or before a long epilogue.
  Value spilled;
};

} // namespace

int64_t remainderTileRows(const Instruction &instruction, int64_t tileRows) {
  // PackedRows repeats the last row only up to a multiple of M.
  return instruction.m > 1 ? instruction.m : int64_t(llvm::divideCeil(tileRows, 2));
}

void emitGemm(KernelBuilder &builder, const LoweringSpec &lowering) {
  const Instruction &instruction = *instructionNamed(lowering.instruction);
  Gemm gemm = *Gemm::of(builder.emitter);
  gemm.problem.depthPerStep = instruction.k;
  GemmKernel(builder, gemm, instruction, lowering).emit();
}

} // namespace tinsmith::cpu
