// The left operand of a GEMM, converted and laid out for its instruction.
#include "PackedRows.h"

#include "VectorOps.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

PackedRows::PackedRows(KernelBuilder &builder, const Contraction &problem,
                       const Instruction &instruction, int64_t mostRows)
    : builder(builder), problem(problem), instruction(instruction) {
  // A single row is stored in whole vectors, the last of which may reach past its end.
  int64_t excess = builder.target.floatLanes() / (instruction.isInteger() ? 1 : 2);
  stride =
      oddLines(*problem.steps().constant() * instruction.wordsPerStep() * instruction.m + excess);
  words = builder.scratch(4 * stride * (mostRows / instruction.m));
}

Dim PackedRows::positionOf(const Dim &slot, const Dim &step) const {
  int64_t m = instruction.m;
  return floorDiv(slot, m) * stride + (step * m + mod(slot, m)) * instruction.wordsPerStep();
}

Value PackedRows::convert(Value vector) {
  ImplicitLocOpBuilder &b = builder.b;
  auto vectorOf = [&](Type element) { return VectorType::get({lanesOf(vector)}, element); };
  switch (instruction.lhs) {
  case NumberKind::F16:
    return inElementsOf(b, 16, arith::TruncFOp::create(b, vectorOf(b.getF16Type()), vector));
  case NumberKind::BF16:
    if (builder.target.family == Target::Family::AArch64)
      return inElementsOf(b, 16, LLVM::FPTruncOp::create(b, vectorOf(b.getBF16Type()), vector));
    return inElementsOf(
        b, 16, intrinsic(b, "x86.avx512bf16.cvtneps2bf16.512", vectorOf(b.getBF16Type()), vector));
  case NumberKind::S8:
    return arith::XOrIOp::create(b, vector, ScalarMath(b, b.getI8Type()).number(0x80, vector));
  default:
    return vector;
  }
}

/// A partial vector is filled up with zeros, which the next tap overwrites.
void PackedRows::fillTap(const Dim &slot, Value elements, const Dim &firstStep) {
  Type element = signless(elementTypeOf(problem.lhs));
  int64_t width = builder.target.vectorBytes / elementBytes(element);
  int64_t perWord = instruction.k / instruction.wordsPerStep();
  int64_t together = instruction.m == 1 ? width : instruction.k;
  builder.loops.vectorLoop(
      problem.depth, width, {}, [&](const Dim &at, const Lanes &lanes, ValueRange) {
        Dim k = lanes.at(at, 0);
        Value converted = convert(builder.load(elements, k, element, lanes));
        for (int64_t lane = 0; lane < *lanes.active.constant(); lane += together)
          builder.store(lanesFrom(builder.b, converted, lane, together), words,
                        perWord * positionOf(slot, firstStep + floorDiv(k + lane, instruction.k)),
                        Lanes::full(together));
        return Values();
      });
}

void PackedRows::fill(const Dim &block, const Dim &firstRow, const Dim &endRow, RowSource source) {
  first = firstRow;
  int64_t m = instruction.m;
  kernels::LoopBuilder &loops = builder.loops;
  builder.once(block, [&] {
    loops.loop(ceilDiv(endRow - firstRow, m) * m, [&](const Dim &slot) {
      Dim row = m == 1 ? first + slot
                       : loops.bind(loops.value(min(first + slot, endRow - 1)), problem.rows);
      loops.nest(problem.taps, {}, [&](ArrayRef<Dim> tap, ValueRange) {
        fillTap(slot, source(row, tap),
                linearize(tap, denseStrides(problem.taps)) * problem.stepsPerTap());
        return Values();
      });
    });
  });
}

Value PackedRows::load(const Dim &row, const Dim &step) {
  int64_t m = instruction.m;
  Dim position = floorDiv(row - first, m) * stride + step * m * instruction.wordsPerStep();
  return builder.load(words, position, elementTypeOf(problem.result),
                      m == 1 ? Lanes() : Lanes::full(m * instruction.wordsPerStep()));
}

} // namespace tinsmith::cpu
