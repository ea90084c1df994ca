// The int8 GEMM of microcontrollers. The taps of a few rows are gathered into scratch memory, in
// the form that the instruction takes, and each result is a dot product of those with packed
// weights.
#include "DotGemm.h"
#include "Generators.h"
#include "VectorOps.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

using DotKind = DotInstruction::Kind;

constexpr int64_t kWordBytes = 4;
/// The steps of one round of the inner loop. Up to so many need no loop.
constexpr int64_t kUnrolledSteps = 4;

class DotGemmKernel {
public:
  DotGemmKernel(KernelBuilder &builder, const DotInstruction &instruction)
      : builder(builder), b(builder.b), loops(builder.loops), instruction(instruction),
        gemm(*Gemm::of(builder.emitter)), problem(gemm.problem), weights(*gemm.weights),
        m(b, b.getI32Type()), zeroPoint(int64_t(*uniformValue(problem.lhsZeroPoint))),
        depth(*problem.depth.constant()), isVector(instruction.kind == DotKind::Vmladava) {
    Packing &packing = weights.packing;
    packing.format = PackFormat::Int8;
    packing.group = instruction.depth;
    packing.panelWidth = packing.lanes = instruction.columns;
    // Where the weights of all taps lie in a row, only their end is filled up to a whole step.
    int64_t length = depth;
    bool isOneRun = depth % kWordBytes == 0;
    for (const Packing::Axis &tap : llvm::reverse(ArrayRef(packing.steps).drop_back())) {
      isOneRun &= tap.extent == 1 || tap.stride == length * packing.steps.back().stride;
      length *= tap.extent;
    }
    tapBytes = isOneRun ? depth : int64_t(llvm::alignTo(depth, instruction.depth));
    if (isOneRun)
      packing.steps = {{length, packing.steps.back().stride}};
    steps = llvm::divideCeilSigned(length / depth * tapBytes, instruction.depth);
  }

  void emit(int64_t tileRows) {
    int64_t rows = *problem.rows.constant();
    tileRows = std::min(tileRows, rows);
    patches = builder.scratch(tileRows * steps * stepBytes());
    builder.parallelFor(problem.batch, 1, [&](const Dim &batch) {
      loops.loop(rows / tileRows,
                 [&](const Dim &tile) { emitRows(batch, tile * tileRows, tileRows); });
      if (int64_t rest = rows % tileRows)
        emitRows(batch, rows - rest, rest);
    });
  }

private:
  /// Of one row in scratch memory. Without vectors, its bytes are widened to int16.
  int64_t stepBytes() const { return instruction.depth * (isVector ? 1 : 2); }

  Value at(Value pointer, const Dim &bytes) {
    return builder.advance(pointer, bytes, b.getI8Type());
  }
  Value load(Type type, Value pointer, const Dim &bytes, unsigned alignment = kWordBytes) {
    return LLVM::LoadOp::create(b, type, at(pointer, bytes), alignment);
  }
  Value constant(int64_t value) { return arith::ConstantIntOp::create(b, int32_t(value), 32); }
  VectorType bytesType(int64_t count) { return VectorType::get({count}, b.getI8Type()); }

  /// Its bytes 0 and 2, or 1 and 3, are extended to the halves of a word.
  Value rotated(Value word, bool odd) {
    return odd ? intrinsic(b, "fshr", word.getType(), {word, word, constant(8)}) : word;
  }

  void emitRows(const Dim &batch, const Dim &firstRow, int64_t count) {
    loops.loop(count, [&](const Dim &row) {
      loops.nest(problem.taps, {}, [&](ArrayRef<Dim> taps, ValueRange) {
        gatherTap(batch, firstRow + row, taps, at(patches, row * stepBytes()), count);
        return Values();
      });
    });
    // These few stay in registers for all columns.
    Values held;
    for (int64_t step = 0; isVector && steps <= kUnrolledSteps && step < steps; ++step)
      held.push_back(load(bytesType(instruction.depth), patches, step * stepBytes()));
    int64_t width = instruction.columns, columns = *problem.columns.constant();
    int64_t panelBytes = weights.packing.wordsPerColumn() * kWordBytes * width;
    Value panels =
        at(builder.packedPointer(weights), batch * weights.packing.batchSize() * kWordBytes);
    auto panel = [&](const Dim &number, int64_t active) {
      Value pointer = at(panels, number * panelBytes);
      Values sums = multiply(pointer, count, held);
      Lanes lanes = Lanes::partial(width, active);
      if (isVector)
        sums = {corrected(sums, pointer)};
      for (auto [row, sum] : llvm::enumerate(sums))
        builder.emitter.finish(
            problem.result, sum,
            problem.resultIndex(batch, firstRow + int64_t(row), number * width + lanes.variable),
            lanes);
    };
    loops.loop(columns / width, [&](const Dim &number) { panel(number, width); });
    if (columns % width != 0)
      panel(columns / width, columns % width);
  }

  /// In scratch memory, each step has the `rows` of a tile in turn.
  void gatherTap(const Dim &batch, const Dim &row, ArrayRef<Dim> taps, Value patch, int64_t rows) {
    Shape index = problem.lhsIndex(batch, row, taps, 0);
    Value isInside;
    for (size_t axis : problem.paddedAxes())
      isInside = loops.within(index[axis], shapeOf(problem.lhs)[axis], isInside);
    Dim first = linearize(taps, denseStrides(problem.taps)) * tapBytes;
    auto copy = [&](bool isPadding) {
      Accesses::Address address = *builder.emitter.addressOf(problem.lhs, index);
      auto piece = [&](const Dim &offset, int64_t bytes) {
        Value source = isPadding
                           ? nullptr
                           : at(builder.operandPointer(address.operand), address.position + offset);
        if (isVector)
          copyBytes(source, at(patch, first + offset), bytes);
        else
          widenWord(source, at(patch, floorDiv(first + offset, kWordBytes) * rows * stepBytes()),
                    bytes);
      };
      loops.loop(depth / instruction.depth,
                 [&](const Dim &step) { piece(step * instruction.depth, instruction.depth); });
      if (int64_t rest = depth % instruction.depth)
        piece(depth - rest, rest);
      return Values();
    };
    if (isInside)
      loops.branch(isInside, {}, [&] { return copy(false); }, [&] { return copy(true); });
    else
      copy(false);
  }

  /// They become signed, and so 128 lower. A null source stands for padding.
  void copyBytes(Value source, Value destination, int64_t count) {
    Lanes lanes = Lanes::partial(instruction.depth, count);
    Type type = lanes.typeOf(b.getI8Type());
    auto splat = [&](int64_t byte) -> Value {
      return arith::ConstantOp::create(
          b, DenseElementsAttr::get(cast<ShapedType>(type), int8_t(byte)));
    };
    Value bytes = splat(zeroPoint), mask = lanes.isFull() ? nullptr : loops.activeMask(lanes);
    if (source)
      bytes = mask ? LLVM::MaskedLoadOp::create(b, type, source, mask, splat(0), 1)
                   : load(type, source, 0, 1);
    bytes = arith::XOrIOp::create(b, bytes, splat(INT8_MIN));
    // The next tap may start right after a part, and is written later. The last must stay in
    // bounds.
    if (mask && tapBytes == depth && product(problem.taps) != 1)
      LLVM::MaskedStoreOp::create(b, bytes, destination, mask, 1);
    else
      LLVM::StoreOp::create(b, bytes, destination, kWordBytes);
  }

  /// Up to four bytes become int16 without their zero point, in the order 0, 2, 1, 3.
  void widenWord(Value source, Value destination, int64_t count) {
    Value word;
    if (source) {
      word = load(b.getIntegerType(8 * count), source, 0, 1);
      word = b.createOrFold<arith::ExtUIOp>(b.getI32Type(), word);
    }
    for (bool odd : {false, true}) {
      Value pair = constant(0);
      if (word && instruction.kind == DotKind::Smlad) {
        pair = intrinsic(b, "arm.uxtab16", b.getI32Type(),
                         {constant(uint16_t(-zeroPoint) * 0x10001), rotated(word, odd)});
      } else if (word) {
        // Neither half borrows from the other while its top bit is set.
        pair = arith::AndIOp::create(b, rotated(word, odd), constant(0xff00ff));
        pair = arith::XOrIOp::create(b, m.add(pair, constant((0x8000 - zeroPoint) * 0x10001)),
                                     constant(0x80008000));
      }
      LLVM::StoreOp::create(b, pair, at(destination, odd * kWordBytes), kWordBytes);
    }
  }

  Values multiply(Value panel, int64_t rows, ValueRange held) {
    auto round = [&](const Dim &first, int64_t count, ValueRange carried) {
      Values sums(carried);
      Value patch = at(patches, first * rows * stepBytes());
      Value words = at(panel, first * instruction.depth * instruction.columns);
      for (int64_t step = 0; step < count; ++step)
        addStep(sums, at(patch, step * rows * stepBytes()),
                at(words, step * instruction.depth * instruction.columns),
                held.empty() ? Value() : held[step]);
      return sums;
    };
    Values sums(rows * instruction.columns, constant(0));
    int64_t rounds = steps > kUnrolledSteps ? steps / kUnrolledSteps : 0;
    if (rounds > 0)
      sums = loops.loop(0, rounds, rounds, sums, [&](const Dim &i, ValueRange carried) {
        return round(i * kUnrolledSteps, kUnrolledSteps, carried);
      });
    return round(rounds * kUnrolledSteps, steps - rounds * kUnrolledSteps, sums);
  }

  void addStep(Values &sums, Value patch, Value words, Value held) {
    Type i32 = b.getI32Type();
    if (isVector) {
      VectorType type = bytesType(instruction.depth);
      Value bytes = held ? held : load(type, patch, 0), no = constant(0);
      for (auto [column, sum] : llvm::enumerate(sums))
        sum = intrinsic(
            b, "arm.mve.vmldava", i32,
            {no, no, no, sum, bytes, load(type, words, int64_t(column) * instruction.depth)});
      return;
    }
    if (instruction.kind == DotKind::Smlad) {
      Value word = load(i32, words, 0);
      std::array halves{intrinsic(b, "arm.sxtb16", i32, word),
                        intrinsic(b, "arm.sxtb16", i32, rotated(word, true))};
      for (auto [row, sum] : llvm::enumerate(sums))
        for (auto [odd, half] : llvm::enumerate(halves))
          sum = intrinsic(b, "arm.smlad", i32,
                          {load(i32, patch, int64_t(row) * stepBytes() + int64_t(odd) * kWordBytes),
                           half, sum});
      return;
    }
    for (auto [place, byte] : llvm::enumerate(std::array{0, 2, 1, 3})) {
      Value weight = arith::ExtSIOp::create(b, i32, load(b.getI8Type(), words, byte, 1));
      for (auto [row, sum] : llvm::enumerate(sums)) {
        Value x = load(b.getI16Type(), patch, int64_t(row) * stepBytes() + 2 * int64_t(place), 2);
        sum = m.add(sum, m.mul(arith::ExtSIOp::create(b, i32, x), weight));
      }
    }
  }

  /// The rows were 128 lower, and still had their zero point. A panel ends with its columns' sums.
  Value corrected(ValueRange sums, Value panel) {
    auto type = VectorType::get({instruction.columns}, b.getI32Type());
    Value vector = vector::FromElementsOp::create(b, type, sums);
    Value totals = load(type, panel, steps * instruction.depth * instruction.columns);
    return m.add(vector, m.mul(totals, m.number(double(128 - zeroPoint), totals)));
  }

  KernelBuilder &builder;
  ImplicitLocOpBuilder &b;
  LoopBuilder &loops;
  const DotInstruction &instruction;
  Gemm gemm;
  const Contraction &problem;
  PackedOperand weights;
  ScalarMath m;
  int64_t zeroPoint, depth;
  bool isVector;
  /// From one tap of a row to the next, before they are widened.
  int64_t tapBytes = 0;
  int64_t steps = 0;
  Value patches;
};

} // namespace

std::vector<DotInstruction> DotInstruction::allOn(const Target &target) {
  std::vector<DotInstruction> all;
  if (target.family != Target::Family::CortexM)
    return all;
  // It takes only the even registers for its sums.
  if (target.has("mve.fp"))
    all.push_back({Kind::Vmladava, "vmladava", 16, 1, 4});
  if (target.has("dsp"))
    all.push_back({Kind::Smlad, "smlad", 4, 4, 1});
  all.push_back({Kind::Mla, "mla", 4, 4, 1});
  return all;
}

bool fitsDotGemm(const Gemm &gemm) {
  const Contraction &problem = gemm.problem;
  return problem.isInteger() && gemm.weights && gemm.lhsStride == 1 && !problem.needsRowSums() &&
         uniformValue(problem.lhsZeroPoint) && problem.rows.isConstant() &&
         !isInChain(problem.result.getDefiningOp()->getParentOfType<KernelOp>());
}

void emitDotGemm(KernelBuilder &builder, const LoweringSpec &lowering) {
  for (const DotInstruction &instruction : DotInstruction::allOn(builder.target))
    if (instruction.name == lowering.instruction)
      DotGemmKernel(builder, instruction).emit(lowering.tile[0]);
}

} // namespace tinsmith::cpu
