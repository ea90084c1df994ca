// The innermost loop of every product: sums in registers, a word of each row times a few vectors.
#include "RegisterTile.h"

#include "ByteInstructions.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

Values RegisterTile::addStep(const Dim &step, Values sums) const {
  Values vectors = right(step);
  Value *sum = sums.begin();
  for (int64_t row = 0; row < rows; ++row) {
    Value word = builder.loops.splat(left(row, step), Lanes::full(builder.target.floatLanes()));
    for (Value vector : vectors) {
      *sum = words == Words::Floats ? builder.multiplyAdd(word, vector, *sum)
             : words == Words::Bytes
                 ? addByteProducts(builder.b, builder.target, *sum, word, vector)
                 : addBrainProducts(builder.b, *sum, word, vector);
      ++sum;
    }
  }
  return sums;
}

Values RegisterTile::addSteps(const Dim &count, Values sums) const {
  auto inLine = [&](const Dim &first, int64_t steps, Values totals) {
    for (int64_t i = 0; i < steps; ++i)
      totals = addStep(first + i, totals);
    return totals;
  };
  Dim rounds = provablyAtMost(count, 2 * kUnroll - 1) ? 0 : floorDiv(count, kUnroll);
  sums = builder.loops.loop(0, rounds, rounds, sums, [&](const Dim &round, ValueRange totals) {
    if (prefetch)
      prefetch(round * kUnroll);
    return inLine(round * kUnroll, kUnroll, totals);
  });
  Dim done = rounds * kUnroll;
  if (std::optional<int64_t> rest = (count - done).constant())
    return inLine(done, *rest, sums);
  return builder.loops.loop(done, count, count, sums, [&](const Dim &step, ValueRange totals) {
    return addStep(step, totals);
  });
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
