// The contraction generator: register tiles of multiply-adds, for matmul and convolution.
//
// The right operand is read in panels, a few vectors wide and contiguous along the sum. The left
// one is read where it lies, a word at a time, so a convolution needs no copy of its input.
//
// Bytes are multiplied as they are stored. With zero points a and b, and n terms:
//   sum (x - a)(w - b) = sum xw - a sum w - b (sum x - n a)
#include "Generators.h"
#include "Panels.h"
#include "RegisterTile.h"
#include "ShortRows.h"
#include "Tiling.h"
#include "WideRows.h"

#include "tinsmith/Conversion/Kernels/Switches.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// A sum this short is emitted without a loop.
constexpr int64_t kLongestUnrolledSum = 24;
/// With fewer channels, rounding to 16 bits costs more than it gains.
constexpr int64_t kFewestToRound = 16;
/// For so few rows, storing dequantized weights in a panel costs more than it saves.
constexpr int64_t kMostRowsToStream = 2;
/// With fewer tiles to a panel, the hardware's own prefetcher keeps up as well as any.
constexpr int64_t kFewestTilesToPrefetch = 3;

class ContractionKernel {
public:
  ContractionKernel(KernelBuilder &builder, Contraction given)
      : builder(builder), loops(builder.loops), emitter(builder.emitter), problem(std::move(given)),
        panels(builder, problem), lanes(panels.lanes), m(builder.b, panels.word),
        element(signless(elementTypeOf(problem.lhs))), lhsShape(shapeOf(problem.lhs)),
        paddedAxes(problem.paddedAxes()) {}

  bool tryEmit() {
    Dim item = indexVariable("item", problem.batch), k = indexVariable("k", problem.depth);
    Shape taps = indexVariables(problem.taps);
    Shape index = problem.lhsIndex(item, indexVariable("row", problem.rows), taps, k);
    auto address = emitter.addressOf(problem.lhs, index);
    std::optional<Dim> stride = address ? strideAlong(address->position, k) : std::nullopt;
    if (!stride)
      return false;
    lhsStride = *stride;
    Dim length = problem.depth * lhsStride + 1;
    if (!paddedAxes.empty() && !(length.isConstant() && provablyNonNegative(lhsStride)))
      return false;
    choosePrecision();
    if (tryWinograd())
      return true;
    if (!paddedAxes.empty())
      preparePadding(*length.constant());
    bool widensRows = problem.isInteger() && !builder.target.hasByteProducts() && lhsStride == 1 &&
                      panels.arePackedAhead() && !problem.needsRowSums();
    rowCount = builder.stage ? shapeOf(problem.result)[2] : problem.rows;
    auto tilingsFor = [&](const Dim &rows, int64_t width) {
      Contraction sized = problem;
      sized.rows = rows;
      return rankTilings(sized, builder.target, !panels.arePackedAhead(), widensRows, width);
    };
    // Entry points can only share weights whose panels do not depend on the number of rows.
    bool isShared = builder.sharesWeights && panels.arePackedAhead();
    int64_t width = isShared ? tilingsFor(Dim::symbol("rows"), 0).front().vectors : 0;
    // Panels of whole strips, and on wide vectors enough of them to hide the latency of a sum.
    if (panels.areQuantizedWeights() && provablyAtMost(4 * kWeightStripWidth, problem.columns))
      width = lanes.count == kWeightStripWidth ? 4 : kWeightStripWidth / lanes.count;
    tiling = choose(tilingsFor(rowCount, width), "tile");
    panels.setWidth(tiling.vectors);
    if (widensRows)
      wide.emplace(builder, problem, tiling.blockRows(),
                   !taps.empty() && paddedAxes.empty() && mod(problem.depth, 4) == 0 &&
                       strideAlong(address->position, taps.back()) == problem.depth);
    if (problem.roundsToShortFloats)
      rounded.emplace(builder, problem, tiling.blockRows());
    if (tiling.parts > 1)
      partialSums =
          builder.scratch(tiling.blockRows() * tiling.vectors * builder.target.vectorBytes);
    emitBlocks();
    return true;
  }

private:
  /// The plans come best first.
  template <typename Plan>
  Plan choose(const std::vector<Plan> &plans, StringRef subject) {
    Shape sizes{problem.batch, builder.stage ? rowCount : problem.rows, problem.columns,
                problem.depth};
    std::string text =
        llvm::formatv("{0} of {1}, taps {2}, {3} to a word, {4} lanes", subject, str(sizes),
                      str(problem.taps), problem.elementsPerWord(), lanes.count);
    return plans[builder.choose(text, llvm::map_to_vector(plans, std::mem_fn(&Plan::name)))];
  }

  void choosePrecision() {
    Precision precision = builder.target.precision;
    if (precision == Precision::F32 || problem.isInteger() || !panels.arePackedAhead() ||
        hasHugeWeights(builder.kernel))
      return;
    bool isBrain = precision == Precision::BF16;
    problem.roundsToShortFloats = precision != Precision::F16Weights && lhsStride == 1 &&
                                  provablyAtMost(kFewestToRound, problem.depth);
    if (problem.roundsToShortFloats) {
      builder.nameMethod(isBrain ? "bf16" : "f16");
      panels.setFormat(isBrain ? Packing::Format::BrainPairs : Packing::Format::ShortPairs);
    } else if (!isBrain) {
      panels.setFormat(Packing::Format::ShortFloats);
    }
  }

  bool tryWinograd() {
    if (builder.stage || lhsStride != 1 || !panels.arePackedAhead() ||
        panels.packedOperand().packing.format != Packing::Format::Floats ||
        problem.result.getDefiningOp()->hasAttr(kDirect) ||
        isDisabled(builder.kernel, Switch::Winograd))
      return false;
    WinogradPlan plan = choose(rankWinogradPlans(problem, builder.target), "method");
    if (plan.tile == 0)
      return false;
    builder.nameMethod("winograd");
    emitWinograd(builder, problem, plan, panels.packedOperand());
    return true;
  }

  /// Rows in the padding read a buffer of what stands for zero, with the same stride.
  void preparePadding(int64_t length) {
    if (!problem.isInteger()) {
      padding = builder.zeros(length * elementBytes(element));
      return;
    }
    Lanes bytes = Lanes::full(builder.target.vectorBytes);
    Value zeroPoint = emitter.element(problem.lhsZeroPoint, Shape(lhsShape.size(), 0), bytes);
    padding = builder.scratch(length + bytes.count);
    loops.loop(ceilDiv(length, bytes.count), [&](const Dim &vector) {
      builder.store(zeroPoint, padding, vector * bytes.count, bytes);
    });
  }

  /// A unit of work is one panel for one block of rows.
  void emitBlocks() {
    int64_t width = tiling.vectors * lanes.count, blockRows = tiling.blockRows();
    Shape image = shapeOf(problem.result);
    Shape units{builder.stage ? image[0] * image[1] : problem.batch, ceilDiv(rowCount, blockRows),
                ceilDiv(problem.columns, width)};
    int64_t cost = std::min(blockRows, estimate(rowCount)) * tiling.vectors *
                   (estimate(problem.steps()) / 2 + 2);
    builder.parallelFor(product(units), cost, [&](const Dim &unit) {
      Shape at = delinearize(unit, units);
      if (builder.stage)
        firstRow = std::exchange(at[0], 0) * rowCount;
      Dim begin = firstRow + at[1] * blockRows,
          end = firstRow + min((at[1] + 1) * blockRows, rowCount);
      auto source = [&](const Dim &row, ArrayRef<Dim> tap) { return rowPointer(at[0], row, tap); };
      if (wide)
        wide->fill(floorDiv(unit, units[2]), begin, end, source);
      if (rounded)
        rounded->fill(floorDiv(unit, units[2]), begin, end, source);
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

  void emitBlock(const Panel &panel, const Dim &block) {
    auto inTiles = [&] {
      Panel fetched = panel;
      panels.fetch(fetched);
      loops.loop(tiling.parts, [&](const Dim &number) {
        part = number;
        emitTiles(fetched, block * tiling.tilesPerBlock);
      });
    };
    if (!panels.areQuantizedWeights())
      return inTiles();
    loops.ifLess(kMostRowsToStream, rowCount, inTiles,
                 [&] { loops.loop(rowCount, [&](const Dim &row) { emitTile(panel, row, 0); }); });
  }

  void emitTiles(const Panel &panel, const Dim &first) {
    int64_t height = tiling.rows;
    Dim wholeTiles = floorDiv(rowCount, height), rest = rowCount - wholeTiles * height;
    Dim end = first + tiling.tilesPerBlock;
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
      int64_t shortHeight = llvm::divideCeil(height, 2);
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

  /// Each row has a sum for each vector of the panel, and perhaps one of its own elements.
  int64_t sumsPerRow(const Panel &panel) const { return panel.vectors + problem.needsRowSums(); }

  Value biasAt(const Panel &panel, const Dim &column, const Lanes &active) {
    return emitter.element(problem.bias, panel.item * problem.columns + column, active);
  }

  Value lhsZeroPoint(const Panel &panel, const Dim &row) {
    Shape index = problem.lhsIndex(panel.item, row, Shape(problem.taps.size(), 0), 0);
    Value byte = emitter.element(problem.lhsZeroPoint, index, {});
    return arith::ExtUIOp::create(builder.b, panels.word, byte);
  }

  Values startSums(const Panel &panel, ArrayRef<Dim> rows, bool withBias) {
    Values first(sumsPerRow(panel), m.identity(ReduceKind::Sum, lanes.typeOf(panels.word))), sums;
    if (withBias)
      panels.forEachVector(panel, [&](int64_t vector, const Dim &column, const Lanes &active) {
        first[vector] = biasAt(panel, column, active);
      });
    for (const Dim &row : rows) {
      Value *mine = sums.insert(sums.end(), first.begin(), first.end());
      if (!problem.isInteger())
        continue;
      Value zeroPoint = loops.splat(lhsZeroPoint(panel, row), lanes);
      // Signed products see each byte 128 lower, also those that only fill a word up.
      int64_t shift = builder.target.multipliesSignedBytes() ? 128 : 0;
      Value seenZeroPoint = shift ? m.sub(zeroPoint, m.number(128, zeroPoint)) : zeroPoint;
      for (int64_t vector = 0; vector < panel.vectors; ++vector) {
        Value &sum = mine[vector];
        sum = m.sub(sum, m.mul(seenZeroPoint, panels.load(panel, problem.steps(), vector)));
        if (wide)
          sum = m.sub(m.sub(sum, panels.load(panel, problem.steps() + 1, vector)),
                      wide->pairProducts(row));
      }
      if (problem.needsRowSums()) {
        auto number = [&](const Dim &x) {
          return loops.splat(arith::TruncIOp::create(builder.b, panels.word, loops.value(x)),
                             lanes);
        };
        mine[panel.vectors] =
            m.sub(number(4 * shift * problem.steps()),
                  m.mul(zeroPoint, number(product(problem.taps) * problem.depth)));
      }
    }
    return sums;
  }

  /// The zero points of the bytes in a panel, which are signed.
  Value rhsZeroPoints(const Panel &panel, const Dim &column, const Lanes &active) {
    Type type = elementTypeOf(problem.rhs);
    Shape index = problem.rhsIndex(panel.item, Shape(problem.taps.size(), 0), 0, column);
    Value given = ScalarMath(builder.b, type)
                      .cast(emitter.element(problem.rhsZeroPoint, index, active), panels.word);
    return type.isUnsignedInteger() ? m.sub(given, m.number(128, given)) : given;
  }

  void emitTile(const Panel &panel, ArrayRef<Dim> rows, const Dim &placeInBlock) {
    bool startsFromBias = problem.bias && panel.columns.isConstant();
    Values sums = startSums(panel, rows, startsFromBias);
    auto slot = [&](size_t i) {
      return ((rows[i / panel.vectors] - blockStart) * panel.vectors + int64_t(i % panel.vectors)) *
             lanes.count;
    };
    if (tiling.parts > 1)
      sums = loops.branch(
          loops.less(0, part), ValueRange(sums).getTypes(),
          [&] {
            return llvm::map_to_vector(llvm::seq(sums.size()), [&](size_t i) {
              return builder.load(partialSums, slot(i), panels.word, lanes);
            });
          },
          [&] { return sums; });
    if (tiling.prefetchesResult)
      prefetchEpilogue(panel, rows);
    sums = wide      ? addWideSteps(panel, rows, placeInBlock, sums)
           : rounded ? addShortSteps(panel, rows, placeInBlock, sums)
                     : addTaps(panel, rows, placeInBlock, sums);
    loops.ifLess(
        part, tiling.parts - 1,
        [&] {
          for (auto [i, sum] : llvm::enumerate(sums))
            builder.store(sum, partialSums, slot(i), lanes);
        },
        [&] { finishTile(panel, rows, sums, startsFromBias); });
  }

  /// A large tensor that the epilogue reads or writes would stall it.
  void prefetchEpilogue(const Panel &panel, ArrayRef<Dim> rows) {
    for (const Dim &row : rows)
      for (int64_t column = 0; column < panel.vectors * lanes.count;
           column += Target::kCacheLine / 4) {
        Shape index = problem.resultIndex(panel.item, row, panel.firstColumn + column);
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

  void finishTile(const Panel &panel, ArrayRef<Dim> rows, const Values &sums, bool hasBias) {
    for (auto [position, row] : llvm::enumerate(rows))
      panels.forEachVector(panel, [&](int64_t vector, const Dim &column, const Lanes &active) {
        ArrayRef<Value> mine =
            ArrayRef(sums).slice(position * sumsPerRow(panel), sumsPerRow(panel));
        Value sum = mine[vector];
        if (problem.needsRowSums())
          sum = m.sub(sum, m.mul(mine.back(), rhsZeroPoints(panel, column, active)));
        if (problem.bias && !hasBias)
          sum = m.add(sum, biasAt(panel, column, active));
        emitter.finish(problem.result, sum, problem.resultIndex(panel.item, row, column), active);
      });
  }

  Values addTaps(const Panel &panel, ArrayRef<Dim> rows, const Dim &placeInBlock, ValueRange sums) {
    // With very few channels, a loop over the last axis of taps would cost more than its body.
    Shape looped = problem.taps;
    int64_t unrolledTaps = 1;
    if (!looped.empty() &&
        provablyAtMost(looped.back() * problem.wordsPerTap(), kLongestUnrolledSum))
      unrolledTaps = *std::exchange(looped.back(), 1).constant();
    return loops.nest(looped, sums, [&](ArrayRef<Dim> outer, ValueRange carried) {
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
  Values addWideSteps(const Panel &panel, ArrayRef<Dim> rows, const Dim &placeInBlock,
                      ValueRange sums) {
    Dim steps = problem.steps();
    return loops.loop(0, steps, steps, sums, [&](const Dim &step, ValueRange carried) {
      prefetch(panel, placeInBlock, step, 1);
      return wide->addStep(rows, step, vectorsAt(panel, step), carried);
    });
  }

  Values addShortSteps(const Panel &panel, ArrayRef<Dim> rows, const Dim &placeInBlock,
                       ValueRange sums) {
    RegisterTile tile{builder,
                      int64_t(rows.size()),
                      [&](int64_t row, const Dim &step) { return rounded->word(rows[row], step); },
                      [&](const Dim &step) { return vectorsAt(panel, step); },
                      builder.target.precision == Precision::BF16
                          ? RegisterTile::Words::BrainFloats
                          : RegisterTile::Words::ShortFloats,
                      [&](const Dim &step) { prefetch(panel, placeInBlock, step); }};
    return tile.addSteps(problem.steps(), sums);
  }

  Values vectorsAt(const Panel &panel, const Dim &step) {
    Values vectors;
    for (int64_t vector = 0; vector < panel.vectors; ++vector)
      vectors.push_back(panels.load(panel, step, vector));
    if (problem.needsRowSums())
      vectors.push_back(m.number(0x01010101, vectors.front()));
    return vectors;
  }

  Value rowPointer(const Dim &item, const Dim &row, ArrayRef<Dim> tap) {
    Shape index = problem.lhsIndex(item, row, tap, 0);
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
                 Values sums) {
    Dim words = floorDiv(problem.depth, problem.elementsPerWord() * tiling.parts);
    Values pointers;
    for (const Dim &row : rows)
      pointers.push_back(
          builder.advance(rowPointer(panel.item, row, tap), part * words * lhsStride, element));
    Dim firstStep = linearize(tap, denseStrides(problem.taps)) * problem.wordsPerTap();
    Panel ofPart = panels.from(panel, part * words), ofTap = panels.from(ofPart, firstStep);

    Dim filled = problem.elementsPerWord();
    RegisterTile tile{builder,
                      int64_t(rows.size()),
                      [&](int64_t row, const Dim &k) { return lhsWord(pointers[row], k, filled); },
                      [&](const Dim &k) { return vectorsAt(ofTap, k); },
                      problem.isInteger() ? RegisterTile::Words::Bytes
                                          : RegisterTile::Words::Floats,
                      [&](const Dim &k) { prefetch(ofPart, placeInBlock, firstStep + k); }};
    if (lhsStride == 1)
      tile.leftRun = [&](int64_t row, const Dim &k) -> Value {
        int64_t perWord = problem.elementsPerWord();
        Value run = builder.load(pointers[row], k * perWord, element,
                                 Lanes::full(RegisterTile::kUnroll * perWord));
        return LLVM::BitcastOp::create(builder.b,
                                       Lanes::full(RegisterTile::kUnroll).typeOf(panels.word), run);
      };
    sums = tile.addSteps(words, sums);
    if (!problem.isInteger())
      return sums;
    // At most one word is left, and it is not full.
    filled = problem.depth - words * problem.elementsPerWord();
    return loops.loop(words, problem.wordsPerTap(), problem.wordsPerTap(), sums,
                      [&](const Dim &, ValueRange totals) { return tile.addStep(words, totals); });
  }

  void prefetch(const Panel &panel, const Dim &placeInBlock, const Dim &step,
                int64_t count = RegisterTile::kUnroll) {
    int64_t tiles =
        std::min<int64_t>(tiling.tilesPerBlock, llvm::divideCeil(estimate(rowCount), tiling.rows));
    if (tiling.prefetches && tiles >= kFewestTilesToPrefetch)
      prefetchNextPanel(builder, panel.data, floorDiv(panels.wordsPerColumn(), tiling.parts),
                        panels.stepBytes(panel), placeInBlock, tiles, step, count);
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  Contraction problem;
  Panels panels;
  Lanes lanes;
  ScalarMath m;
  /// Of the left operand.
  Type element;
  Shape lhsShape;
  SmallVector<size_t> paddedAxes;
  Dim lhsStride;
  Value padding;
  Tiling tiling;
  std::optional<WideRows> wide;
  std::optional<ShortRows> rounded;
  /// The rows that are divided into blocks: all, or in a chain those of one row of the image.
  Dim firstRow, rowCount, blockStart;
  /// Of a sum that is done in parts: the current one, and the block's sums between them.
  Dim part;
  Value partialSums;
};

} // namespace

bool tryContraction(KernelBuilder &builder, Operation *anchor) {
  std::optional<Contraction> problem = Contraction::of(anchor);
  return problem && problem->steps() != 0 && ContractionKernel(builder, *problem).tryEmit();
}

} // namespace tinsmith::cpu
