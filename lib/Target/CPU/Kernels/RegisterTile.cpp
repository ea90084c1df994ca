// The innermost loop of every product: sums in registers, a word of each row times a few vectors.
#include "RegisterTile.h"

#include "ByteInstructions.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

namespace {

using Words = RegisterTile::Words;
/// Sums in float16 move to f32 ones after so many steps, before they have lost many bits.
constexpr int64_t kStepsInShortFloats = 64;

Value asFactor(const RegisterTile &tile, Value words) {
  if (tile.words != Words::Bytes || !tile.builder.target.multipliesSignedBytes())
    return words;
  ImplicitLocOpBuilder &b = tile.builder.b;
  constexpr auto kSignBits = int32_t(0x80808080);
  return arith::XOrIOp::create(b, words, ScalarMath(b, b.getI32Type()).number(kSignBits, words));
}

Value addProducts(const RegisterTile &tile, Value sum, Value word, Value vector) {
  KernelBuilder &builder = tile.builder;
  auto typed = [&](Value x) { return vector::BitCastOp::create(builder.b, sum.getType(), x); };
  switch (tile.words) {
  case Words::Floats:
    return builder.multiplyAdd(word, vector, sum);
  case Words::Bytes:
    return addByteProducts(builder.b, builder.target, sum, word, vector);
  case Words::BrainFloats:
    return addBrainProducts(builder.b, sum, word, vector);
  case Words::ShortFloats:
    Value left = typed(word);
    return builder.multiplyAdd(left, typed(vector), sum);
  }
}

/// `wordOf` gives a row's word in every lane.
Values addStepOf(const RegisterTile &tile, const Dim &step, Values sums,
                 function_ref<Value(int64_t row)> wordOf) {
  Values vectors = tile.right(step);
  Value *sum = sums.begin();
  for (int64_t row = 0; row < tile.rows; ++row) {
    Value word = wordOf(row);
    for (Value vector : vectors) {
      *sum = addProducts(tile, *sum, word, vector);
      ++sum;
    }
  }
  return sums;
}

Values addInLine(const RegisterTile &tile, const Dim &first, int64_t count, Values sums) {
  for (int64_t i = 0; i < count; ++i)
    sums = tile.addStep(first + i, sums);
  return sums;
}

Values addRound(const RegisterTile &tile, const Dim &first, Values sums) {
  if (tile.prefetch)
    tile.prefetch(first);
  if (!tile.leftRun || !tile.builder.target.multipliesByLane())
    return addInLine(tile, first, RegisterTile::kUnroll, sums);
  Values runs;
  for (int64_t row = 0; row < tile.rows; ++row)
    runs.push_back(asFactor(tile, tile.leftRun(row, first)));
  for (int64_t lane = 0; lane < RegisterTile::kUnroll; ++lane)
    sums = addStepOf(tile, first + lane, sums, [&](int64_t row) -> Value {
      return vector::ShuffleOp::create(
          tile.builder.b, runs[row], runs[row],
          SmallVector<int64_t>(tile.builder.target.floatLanes(), lane));
    });
  return sums;
}

Values addRange(const RegisterTile &tile, const Dim &first, const Dim &count, Values sums) {
  constexpr int64_t kUnroll = RegisterTile::kUnroll;
  kernels::LoopBuilder &loops = tile.builder.loops;
  Dim rounds = provablyAtMost(count, 2 * kUnroll - 1) ? 0 : floorDiv(count, kUnroll);
  sums = loops.loop(0, rounds, rounds, sums, [&](const Dim &round, ValueRange totals) {
    return addRound(tile, first + round * kUnroll, totals);
  });
  Dim done = rounds * kUnroll;
  if (std::optional<int64_t> rest = (count - done).constant())
    return addInLine(tile, first + done, *rest, sums);
  return loops.loop(done, count, count, sums, [&](const Dim &step, ValueRange totals) {
    return tile.addStep(first + step, totals);
  });
}

/// Each column has two sums in float16, one for each half of the words.
Values addRangeInShortFloats(const RegisterTile &tile, const Dim &first, const Dim &count,
                             Values sums) {
  if (count == 0)
    return sums;
  ImplicitLocOpBuilder &b = tile.builder.b;
  Lanes pairs = Lanes::full(2 * tile.builder.target.floatLanes());
  Values zeros(sums.size(),
               arith::ConstantOp::create(b, b.getZeroAttr(pairs.typeOf(b.getF16Type()))));
  for (auto [sum, parts] : llvm::zip_equal(sums, addRange(tile, first, count, zeros)))
    sum = arith::AddFOp::create(
        b, sum, addNeighbours(b, arith::ExtFOp::create(b, pairs.typeOf(b.getF32Type()), parts)));
  return sums;
}

} // namespace

Values RegisterTile::addStep(const Dim &step, Values sums) const {
  return addStepOf(*this, step, std::move(sums), [&](int64_t row) {
    return builder.loops.splat(asFactor(*this, left(row, step)),
                               Lanes::full(builder.target.floatLanes()));
  });
}

Values RegisterTile::addSteps(const Dim &count, Values sums) const {
  if (words != Words::ShortFloats)
    return addRange(*this, 0, count, std::move(sums));
  Dim blocks = floorDiv(count, kStepsInShortFloats), done = blocks * kStepsInShortFloats;
  sums = builder.loops.loop(0, blocks, blocks, sums, [&](const Dim &block, ValueRange totals) {
    return addRangeInShortFloats(*this, block * kStepsInShortFloats, kStepsInShortFloats, totals);
  });
  return addRangeInShortFloats(*this, done, count - done, sums);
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
