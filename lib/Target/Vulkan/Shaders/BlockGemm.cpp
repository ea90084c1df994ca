// A matmul of weights that are quantized by blocks, from a decoder's one row to a prompt's many.
//
// In each round, a workgroup rounds some blocks of its rows to int8, in shared memory. A thread has
// four columns of a few rows, and reads their weights straight from the strips, 16 bytes at a time.
// A block's sums are exact, in integers and in floats alike, so both give the same result.
#include "../Term.h"
#include "BlockTiles.h"
#include "Generators.h"
#include "Specializer.h"

#include "tinsmith/Dialect/Tin/IR/KernelOps.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {
namespace {

constexpr int64_t kVectorsInStrip = BlockMatMulOp::kStripWidth / kLanes;
constexpr int32_t kLowNibbles = 0x0f0f0f0f, kByteSigns = int32_t(0x80808080);

class BlockGemmShader {
public:
  BlockGemmShader(ShaderBuilder &builder, const Choices<BlockTiles> &choices, bool inIntegers)
      : builder(builder), b(builder.b), loops(builder.loops), constants(builder, choices),
        all(choices.plans), op(cast<BlockMatMulOp>(builder.kernel.getAnchor())),
        lanes(Lanes::full(kLanes)), f32(b.getF32Type()), i32(b.getI32Type()),
        inIntegers(inIntegers), outer(shapeOf(op)), blocks(shapeOf(op.getWeights())[1]),
        stride(all.front().stride), slices(all.front().slices),
        ownRows(constants.constant(all, &BlockTiles::rows)),
        roundBlocks(constants.constant(all, &BlockTiles::blocks)),
        down(constants.constant(all, &BlockTiles::down)),
        across(constants.constant(all, &BlockTiles::across)),
        slots(constants.constant(all, &BlockTiles::slots)), totals(builder, kMostBlockRows),
        sums(builder, kMostBlockRows) {
    columns = outer.pop_back_val();
    rows = product(outer);
  }

  void emit() {
    levels = constants.shared(inIntegers ? i32 : lanes.typeOf(f32),
                              constants.constant(all, &BlockTiles::levels));
    scales = constants.shared(f32, slots);
    levelSums = constants.shared(f32, slots);
    Dim vectors = ceilDiv(columns, kLanes), tileRows = named(loops, down * ownRows);
    Shape groups{named(loops, ceilDiv(rows, tileRows)), named(loops, ceilDiv(vectors, across))};
    constants.forEachWorkgroup(product(groups), [&](const Dim &group) {
      Shape origin = variablesFor(loops, group, groups);
      Shape at = variablesFor(loops, constants.thread, {slices, down, across});
      firstRow = named(loops, origin[0] * tileRows);
      slice = at[0];
      rowInTile = named(loops, at[1] * ownRows);
      vector = builder.clamped(origin[1] * across + at[2], vectors);
      forEachRow([&](const Dim &row) { totals.set(row, builder.zeros(lanes.typeOf(f32))); });
      keepRolled(loops, named(loops, ceilDiv(blocks, roundBlocks)),
                 [&](const Dim &round) { addRound(round * roundBlocks); });
      addSlices();
      loops.ifLess(slice, 1,
                   [&] { loops.ifLess(origin[1] * across + at[2], vectors, [&] { store(); }); });
    });
    constants.finish();
  }

private:
  void forEachRow(function_ref<void(const Dim &)> body) { unroll(loops, ownRows, body); }
  Term term(Value value) { return {b, value}; }
  Term everywhere(Value scalar) { return term(loops.splat(scalar, lanes)); }
  Term lane(Value from, int64_t i) { return term(mlir::vector::ExtractOp::create(b, from, i)); }

  Shape indexOf(const Dim &row, const Dim &column) const {
    Shape index = delinearize(row, outer);
    index.push_back(column);
    return index;
  }

  /// It reads the block twice, the second time from the cache, which spares 32 registers.
  void stageBlock(const Dim &slot, const Dim &row, const Dim &block) {
    int64_t quads = op.getBlockSize() / kLanes;
    auto read = [&](const Dim &quad) {
      Dim step = (block * quads + quad) * kLanes + lanes.variable;
      return term(builder.emitter.element(op.getInput(), indexOf(row, step), lanes));
    };
    auto larger = [&](Value x, Value y) -> Value { return arith::MaxSIOp::create(b, x, y); };
    // As bits, sizes keep their order, and NaN is the largest.
    Value least =
        term(builder.zeros(lanes.typeOf(f32))).like(BlockMatMulOp::kLeastMagnitude).bitcast();
    Value sizes = loops.loop(0, quads, quads, least, [&](const Dim &quad, ValueRange most) {
      return Values{larger(most[0], read(quad).sizeBits())};
    })[0];
    Term largest = term(builder.combineLanes(sizes, larger)).bitcast();
    Term factor = everywhere(largest.like(127) / largest);
    Value ofLevels = loops.loop(0, quads, quads, builder.zeros(lanes.typeOf(f32)),
                                [&](const Dim &quad, ValueRange sum) {
                                  Term rounded = (read(quad) * factor).apply<math::RoundEvenOp>();
                                  builder.set(levels, slot * stride + quad,
                                              inIntegers ? packed(rounded.convert()) : rounded);
                                  return Values{term(sum[0]) + rounded};
                                })[0];
    builder.set(scales, slot, largest * (1.0 / 127));
    builder.set(levelSums, slot, builder.combineLanes(ofLevels, [&](Value x, Value y) -> Value {
      return term(x) + term(y);
    }));
  }

  Term packed(Term integers) {
    Term bytes = integers & 0xff, word = lane(bytes, 0);
    for (int64_t i = 1; i < kLanes; ++i)
      word = word | (lane(bytes, i) << 8 * i);
    return word;
  }

  void addRound(const Dim &firstBlock) {
    loops.loop(named(loops, ceilDiv(slots, constants.threads)), [&](const Dim &turn) {
      Dim slot = named(loops, turn * constants.threads + constants.thread);
      loops.ifLess(slot, slots, [&] {
        stageBlock(slot, builder.clamped(firstRow + floorDiv(slot, roundBlocks), rows),
                   builder.clamped(firstBlock + mod(slot, roundBlocks), blocks));
      });
    });
    builder.barrier();
    loops.loop(0, ceilDiv(min(blocks - firstBlock, roundBlocks) - slice, slices), blocks,
               [&](const Dim &turn) {
                 Dim inRound = turn * slices + slice;
                 addBlock(loops.bind(loops.value(firstBlock + inRound), blocks), inRound);
               });
    if (!provablyAtMost(blocks, roundBlocks))
      builder.barrier();
  }

  /// `bytes` has four steps of each column's levels, and `quad` is where the input's are.
  void addQuad(Term bytes, const Dim &quad) {
    // Nibbles are signed bytes as they are. Devices are fastest where both sides are.
    Term signedBytes = op.getBits() == 8 ? bytes ^ kByteSigns : bytes;
    Values steps;
    for (int64_t step = 0; step < kLanes && !inIntegers; ++step)
      steps.push_back((bytes.unsignedShiftRight(8 * step) & 0xff).convert());
    forEachRow([&](const Dim &row) {
      Value x = builder.get(levels, quad + row * roundBlocks * stride), sum = sums.get(row);
      Values dots;
      for (int64_t i = 0; i < kLanes; ++i)
        if (inIntegers)
          dots.push_back(builder.dotOfBytes(x, lane(signedBytes, i)));
        else
          sum = math::FmaOp::create(b, everywhere(lane(x, i)), steps[i], sum);
      if (inIntegers)
        sum = term(sum) + term(spirv::CompositeConstructOp::create(b, sum.getType(), dots));
      sums.set(row, sum);
    });
  }

  void addBlock(const Dim &block, const Dim &inRound) {
    Dim strip = floorDiv(vector, kVectorsInStrip), inStrip = mod(vector, kVectorsInStrip) * kLanes;
    Dim slot = named(loops, rowInTile * roundBlocks + inRound), firstQuad = slot * stride;
    auto addWord = [&](const Dim &word) {
      Accesses::Address address =
          *builder.emitter.addressOf(op.getWeights(), {strip, block, word, inStrip, 0});
      Term bytes =
          term(spirv::LoadOp::create(b, builder.pointerToWords(address.operand, address.position)));
      if (op.getBits() == 8)
        return addQuad(bytes, firstQuad + word);
      addQuad(bytes & kLowNibbles, firstQuad + 2 * word);
      addQuad(bytes.unsignedShiftRight(4) & kLowNibbles, firstQuad + 2 * word + 1);
    };
    Value zeros = builder.zeros(lanes.typeOf(inIntegers ? i32 : f32));
    forEachRow([&](const Dim &row) { sums.set(row, zeros); });
    // One row waits for memory, so all of its loads start at once. More would run out of registers.
    (ownRows == 1 ? unroll : keepRolled)(loops, shapeOf(op.getWeights())[2], addWord);

    Shape index{strip, floorDiv(block, int64_t(op.getBlocksPerScale())), inStrip + lanes.variable};
    auto parameter = [&](Value tensor) {
      Type type = elementTypeOf(tensor);
      Value bits = builder.emitter.element(tensor, index, lanes);
      bits = b.createOrFold<arith::BitcastOp>(lanes.typeOf(signless(type)), bits);
      return term(ScalarMath(b, type).cast(bits, f32));
    };
    Term scale = parameter(op.getScales());
    Term zero =
        op.getZeroPoints() ? parameter(op.getZeroPoints()) : scale.like(1 << (op.getBits() - 1));
    if (inIntegers && op.getBits() == 8)
      zero = zero - 128;
    forEachRow([&](const Dim &row) {
      Dim own = slot + row * roundBlocks;
      Term sum = term(sums.get(row)), total = term(totals.get(row));
      Value centred = math::FmaOp::create(b, zero, everywhere(-term(builder.get(levelSums, own))),
                                          inIntegers ? sum.convert() : sum);
      totals.set(row, math::FmaOp::create(b, centred, scale * everywhere(builder.get(scales, own)),
                                          total));
    });
  }

  /// The first slice gets the sums, in an order that does not depend on the number of rows.
  void addSlices() {
    if (slices == 1)
      return;
    Value partial =
        constants.shared(lanes.typeOf(f32), constants.constant(all, &BlockTiles::partialSums));
    auto placeOf = [&](const Dim &row) { return row * constants.threads + constants.thread; };
    forEachRow([&](const Dim &row) { builder.set(partial, placeOf(row), totals.get(row)); });
    builder.barrier();
    loops.loop(1, 1 + (slices - 1) * (1 - min(slice, 1)), slices, [&](const Dim &other) {
      forEachRow([&](const Dim &row) {
        Term total = term(totals.get(row));
        totals.set(row, total + term(builder.get(partial, placeOf(row) + other * down * across)));
      });
    });
  }

  void store() {
    Lanes active = builder.lanesOf(vector, columns);
    forEachRow([&](const Dim &own) {
      Dim row = firstRow + rowInTile + own;
      loops.ifLess(row, rows, [&] {
        Shape index =
            indexOf(loops.bind(loops.value(row), rows), vector * kLanes + active.variable);
        builder.emitter.finish(op, totals.get(own), index, active);
      });
    });
  }

  ShaderBuilder &builder;
  ImplicitLocOpBuilder &b;
  LoopBuilder &loops;
  Specializer constants;
  const std::vector<BlockTiles> &all;
  BlockMatMulOp op;
  Lanes lanes;
  Type f32, i32;
  bool inIntegers;
  Shape outer;
  Dim blocks, rows, columns;
  int64_t stride, slices;
  Dim ownRows, roundBlocks, down, across, slots;
  /// For each of the thread's rows: of all blocks so far, and of the current one.
  Registers totals, sums;
  /// For each row and block of a round.
  Value levels, scales, levelSums;
  /// The workgroup's first row, and what this thread does.
  Dim firstRow, rowInTile, vector, slice;
};

} // namespace

void emitBlockGemm(ShaderBuilder &builder, const LoweringSpec &lowering) {
  BlockGemmShader(builder, blockTilesOf(builder, lowering), lowering.instruction == kBlockDot)
      .emit();
}

} // namespace tinsmith::vulkan
