// Brings a contraction's operands into shared memory, a round's share of the sum at a time.
#include "Staging.h"

#include "tinsmith/Dialect/Tin/IR/ScalarMath.h"

using namespace mlir;
using namespace tinsmith::tin;
using namespace tinsmith::kernels;

namespace tinsmith::vulkan {

Staging::Staging(ShaderBuilder &builder, const Contraction &problem, const Tiling &tile, Type word)
    : builder(builder), loops(builder.loops), problem(problem), tile(tile),
      type(VectorType::get({kLanes}, word)) {
  lhs = builder.shared(type, tile.rows() * tile.lhsStride());
  rhs = builder.shared(type, kLanes * tile.quadsPerRound() * tile.rhsStride());
}

Values Staging::fetch(const TileOrigin &origin, const Dim &thread, const Dim &round) {
  Dim firstQuad = round * tile.quadsPerRound();
  Values fetched;
  for (int64_t done = 0; done < lhsItems(); done += tile.threads()) {
    Shape at = delinearize(builder.clamped(thread + done, lhsItems()),
                           {tile.rows(), tile.quadsPerRound()});
    Dim row = builder.clamped(origin.row + at[0], problem.rows);
    fetched.push_back(fetchLhs(origin.batchIndex, row, stepAt(firstQuad + at[1])));
  }
  for (int64_t done = 0; done < rhsItems(); done += tile.threads()) {
    Shape at = delinearize(builder.clamped(thread + done, rhsItems()),
                           {tile.quadsPerRound(), kLanes, tile.columns() / kLanes});
    Dim vector =
        builder.clamped(floorDiv(origin.column, kLanes) + at[2], ceilDiv(problem.columns, kLanes));
    fetched.push_back(fetchRhs(origin.batchIndex, vector, stepAt(firstQuad + at[0]), at[1]));
  }
  return fetched;
}

void Staging::publish(const Dim &thread, ValueRange fetched) {
  auto fill = [&](Value array, int64_t items, int64_t length, int64_t stride) {
    for (int64_t done = 0; done < items; done += tile.threads()) {
      Dim item = thread + done;
      loops.ifLess(item, items, [&] {
        builder.set(array, item + floorDiv(item, length) * (stride - length), fetched.front());
      });
      fetched = fetched.drop_front();
    }
  };
  fill(lhs, lhsItems(), tile.quadsPerRound(), tile.lhsStride());
  fill(rhs, rhsItems(), tile.columns() / kLanes, tile.rhsStride());
}

Staging::Step Staging::stepAt(const Dim &quad) {
  Shape extents = problem.taps;
  extents.push_back(quadsPerTap(problem));
  Shape at = delinearize(builder.clamped(quad, product(extents)), extents);
  Dim inTap = loops.bind(loops.value(at.pop_back_val()), extents.back());
  return {at, inTap, loops.within(quad, product(extents))};
}

Value Staging::alongDepth(const Step &step, const Dim &number, Reader read) {
  Dim vectors = ceilDiv(problem.depth, kLanes), vector = builder.clamped(number, vectors);
  Lanes lanes = builder.lanesOf(vector, problem.depth);
  Value value = read(vector * kLanes + lanes.variable, lanes),
        zeros = builder.zeros(value.getType());
  if (!lanes.isFull())
    value = arith::SelectOp::create(builder.b, loops.activeMask(lanes), value, zeros);
  Value exists = loops.within(number, vectors, step.exists);
  return exists ? arith::SelectOp::create(builder.b, exists, value, zeros) : value;
}

Value Staging::asWords(Value floats) {
  return ScalarMath(builder.b, builder.b.getF32Type()).cast(floats, type.getElementType());
}

Value Staging::packBytes(function_ref<Value(int64_t)> bytes) {
  Values words;
  for (int64_t i = 0; i < kLanes; ++i)
    words.push_back(spirv::BitcastOp::create(builder.b, type.getElementType(), bytes(i)));
  return spirv::CompositeConstructOp::create(builder.b, type, words);
}

Value Staging::fetchLhs(const Dim &item, const Dim &row, const Step &step) {
  auto read = [&](const Dim &k, const Lanes &lanes) -> Value {
    Shape index = problem.lhsIndex(item, row, step.tap, k), shape = shapeOf(problem.lhs);
    Value inside;
    for (size_t axis : problem.paddedAxes()) {
      inside = loops.within(index[axis], shape[axis], inside);
      index[axis] = builder.clamped(index[axis], shape[axis]);
    }
    Value value = builder.emitter.element(problem.lhs, index, lanes);
    if (!problem.isInteger())
      value = asWords(value);
    if (!inside)
      return value;
    Value padding = problem.isInteger()
                        ? builder.emitter.element(problem.lhsZeroPoint, index, lanes)
                        : builder.zeros(type);
    return arith::SelectOp::create(builder.b, inside, value, padding);
  };
  if (!problem.isInteger())
    return alongDepth(step, step.quad, read);
  return packBytes([&](int64_t word) { return alongDepth(step, step.quad * kLanes + word, read); });
}

Value Staging::fetchRhs(const Dim &item, const Dim &columnVector, const Step &step,
                        const Dim &word) {
  Dim number = step.quad * kLanes + word;
  if (!problem.isInteger()) {
    Lanes lanes = builder.lanesOf(columnVector, problem.columns);
    Shape index = problem.rhsIndex(item, step.tap, builder.clamped(number, problem.depth),
                                   columnVector * kLanes + lanes.variable);
    Value value = asWords(builder.emitter.element(problem.rhs, index, lanes));
    Value exists = loops.within(number, problem.depth, step.exists);
    return exists ? arith::SelectOp::create(builder.b, exists, value, builder.zeros(type)) : value;
  }
  return packBytes([&](int64_t lane) {
    Dim column = builder.clamped(columnVector * kLanes + lane, problem.columns);
    return alongDepth(step, number, [&](const Dim &k, const Lanes &lanes) -> Value {
      Value bytes =
          builder.emitter.element(problem.rhs, problem.rhsIndex(item, step.tap, k, column), lanes);
      if (!elementTypeOf(problem.rhs).isUnsignedInteger())
        return bytes;
      return arith::XOrIOp::create(
          builder.b, bytes, ScalarMath(builder.b, builder.b.getI8Type()).number(0x80, bytes));
    });
  });
}

} // namespace tinsmith::vulkan
