// The inner loop of every GEMM: accumulators in registers, a few rows by a few vectors of columns.
#include "RegisterTile.h"

#include "VectorOps.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

namespace {

/// Accumulators in f16 are added to f32 ones after so many steps, before they have lost many bits.
constexpr int64_t kStepsInF16 = 64;

/// An instruction on signed operands sees each uint8 as 128 lower.
Value asFactor(const RegisterTile &tile, Value words) {
  if (tile.instruction.lhs != NumberKind::S8 || tile.instruction.copiesLhs())
    return words;
  ImplicitLocOpBuilder &b = tile.builder.b;
  constexpr auto kSignBits = int32_t(0x80808080);
  return arith::XOrIOp::create(b, words, ScalarMath(b, b.getI32Type()).number(kSignBits, words));
}

/// `operandAt` gives the instruction's left operand that starts at a row.
Values addStepOf(const RegisterTile &tile, const Dim &step, Values accumulators,
                 function_ref<Value(int64_t row)> operandAt) {
  Values vectors = tile.right(step);
  Value *total = accumulators.begin();
  for (int64_t row = 0; row < tile.rows; row += tile.instruction.m) {
    Value left = operandAt(row);
    for (Value right : vectors) {
      *total =
          tile.instruction.accumulate(tile.builder.b, tile.builder.target, *total, left, right);
      ++total;
    }
  }
  return accumulators;
}

Values addInLine(const RegisterTile &tile, const Dim &first, int64_t count, Values accumulators) {
  for (int64_t i = 0; i < count; ++i)
    accumulators = tile.addStep(first + i, accumulators);
  return accumulators;
}

bool takesRuns(const RegisterTile &tile) { return tile.leftRun && tile.instruction.takesLane; }

/// The steps of the round at `first`, from one of its lanes on.
Values addLanes(const RegisterTile &tile, const Dim &first, int64_t firstLane,
                Values accumulators) {
  Values runs;
  for (int64_t row = 0; row < tile.rows; ++row)
    runs.push_back(asFactor(tile, tile.leftRun(row, first)));
  for (int64_t lane = firstLane; lane < RegisterTile::kUnroll; ++lane)
    accumulators = addStepOf(tile, first + lane, accumulators, [&](int64_t row) -> Value {
      return vector::ShuffleOp::create(
          tile.builder.b, runs[row], runs[row],
          SmallVector<int64_t>(tile.builder.target.floatLanes(), lane));
    });
  return accumulators;
}

Values addRound(const RegisterTile &tile, const Dim &first, Values accumulators) {
  if (tile.prefetch)
    tile.prefetch(first);
  return takesRuns(tile) ? addLanes(tile, first, 0, std::move(accumulators))
                         : addInLine(tile, first, RegisterTile::kUnroll, std::move(accumulators));
}

Values addRange(const RegisterTile &tile, const Dim &first, const Dim &count, Values accumulators) {
  constexpr int64_t kUnroll = RegisterTile::kUnroll;
  kernels::LoopBuilder &loops = tile.builder.loops;
  bool isShort = provablyAtMost(count, 2 * kUnroll - 1) && !takesRuns(tile);
  Dim rounds = isShort ? 0 : floorDiv(count, kUnroll);
  accumulators =
      loops.loop(0, rounds, rounds, accumulators, [&](const Dim &round, ValueRange totals) {
        return addRound(tile, first + round * kUnroll, totals);
      });
  Dim done = rounds * kUnroll;
  std::optional<int64_t> rest = (count - done).constant();
  // The last run overlaps the one before it.
  if (rest > 0 && takesRuns(tile) && provablyAtMost(kUnroll, count))
    return addLanes(tile, first + count - kUnroll, kUnroll - *rest, accumulators);
  if (rest)
    return addInLine(tile, first + done, *rest, accumulators);
  return loops.loop(done, count, count, accumulators, [&](const Dim &step, ValueRange totals) {
    return tile.addStep(first + step, totals);
  });
}

/// Each column has two accumulators in f16, one for each half of the words.
Values addRangeInF16(const RegisterTile &tile, const Dim &first, const Dim &count,
                     Values accumulators) {
  if (count == 0)
    return accumulators;
  ImplicitLocOpBuilder &b = tile.builder.b;
  Lanes pairs = Lanes::full(2 * tile.builder.target.floatLanes());
  Values zeros(accumulators.size(),
               arith::ConstantOp::create(b, b.getZeroAttr(pairs.typeOf(b.getF16Type()))));
  for (auto [total, parts] : llvm::zip_equal(accumulators, addRange(tile, first, count, zeros)))
    total = arith::AddFOp::create(
        b, total, addNeighbours(b, arith::ExtFOp::create(b, pairs.typeOf(b.getF32Type()), parts)));
  return accumulators;
}

/// An instruction that takes M rows keeps M x N accumulators in a vector. Rows that the tile lacks
/// repeat its last, and are dropped again.
Values addRangeInBlocks(const RegisterTile &tile, const Dim &count, ArrayRef<Value> byRow) {
  ImplicitLocOpBuilder &b = tile.builder.b;
  int64_t m = tile.instruction.m, vectors = int64_t(byRow.size()) / tile.rows;
  auto placeOf = [&](int64_t row, int64_t vector) { return row * vectors + vector; };
  Values blocks;
  for (int64_t first = 0; first < tile.rows; first += m)
    for (int64_t vector = 0; vector < vectors; ++vector)
      blocks.append(
          transposePieces(b, llvm::map_to_vector(llvm::seq(m), [&](int64_t i) {
                            return byRow[placeOf(std::min(first + i, tile.rows - 1), vector)];
                          })));
  blocks = addRange(tile, 0, count, blocks);

  Values result(llvm::alignTo(tile.rows, m) * vectors);
  for (int64_t i = 0; i < int64_t(blocks.size()) / m; ++i)
    for (auto [row, value] : llvm::enumerate(transposePieces(b, ArrayRef(blocks).slice(i * m, m))))
      result[placeOf(i / vectors * m + int64_t(row), i % vectors)] = value;
  result.truncate(byRow.size());
  return result;
}

} // namespace

Values RegisterTile::addStep(const Dim &step, Values accumulators) const {
  return addStepOf(*this, step, std::move(accumulators), [&](int64_t row) {
    Value operand = asFactor(*this, left(row, step));
    Lanes all = Lanes::full(builder.target.floatLanes());
    return instruction.m > 1 ? operand : builder.loops.splat(operand, all);
  });
}

Values RegisterTile::addSteps(const Dim &count, Values accumulators) const {
  if (instruction.m > 1)
    return addRangeInBlocks(*this, count, accumulators);
  if (instruction.accumulator != NumberKind::F16)
    return addRange(*this, 0, count, std::move(accumulators));
  Dim blocks = floorDiv(count, kStepsInF16), done = blocks * kStepsInF16;
  accumulators =
      builder.loops.loop(0, blocks, blocks, accumulators, [&](const Dim &block, ValueRange totals) {
        return addRangeInF16(*this, block * kStepsInF16, kStepsInF16, totals);
      });
  return addRangeInF16(*this, done, count - done, accumulators);
}

Values RegisterTile::zeros(int64_t vectors) const {
  Type type = Lanes::full(builder.target.floatLanes()).typeOf(builder.b.getF32Type());
  return Values(rows * vectors, arith::ConstantOp::create(builder.b, builder.b.getZeroAttr(type)));
}

void prefetchNextPanel(KernelBuilder &builder, Value panel, const Dim &steps, int64_t stepBytes,
                       const Dim &tile, int64_t tiles, const Dim &step, int64_t count) {
  int64_t shareBytes = llvm::divideCeil(stepBytes, tiles);
  Dim offset = steps * (stepBytes + tile * shareBytes) + step * shareBytes;
  for (int64_t line = 0; line < shareBytes * count; line += Target::kCacheLine)
    builder.prefetch(panel, offset + line);
}

} // namespace tinsmith::cpu
