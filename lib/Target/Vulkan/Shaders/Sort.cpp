// A sort without any exchange: each thread counts the elements that come before its own.
#include "Generators.h"
#include "Workgroup.h"

#include "tinsmith/Conversion/Kernels/Offload.h"
#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {

void emitSort(ShaderBuilder &builder, const LoweringSpec &) {
  auto op = cast<ArgSortOp>(builder.kernel.getAnchor());
  LoopBuilder &loops = builder.loops;
  ImplicitLocOpBuilder &b = builder.b;
  ScalarMath m(b, elementTypeOf(op.getInput())), indices(b, loops.indexType);
  auto isLess = [&](Value x, Value y) -> Value {
    return m.isFloat() ? m.select(m.isNan(y), m.equal(x, x), m.less(x, y)) : m.less(x, y);
  };
  auto goesFirst = [&](Value x, Value y) {
    return op.getDescending() ? isLess(y, x) : isLess(x, y);
  };
  Shape shape = shapeOf(op.getInput());
  Dim length = shape.back();
  int64_t run = sortedRunOf(op);

  emitItems(builder, product(shape), [&](const Dim &item) {
    Shape index = delinearize(item, shape);
    Dim own = index.back();
    auto at = [&](const Dim &position) {
      index.back() = position;
      return index;
    };
    Value x = builder.emitter.element(op.getInput(), index, {});
    auto precedes = [&](const Dim &other) {
      Value y = builder.emitter.element(op.getInput(), at(other), {});
      Value follows = goesFirst(x, y);
      Value doesNot = arith::XOrIOp::create(b, follows, indices.number(1, follows));
      return m.select(loops.less(other, own), doesNot, goesFirst(y, x));
    };
    // Those of a run are found by bisection.
    auto countIn = [&](const Dim &first) {
      Value count = loops.value(0);
      for (auto step = int64_t(llvm::bit_floor<uint64_t>(run)); step > 0; step /= 2) {
        Dim more = loops.bind(count, run + 1) + step;
        Value counts = precedes(loops.bind(loops.value(first + min(more, run) - 1), length));
        count = m.select(counts, loops.value(min(more, run)), count);
      }
      return count;
    };
    Dim runs = floorDiv(length, run);
    Value rank = loops.loop(0, runs, runs, loops.value(0), [&](const Dim &i, ValueRange sum) {
      return Values{indices.add(sum[0], countIn(i * run))};
    })[0];
    Dim kept = shapeOf(op).back();
    loops.ifLess(loops.bind(rank, length), kept, [&] {
      builder.emitter.finish(op, indices.cast(loops.value(own), elementTypeOf(op)),
                             at(loops.bind(rank, kept)), {});
    });
  });
}

} // namespace tinsmith::vulkan
