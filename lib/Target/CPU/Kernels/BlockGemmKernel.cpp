// The GEMM of int8 rows and weights of 4 or 8 bits, with a scale for each block of the depth.
//
// A block's products are summed exactly, in integers, and then added to accumulators in f32. So a
// row's result does not depend on the tile, the instruction or the other rows. With a zero point z:
//   sum x (w - z) = sum xw - z sum x
#include "Generators.h"
#include "QuantizedRows.h"
#include "VectorOps.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// How far ahead weights are asked into the second-level cache, and into the first.
constexpr int64_t kFarPrefetchBlocks = 32, kNearPrefetchBytes = 1024;

class BlockGemmKernel {
public:
  BlockGemmKernel(KernelBuilder &builder, BlockMatMulOp op, const LoweringSpec &lowering)
      : builder(builder), b(builder.b), loops(builder.loops), op(op), lowering(lowering),
        instruction(*instructionNamed(lowering.instruction)), real(b, b.getF32Type()),
        integer(b, b.getI32Type()), lanes(Lanes::full(builder.target.floatLanes())),
        rowShape(ArrayRef<Dim>(shapeOf(op)).drop_back()), columns(int64_t(op.getColumns())),
        blocks(op.getWeights().getType().getDimSize(1)),
        words(op.getWeights().getType().getDimSize(2)),
        groups(op.getScales().getType().getDimSize(1)), height(lowering.tile[0]),
        width(lowering.tile[1]),
        signShift(op.getBits() == 8 && instruction.lhs == NumberKind::S8 ? 128 : 0),
        rows(builder, op, instruction, lowering.block,
             op.getZeroPoints() ? -1 : signShift - (1 << (op.getBits() - 1))) {}

  /// A unit of work is one panel of columns for one block of rows.
  void emit() {
    Dim rowCount = product(rowShape);
    Shape units{ceilDiv(rowCount, lowering.block), ceilDiv(columns, width)};
    // Reading the weights takes as long as multiplying two rows by them.
    int64_t cost = (std::min(lowering.block, builder.typical(rowCount)) + 2) *
                   (width / lanes.count) * blocks * op.getBlockSize() / 4;
    builder.parallelFor(product(units), cost, [&](const Dim &unit) {
      Shape at = delinearize(unit, units);
      firstRow = at[0] * lowering.block;
      Dim count = min(rowCount - firstRow, lowering.block);
      builder.once(at[0], [&] { rows.fill(firstRow, count); });
      int64_t whole = columns / width;
      loops.ifLess(
          at[1], whole, [&] { emitPanel({at[1] * width, width}, count); },
          [&] {
            if (columns % width)
              emitPanel({whole * width, columns % width}, count);
          });
    });
  }

private:
  static constexpr int64_t kStripWidth = BlockMatMulOp::kStripWidth;

  struct Columns {
    Dim first;
    int64_t count;
  };
  struct Tile {
    Columns columns;
    int64_t vectors;
    /// In the block of rows. An instruction that takes M rows computes up to a multiple of M.
    Dim row;
    int64_t rows, computedRows;
  };

  /// Whole tiles, and then the rest of the rows by their binary digits.
  void emitPanel(const Columns &panel, const Dim &count) {
    auto emitRows = [&](const Dim &first, int64_t tileRows) {
      emitTile({panel, llvm::divideCeilSigned(panel.count, lanes.count), first, tileRows,
                int64_t(llvm::alignTo(tileRows, instruction.m))});
    };
    Dim tiles = floorDiv(count, height), rest = count - tiles * height;
    if (!provablyBelow(product(rowShape), height))
      loops.loop(0, tiles, lowering.block / height,
                 [&](const Dim &tile) { emitRows(tile * height, height); });
    for (auto part = int64_t(llvm::bit_floor<uint64_t>(height - 1)); part > 0; part /= 2) {
      Dim done = floorDiv(rest, 2 * part) * 2 * part;
      if (provablyBelow(product(rowShape), part))
        continue;
      loops.ifLess(part - 1, rest - done, [&] {
        // Binding it hides the divisions, and keeps it a multiple of M.
        Dim first = floorDiv(tiles * height + done, instruction.m);
        emitRows(loops.bind(loops.value(first), lowering.block) * instruction.m, part);
      });
    }
  }

  void emitTile(const Tile &tile) {
    Value zero = real.identity(ReduceKind::Sum, lanes.typeOf(b.getF32Type()));
    Values totals = loops.loop(0, blocks, blocks, Values(tile.rows * tile.vectors, zero),
                               [&](const Dim &block, ValueRange before) {
                                 if (lowering.prefetchWeights)
                                   prefetchLaterBlocks(tile, block);
                                 return addScaled(tile, block, multiplyBlock(tile, block), before);
                               });
    for (auto [i, total] : llvm::enumerate(totals)) {
      int64_t column = int64_t(i) % tile.vectors * lanes.count;
      Lanes active =
          Lanes::partial(lanes.count, std::min(tile.columns.count - column, lanes.count));
      Shape index = delinearize(firstRow + tile.row + int64_t(i) / tile.vectors, rowShape);
      index.push_back(tile.columns.first + column + active.variable);
      builder.emitter.finish(op, total, index, active);
    }
  }

  Value pointerTo(Value operand) {
    return builder.operandPointer(cast<BlockArgument>(operand).getArgNumber());
  }

  /// In an operand that has `lines` of 16 elements for each strip.
  static Dim placeOf(const Dim &column, int64_t lines, const Dim &line) {
    return (floorDiv(column, kStripWidth) * lines + line) * kStripWidth + mod(column, kStripWidth);
  }

  Dim columnOf(const Tile &tile, int64_t vector) const {
    return tile.columns.first + vector * lanes.count;
  }

  /// Scales or zero points, each extended to a word.
  Value loadParameters(Value operand, const Tile &tile, int64_t vector, const Dim &block) {
    Dim place =
        placeOf(columnOf(tile, vector), groups, floorDiv(block, int64_t(op.getBlocksPerScale())));
    Type stored = b.getIntegerType(elementTypeOf(operand).getIntOrFloatBitWidth());
    Value x = builder.load(pointerTo(operand), place, stored, lanes);
    return stored.isInteger(32) ? x : arith::ExtUIOp::create(b, lanes.typeOf(b.getI32Type()), x);
  }

  /// Memory is fastest as one stream, so the next panels are asked for in the order in which they
  /// lie. Shortly before its use, a line is asked for again, in case that request was dropped.
  void prefetchLaterBlocks(const Tile &tile, const Dim &block) {
    int64_t strips = llvm::divideCeilSigned(width, kStripWidth);
    Dim firstBlock = floorDiv(tile.columns.first, kStripWidth) * blocks;
    auto prefetch = [&](Value operand, int64_t blockBytes) {
      auto request = [&](const Dim &start, int64_t bytes, int level) {
        for (int64_t line = 0; line < bytes; line += Target::kCacheLine)
          builder.prefetch(pointerTo(operand), start + line, level);
      };
      int64_t ahead = std::max(kFarPrefetchBlocks, strips == 1 ? 0 : strips * blocks);
      request((firstBlock + block * strips + ahead) * blockBytes, strips * blockBytes, 2);
      for (int64_t strip = 0; strip < strips && operand == op.getWeights(); ++strip)
        request((firstBlock + strip * blocks + block) * blockBytes + kNearPrefetchBytes, blockBytes,
                1);
    };
    prefetch(op.getWeights(), words * kStripWidth * 4);
    if (groups == blocks)
      prefetch(op.getScales(), kStripWidth * elementBytes(elementTypeOf(op.getScales())));
  }

  /// The levels of four steps of the depth, a byte each.
  Value loadLevels(const Tile &tile, int64_t vector, const Dim &block, int64_t quad) {
    int64_t word = op.getBits() == 4 ? quad / 2 : quad;
    Value x = builder.load(pointerTo(op.getWeights()),
                           placeOf(columnOf(tile, vector), blocks * words, block * words + word),
                           b.getI32Type(), lanes);
    if (op.getBits() == 8)
      return signShift ? arith::XOrIOp::create(b, x, integer.number(int32_t(0x80808080), x)) : x;
    ScalarMath byte(b, b.getI8Type());
    x = inElementsOf(b, 8, x);
    return inElementsOf(b, 32,
                        quad % 2 ? Value(arith::ShRUIOp::create(b, x, byte.number(4, x)))
                                 : arith::AndIOp::create(b, x, byte.number(15, x)));
  }

  /// The instruction's operands for a step: M for each vector of columns.
  Values weightsAt(const Tile &tile, const Dim &block, int64_t step) {
    Values weights;
    for (int64_t vector = 0; vector < tile.vectors; ++vector) {
      Value first = loadLevels(tile, vector, block, step * instruction.wordsPerStep());
      if (instruction.m == 1) {
        weights.push_back(first);
        continue;
      }
      // Each of two columns gets its eight steps together.
      Value second = loadLevels(tile, vector, block, 2 * step + 1);
      for (int64_t i : {0, 2})
        weights.push_back(
            vector::ShuffleOp::create(b, first, second, ArrayRef<int64_t>{i, i + 4, i + 1, i + 5}));
    }
    return weights;
  }

  /// What the zero points take from each accumulator.
  Values corrections(const Tile &tile, const Dim &block) {
    Values zeroPoints, result;
    for (int64_t vector = 0; vector < tile.vectors && op.getZeroPoints(); ++vector) {
      Value x = loadParameters(op.getZeroPoints(), tile, vector, block);
      zeroPoints.push_back(integer.sub(x, integer.number(double(signShift), x)));
    }
    for (int64_t row = 0; row < tile.computedRows; ++row) {
      Value sum = rows.sum(tile.row + row, block);
      for (int64_t vector = 0; vector < tile.vectors; ++vector)
        result.push_back(zeroPoints.empty() ? sum : integer.mul(sum, zeroPoints[vector]));
    }
    return result;
  }

  /// Between a vector for each row, and the 2 x 2 blocks of an instruction that takes two rows. The
  /// second block of a vector of columns stands in the place of the second row.
  void exchangeHalves(Values &accumulators, int64_t vectors) {
    for (int64_t i = 0; i < int64_t(accumulators.size()) && instruction.m > 1; ++i)
      if (i / vectors % 2 == 0) {
        Values pair = transposePieces(b, {accumulators[i], accumulators[i + vectors]});
        accumulators[i] = pair[0];
        accumulators[i + vectors] = pair[1];
      }
  }

  /// The exact sums of one block, as each row's vectors in turn.
  Values multiplyBlock(const Tile &tile, const Dim &block) {
    bool sumsInInt16 = instruction.accumulator == NumberKind::S16;
    Value zero = integer.identity(ReduceKind::Sum, lanes.typeOf(b.getI32Type()));
    Values sums =
        sumsInInt16 ? Values(tile.computedRows * tile.vectors, zero) : corrections(tile, block);
    exchangeHalves(sums, tile.vectors);
    int64_t m = instruction.m;
    for (int64_t step = 0; step < op.getBlockSize() / instruction.k; ++step) {
      Values weights = weightsAt(tile, block, step);
      for (int64_t row = 0; row < tile.computedRows; row += m) {
        Value x = rows.levels(tile.row + row, block, step);
        for (auto [i, w] : llvm::enumerate(weights)) {
          Value &sum = sums[(row + int64_t(i) % m) * tile.vectors + int64_t(i) / m];
          // Levels are unsigned, so they are the operand that is.
          sum = instruction.lhs == NumberKind::S8
                    ? instruction.accumulate(b, builder.target, sum, x, w)
                    : instruction.accumulate(b, builder.target, sum, w, x);
        }
      }
    }
    exchangeHalves(sums, tile.vectors);
    if (sumsInInt16)
      for (auto [sum, correction] : llvm::zip_equal(sums, corrections(tile, block)))
        sum = emitPmaddwd(b, builder.target, correction, sum, integer.number(0x00010001, sum));
    return sums;
  }

  Values addScaled(const Tile &tile, const Dim &block, ArrayRef<Value> sums, Values totals) {
    Type floats = lanes.typeOf(b.getF32Type());
    Values scales;
    for (int64_t vector = 0; vector < tile.vectors; ++vector) {
      Value bits = loadParameters(op.getScales(), tile, vector, block);
      if (elementTypeOf(op.getScales()).isBF16())
        bits = arith::ShLIOp::create(b, bits, integer.number(16, bits));
      scales.push_back(arith::BitcastOp::create(b, floats, bits));
    }
    for (int64_t row = 0; row < tile.rows; ++row) {
      Value rowScale = rows.scale(tile.row + row, block);
      for (auto [vector, scale] : llvm::enumerate(scales)) {
        size_t i = row * tile.vectors + vector;
        Value sum = arith::SIToFPOp::create(b, floats, sums[i]);
        totals[i] = builder.multiplyAdd(real.mul(sum, scale), rowScale, totals[i]);
      }
    }
    return totals;
  }

  KernelBuilder &builder;
  ImplicitLocOpBuilder &b;
  LoopBuilder &loops;
  BlockMatMulOp op;
  const LoweringSpec &lowering;
  const Instruction &instruction;
  ScalarMath real, integer;
  Lanes lanes;
  Shape rowShape;
  /// `words` are those of one column in one block, and `groups` its scales.
  int64_t columns, blocks, words, groups;
  /// Of a register tile.
  int64_t height, width;
  /// An instruction on signed operands sees levels of 8 bits so much lower.
  int64_t signShift;
  QuantizedRows rows;
  Dim firstRow;
};

} // namespace

bool fitsBlockGemm(BlockMatMulOp op, const Instruction &instruction) {
  return instruction.isInteger() && instruction.form != LhsForm::Paired &&
         instruction.form != LhsForm::Bounded &&
         (instruction.lhs != NumberKind::U4 || op.getBits() == 4);
}

void emitBlockGemm(KernelBuilder &builder, const LoweringSpec &lowering) {
  BlockGemmKernel(builder, cast<BlockMatMulOp>(builder.kernel.getAnchor()), lowering).emit();
}

} // namespace tinsmith::cpu
