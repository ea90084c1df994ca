// Products in Intel's tile registers.
//
// Tiles have no masks, so the block's rows are copied: that aligns them, rounds floats to bf16, and
// makes it safe to read whole tiles at the edges. Rows past the block's last hold anything, which
// only reaches accumulators that nothing reads.
#include "MatrixUnit.h"
#include "VectorOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

class AmxUnit final : public MatrixUnit {
public:
  AmxUnit(KernelBuilder &builder, const MatrixInstruction &instruction, const Runs &runs,
          int64_t blockRows)
      : builder(builder), b(builder.b), loops(builder.loops), instruction(instruction), runs(runs),
        word(b.getI32Type()), steps(runs.stepsOfRow()), tileSteps(std::min(steps, kSide)),
        // A run is stored in whole vectors, the last of which may reach past the row's end.
        rowWords(oddLines(steps + kSide)), rows(builder.scratch(4 * rowWords * blockRows)) {
    configure();
  }

  /// The accumulators of one pass stay in the L1 cache for the epilogue.
  int64_t rowsPerPass() const override { return kMatrixTile; }

  void takeRows(const Dim &count, RunSource source) override {
    loops.loop(count, [&](const Dim &slot) {
      loops.nest(runs.taps, {}, [&](ArrayRef<Dim> tap, ValueRange) {
        copyRun(source(slot, tap),
                slot * rowWords + linearize(tap, denseStrides(runs.taps)) * runs.steps);
        return Values();
      });
    });
    if (steps % tileSteps != 0)
      loops.loop(count, [&](const Dim &slot) { alignLastSteps(slot * rowWords); });
  }

  void multiply(const Dim &firstSlot, const Dim &count, const Columns &columns,
                Value accumulators) override {
    Value first = builder.advance(rows, firstSlot * rowWords, word);
    loops.ifLess(
        kSide, count, [&] { multiplyTiles(first, 2, columns, accumulators); },
        [&] { multiplyTiles(first, 1, columns, accumulators); });
  }

  /// Until then, every switch of threads would save 8 KB of tiles.
  void release() override { call("tilerelease", {}); }

private:
  /// The rows of a tile, and the words of a row.
  static constexpr int64_t kSide = 16;
  /// The registers: four of accumulators, and then two of each operand.
  static constexpr int64_t kFirstLhsTile = 4, kFirstRhsTile = 6, kTiles = 8;

  void call(StringRef name, ValueRange arguments) {
    LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.x86." + name), arguments);
  }

  Value tile(int64_t number) { return arith::ConstantIntOp::create(b, number, 8); }

  /// `name` loads or stores.
  void move(StringRef name, int64_t number, Value words, const Dim &first, int64_t wordsPerRow) {
    call(name, {tile(number), builder.advance(words, first, word), loops.value(4 * wordsPerRow)});
  }

  /// Each call of the kernel does this, as other code may have used the thread's tiles since.
  void configure() {
    constexpr int64_t kPalette = 0, kRowBytes = 16, kRows = 48;
    std::array<int8_t, 64> bytes{};
    bytes[kPalette] = 1;
    for (int64_t i = 0; i < kTiles; ++i) {
      bool isLhs = i >= kFirstLhsTile && i < kFirstRhsTile;
      bytes[kRowBytes + 2 * i] = int8_t(4 * (isLhs ? tileSteps : kSide));
      bytes[kRows + i] = int8_t(i >= kFirstRhsTile ? tileSteps : kSide);
    }
    Lanes all = Lanes::full(int64_t(bytes.size()));
    auto type = cast<VectorType>(all.typeOf(b.getI8Type()));
    Value memory = builder.scratch(all.count);
    builder.store(arith::ConstantOp::create(b, DenseElementsAttr::get(type, ArrayRef(bytes))),
                  memory, 0, all);
    call("ldtilecfg", memory);
  }

  Value roundToBF16(Value floats) {
    Value low = lanesFrom(b, floats, 0, kSide), high = lanesFrom(b, floats, kSide, kSide);
    return intrinsic(b, "x86.avx512bf16.cvtne2ps2bf16.512",
                     VectorType::get({2 * kSide}, b.getBF16Type()), {high, low});
  }

  /// A partial vector is filled up with zeros, which the next run overwrites.
  void copyRun(Value source, const Dim &firstWord) {
    const Instruction &twin = instruction.twin();
    Type element = twin.isInteger() ? Type(b.getI8Type()) : b.getF32Type();
    loops.vectorLoop(
        runs.elements, kSide * twin.k, {}, [&](const Dim &at, const Lanes &lanes, ValueRange) {
          Dim k = lanes.at(at, 0);
          Value loaded = builder.load(source, k, element, lanes);
          builder.store(inElementsOf(b, 32, twin.isInteger() ? loaded : roundToBF16(loaded)), rows,
                        firstWord + floorDiv(k, twin.k), Lanes::full(kSide));
          return Values();
        });
  }

  /// The last tile of weights ends with the panel, and so repeats some steps of the one before it.
  /// A row's last steps move to meet it, with zeros for those repeats.
  void alignLastSteps(const Dim &firstWord) {
    int64_t rest = steps % kSide;
    Lanes all = Lanes::full(kSide);
    Dim last = firstWord + steps - rest;
    auto order = llvm::map_to_vector(llvm::seq(kSide), [&](int64_t i) { return i + rest; });
    Value zeros = arith::ConstantOp::create(b, b.getZeroAttr(all.typeOf(word)));
    Value moved = vector::ShuffleOp::create(b, zeros, builder.load(rows, last, word, all), order);
    builder.store(moved, rows, last, all);
  }

  void multiplyTiles(Value first, int64_t down, const Columns &columns, Value accumulators) {
    int64_t across = columns.count / kSide;
    auto forEachTile = [&](function_ref<void(int64_t number, int64_t y, int64_t x)> visit) {
      for (int64_t y = 0; y < down; ++y)
        for (int64_t x = 0; x < across; ++x)
          visit(2 * y + x, y, x);
    };
    // Tiles are not renamed, so each is loaded as late as it can be.
    auto addSteps = [&](const Dim &lhsStep, const Dim &rhsStep) {
      forEachTile([&](int64_t number, int64_t y, int64_t x) {
        if (x == 0)
          move("tileloadd64", kFirstLhsTile + y, first, y * kSide * rowWords + lhsStep, rowWords);
        if (y == 0)
          move("tileloadd64", kFirstRhsTile + x, columns.words,
               rhsStep * columns.wordsPerStep + x * kSide, columns.wordsPerStep);
        call(instruction.name, {tile(number), tile(kFirstLhsTile + y), tile(kFirstRhsTile + x)});
      });
    };
    forEachTile([&](int64_t number, int64_t, int64_t) { call("tilezero", tile(number)); });
    loops.loop(steps / tileSteps, [&](const Dim &i) { addSteps(i * tileSteps, i * tileSteps); });
    if (int64_t rest = steps % tileSteps)
      addSteps(steps - rest, steps - tileSteps);
    forEachTile([&](int64_t number, int64_t y, int64_t x) {
      move("tilestored64", number, accumulators, (y * kMatrixTile + x) * kSide, kMatrixTile);
    });
  }

  KernelBuilder &builder;
  ImplicitLocOpBuilder &b;
  kernels::LoopBuilder &loops;
  const MatrixInstruction &instruction;
  Runs runs;
  Type word;
  /// Of a row, and of one product of tiles.
  int64_t steps, tileSteps;
  /// The block, as `[row][step]`.
  int64_t rowWords;
  Value rows;
};

} // namespace

std::unique_ptr<MatrixUnit> createAmxUnit(KernelBuilder &builder,
                                          const MatrixInstruction &instruction, const Runs &runs,
                                          int64_t blockRows) {
  return std::make_unique<AmxUnit>(builder, instruction, runs, blockRows);
}

} // namespace tinsmith::cpu
