// Products in the ZA array of Arm's SME2.
//
// Each routine enters streaming mode, works, and leaves it again. They are assembly because LLVM's
// own functions with ZA call support routines that our code is not linked with, and because nothing
// else may get between the two switches: on Apple's processors NEON traps inside streaming mode,
// and SVE outside it. They read the streaming vector length, and are right for any.
#include "MatrixUnit.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace tinsmith::tin;

namespace tinsmith::cpu {
namespace {

// The routines spell out that a step of a group of rows, or a row of accumulators, is 128 bytes.
static_assert(kMatrixTile == 32);

/// A caller may have left its own data in ZA, with a block in TPIDR2_EL0 that says where to save
/// it. AAPCS64 has us do that, and clear the register to tell the caller.
constexpr StringLiteral kEnterStreaming = R"(
    mrs   x9, TPIDR2_EL0
    cbz   x9, 92f
    ldr   x10, [x9]                 // the buffer
    ldrh  w11, [x9, #8]             // how many of ZA's vectors it takes
    cbz   x10, 91f
    cbz   w11, 91f
    mov   w12, #0
90: str   za[w12, 0], [x10]
    addsvl x10, x10, #1
    add   w12, w12, #1
    cmp   w12, w11
    b.lo  90b
91: msr   TPIDR2_EL0, xzr
92: smstart

    lanes .req x19                  // the words of a vector
    slices .req x20                 // as many of a group's rows as one tile holds
    second .req x21                 // the words from one step of a group to the next three
    third .req x22
    fourth .req x23
    cntw  lanes
    mov   second, #32
    mov   third, #64
    mov   fourth, #96
    cmp   lanes, second
    csel  slices, lanes, second, lo
)";

/// Turns runs into `[step][row]`: it loads a tile by rows, and stores it by columns. Each run has
/// 32 addresses in the table. Up to three steps past a run's last are written too.
constexpr StringLiteral kTransposeRuns = R"(
    table .req x0
    packed .req x1
    runs .req x2
    runBytes .req x3
    runSteps .req x4
    run .req x5
    row .req x6
    byte .req x7
    entry .req x8
    target .req x9
    limit .req x10

    mov   run, #0
1:  mov   row, #0
2:  whilelt p1.s, row, second
    mul   target, run, runSteps
    add   target, packed, target, lsl #7
    add   target, target, row, lsl #2
    mov   byte, #0
3:  whilelt p0.b, byte, runBytes
    add   entry, table, run, lsl #8
    add   entry, entry, row, lsl #3
    mov   x12, #0
4:  ldp   x13, x14, [entry], #16
    ldp   x15, x16, [entry], #16
    ld1b  {za0h.b[w12, 0]}, p0/z, [x13, byte]    // row i of za0.s is row 4i of za0.b
    ld1b  {za0h.b[w12, 4]}, p0/z, [x14, byte]
    ld1b  {za0h.b[w12, 8]}, p0/z, [x15, byte]
    ld1b  {za0h.b[w12, 12]}, p0/z, [x16, byte]
    add   x12, x12, #16
    cmp   x12, slices, lsl #2
    b.lo  4b

    sub   limit, runSteps, byte, lsr #2
    cmp   limit, lanes
    csel  limit, limit, lanes, lo
    mov   x12, #0
5:  st1w  {za0v.s[w12, 0]}, p1, [target]
    st1w  {za0v.s[w12, 1]}, p1, [target, second, lsl #2]
    st1w  {za0v.s[w12, 2]}, p1, [target, third, lsl #2]
    st1w  {za0v.s[w12, 3]}, p1, [target, fourth, lsl #2]
    add   target, target, #512
    add   x12, x12, #4
    cmp   x12, limit
    b.lo  5b

    incb  byte
    cmp   byte, runBytes
    b.lo  3b
    add   row, row, lanes
    cmp   row, second
    b.lo  2b
    add   run, run, #1
    cmp   run, runs
    b.lo  1b
)";

/// The four tiles of ZA cover two vectors of rows by two of columns. Where that is less than 32 x
/// 32, these loops go over the parts; where it is more, predicates leave the rest out.
constexpr StringLiteral kStartProduct = R"(
    packed .req x0
    panel .req x1
    accumulators .req x2
    rows .req x3
    columns .req x4
    steps .req x5
    stride .req x6                  // the words from one step of the panel to the next three
    stride2 .req x7
    stride3 .req x8
    row .req x9
    column .req x10
    left .req x11
    right .req x13
    inGroup .req x14
    rounds .req x15
    upper .req x16
    lower .req x17

    ptrue p0.b
    mov   row, #0
1:  and   inGroup, row, #31
    whilelt pn8.s, inGroup, second, vlx2
    mov   column, #0
2:  whilelt pn9.s, column, columns, vlx2
    sub   left, row, inGroup
    madd  left, left, steps, inGroup
    add   left, packed, left, lsl #2
    add   right, panel, column, lsl #2
    zero  {za}
    lsr   rounds, steps, #2
    cbz   rounds, 4f
3:
)";

constexpr StringLiteral kEndRound = R"(
    add   left, left, #512
    add   right, right, stride, lsl #4
    subs  rounds, rounds, #1
    b.ne  3b
4:
)";

constexpr StringLiteral kStoreProduct = R"(
    cmp   lanes, second
    csel  x12, columns, xzr, lo     // a vector of 32 words leaves no rows for the lower tiles
    whilelt pn10.s, column, x12, vlx2
    add   upper, accumulators, row, lsl #7
    add   upper, upper, column, lsl #2
    add   lower, upper, lanes, lsl #7
    mov   x12, #0
5:  mov   {z0.b - z3.b}, za0h.b[w12, 0:3]        // the same row of each of the four tiles
    st1w  {z0.s, z1.s}, pn9, [upper]
    st1w  {z2.s, z3.s}, pn10, [lower]
    add   upper, upper, #128
    add   lower, lower, #128
    add   x12, x12, #4
    cmp   x12, slices, lsl #2
    b.lo  5b

    add   column, column, lanes, lsl #1
    cmp   column, columns
    b.lo  2b
    lsl   x12, lanes, #1
    cmp   x12, second
    csel  x12, x12, second, lo
    add   row, row, x12
    cmp   row, rows
    b.lo  1b
)";

class SmeUnit final : public MatrixUnit {
public:
  SmeUnit(KernelBuilder &builder, const MatrixInstruction &instruction, const Runs &runs,
          int64_t blockRows)
      : builder(builder), loops(builder.loops), instruction(instruction), runs(runs),
        blockRows(blockRows), table(builder.scratch(8 * blockRows * runs.count())),
        packed(builder.scratch(4 * (blockRows * runs.stepsOfRow() + kRound * kMatrixTile))) {}

  /// Each pass switches modes twice.
  int64_t rowsPerPass() const override { return blockRows; }

  /// The last row is repeated up to a whole group.
  void takeRows(const Dim &count, RunSource source) override {
    Dim groups = ceilDiv(count, kMatrixTile);
    loops.loop(groups * kMatrixTile, [&](const Dim &place) {
      Dim slot = loops.bind(loops.value(min(place, count - 1)), blockRows);
      loops.nest(runs.taps, {}, [&](ArrayRef<Dim> tap, ValueRange) {
        Dim run =
            floorDiv(place, kMatrixTile) * runs.count() + linearize(tap, denseStrides(runs.taps));
        Value address = LLVM::PtrToIntOp::create(builder.b, loops.indexType, source(slot, tap));
        builder.store(address, table, run * kMatrixTile + mod(place, kMatrixTile), {});
        return Values();
      });
    });
    int64_t runBytes = runs.elements * 4 / instruction.twin().k;
    stream(kTransposeRuns, {table, packed}, {groups * runs.count(), runBytes, runs.steps});
  }

  void multiply(const Dim &firstSlot, const Dim &count, const Columns &columns,
                Value accumulators) override {
    int64_t steps = runs.stepsOfRow(), stride = columns.wordsPerStep;
    Value first = builder.advance(packed, firstSlot * steps, builder.b.getI32Type());
    stream(Twine(kStartProduct) + stepsInLine(kRound) + kEndRound + stepsInLine(steps % kRound) +
               kStoreProduct,
           {first, columns.words, accumulators},
           {count, columns.count, steps, stride, 2 * stride, 3 * stride});
  }

private:
  /// The steps in one round of either routine's inner loop.
  static constexpr int64_t kRound = 4;

  /// Each has four vector registers of its own.
  std::string stepsInLine(int64_t count) const {
    constexpr StringLiteral kLeft[kRound] = {"xzr", "second", "third", "fourth"};
    constexpr StringLiteral kRight[kRound] = {"xzr", "stride", "stride2", "stride3"};
    StringRef element = instruction.twin().isInteger() ? "b" : "s";
    std::string text;
    llvm::raw_string_ostream out(text);
    for (int64_t step = 0; step < count; ++step) {
      int64_t z = 4 * step;
      out << llvm::formatv("ld1w {{z{0}.s, z{1}.s}, pn8/z, [left, {2}, lsl #2]\n", z, z + 1,
                           kLeft[step])
          << llvm::formatv("ld1w {{z{0}.s, z{1}.s}, pn9/z, [right, {2}, lsl #2]\n", z + 2, z + 3,
                           kRight[step]);
      for (int64_t tile = 0; tile < 4; ++tile)
        out << llvm::formatv("{0} za{1}.s, p0/m, p0/m, z{2}.{4}, z{3}.{4}\n", instruction.name,
                             tile, z + tile / 2, z + 2 + tile % 2, element);
    }
    return text;
  }

  /// Runs a routine in streaming mode, with its arguments in the registers from x0 on.
  void stream(const Twine &routine, Values arguments, ArrayRef<Dim> numbers) {
    constexpr size_t kGeneralRegisters = 24, kPlatformRegister = 18, kVectorRegisters = 32;
    for (const Dim &number : numbers)
      arguments.push_back(loops.value(number));
    std::string constraints;
    llvm::raw_string_ostream out(constraints);
    for (size_t i = 0; i < kGeneralRegisters; ++i)
      if (i != kPlatformRegister)
        out << (i < arguments.size() ? "{x" : "~{x") << i << "},";
    // A switch of modes zeroes them all.
    for (size_t i = 0; i < kVectorRegisters; ++i)
      out << "~{v" << i << "},";
    out << "~{cc},~{memory}";
    LLVM::InlineAsmOp::create(builder.b, TypeRange(), arguments,
                              (kEnterStreaming + routine + "smstop").str(), constraints,
                              /*has_side_effects=*/true, /*is_align_stack=*/false,
                              LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr);
  }

  KernelBuilder &builder;
  kernels::LoopBuilder &loops;
  const MatrixInstruction &instruction;
  Runs runs;
  int64_t blockRows;
  /// In groups of 32 rows: the addresses as `[group][run][row]`, and the block as
  /// `[group][step][row]`.
  Value table, packed;
};

} // namespace

std::unique_ptr<MatrixUnit> createSmeUnit(KernelBuilder &builder,
                                          const MatrixInstruction &instruction, const Runs &runs,
                                          int64_t blockRows) {
  return std::make_unique<SmeUnit>(builder, instruction, runs, blockRows);
}

} // namespace tinsmith::cpu
