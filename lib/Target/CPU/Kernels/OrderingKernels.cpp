// The kernels that work through their elements in order: scatter, sort and top-k.
#include "Generators.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// Keys, each with its index in the row, in scratch memory. Of equal keys, the earlier stays first.
class Entries {
public:
  /// A part of the entries.
  struct Run {
    Dim start, length;
  };

  Entries(KernelBuilder &builder, ArgSortOp op, const Dim &capacity)
      : builder(builder), loops(builder.loops), b(builder.b), op(op),
        math(b, elementTypeOf(op.getInput())), key(carrierType(elementTypeOf(op.getInput()))),
        capacity(capacity), shortest(2 * builder.target.floatLanes()),
        ranks(builder.scratch(shortest * 4)),
        keys(builder.scratch((capacity + shortest) * elementBytes(key))),
        places(builder.scratch((capacity + 1) * 8)) {}

  Value keyAt(const Dim &position) { return builder.load(keys, position, key, {}); }

  void put(const Dim &position, Value value, Value place) {
    builder.store(value, keys, position, {});
    builder.store(place, places, position, {});
  }

  Value precedes(Value x, Value y) {
    if (op.getDescending())
      std::swap(x, y);
    Value isLess = math.less(x, y);
    if (!math.isFloat())
      return isLess;
    return arith::OrIOp::create(b, isLess,
                                arith::AndIOp::create(b, math.isNan(y), math.equal(x, x)));
  }

  /// A merge sort of the first `length` entries, from runs of a vector up. It goes back and
  /// forth between them and those from `spare` on, and gives where the result starts.
  Dim sort(const Dim &length, const Dim &spare) {
    constexpr int64_t kMostPasses = 64;
    Value zeros =
        math::CountLeadingZerosOp::create(b, loops.value(floorDiv(max(length - 1, 0), shortest)));
    Dim passes = loops.bind(arith::SubIOp::create(b, loops.value(kMostPasses), zeros), kMostPasses);
    loops.loop(0, bound(loops.value(ceilDiv(length, shortest))), capacity, [&](const Dim &run) {
      Dim start = run * shortest;
      sortByRank({start, min(length - start, shortest)}, spare + start);
    });
    loops.loop(0, passes, kMostPasses, [&](const Dim &pass) {
      Dim to = mod(pass, 2) * spare, from = spare - to;
      Dim run = bound(arith::ShLIOp::create(b, loops.value(shortest), loops.value(pass)));
      loops.loop(0, bound(loops.value(ceilDiv(length, 2 * run))), capacity, [&](const Dim &pair) {
        Dim start = 2 * pair * run, middle = min(start + run, length);
        Dim end = min(start + 2 * run, length);
        merge({from + start, middle - start}, {from + middle, end - middle},
              {to + start, end - start});
      });
    });
    return spare - mod(passes, 2) * spare;
  }

  /// Fills `target` with the first entries of two sorted runs. `early` wins ties.
  void merge(const Run &early, const Run &late, const Run &target) {
    Dim earlyStart = bound(loops.value(early.start)), lateStart = bound(loops.value(late.start));
    Dim earlyLength = bound(loops.value(early.length)),
        lateLength = bound(loops.value(late.length));
    loops.loop(0, bound(loops.value(target.length)), capacity, loops.value(0),
               [&](const Dim &next, ValueRange carried) {
                 Dim left = bound(carried[0]), right = next - left;
                 // An exhausted run reads the entry after it, which is never chosen.
                 Value x = keyAt(earlyStart + left), y = keyAt(lateStart + right);
                 Value wins =
                     arith::AndIOp::create(b, loops.less(right, lateLength), precedes(y, x));
                 Value takesLate = arith::OrIOp::create(b, wins, loops.less(earlyLength - 1, left));
                 Dim taken = bound(math.select(takesLate, loops.value(lateStart + right),
                                               loops.value(earlyStart + left)));
                 put(target.start + next, math.select(takesLate, y, x), placeAt(taken));
                 return Values{math.select(takesLate, carried[0], loops.value(left + 1))};
               });
  }

  /// Stores the indices from `start` on as a row of the result.
  void finish(const Dim &start, Shape index) {
    loops.loop(shapeOf(op).back(), [&](const Dim &i) {
      index.back() = i;
      builder.emitter.finish(op, placeAt(start + i), index, {});
    });
  }

  /// For a position or a count of entries.
  Dim bound(Value number) { return loops.bind(number, capacity + 1); }

private:
  /// Of a run that fits a vector. Each lane counts the entries that go before its own.
  void sortByRank(const Run &run, const Dim &target) {
    Lanes lanes = Lanes::full(shortest);
    Type word = b.getI32Type();
    Dim length = loops.bind(loops.value(run.length), shortest + 1);
    ScalarMath words(b, word);
    Value own = builder.load(keys, run.start, key, lanes), numbers = loops.laneNumbers(lanes, word);
    Values counts = loops.loop(
        0, length, shortest, words.number(0, numbers), [&](const Dim &i, ValueRange count) {
          Value other = loops.splat(keyAt(run.start + i), lanes);
          Value number = ScalarMath(b, loops.indexType).cast(loops.value(i), word);
          // One for an entry that wins, or that is earlier and does not lose.
          Value isEarlier = words.less(loops.splat(number, lanes), numbers);
          Value loses = arith::AndIOp::create(b, isEarlier, precedes(own, other));
          Value goesBefore = arith::OrIOp::create(b, precedes(other, own),
                                                  arith::XOrIOp::create(b, isEarlier, loses));
          return Values{
              words.add(count[0], arith::ExtUIOp::create(b, numbers.getType(), goesBefore))};
        });
    builder.store(counts[0], ranks, 0, lanes);
    loops.loop(0, length, shortest, [&](const Dim &i) {
      Dim rank = bound(words.cast(builder.load(ranks, i, word, {}), loops.indexType));
      put(target + rank, keyAt(run.start + i), placeAt(run.start + i));
    });
  }

  Value placeAt(const Dim &position) { return builder.load(places, position, b.getI64Type(), {}); }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ImplicitLocOpBuilder &b;
  ArgSortOp op;
  ScalarMath math;
  Type key;
  Dim capacity;
  /// The length of the runs that are merged first.
  int64_t shortest;
  Value ranks, keys, places;
};

/// Finds the first entries of a row without sorting it. It holds the best so far in order, and
/// passes over each vector that has nothing to beat the last of them. The other elements are
/// collected, sorted by batches, and merged in. So even a row in the worst order costs only the
/// logarithm of a batch for each element.
class RowSelector {
public:
  RowSelector(KernelBuilder &builder, ArgSortOp op, int64_t width)
      : builder(builder), loops(builder.loops), b(builder.b), op(op), width(width),
        length(shapeOf(op.getInput()).back()), count(shapeOf(op).back()),
        batch(max(count, kLeastBatch)), room(batch + width),
        entries(builder, op, 2 * room + 2 * count) {}

  void select(const Shape &row) {
    Dim blocks = ceilDiv(length, width);
    Values start(kCarried, loops.value(0));
    Values end = loops.loop(0, blocks, blocks, start, [&](const Dim &block, ValueRange state) {
      return loops.branch(
          mayHaveCandidates(row, block, state), state.getTypes(),
          [&] { return collect(row, block, state); }, [&] { return Values(state); });
    });
    entries.finish(bestAt(entries.bound(end[kSide])), row);
  }

private:
  /// Fewer would not pay for the loops of a sort and a merge.
  static constexpr int64_t kLeastBatch = 16;
  /// What the loop over a row carries: how many candidates wait, how many are held as the best, and
  /// on which of two sides those are.
  enum Carried { kWaiting, kHeld, kSide, kCarried };

  Dim bestAt(const Dim &side) const { return 2 * room + side * count; }
  Value isShort(ValueRange state) { return loops.less(entries.bound(state[kHeld]), count); }
  Value threshold(ValueRange state) {
    return entries.keyAt(bestAt(entries.bound(state[kSide])) + count - 1);
  }
  Value isLast(const Dim &block) { return loops.less(length - 1, (block + 1) * width); }

  Value mayHaveCandidates(Shape index, const Dim &block, ValueRange state) {
    Value always = arith::OrIOp::create(b, isShort(state), isLast(block));
    return loops.branch(
        always, b.getI1Type(), [&] { return Values{always}; },
        [&] {
          Lanes lanes = Lanes::full(width);
          index.back() = loops.bind(loops.value(block * width), length) + lanes.variable;
          Value wins = entries.precedes(builder.emitter.element(op.getInput(), index, lanes),
                                        loops.splat(threshold(state), lanes));
          return Values{vector::ReductionOp::create(b, vector::CombiningKind::OR, wins)};
        })[0];
  }

  Values collect(Shape index, const Dim &block, ValueRange state) {
    Value takesAll = isShort(state), bar = threshold(state);
    Values after(state);
    after[kWaiting] = loops.loop(
        block * width, min((block + 1) * width, length), length, state[kWaiting],
        [&](const Dim &i, ValueRange waiting) {
          index.back() = i;
          Value x = builder.emitter.element(op.getInput(), index, {});
          // The next element overwrites one that does not count.
          entries.put(entries.bound(waiting[0]), x, loops.value(i));
          Value counts = arith::SelectOp::create(b, takesAll, takesAll, entries.precedes(x, bar));
          return Values{arith::AddIOp::create(b, waiting[0],
                                              arith::ExtUIOp::create(b, b.getI64Type(), counts))};
        })[0];
    Dim waiting = entries.bound(after[kWaiting]);
    Value isDue = arith::OrIOp::create(b, loops.less(batch - 1, waiting), isLast(block));
    return loops.branch(
        isDue, state.getTypes(),
        [&] {
          Dim held = entries.bound(state[kHeld]), side = entries.bound(state[kSide]);
          Dim total = min(held + waiting, count), sorted = entries.sort(waiting, room);
          entries.merge({bestAt(side), held}, {sorted, waiting}, {bestAt(1 - side), total});
          return Values{loops.value(0), loops.value(total), loops.value(1 - side)};
        },
        [&] { return after; });
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ImplicitLocOpBuilder &b;
  ArgSortOp op;
  int64_t width;
  Dim length, count, batch, room;
  /// The candidates, as much again for sorting them, and the two sides of the best.
  Entries entries;
};

void forEachSortedRow(KernelBuilder &builder, int64_t cyclesPerElement,
                      function_ref<void(const Shape &)> body) {
  Value input = builder.kernel.getAnchor()->getOperand(0);
  Shape rows = shapeOf(input);
  Dim length = std::exchange(rows.back(), 1);
  Dim count = shapeOf(builder.kernel.getAnchor()->getResult(0)).back();
  builder.parallelFor(product(rows) * min(count, 1), cyclesPerElement * builder.typical(length),
                      [&](const Dim &row) { body(delinearize(row, rows)); });
}

} // namespace

void emitSort(KernelBuilder &builder, const LoweringSpec &) {
  auto op = cast<ArgSortOp>(builder.kernel.getAnchor());
  Dim length = shapeOf(op.getInput()).back();
  Entries entries(builder, op, 2 * length);
  forEachSortedRow(builder, /*cyclesPerElement=*/64, [&](Shape index) {
    builder.loops.loop(length, [&](const Dim &i) {
      index.back() = i;
      entries.put(i, builder.emitter.element(op.getInput(), index, {}), builder.loops.value(i));
    });
    entries.finish(entries.sort(length, length), index);
  });
}

void emitTopK(KernelBuilder &builder, const LoweringSpec &lowering) {
  RowSelector selector(builder, cast<ArgSortOp>(builder.kernel.getAnchor()), lowering.tile[0]);
  forEachSortedRow(builder, /*cyclesPerElement=*/2,
                   [&](const Shape &row) { selector.select(row); });
}

void emitScatter(KernelBuilder &builder, const LoweringSpec &) {
  auto op = cast<ScatterOp>(builder.kernel.getAnchor());
  LoopBuilder &loops = builder.loops;
  ElementEmitter &emitter = builder.emitter;
  Dim rows = shapeOf(op)[0], columns = shapeOf(op)[1];
  Type element = elementTypeOf(op);
  // The old elements are read as a vector, which a view after the scatter may have spread out.
  Shape index = indexVariables(shapeOf(op));
  bool isDense = strideAlong(emitter.resultPosition(op, index), index[1]) == Dim(1);
  int64_t width = isDense ? builder.target.floatLanes() : 1;
  auto forColumns = [&](function_ref<void(const Dim &, const Lanes &)> body) {
    if (width == 1)
      loops.loop(columns, [&](const Dim &column) { body(column, {}); });
    else
      loops.vectorLoop(columns, width, body);
  };
  auto update = [&](const Dim &i, const Dim &row) {
    forColumns([&](const Dim &column, const Lanes &lanes) {
      Value value = emitter.element(op.getUpdates(), {i, column}, lanes);
      if (op.getKind()) {
        Dim position = lanes.at(emitter.resultPosition(op, {row, column}), 0);
        Value old = builder.load(builder.resultPointer(), position, carrierType(element), lanes);
        value = ScalarMath(builder.b, element).combine(*op.getKind(), old, value);
      }
      emitter.finish(op, value, {row, column}, lanes);
    });
    return Values();
  };

  // Two updates may meet in one row, so there is one task.
  builder.parallelFor(1, 1, [&](const Dim &) {
    loops.loop(rows, [&](const Dim &row) {
      forColumns([&](const Dim &column, const Lanes &lanes) {
        emitter.finish(op, emitter.element(op.getInput(), {row, column}, lanes), {row, column},
                       lanes);
      });
    });
    loops.loop(shapeOf(op.getIndices())[0], [&](const Dim &i) {
      Value row = emitter.element(op.getIndices(), i, {});
      loops.branch(
          arith::CmpIOp::create(builder.b, arith::CmpIPredicate::ult, row, loops.value(rows)), {},
          [&] { return update(i, loops.bind(row, rows)); },
          [&] { return builder.reportIndexOutOfRange(), Values(); });
    });
  });
}

} // namespace tinsmith::cpu
