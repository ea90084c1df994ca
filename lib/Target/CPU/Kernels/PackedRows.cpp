// The left operand of a GEMM, converted and laid out for its instruction.
#include "PackedRows.h"

#include "RegisterTile.h"
#include "VectorOps.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {

PackedRows::PackedRows(KernelBuilder &builder, const Contraction &problem,
                       const Instruction &instruction, int64_t mostRows, int64_t tileRows)
    : builder(builder), problem(problem), instruction(instruction) {
  if (instruction.takesLane && mod(problem.stepsPerTap(), RegisterTile::kUnroll) == 0)
    pieceSteps = RegisterTile::kUnroll;
  if (instruction.m > 1 || pieceSteps > 1)
    groupRows = tileRows;
  // A single row is stored in whole vectors, the last of which may reach past its end.
  int64_t excess = builder.target.floatLanes() / (instruction.isInteger() ? 1 : 2);
  stride = oddLines(*problem.steps().constant() * instruction.wordsPerStep() * groupRows + excess);
  words = builder.scratch(4 * stride * (mostRows / groupRows));
}

Dim PackedRows::positionOf(const Dim &slot, const Dim &step) const {
  Dim piece = floorDiv(step, pieceSteps) * groupRows + mod(slot, groupRows);
  return floorDiv(slot, groupRows) * stride +
         (piece * pieceSteps + mod(step, pieceSteps)) * instruction.wordsPerStep();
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
void PackedRows::fillTap(const Dim &slot, ArrayRef<Value> rows, const Dim &firstStep) {
  constexpr int64_t kVectorsAtOnce = 4;
  Type element = signless(elementTypeOf(problem.lhs));
  int64_t width = builder.target.vectorBytes / elementBytes(element);
  int64_t perWord = instruction.k / instruction.wordsPerStep();
  int64_t together = instruction.m == 1 ? width : instruction.k;
  auto copy = [&](const Dim &at, const Lanes &lanes, ValueRange) {
    Dim k = lanes.at(at, 0);
    int64_t count = *lanes.active.constant();
    // The loads come first, so that neighbours can be paired.
    SmallVector<Values> converted;
    for (int64_t i = 0; i < count; i += width)
      converted.push_back(llvm::map_to_vector(rows, [&](Value row) {
        Lanes some = Lanes::partial(width, std::min(width, count - i));
        return convert(builder.load(row, k + i, element, some));
      }));
    for (int64_t i = 0; i < count; i += together) {
      Values pieces = llvm::map_to_vector(converted[i / width], [&](Value vector) {
        return lanesFrom(builder.b, vector, i % width, together);
      });
      builder.store(joinVectors(builder.b, pieces), words,
                    perWord * positionOf(slot, firstStep + floorDiv(k + i, instruction.k)),
                    Lanes::full(together * instruction.m));
    }
    return Values();
  };
  builder.loops.vectorLoop(problem.depth, kVectorsAtOnce * width, {}, copy);
}

void PackedRows::fill(const Dim &block, const Dim &firstRow, const Dim &endRow, RowSource source) {
  first = firstRow;
  int64_t m = instruction.m;
  kernels::LoopBuilder &loops = builder.loops;
  builder.once(block, [&] {
    loops.loop(ceilDiv(endRow - firstRow, m), [&](const Dim &number) {
      Shape rows{first + number * m};
      for (int64_t i = 1; i < m; ++i)
        rows.push_back(loops.bind(loops.value(min(rows[0] + i, endRow - 1)), problem.rows));
      loops.nest(problem.taps, {}, [&](ArrayRef<Dim> tap, ValueRange) {
        Values sources = llvm::map_to_vector(rows, [&](const Dim &x) { return source(x, tap); });
        fillTap(number * m, sources,
                linearize(tap, denseStrides(problem.taps)) * problem.stepsPerTap());
        return Values();
      });
    });
  });
}

Value PackedRows::load(const Dim &row, const Dim &step) {
  int64_t m = instruction.m;
  return builder.load(words, positionOf(row - first, step), elementTypeOf(problem.result),
                      m == 1 ? Lanes() : Lanes::full(m * instruction.wordsPerStep()));
}

Value PackedRows::loadRun(const Dim &row, const Dim &step) {
  return builder.load(words, positionOf(row - first, step), elementTypeOf(problem.result),
                      Lanes::full(RegisterTile::kUnroll));
}

} // namespace tinsmith::cpu
