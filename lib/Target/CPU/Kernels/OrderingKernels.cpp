// The kernels that work through their elements in order: scatter and sort.
#include "Generators.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::cpu {
namespace {

/// A merge sort of one row, from runs of one element up, between two halves of scratch memory.
class RowSorter {
public:
  RowSorter(KernelBuilder &builder, ArgSortOp op)
      : builder(builder), loops(builder.loops), b(builder.b), op(op),
        math(b, elementTypeOf(op.getInput())), key(carrierType(elementTypeOf(op.getInput()))),
        length(shapeOf(op).back()), keys(builder.scratch(2 * length * elementBytes(key))),
        places(builder.scratch(2 * length * 8)) {}

  void sort(Shape index) {
    loops.loop(length, [&](const Dim &i) {
      index.back() = i;
      put(i, builder.emitter.element(op.getInput(), index, {}), loops.value(i));
    });
    constexpr int64_t kMostPasses = 44;
    Value passes = loops.value(0);
    if (std::optional<int64_t> known = length.constant())
      passes = loops.value(llvm::Log2_64_Ceil(*known));
    else
      for (int64_t pass = 0; pass < kMostPasses; ++pass)
        passes = arith::SelectOp::create(b, loops.less(int64_t(1) << pass, length),
                                         loops.value(pass + 1), passes);
    Dim count = loops.bind(passes, kMostPasses + 1);
    loops.loop(0, count, kMostPasses, [&](const Dim &pass) { mergeRuns(pass); });
    loops.loop(length, [&](const Dim &i) {
      index.back() = i;
      Value place = builder.load(places, mod(count, 2) * length + i, b.getI64Type(), {});
      builder.emitter.finish(op, place, index, {});
    });
  }

private:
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

  void mergeRuns(const Dim &pass) {
    Dim from = mod(pass, 2) * length, to = length - from;
    Dim run = loops.bind(arith::ShLIOp::create(b, loops.value(1), loops.value(pass)), length + 2);
    Dim pairs = loops.bind(loops.value(ceilDiv(length, 2 * run)), length + 2);
    loops.loop(0, pairs, length + 1, [&](const Dim &pair) {
      Dim start = 2 * pair * run, middle = min(start + run, length);
      Dim end = min(start + 2 * run, length);
      loops.loop(start, end, length, loops.value(start), [&](const Dim &next, ValueRange carried) {
        Dim left = loops.bind(carried[0], length + 2), right = middle + next - left;
        // An exhausted run reads its neighbour's element, and is never chosen.
        Value x = builder.load(keys, from + min(left, length - 1), key, {});
        Value y = builder.load(keys, from + min(right, length - 1), key, {});
        Value wins = arith::AndIOp::create(b, loops.less(right, end), precedes(y, x));
        Value takesRight = arith::OrIOp::create(b, wins, loops.less(middle - 1, left));
        Dim taken = loops.bind(math.select(takesRight, loops.value(right), carried[0]), length);
        put(to + next, math.select(takesRight, y, x),
            builder.load(places, from + taken, b.getI64Type(), {}));
        return Values{math.select(takesRight, carried[0], loops.value(left + 1))};
      });
    });
  }

  KernelBuilder &builder;
  LoopBuilder &loops;
  ImplicitLocOpBuilder &b;
  ArgSortOp op;
  ScalarMath math;
  Type key;
  Dim length;
  Value keys, places;
};

} // namespace

void emitSort(KernelBuilder &builder, const LoweringSpec &) {
  auto op = cast<ArgSortOp>(builder.kernel.getAnchor());
  RowSorter sorter(builder, op);
  Shape rows = shapeOf(op);
  Dim length = std::exchange(rows.back(), 1);
  builder.parallelFor(product(rows), 64 * builder.typical(length),
                      [&](const Dim &row) { sorter.sort(delinearize(row, rows)); });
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
