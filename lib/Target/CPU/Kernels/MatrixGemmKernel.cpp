// Matmul and convolution on a matrix unit.
//
// The unit multiplies a block of rows by a panel into scratch memory. Vector code then subtracts
// the terms of the zero points, as in GemmKernel.cpp, and runs the epilogue.
#include "Generators.h"
#include "MatrixUnit.h"
#include "Panels.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

class MatrixGemmKernel {
public:
  MatrixGemmKernel(KernelBuilder &builder, const Gemm &gemm, const MatrixInstruction &instruction,
                   const LoweringSpec &lowering)
      : builder(builder), loops(builder.loops), emitter(builder.emitter), problem(gemm.problem),
        instruction(instruction), element(signless(elementTypeOf(problem.lhs))),
        panels(builder, gemm, instruction.twin(), lowering), m(builder.b, panels.word),
        blockRows(lowering.block),
        rowCount(builder.stage ? shapeOf(problem.result)[2] : problem.rows) {
    auto *create = instruction.unit == MatrixInstruction::Unit::Amx ? createAmxUnit : createSmeUnit;
    unit = create(builder, instruction, Runs::of(gemm, instruction), blockRows);
    accumulators = builder.scratch(4 * unit->rowsPerPass() * kMatrixTile);
    if (!problem.paddedAxes().empty())
      padding = preparePadding();
    if (problem.needsRowSums()) {
      Value one = arith::ConstantIntOp::create(builder.b, 1, 8);
      ones = builder.repeatedByte(loops.splat(one, bytes()), bytes().count);
      rowSums = builder.scratch(4 * blockRows * kMatrixTile);
    }
  }

  /// A unit of work is one panel for one block of rows.
  void emit() {
    Shape image = shapeOf(problem.result);
    Shape units{builder.stage ? image[0] * image[1] : problem.batch, ceilDiv(rowCount, blockRows),
                ceilDiv(problem.columns, kMatrixTile)};
    builder.parallelFor(product(units), cyclesOfUnit(), [&](const Dim &number) {
      Shape at = delinearize(number, units);
      Dim firstRow = builder.stage ? std::exchange(at[0], 0) * rowCount : 0;
      blockStart = firstRow + at[1] * blockRows;
      rowsInBlock =
          loops.bind(loops.value(min(rowCount - at[1] * blockRows, blockRows)), blockRows + 1);
      if (provablyAtMost(rowCount, blockRows))
        rowsInBlock = rowCount;
      builder.once(floorDiv(number, units[2]), [&] { takeBlock(at[0]); });

      int64_t lanes = panels.lanes.count;
      Dim whole = floorDiv(problem.columns, kMatrixTile);
      Dim rest = problem.columns - whole * kMatrixTile;
      int64_t restVectors = llvm::divideCeil(rest.constant().value_or(kMatrixTile), lanes);
      loops.ifLess(
          at[2], whole,
          [&] { emitPanel({at[0], at[2] * kMatrixTile, kMatrixTile / lanes, kMatrixTile}); },
          [&] {
            if (rest != 0)
              emitPanel({at[0], whole * kMatrixTile, restVectors, rest});
          });
    });
    unit->release();
  }

private:
  Lanes bytes() const { return Lanes::full(builder.target.vectorBytes); }

  int64_t cyclesOfUnit() const {
    constexpr int64_t kRowsPerCycle = 8, kEpilogueCyclesPerRow = 8;
    double perRow = double(builder.typical(problem.steps())) * instruction.cycles / kRowsPerCycle;
    return std::min(blockRows, builder.typical(rowCount)) *
           (int64_t(perRow) + kEpilogueCyclesPerRow);
  }

  /// Rows in the padding read a buffer of what stands for zero.
  Value preparePadding() {
    int64_t length = *problem.depth.constant();
    if (!problem.isInteger())
      return builder.zeros(length * elementBytes(element));
    Shape origin(rankOf(problem.lhs), 0);
    return builder.repeatedByte(emitter.element(problem.lhsZeroPoint, origin, bytes()), length);
  }

  Value runPointer(const Dim &batchIndex, const Dim &slot, ArrayRef<Dim> tap) {
    Dim row = loops.bind(loops.value(blockStart + slot), problem.rows);
    Shape index = problem.lhsIndex(batchIndex, row, tap, 0), shape = shapeOf(problem.lhs);
    ElementEmitter::Address address = *emitter.addressOf(problem.lhs, index);
    Value pointer =
        builder.advance(builder.operandPointer(address.operand), address.position, element);
    Value inside;
    for (size_t axis : problem.paddedAxes())
      inside = loops.within(index[axis], shape[axis], inside);
    return inside ? arith::SelectOp::create(builder.b, inside, pointer, padding) : pointer;
  }

  void forEachPass(function_ref<void(const Dim &firstSlot, const Dim &count)> visit) {
    int64_t most = unit->rowsPerPass();
    if (most >= blockRows)
      return visit(0, rowsInBlock);
    loops.loop(ceilDiv(rowsInBlock, most),
               [&](const Dim &pass) { visit(pass * most, min(rowsInBlock - pass * most, most)); });
  }

  void takeBlock(const Dim &batchIndex) {
    unit->takeRows(rowsInBlock, [&](const Dim &slot, ArrayRef<Dim> tap) {
      return runPointer(batchIndex, slot, tap);
    });
    // The sum of a row is its product with a column of ones.
    if (rowSums)
      forEachPass([&](const Dim &firstSlot, const Dim &count) {
        unit->multiply(firstSlot, count, {ones, panels.lanes.count, /*wordsPerStep=*/0},
                       builder.advance(rowSums, firstSlot * kMatrixTile, panels.word));
      });
  }

  void emitPanel(Panel panel) {
    // So many vectors of int32 are narrowed to one of int8.
    constexpr int64_t kVectorsAtOnce = 4;
    int64_t width = panel.vectors * panels.lanes.count;
    int64_t most = std::min(kVectorsAtOnce * panels.lanes.count, kMatrixTile);
    panels.fetch(panel);
    forEachPass([&](const Dim &firstSlot, const Dim &count) {
      unit->multiply(firstSlot, count, {panel.data, width, width}, accumulators);
      for (int64_t offset = 0; offset < width; offset += most) {
        Dim active = min(panel.columns - offset, most);
        auto lanes = int64_t(llvm::PowerOf2Ceil(active.constant().value_or(most)));
        loops.ifLess(0, active, [&] {
          finishColumns(panel, offset, Lanes::partial(lanes, active), firstSlot, count);
        });
      }
    });
  }

  /// As the weights are stored, which is signed.
  Value rhsZeroPoints(const Dim &batchIndex, const Dim &column, const Lanes &active) {
    Type type = elementTypeOf(problem.rhs);
    Shape index = problem.rhsIndex(batchIndex, Shape(problem.taps.size(), 0), 0, column);
    Value given = ScalarMath(builder.b, type)
                      .cast(emitter.element(problem.rhsZeroPoint, index, active), panels.word);
    return type.isUnsignedInteger() ? m.sub(given, m.number(128, given)) : given;
  }

  Value lhsZeroPoint(const Dim &batchIndex, const Dim &row) {
    Shape index = problem.lhsIndex(batchIndex, row, Shape(problem.taps.size(), 0), 0);
    Value byte = emitter.element(problem.lhsZeroPoint, index, {});
    return arith::ExtUIOp::create(builder.b, panels.word, byte);
  }

  /// Goes down one vector of a pass's columns, whose own terms so stay in registers.
  void finishColumns(const Panel &panel, int64_t offset, const Lanes &active, const Dim &firstSlot,
                     const Dim &count) {
    Lanes all = Lanes::full(active.count);
    Dim column = panel.firstColumn + offset + active.variable;
    Value bias, columnSums, zeroPoints;
    if (problem.bias)
      bias = emitter.element(problem.bias, panel.batchIndex * problem.columns + column, active);
    if (problem.isInteger())
      columnSums =
          builder.load(panel.data, problem.steps() * panel.vectors * panels.lanes.count + offset,
                       panels.word, all);
    if (rowSums)
      zeroPoints = rhsZeroPoints(panel.batchIndex, column, active);

    Dim first = blockStart + firstSlot;
    loops.loop(first, first + count, problem.rows, [&](const Dim &row) {
      Value terms = bias;
      if (problem.isInteger()) {
        Value zeroPoint = lhsZeroPoint(panel.batchIndex, row);
        terms = m.sub(bias ? bias : m.number(0, columnSums),
                      m.mul(loops.splat(zeroPoint, all), columnSums));
        if (rowSums) {
          auto length = double(*(product(problem.taps) * problem.depth).constant());
          Value rowSum = builder.load(rowSums, (row - blockStart) * kMatrixTile, panels.word, {});
          rowSum = m.sub(rowSum, m.mul(zeroPoint, m.number(length, zeroPoint)));
          terms = m.sub(terms, m.mul(loops.splat(rowSum, all), zeroPoints));
        }
      }
      Value sum =
          builder.load(accumulators, (row - first) * kMatrixTile + offset, panels.word, all);
      emitter.finish(problem.result, terms ? m.add(sum, terms) : sum,
                     problem.resultIndex(panel.batchIndex, row, column), active);
    });
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ElementEmitter &emitter;
  const Contraction &problem;
  const MatrixInstruction &instruction;
  /// Of the left operand.
  Type element;
  Panels panels;
  ScalarMath m;
  int64_t blockRows;
  /// The rows that are divided into blocks: all, or in a chain those of one row of the image.
  Dim rowCount;
  Dim blockStart, rowsInBlock;
  std::unique_ptr<MatrixUnit> unit;
  Value accumulators, padding, ones, rowSums;
};

} // namespace

void emitMatrixGemm(KernelBuilder &builder, const LoweringSpec &lowering) {
  const MatrixInstruction &instruction = *matrixInstructionNamed(lowering.instruction);
  Gemm gemm = *Gemm::of(builder.emitter);
  gemm.problem.depthPerStep = instruction.twin().k;
  MatrixGemmKernel(builder, gemm, instruction, lowering).emit();
}

} // namespace tinsmith::cpu
