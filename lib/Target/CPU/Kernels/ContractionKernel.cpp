// The contraction generator: register tiles of multiply-adds, for matmul and convolution.
//
// The right operand is read in panels, a few vectors wide and contiguous along the sum. The left
// one is read where it lies, a word at a time, so a convolution needs no copy of its input.
//
// Bytes are multiplied as they are stored. With zero points a and b, and n terms:
//   sum (x - a)(w - b) = sum xw - a sum w - b (sum x - n a)
#include "ByteInstructions.h"
#include "Generators.h"
#include "Panels.h"
#include "Tiling.h"
#include "WideRows.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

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

class ContractionKernel {
public:
  ContractionKernel(KernelBuilder &builder, const Contraction &problem)
      : builder(builder), loops(builder.loops), emitter(builder.emitter), problem(problem),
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
    if (!paddedAxes.empty()) {
      Dim length = problem.depth * lhsStride + 1;
      if (!length.isConstant() || !provablyNonNegative(lhsStride))
        return false;
      preparePadding(*length.constant());
    }
    bool widensRows = problem.isInteger() && !builder.target.hasByteProducts() && lhsStride == 1 &&
                      panels.arePackedAhead() && !problem.needsRowSums();
    tiling = chooseTiling(problem, builder.target, !panels.arePackedAhead(), widensRows);
    panels.setWidth(tiling.vectors);
    if (widensRows)
      wide.emplace(builder, problem, tiling.rows * tiling.tilesPerBlock,
                   !taps.empty() && paddedAxes.empty() && mod(problem.depth, 4) == 0 &&
                       strideAlong(address->position, taps.back()) == problem.depth);
    emitBlocks();
    return true;
  }

private:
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
    int64_t width = tiling.vectors * lanes.count, blockRows = tiling.rows * tiling.tilesPerBlock;
    Shape units{problem.batch, ceilDiv(problem.rows, blockRows), ceilDiv(problem.columns, width)};
    int64_t cost = std::min(blockRows, estimate(problem.rows)) * tiling.vectors *
                   (estimate(problem.steps()) / 2 + 2);
    builder.parallelFor(product(units), cost, [&](const Dim &unit) {
      Shape at = delinearize(unit, units);
      if (wide)
        wide->fill(floorDiv(unit, units[2]), at[1] * blockRows,
                   min((at[1] + 1) * blockRows, problem.rows),
                   [&](const Dim &row, ArrayRef<Dim> tap) { return rowPointer(at[0], row, tap); });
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
    panels.fetch(panel);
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
      for (int64_t vector = 0; vector < panel.vectors; ++vector) {
        Value &sum = mine[vector];
        sum = m.sub(sum, m.mul(zeroPoint, panels.load(panel, problem.steps(), vector)));
        if (wide)
          sum = m.sub(m.sub(sum, panels.load(panel, problem.steps() + 1, vector)),
                      wide->pairProducts(row));
      }
      if (problem.needsRowSums()) {
        Value terms = arith::TruncIOp::create(builder.b, panels.word,
                                              loops.value(-product(problem.taps) * problem.depth));
        mine[panel.vectors] = m.mul(zeroPoint, loops.splat(terms, lanes));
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
    sums = wide ? addWideSteps(panel, rows, placeInBlock, sums)
                : addTaps(panel, rows, placeInBlock, sums);
    for (auto [position, row] : llvm::enumerate(rows))
      panels.forEachVector(panel, [&](int64_t vector, const Dim &column, const Lanes &active) {
        ArrayRef<Value> mine =
            ArrayRef(sums).slice(position * sumsPerRow(panel), sumsPerRow(panel));
        Value sum = mine[vector];
        if (problem.needsRowSums())
          sum = m.sub(sum, m.mul(mine.back(), rhsZeroPoints(panel, column, active)));
        if (problem.bias && !startsFromBias)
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
      prefetchNextPanel(panel, placeInBlock, step, 1);
      Values weights;
      for (int64_t vector = 0; vector < panel.vectors; ++vector)
        weights.push_back(panels.load(panel, step, vector));
      return wide->addStep(rows, step, weights, carried);
    });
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
    Values pointers;
    for (const Dim &row : rows)
      pointers.push_back(rowPointer(panel.item, row, tap));
    Dim firstStep = linearize(tap, denseStrides(problem.taps)) * problem.wordsPerTap();
    Panel ofTap = panel;
    ofTap.data = builder.advance(panel.data, firstStep * panel.vectors * lanes.count, panels.word);

    auto addStep = [&](const Dim &k, const Dim &count, Values totals) {
      Values right;
      for (int64_t vector = 0; vector < panel.vectors; ++vector)
        right.push_back(panels.load(ofTap, k, vector));
      if (problem.needsRowSums())
        right.push_back(m.number(0x01010101, right.front()));
      Value *total = totals.begin();
      for (Value pointer : pointers) {
        Value left = loops.splat(lhsWord(pointer, k, count), lanes);
        for (Value vector : right) {
          *total = problem.isInteger()
                       ? addByteProducts(builder.b, builder.target, *total, left, vector)
                       : builder.multiplyAdd(left, vector, *total);
          ++total;
        }
      }
      return totals;
    };
    auto addSteps = [&](const Dim &first, int64_t count, Values totals) {
      for (const Dim &k : consecutive(first, count))
        totals = addStep(k, problem.elementsPerWord(), totals);
      return totals;
    };

    Dim words = floorDiv(problem.depth, problem.elementsPerWord());
    Dim rounds = provablyAtMost(words, 2 * kUnroll - 1) ? 0 : floorDiv(words, kUnroll);
    sums = loops.loop(0, rounds, rounds, sums, [&](const Dim &round, ValueRange totals) {
      prefetchNextPanel(panel, placeInBlock, firstStep + round * kUnroll, kUnroll);
      return addSteps(round * kUnroll, kUnroll, totals);
    });
    Dim done = rounds * kUnroll;
    if (std::optional<int64_t> rest = (words - done).constant())
      sums = addSteps(done, *rest, sums);
    else
      sums = loops.loop(done, words, words, sums,
                        [&](const Dim &k, ValueRange totals) { return addSteps(k, 1, totals); });
    // At most one word is left, and it is not full.
    return loops.loop(words, problem.wordsPerTap(), problem.wordsPerTap(), sums,
                      [&](const Dim &, ValueRange totals) {
                        return addStep(words, problem.depth - words * problem.elementsPerWord(),
                                       totals);
                      });
  }

  /// Each tile of a block asks for its share of the next panel, a little with every round.
  void prefetchNextPanel(const Panel &panel, const Dim &placeInBlock, const Dim &step,
                         int64_t count) {
    int64_t tiles = std::min<int64_t>(tiling.tilesPerBlock,
                                      llvm::divideCeil(estimate(problem.rows), tiling.rows));
    if (!tiling.prefetches || tiles < kFewestTilesToPrefetch)
      return;
    int64_t stepBytes = panel.vectors * builder.target.vectorBytes;
    int64_t shareBytes = llvm::divideCeil(stepBytes, tiles);
    Dim offset =
        panels.wordsPerColumn() * (stepBytes + placeInBlock * shareBytes) + step * shareBytes;
    for (int64_t line = 0; line < shareBytes * count; line += kCacheLine)
      builder.prefetch(panel.data, offset + line);
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  const Contraction &problem;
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
};

} // namespace

bool tryContraction(KernelBuilder &builder, Operation *anchor) {
  std::optional<Contraction> problem = Contraction::of(anchor);
  return problem && problem->steps() != 0 && ContractionKernel(builder, *problem).tryEmit();
}

} // namespace tinsmith::cpu
