// A scatter whose updates take effect in their order, and so give the same bits in every run.
//
// A workgroup holds a tile of the result in shared memory, where each element has one thread. It
// sifts the indices, a thread for each, and then all threads go through those that hit the tile.
#include "../Term.h"
#include "Generators.h"
#include "Specializer.h"

#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {

void emitScatter(ShaderBuilder &builder, const LoweringSpec &) {
  constexpr int64_t threads = 128, mostTurns = kScatterTile / threads, maskBits = 32,
                    usualColumns = 32;
  auto op = cast<ScatterOp>(builder.kernel.getAnchor());
  LoopBuilder &loops = builder.loops;
  ImplicitLocOpBuilder &b = builder.b;
  Dim rows = shapeOf(op)[0], columns = shapeOf(op)[1], updates = shapeOf(op.getIndices())[0];
  int64_t across =
      std::min<int64_t>(llvm::PowerOf2Ceil(columns.constant().value_or(usualColumns)), threads);
  int64_t down = threads / across;
  int64_t turns = std::min(ceilDiv(rows, down).constant().value_or(mostTurns), mostTurns);
  Value tile = builder.shared(carrierType(elementTypeOf(op)), turns * threads);
  Value targets = builder.shared(loops.indexType, threads);
  Value hits = builder.shared(loops.indexType, threads / maskBits);

  Shape groups{ceilDiv(rows, turns * down), ceilDiv(columns, across)};
  Choices<int64_t> only(builder.kernel);
  only.add(threads, threads, {.steps = {{countOf({{only.extent(product(groups)), 1}})}}});
  Specializer constants(builder, only);
  const Dim &thread = constants.thread;
  constants.forEachWorkgroup(product(groups), [&](const Dim &group) {
    Shape origin = delinearize(group, groups);
    Dim firstRow = origin[0] * turns * down, line = floorDiv(thread, across);
    Dim wanted = origin[1] * across + mod(thread, across),
        column = builder.clamped(wanted, columns);
    auto forEachOwn = [&](function_ref<void(const Dim &slot, const Shape &index)> body) {
      loops.loop(turns, [&](const Dim &turn) {
        Dim row = firstRow + turn * down + line;
        loops.ifLess(row, rows, [&] {
          body(turn * threads + thread, {loops.bind(loops.value(row), rows), column});
        });
      });
    };
    forEachOwn([&](const Dim &slot, const Shape &index) {
      builder.set(tile, slot, builder.emitter.element(op.getInput(), index, {}));
    });

    auto when = [&](Value condition, function_ref<void()> body) {
      loops.branch(condition, {}, [&] { return body(), Values(); }, [] { return Values(); });
    };
    auto sift = [&](const Dim &update) {
      Value row = builder.emitter.element(op.getIndices(), update, {});
      Value limit = ScalarMath(b, loops.indexType).cast(loops.value(rows), row.getType());
      Term isInside(b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, row, limit));
      when(!isInside, [&] { builder.reportIndexOutOfRange(); });
      Term inTile = Term(b, ScalarMath(b, row.getType()).cast(row, loops.indexType)) -
                    Term(b, loops.value(firstRow));
      when(isInside & (inTile > -1) & (inTile < turns * down), [&] {
        builder.set(targets, thread, inTile);
        spirv::AtomicOrOp::create(b, builder.pointerTo(hits, floorDiv(thread, maskBits)),
                                  spirv::Scope::Workgroup, spirv::MemorySemantics::None,
                                  inTile.like(1) << Term(b, loops.value(mod(thread, maskBits))));
      });
    };
    auto apply = [&](const Dim &update, const Dim &row) {
      Dim slot = row * across + mod(thread, across);
      Value x = builder.emitter.element(op.getUpdates(), {update, column}, {});
      if (op.getKind())
        x = ScalarMath(b, elementTypeOf(op)).combine(*op.getKind(), builder.get(tile, slot), x);
      builder.set(tile, slot, x);
    };
    loops.loop(ceilDiv(updates, threads), [&](const Dim &round) {
      Dim first = round * threads;
      loops.ifLess(thread, threads / maskBits, [&] { builder.set(hits, thread, loops.value(0)); });
      builder.barrier();
      loops.ifLess(first + thread, updates,
                   [&] { sift(loops.bind(loops.value(first + thread), updates)); });
      builder.barrier();
      loops.loop(threads / maskBits, [&](const Dim &word) {
        Term mask(b, builder.get(hits, word));
        Dim count = loops.bind(mask.apply<spirv::BitCountOp>(), maskBits + 1);
        loops.loop(0, count, maskBits, Value(mask), [&](const Dim &, ValueRange carried) {
          Term left(b, carried[0]);
          Dim hit = word * maskBits +
                    loops.bind(((left & -left) - 1).apply<spirv::BitCountOp>(), maskBits);
          Dim row = loops.bind(builder.get(targets, hit), turns * down);
          when(Term(b, loops.value(mod(row, down))).equals(Term(b, loops.value(line))),
               [&] { apply(loops.bind(loops.value(first + hit), updates), row); });
          return Values{left & (left - 1)};
        });
      });
      builder.barrier();
    });

    loops.ifLess(wanted, columns, [&] {
      forEachOwn([&](const Dim &slot, const Shape &index) {
        builder.emitter.finish(op, builder.get(tile, slot), index, {});
      });
    });
  });
  constants.finish();
}

} // namespace tinsmith::vulkan
