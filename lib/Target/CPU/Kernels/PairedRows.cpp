// An int8 GEMM on a processor that has no instruction for it, and without saturation.
#include "PairedRows.h"

#include "VectorOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

PairedRows::PairedRows(KernelBuilder &builder, const Contraction &problem,
                       const Instruction &instruction, int64_t mostRows, bool joinsTaps)
    : builder(builder), instruction(instruction), lanes(Lanes::full(builder.target.floatLanes())),
      taps(problem.taps), length(*problem.depth.constant()), steps(problem.steps()) {
  if (joinsTaps)
    length *= *std::exchange(taps.back(), 1).constant();
  words = builder.scratch(4 * startOf(mostRows));
}

void PairedRows::fill(const Dim &block, const Dim &firstRow, const Dim &endRow, RowSource source) {
  first = firstRow;
  builder.once(block, [&] {
    builder.loops.loop(endRow - firstRow, [&](const Dim &i) { fillRow(first + i, source); });
  });
}

void PairedRows::fillRow(const Dim &row, RowSource source) {
  ImplicitLocOpBuilder &b = builder.b;
  Type type = lanes.typeOf(b.getI32Type());
  int64_t chunk = builder.target.vectorBytes, rest = length % chunk;
  Value zeros = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Values total = builder.loops.nest(taps, zeros, [&](ArrayRef<Dim> tap, ValueRange before) {
    Value bytes = source(row, tap);
    Dim start = startOf(row) + linearize(tap, denseStrides(taps)) * ceilDiv(length, 4);
    auto widen = [&](const Dim &i, int64_t count, Value sums) {
      Value packed = builder.load(bytes, i * chunk, b.getI8Type(), Lanes::partial(chunk, count));
      packed = LLVM::BitcastOp::create(b, type, packed);
      Value even = alternateBytes(b, packed, /*odd=*/false, /*isSigned=*/false);
      Value odd = alternateBytes(b, packed, /*odd=*/true, /*isSigned=*/false);
      Lanes filled = Lanes::partial(lanes.count, ceilDiv(count, 4));
      builder.store(even, words, start + i * lanes.count, filled);
      builder.store(odd, words, start + steps + i * lanes.count, filled);
      return Values{instruction.emit(b, builder.target, sums, even, odd)};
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

Value PairedRows::wordAt(const Dim &position) {
  return builder.loops.splat(builder.load(words, position, builder.b.getI32Type(), {}), lanes);
}

Value PairedRows::pairProducts(const Dim &row) { return wordAt(startOf(row) + 2 * steps); }

Values PairedRows::addStep(ArrayRef<Dim> rows, const Dim &step, ValueRange weights,
                           Values accumulators) {
  ImplicitLocOpBuilder &b = builder.b;
  SmallVector<std::pair<Value, Value>> widened;
  for (Value packed : weights) {
    Value even = alternateBytes(b, packed, /*odd=*/false, /*isSigned=*/true);
    widened.emplace_back(even, alternateBytes(b, packed, /*odd=*/true, /*isSigned=*/true));
  }
  Value *total = accumulators.begin();
  for (const Dim &row : rows) {
    Value even = wordAt(startOf(row) + step), odd = wordAt(startOf(row) + steps + step);
    for (auto [evenWeights, oddWeights] : widened) {
      Value left = addInt16Pairs(b, even, oddWeights), right = addInt16Pairs(b, odd, evenWeights);
      *total = instruction.emit(b, builder.target, *total, left, right);
      ++total;
    }
  }
  return accumulators;
}

} // namespace tinsmith::cpu
