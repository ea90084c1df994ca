// The left operand of a `tin.block_matmul`: a block of rows in int8, in a thread's scratch memory.
#include "QuantizedRows.h"

#include "VectorOps.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include <bit>

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

QuantizedRows::QuantizedRows(KernelBuilder &builder, BlockMatMulOp op,
                             const Instruction &instruction, int64_t mostRows, int64_t sumFactor)
    : builder(builder), input(op.getInput()), instruction(instruction),
      lanes(Lanes::full(builder.target.floatLanes())), blockSize(op.getBlockSize()),
      blocks(op.getWeights().getType().getDimSize(1)),
      rowBytes(4 * oddLines(blocks * blockSize / 4)), sumFactor(sumFactor),
      integers(builder.scratch(mostRows * rowBytes)),
      parameters(builder.scratch(mostRows * blocks * 8)) {}

Dim QuantizedRows::placeOf(const Dim &row, const Dim &block, int64_t k) const {
  // The rows that an instruction takes together alternate, step by step.
  int64_t m = instruction.m, depth = instruction.k;
  return (floorDiv(row, m) * rowBytes + block * blockSize + k / depth * depth) * m +
         mod(row, m) * depth + k % depth;
}

void QuantizedRows::fill(const Dim &first, const Dim &count) {
  kernels::LoopBuilder &loops = builder.loops;
  // Stale scales could be subnormal numbers, which are slow, so the last row fills up to M.
  loops.loop(ceilDiv(count, instruction.m) * instruction.m, [&](const Dim &row) {
    Dim source = instruction.m == 1 ? row : min(row, count - 1);
    loops.loop(blocks, [&](const Dim &block) { quantize(first + source, row, block); });
  });
}

void QuantizedRows::quantize(const Dim &source, const Dim &row, const Dim &block) {
  // A float that has had this added holds the nearest integer in its last bits.
  constexpr float kRounder = 0x1.8p23F;
  ImplicitLocOpBuilder &b = builder.b;
  ScalarMath real(b, b.getF32Type()), integer(b, b.getI32Type());
  Lanes all = Lanes::full(blockSize);
  auto bitsOfFloats = [&](Value x) -> Value {
    return arith::BitcastOp::create(b, all.typeOf(b.getI32Type()), x);
  };
  Shape index = delinearize(source, ArrayRef<Dim>(shapeOf(input)).drop_back());
  index.push_back(block * blockSize + all.variable);
  Value x = builder.emitter.element(input, index, all);

  // Magnitudes compare as integers, among which a NaN is the largest.
  Value bits = bitsOfFloats(x);
  Value most = builder.combineLanes(arith::AndIOp::create(b, bits, integer.number(INT32_MAX, bits)),
                                    [&](Value y, Value z) { return integer.max(y, z); });
  most = integer.max(most,
                     integer.number(std::bit_cast<int32_t>(BlockMatMulOp::kLeastMagnitude), most));
  Value largest = arith::BitcastOp::create(b, b.getF32Type(), most);
  Value highest = real.number(127, largest);
  x = real.mul(x, builder.loops.splat(real.div(highest, largest), all));
  Value rounded = integer.sub(bitsOfFloats(real.add(x, real.number(kRounder, x))),
                              integer.number(std::bit_cast<int32_t>(kRounder), bits));

  Value total = builder.combineLanes(rounded, [&](Value y, Value z) { return integer.add(y, z); });
  Dim pair = 2 * (row * blocks + block);
  builder.store(real.div(largest, highest), parameters, pair, {});
  builder.store(integer.mul(total, integer.number(double(sumFactor), total)), parameters, pair + 1,
                {});
  Value bytes = arith::TruncIOp::create(b, all.typeOf(b.getI8Type()), rounded);
  int64_t run = instruction.m == 1 ? blockSize : instruction.k;
  for (int64_t k = 0; k < blockSize; k += run)
    builder.store(lanesFrom(b, bytes, k, run), integers, placeOf(row, block, k), Lanes::full(run));
}

Value QuantizedRows::levels(const Dim &row, const Dim &block, int64_t step) {
  ImplicitLocOpBuilder &b = builder.b;
  auto load = [&](int64_t first, const Lanes &words) {
    Value start =
        builder.advance(integers, placeOf(row, block, first * instruction.k), b.getI8Type());
    return builder.load(start, 0, b.getI32Type(), words);
  };
  if (instruction.m > 1)
    return load(step, lanes);
  if (!instruction.takesLane)
    return builder.loops.splat(load(step, {}), lanes);
  constexpr int64_t kRunSteps = 4;
  Value run = load(step / kRunSteps * kRunSteps, Lanes::full(kRunSteps));
  return vector::ShuffleOp::create(b, run, run,
                                   SmallVector<int64_t>(lanes.count, step % kRunSteps));
}

Value QuantizedRows::scale(const Dim &row, const Dim &block) {
  return builder.loops.splat(
      builder.load(parameters, 2 * (row * blocks + block), builder.b.getF32Type(), {}), lanes);
}

Value QuantizedRows::sum(const Dim &row, const Dim &block) {
  return builder.loops.splat(
      builder.load(parameters, 2 * (row * blocks + block) + 1, builder.b.getI32Type(), {}), lanes);
}

} // namespace tinsmith::cpu
