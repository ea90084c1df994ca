// Products of bytes on a processor that has no instruction for them, and without saturation.
#include "WideRows.h"

#include "ByteInstructions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

WideRows::WideRows(KernelBuilder &builder, const kernels::Contraction &problem, int64_t mostRows,
                   bool joinsTaps)
    : builder(builder), lanes(Lanes::full(builder.target.floatLanes())), taps(problem.taps),
      length(*problem.depth.constant()), steps(problem.steps()) {
  if (joinsTaps)
    length *= *std::exchange(taps.back(), 1).constant();
  words = builder.scratch(4 * startOf(mostRows));
}

void WideRows::fill(const Dim &block, const Dim &firstRow, const Dim &endRow, Source source) {
  first = firstRow;
  builder.once(block, [&] {
    builder.loops.loop(endRow - firstRow, [&](const Dim &i) { fillRow(first + i, source); });
  });
}

void WideRows::fillRow(const Dim &row, Source source) {
  ImplicitLocOpBuilder &b = builder.b;
  Type type = lanes.typeOf(b.getI32Type());
  int64_t chunk = builder.target.vectorBytes, rest = length % chunk;
  Value zeros = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Values total = builder.loops.nest(taps, zeros, [&](ArrayRef<Dim> tap, ValueRange before) {
    Value bytes = source(row, tap);
    Dim start = startOf(row) + linearize(tap, denseStrides(taps)) * ceilDiv(length, 4);
    auto widen = [&](const Dim &i, int64_t count, Value sums) {
      Value quads = builder.load(bytes, i * chunk, b.getI8Type(), Lanes::partial(chunk, count));
      quads = LLVM::BitcastOp::create(b, type, quads);
      Value even = alternateBytes(b, quads, /*odd=*/false, /*isSigned=*/false);
      Value odd = alternateBytes(b, quads, /*odd=*/true, /*isSigned=*/false);
      Lanes filled = Lanes::partial(lanes.count, ceilDiv(count, 4));
      builder.store(even, words, start + i * lanes.count, filled);
      builder.store(odd, words, start + steps + i * lanes.count, filled);
      return Values{addHalfProducts(b, builder.target, sums, even, odd)};
    };
    Values sums =
        builder.loops.loop(0, length / chunk, length / chunk, before,
                           [&](const Dim &i, ValueRange sums) { return widen(i, chunk, sums[0]); });
    return rest ? widen(length / chunk, rest, sums[0]) : sums;
  });
  Value sum = builder.combineLanes(
      total[0], [&](Value x, Value y) -> Value { return arith::AddIOp::create(b, x, y); });
  builder.store(sum, words, startOf(row) + 2 * steps, {});
}

Value WideRows::wordAt(const Dim &position) {
  return builder.loops.splat(builder.load(words, position, builder.b.getI32Type(), {}), lanes);
}

Value WideRows::pairProducts(const Dim &row) { return wordAt(startOf(row) + 2 * steps); }

Values WideRows::addStep(ArrayRef<Dim> rows, const Dim &step, ValueRange weights, Values sums) {
  ImplicitLocOpBuilder &b = builder.b;
  SmallVector<std::pair<Value, Value>> halves;
  for (Value quads : weights) {
    Value even = alternateBytes(b, quads, /*odd=*/false, /*isSigned=*/true);
    halves.emplace_back(even, alternateBytes(b, quads, /*odd=*/true, /*isSigned=*/true));
  }
  Value *sum = sums.begin();
  for (const Dim &row : rows) {
    Value even = wordAt(startOf(row) + step), odd = wordAt(startOf(row) + steps + step);
    for (auto [evenWeights, oddWeights] : halves) {
      Value left = addHalves(b, even, oddWeights), right = addHalves(b, odd, evenWeights);
      *sum = addHalfProducts(b, builder.target, *sum, left, right);
      ++sum;
    }
  }
  return sums;
}

} // namespace tinsmith::cpu
